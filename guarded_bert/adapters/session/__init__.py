"""Guarding sessions and Estimators."""
