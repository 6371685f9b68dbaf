"""The residual b + scale * W x - diagonal * x, in float64 and in double-double arithmetic."""

from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, int64, uint64
from sparse_bellman.backends.cpu.jit import STREAM_AHEAD, helper, kernel, prefetch

_SPLITTER = 2.0**27 + 1


class DoubleVector(NamedTuple):
    """The unevaluated sums high + low of two float64 vectors."""

    high: Array
    low: Array


@kernel
def compute_residual(
    start: int,
    stop: int,
    weights: CsrArrays,
    scale: float,
    diagonal: Array | None,
    rhs: Array,
    x: Array,
    out: Array,
) -> tuple[float, float]:
    """Write out = rhs + scale * weights @ x - diagonal * x, where a `diagonal` of None is 1.

    All vectors are float64. Returns max|out| and max|x|, both NaN if `out` is not finite.
    """
    indptr, indices, data = weights
    max_residual = max_value = residual_sum = 0.0
    last = uint64(len(indices) - 1)
    for row in range(uint64(start), uint64(stop)):
        product = 0.0
        prefetch(indices, indptr[row] + uint64(STREAM_AHEAD))
        prefetch(data, indptr[row] + uint64(STREAM_AHEAD))
        for entry in range(indptr[row], indptr[row + uint64(1)]):
            prefetch(x, indices[min(uint64(entry) + uint64(64), last)])
            product += data[entry] * x[indices[entry]]
        diagonal_term = x[row] if diagonal is None else diagonal[row] * x[row]
        out[row] = residual = rhs[row] + scale * product - diagonal_term
        residual_sum += abs(residual)  # Unlike max, a sum propagates NaN.
        max_residual, max_value = max(max_residual, abs(residual)), max(max_value, abs(x[row]))
    return (max_residual, max_value) if residual_sum < np.inf else (np.nan, np.nan)


@helper
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its exact error (Knuth), of numbers or arrays."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def _split_mantissa(a: Any) -> tuple[Any, Any]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


@helper
def multiply_exactly(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product and its exact error (Dekker's TwoProduct), of numbers or arrays."""
    product = a * b
    (a1, a2), (b1, b2) = _split_mantissa(a), _split_mantissa(b)
    return product, a2 * b2 - (((product - a1 * b1) - a2 * b1) - a1 * b2)


@kernel
def compute_compensated_residual(
    start: int,
    stop: int,
    weights: CsrArrays,
    scale: float,
    row_excess: Array,
    rhs: Array,
    x: DoubleVector,
    diagonal_term: DoubleVector,
    out: Array,
) -> None:
    """Write out = rhs + scale * (weights @ x) / (1 + row_excess) - diagonal_term.

    `x` has an entry for each column, and the other vectors one for each row. `row_excess` must
    be of the order of rounding. The sums follow Dot2 of Ogita, Rump and Oishi (2005).
    """
    indptr, indices, data = weights
    last = len(indices) - 1
    for row in range(start, stop):
        total = error = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            upcoming = indices[min(int64(entry) + 24, last)]
            prefetch(x.high, upcoming)
            prefetch(x.low, upcoming)
            product, product_error = multiply_exactly(data[entry], x.high[indices[entry]])
            total, sum_error = two_sum(total, product)
            error += product_error + sum_error + data[entry] * x.low[indices[entry]]
        error -= total * row_excess[row]
        total, product_error = multiply_exactly(scale, total)
        difference, difference_error = two_sum(total, -diagonal_term.high[row])
        residual, sum_error = two_sum(difference, rhs[row])
        error = scale * error + product_error + difference_error + sum_error
        out[row] = residual + (error - diagonal_term.low[row])
