"""Grids of settings times seeds: laying them out, running them here or on Dask, and comparing them."""
