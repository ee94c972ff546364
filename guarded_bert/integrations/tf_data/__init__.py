"""tf.data: our builders, and the pipelines of other people."""
