"""The `trisl` command: flags and terminal output, and nothing else."""
