"""Getting a job going again: repair, manifests, and scans beyond one machine."""
