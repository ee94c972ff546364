"""Record files: their format, the scan, the rules on them, and repair."""
