"""TensorFlow 2: object restores, Keras, and steps in a tf.function."""
