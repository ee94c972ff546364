"""Running a checkpoint on a few rows, in numpy, to see whether it can read them."""
