"""Reading record files into summaries."""
