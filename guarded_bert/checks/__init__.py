"""Facts to findings: layouts, records, checkpoints, logs and a whole job."""
