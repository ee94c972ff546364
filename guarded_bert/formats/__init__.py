"""Bytes to facts: files, TFRecord, Example, checkpoint, config and vocabulary."""
