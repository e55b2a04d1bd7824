"""Driving the CUDA kernels. Only `device.py` knows CuPy."""
