"""The set-up of one level of classical AMG: C/F splitting, interpolation and coarse matrix."""

from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, MMatrixArrays, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, kernel
from sparse_bellman.backends.cpu.kernels.accumulator import (
    RowBuffer,
    SparseAccumulator,
    add_entry,
    flush_row,
    pop_entry,
)
from sparse_bellman.backends.cpu.kernels.diagonals import get_row_sum

_ZERO, _ONE = uint64(0), uint64(1)
_STRENGTH_THRESHOLD = 0.25  # A connection is strong at this fraction of the row's largest.
_TRUNCATION_THRESHOLD = 0.2  # Interpolation drops weights below this fraction of the largest.
_MIN_STATIONARY_WEIGHT = 0.01
_MAX_FINE_ROW_LENGTH = 200  # Interpolation through a hub would take quadratic time.


class Prolongator(NamedTuple):
    """The interpolation matrix P in ELL form. Padding has weight 0."""

    columns: Array  # uint32 (n, width)
    weights: Array  # float32 (n, width)
    deficits: Array  # float64 (n,): 1 minus the row sums
    lanes: tuple[int, ...]  # Its length is the width, which Numba compiles in as a constant.


class DirectInterpolation(NamedTuple):
    """Row i runs from the fine matrix's indptr[i] to row_ends[i], and sums to 1 if not empty."""

    is_coarse: Array  # bool (n,)
    coarse_index: Array  # uint32 (n,); 0 for a fine point
    row_ends: Array  # uint32 (n,)
    columns: Array  # uint32 (nnz,), coarse indices
    weights: Array  # float32 (nnz,)
    deficits: Array  # float64 (n,): the fraction of a constant that does not reach the row


@kernel
def compute_cf_splitting(
    start: int, stop: int, matrix: MMatrixArrays, diagonal: Array, is_coarse: Array
) -> None:
    """Mark coarse points in `is_coarse`, which starts False, in one greedy pass over the block.

    Every other row is then strongly diagonally dominant, or strongly connected to a coarse point.
    """
    indptr, indices, data, _, scale, _ = matrix
    first, end = uint64(start), uint64(stop)
    for row in range(first, end):
        is_coarse[row] |= indptr[row + _ONE] - indptr[row] > _MAX_FINE_ROW_LENGTH
        if is_coarse[row]:
            continue
        weight_sum = max_weight = max_coarse_weight = 0.0
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = uint64(indices[entry])
            weight = data[entry] * (column != row)
            is_local = column - first < end - first  # Other threads are still marking theirs.
            is_local_coarse = is_local & is_coarse[column if is_local else first]
            weight_sum, max_weight = weight_sum + weight, max(max_weight, weight)
            max_coarse_weight = max(max_coarse_weight, weight * is_local_coarse)
        is_covered = 0 < _STRENGTH_THRESHOLD * max_weight <= max_coarse_weight
        if is_covered or 3 * scale * weight_sum <= diagonal[row]:
            continue
        # The strongest later neighbor also covers the rows around it, in any direction of drift.
        selected, min_weight = row, 0.9 * max_weight
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = uint64(indices[entry])
            has_entries = indptr[column] < indptr[column + _ONE]
            if (row < column) & (column < end) & (data[entry] > min_weight) & has_entries:
                selected, min_weight = column, 1.01 * data[entry]
        is_coarse[selected] = True


@fused_kernel
def build_direct_interpolation(
    start: int, stop: int, matrix: MMatrixArrays, out: DirectInterpolation
) -> None:
    """Write each row's weights on its coarse neighbors. A coarse point interpolates itself."""
    indptr, indices, data, _, scale, _ = matrix
    is_coarse, coarse_index = out.is_coarse, out.coarse_index
    for row in range(uint64(start), uint64(stop)):
        first = used = uint64(indptr[row])
        if is_coarse[row]:
            out.columns[first], out.weights[first] = coarse_index[row], 1.0
            out.row_ends[row], out.deficits[row] = first + _ONE, 0.0
            continue
        weight_sum = coarse_sum = 0.0
        for entry in range(first, uint64(indptr[row + _ONE])):
            column = indices[entry]
            out.columns[used], out.weights[used] = coarse_index[column], data[entry]
            weight_sum += data[entry] * (column != row)
            coarse_sum += data[entry] * is_coarse[column]
            used += uint64(is_coarse[column])
        for entry in range(first, used):
            out.weights[entry] /= coarse_sum
        row_sum = get_row_sum(matrix, row)
        is_coupled = coarse_sum > 0 or 2 * scale * weight_sum > row_sum
        out.row_ends[row] = used
        out.deficits[row] = row_sum / (row_sum + scale * weight_sum) if is_coupled else 1.0


