"""TFRecord frames and the Examples in them."""
