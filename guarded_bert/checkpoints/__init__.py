"""Checkpoints: where they are, their damage, their fit, and the verdict on a load."""
