"""Rendering and matching in CUDA C++, and the kernels that prepare their input on the host."""
