"""Restriction and prolongation, each fused with the products of a Gauss-Seidel smoother."""

from typing import Any, NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, helper
from sparse_bellman.backends.cpu.kernels.amg_setup import Prolongator
from sparse_bellman.backends.cpu.kernels.ell import Triangle, multiply_row

_ONE = uint64(1)


class CycleVectors(NamedTuple):
    coarse_x: Array  # float64 (m + 1,); the others are float64 (n + 1,)
    x: Array
    correction: Array
    out: Array


class RestrictionOutput(NamedTuple):
    """The coarse rows that one thread may write, and a list of its contributions to the others."""

    coarse_rhs: Array  # float64 (m + 1,), shared
    first_row: int
    row_count: int
    off_block_rows: Array
    off_block_values: Array


@helper
def _restrict_value(
    prolongator: Prolongator, row: int, value: Any, out: RestrictionOutput, count: int
) -> int:
    for lane in range(len(prolongator.lanes)):
        column, weight = uint64(prolongator.columns[row, lane]), prolongator.weights[row, lane]
        if column - uint64(out.first_row) < uint64(out.row_count):
            out.coarse_rhs[column] += weight * value
        elif weight:
            if count < len(out.off_block_rows):
                out.off_block_rows[count], out.off_block_values[count] = column, weight * value
            count += 1
    return count


@fused_kernel
def restrict_block(
    upper: Triangle, row_scales: Array, prolongator: Prolongator, x: Array, out: RestrictionOutput
) -> int:
    """Write P^T (row_scales * (U + off_block) x): the residual after a forward sweep gave x.

    Returns the number of off-block contributions, which may exceed the capacity of their list.
    """
    out.coarse_rhs[out.first_row : out.first_row + out.row_count] = 0
    (matrix, superdiagonal, off_block, _), count = upper, 0
    for row in range(uint64(matrix.start), uint64(matrix.stop)):
        residual = multiply_row(matrix, row, x) + superdiagonal[row] * x[row + _ONE]
        count = _restrict_value(prolongator, row, residual * row_scales[row], out, count)
    for entry in range(len(off_block.rows)):
        row = uint64(off_block.rows[entry])
        residual = off_block.weights[entry] * x[off_block.columns[entry]]
        count = _restrict_value(prolongator, row, residual * row_scales[row], out, count)
    return count


@helper
def _interpolate_row(
    prolongator: Prolongator, row_scales: Array | None, coarse_x: Array, row: int
) -> Any:
    total = prolongator.weights[row, 0] * coarse_x[prolongator.columns[row, 0]]
    for lane in range(1, len(prolongator.lanes)):
        total += prolongator.weights[row, lane] * coarse_x[prolongator.columns[row, lane]]
    return total if row_scales is None else total * row_scales[row]


@fused_kernel
def prolongate_block(
    lower: Triangle, prolongator: Prolongator, row_scales: Array | None, vectors: CycleVectors
) -> None:
    """Write correction = row_scales * P coarse_x, and the right-hand side of the backward sweep,
    out = x + L correction + off_block (x + correction)."""
    (matrix, subdiagonal, off_block, _), (coarse_x, x, correction, out) = lower, vectors
    previous = x[-1]
    for row in range(uint64(matrix.start), uint64(matrix.stop)):
        out[row] = x[row] + multiply_row(matrix, row, correction) + subdiagonal[row] * previous
        correction[row] = previous = _interpolate_row(prolongator, row_scales, coarse_x, row)
    for entry in range(len(off_block.rows)):
        column = off_block.columns[entry]
        value = x[column] + _interpolate_row(prolongator, row_scales, coarse_x, column)
        out[off_block.rows[entry]] += off_block.weights[entry] * value
