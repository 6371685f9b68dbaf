"""Numba kernels, their compilation, and the thread pool that runs them."""
