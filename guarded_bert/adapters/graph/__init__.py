"""Facts read from a graph."""
