"""Whether a model is learning, and if not, why. The rules take plain data, from a job or a log."""
