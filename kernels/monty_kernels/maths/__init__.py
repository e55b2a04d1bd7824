"""Arithmetic that kernels share."""
