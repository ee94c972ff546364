"""Eager mode: tf.function, gradients, object checkpoints and Keras."""
