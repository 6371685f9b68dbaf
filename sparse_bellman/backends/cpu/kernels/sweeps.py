"""Sweeps over ELL rows. Vectors have n + 1 entries, of which the last is 0."""

from typing import Any

from sparse_bellman.backends.cpu.arrays import Array, uint64
from sparse_bellman.backends.cpu.jit import STREAM_AHEAD, fused_kernel
from sparse_bellman.backends.cpu.kernels.ell import EllMatrix, Triangle, multiply_row
from sparse_bellman.backends.cpu.kernels.wavefront import claim_first_chunk, claim_next_chunk


@fused_kernel
def apply_jacobi_sweep(
    start: int,
    stop: int,
    matrix: EllMatrix,
    term: Array,
    coefficient: Any,
    deflation_image: Array | None,
    sum_weights: Array | None,
    next_term: Array,
    total: Array,
) -> tuple[float, float]:
    """Write next_term = matrix @ term - coefficient * deflation_image, and add it to `total`.

    Returns max|next_term| and, with deflation, its sum, weighted if `sum_weights` are given.
    """
    max_value, weighted_sum = term[-1], 0.0
    for row in range(uint64(start), uint64(stop)):
        value = multiply_row(matrix, row, term)
        if deflation_image is not None:
            value -= coefficient * deflation_image[row]
            weighted_sum += value if sum_weights is None else value * sum_weights[row]
        total[row] += value
        next_term[row], max_value = value, max(max_value, abs(value))
    return max_value, weighted_sum


@fused_kernel
def apply_sor_sweep(
    start: int, stop: int, matrix: EllMatrix, order: Array, rhs: Array, relaxation: Any, x: Array
) -> float:
    """Update x[k] += relaxation * (rhs[k] + matrix[i] @ x - x[k]), for k = order[i] in turn.

    Returns the largest residual met. Saad, Iterative Methods for Sparse Linear Systems, 4.1.
    """
    max_residual = x[-1]
    for i in range(uint64(start), uint64(stop)):
        row = order[i]
        residual = rhs[row] + multiply_row(matrix, i, x) - x[row]
        x[row] += relaxation * residual
        max_residual = max(max_residual, abs(residual))
    return max_residual


@fused_kernel
def solve_lower(lower: Triangle, pivots: Array, rhs: Array, divisor: float, out: Array) -> None:
    """Solve (I - L) out = rhs / (divisor * pivots). `out` may be `rhs`."""
    matrix, previous = lower.matrix, out[-1]
    chunk = claim_first_chunk(lower.wavefront, matrix.start, matrix.stop)
    while chunk.start < chunk.stop:
        for row in range(uint64(chunk.start), uint64(chunk.stop)):
            value = out.dtype.type(rhs[row] / (divisor * pivots[row]))
            value += multiply_row(matrix, row, out)
            out[row] = previous = value + lower.adjacent_diagonal[row] * previous
        chunk = claim_next_chunk(lower.wavefront, chunk)


@fused_kernel
def solve_upper(
    upper: Triangle, diagonal: Array | None, y: Array, x: Array, remainder: Array | None
) -> None:
    """Solve (I - U) x = y. If given, write remainder = y + diagonal * x; None stands for -1."""
    matrix, previous = upper.matrix, x[-1]
    chunk = claim_first_chunk(upper.wavefront, matrix.start, matrix.stop)
    while chunk.start < chunk.stop:
        for position in range(chunk.start, chunk.stop):
            row = uint64(matrix.start + matrix.stop - 1 - position)
            value = y[row] + multiply_row(matrix, row, x, -STREAM_AHEAD)
            x[row] = previous = value + upper.adjacent_diagonal[row] * previous
            if remainder is not None:
                scaled = -previous if diagonal is None else diagonal[row] * previous
                remainder[row] = y[row] + scaled
        chunk = claim_next_chunk(upper.wavefront, chunk)


@fused_kernel
def finish_eisenstat_product(lower: Triangle, x: Array, remainder: Array, out: Array) -> None:
    """Write out = x + (I - L)^-1 (remainder - off_block @ x), overwriting `remainder`."""
    matrix, subdiagonal, off_block, wavefront = lower
    for entry in range(len(off_block.rows)):
        remainder[off_block.rows[entry]] -= off_block.weights[entry] * x[off_block.columns[entry]]
    chunk, previous = claim_first_chunk(wavefront, matrix.start, matrix.stop), remainder[-1]
    while chunk.start < chunk.stop:
        for row in range(uint64(chunk.start), uint64(chunk.stop)):
            value = remainder[row] + multiply_row(matrix, row, remainder)
            remainder[row] = previous = value + subdiagonal[row] * previous
            out[row] = x[row] + previous
        chunk = claim_next_chunk(wavefront, chunk)
