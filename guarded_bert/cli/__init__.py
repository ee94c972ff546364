"""The `guarded-bert` command, one module to a subcommand."""
