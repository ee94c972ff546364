"""Reads how a step learns: its loss, metrics, optimizer and dropout."""
