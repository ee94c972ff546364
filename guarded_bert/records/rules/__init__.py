"""Summaries and sampled rows to findings."""
