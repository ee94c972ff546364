"""Guarding the calls that load weights."""
