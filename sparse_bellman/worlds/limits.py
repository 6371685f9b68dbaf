"""Refuse a world that is too large, before anything is allocated."""

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.models.arrays import check_count

# The world itself, the smallest chain on it, and one vector of values.
BYTES_PER_CELL = 56


def check_grid_size(height: int, width: int) -> None:
    check_count((height + 2) * (width + 2), "cells, counting a border around the grid")
    check_memory(height * width * BYTES_PER_CELL, f"a {height:,} x {width:,} grid")


def check_memory(byte_count: int, description: str) -> None:
    require_memory(byte_count, description, "use a smaller grid")
