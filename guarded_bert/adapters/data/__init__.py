"""Guarding tf.data pipelines."""
