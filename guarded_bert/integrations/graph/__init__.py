"""Reading graphs, and running small parts of them on the host."""
