"""The side of `guarded-bert run` that is inside the script's process."""
