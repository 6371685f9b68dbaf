"""Loops over arrays: no allocation, no validation. Ranged kernels take `start, stop` first."""
