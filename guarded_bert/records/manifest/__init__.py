"""What a healthy data set held, and whether it still does."""
