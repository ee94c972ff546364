"""Attaches the checks to TensorFlow: input functions, checkpoints, sessions and scripts."""
