"""TensorFlow. An adapter learns facts and hands them to the checks."""
