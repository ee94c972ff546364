"""The decisions about a running job. Nothing here imports TensorFlow."""
