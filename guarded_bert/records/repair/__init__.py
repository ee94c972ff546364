"""Salvaging and re-padding records into new files."""
