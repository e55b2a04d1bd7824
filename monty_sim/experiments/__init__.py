"""Experiments: planning episodes, running them in batches, and scoring them."""