@fused_kernel
def build_interpolation(
    start: int,
    stop: int,
    matrix: MMatrixArrays,
    direct: DirectInterpolation,
    padding: int,
    accumulator: SparseAccumulator,
    out: Prolongator,
) -> None:
    """Write the distance-2 interpolation: one Jacobi step on `direct`, truncated and rescaled."""
    indptr, indices, data, _, scale, _ = matrix
    sums, listed, deficits = accumulator.sums, accumulator.columns, out.deficits
    for row in range(uint64(start), uint64(stop)):
        for lane in range(len(out.lanes)):
            out.columns[row, lane], out.weights[row, lane] = padding, 0.0
        if direct.is_coarse[row]:
            out.columns[row, 0], out.weights[row, 0] = direct.coarse_index[row], 1.0
            deficits[row] = 0.0
            continue
        deficit = diagonal = get_row_sum(matrix, row)
        count = _ZERO
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = uint64(indices[entry])
            weight = scale * data[entry] * (column != row)
            diagonal, deficit = diagonal + weight, deficit + weight * direct.deficits[column]
            for inner in range(indptr[column], direct.row_ends[column]):
                product = weight * direct.weights[inner]
                count = add_entry(accumulator, count, direct.columns[inner], product)
        total = threshold = 0.0
        for lane in range(len(out.lanes)):
            best, weight = listed[0], threshold
            for index in range(count):
                best = listed[index] if sums[listed[index]] > weight else best
                weight = max(weight, sums[listed[index]])
            if weight == threshold:
                break
            out.columns[row, lane], out.weights[row, lane] = best, weight / diagonal
            sums[best], threshold = 0.0, max(threshold, _TRUNCATION_THRESHOLD * weight)
            total += weight / diagonal
        for index in range(count):
            pop_entry(accumulator, index)
        deficits[row] = deficit / diagonal if total else 1.0
        for lane in range(len(out.lanes)):
            out.weights[row, lane] *= (1 - deficits[row]) / total if total else 0.0


@fused_kernel
def compute_galerkin_product(
    start: int,
    stop: int,
    matrix: MMatrixArrays,
    diagonal: Array,
    restriction_weights: Array | None,
    prolongator: Prolongator,
    transpose: CsrArrays,
    fine_accumulator: SparseAccumulator,
    out: RowBuffer,
) -> Any:
    """Write rows of P^T diag(restriction_weights) A P, where `transpose` is P^T.

    Positive off-diagonal entries are lumped into the diagonal, so the result is an M-matrix.
    Returns the number of entries, or -1 if they do not fit in `out`.
    """
    indptr, indices, data, _, scale, _ = matrix
    accumulator, used = out.accumulator, _ZERO
    for coarse_row in range(uint64(start), uint64(stop)):
        count, fine_count, restricted_sum = _ZERO, _ZERO, 0.0
        for member in range(transpose.indptr[coarse_row], transpose.indptr[coarse_row + _ONE]):
            if transpose.data[member] == 0:  # Padding.
                continue
            row, factor = uint64(transpose.indices[member]), np.float64(transpose.data[member])
            factor *= 1.0 if restriction_weights is None else restriction_weights[row]
            restricted_sum += factor * get_row_sum(matrix, row)
            fine_count = add_entry(fine_accumulator, fine_count, row, -factor * diagonal[row])
            for entry in range(indptr[row], indptr[row + _ONE]):
                weight = factor * scale * data[entry] * (indices[entry] != row)
                fine_count = add_entry(fine_accumulator, fine_count, indices[entry], weight)
        if used + uint64(len(prolongator.lanes)) * fine_count >= len(out.indices):
            return -1
        row_sum = restricted_sum
        for index in range(fine_count):
            row, weight = pop_entry(fine_accumulator, index)
            row_sum += weight * prolongator.deficits[row]
            for lane in range(len(prolongator.lanes)):
                product = weight * prolongator.weights[row, lane]
                count = add_entry(accumulator, count, prolongator.columns[row, lane], product)
        used = flush_row(out, count, coarse_row, used)
        out.row_sums[coarse_row] = max(row_sum, restricted_sum / 1e3)  # It must stay positive.
    return np.int64(used)


@kernel
def compute_net_inflow(matrix: MMatrixArrays, net_inflow: Array) -> float:
    """Add the column sums minus the row sums of the weights to `net_inflow`, float32 (n,).

    Columns whose own row is empty are left out. Returns the sum of the weights.
    """
    indptr, indices, data, _, scale, _ = matrix
    total = 0.0
    for row in range(uint64(len(net_inflow))):
        outflow = 0.0
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = uint64(indices[entry])
            flow = scale * data[entry] * (indptr[column] < indptr[column + _ONE])
            net_inflow[column] += flow
            outflow += flow
        net_inflow[row] -= outflow
        total += outflow
    return total


@kernel
def estimate_stationary_weights(
    matrix: MMatrixArrays, diagonal: Array, sweep_count: int, net_inflow: Array, weights: Array
) -> None:
    """Update `weights`, float32 (n,), and their residual `net_inflow` by alternating
    Gauss-Seidel sweeps on the balance equations."""
    indptr, indices, data, _, scale, _ = matrix
    for sweep in range(sweep_count):
        for step in range(len(weights)):
            row = uint64(len(weights) - 1 - step if sweep % 2 else step)
            change = max(net_inflow[row] / diagonal[row], _MIN_STATIONARY_WEIGHT - weights[row])
            weights[row] += change
            residual = net_inflow[row] - change * diagonal[row]
            for entry in range(indptr[row], indptr[row + _ONE]):
                net_inflow[indices[entry]] += scale * change * data[entry]
            net_inflow[row] = residual
