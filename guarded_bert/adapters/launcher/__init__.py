"""Guarding a script that knows nothing of the guard."""
