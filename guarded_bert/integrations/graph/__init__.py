"""Reads TensorFlow graphs, and runs small parts of them on the host's CPU."""
