"""Why TensorFlow cannot be imported, from the exception or from a log."""
