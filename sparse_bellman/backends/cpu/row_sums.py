"""Row sums that keep their digits when they are subtracted from a total."""

import math

import numpy as np
import scipy.sparse as sp


def subtract_row_sums(total: float, matrix: sp.csr_array, extra: np.ndarray | float) -> np.ndarray:
    """total - extra - matrix @ 1, for rows of nonnegative entries that sum to at most 1.5 total.

    `total` has at most 40 significant bits. The error is at most EPSILON times the result, plus
    (row length * EPSILON)^2 times 2 total.
    """
    offset, ones = math.ldexp(1.0, math.frexp(total)[1]), np.ones(matrix.shape[1])
    coarse = (matrix.data + offset) - offset  # Multiples of one unit, whose sums are exact.
    coarse_sums, fine_sums = (
        sp.csr_array((part, matrix.indices, matrix.indptr), shape=matrix.shape) @ ones
        for part in (coarse, matrix.data - coarse)
    )
    return ((total - coarse_sums) - extra) - fine_sums
