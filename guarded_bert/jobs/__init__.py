"""A job as a whole: its description, its first weights, its output folder and its TPU."""
