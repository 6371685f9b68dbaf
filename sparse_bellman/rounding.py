"""The floating-point constants that error bounds and stopping tests are built from."""

import sys
from typing import Any

import numpy as np

EPSILON = sys.float_info.epsilon
SMALLEST_NORMAL = sys.float_info.min  # Below it, the rounding error is absolute, not relative.

# Covers the rounding of the few operations that form a bound, and of the sums in a norm.
SAFETY_FACTOR = 1 + 1e-12


def bound_row_sum_error(row_length: int) -> float:
    """The largest distance from 1 of the exact sum of a validated row of probabilities."""
    return (row_length + 3) * EPSILON


def get_min_reduction(dtype: Any) -> float:
    """The residual reduction that one correction can deliver in this precision."""
    return 2e-5 if dtype == np.float32 else 1e-12
