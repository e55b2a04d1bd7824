"""Every compiled function of monty-sim: arrays in, arrays out. Internal; use `monty_sim`."""
