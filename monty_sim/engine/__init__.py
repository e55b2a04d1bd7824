"""The machine that runs episodes in batches: the runner, its workspace and its threads."""
