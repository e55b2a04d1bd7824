"""Settings: their schema, the presets, and reading them from files and the command line."""
