"""The cause of a failure, from its log."""
