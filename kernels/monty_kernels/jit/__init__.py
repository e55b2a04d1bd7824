"""Compiler plumbing. No other package touches numba's private names."""
