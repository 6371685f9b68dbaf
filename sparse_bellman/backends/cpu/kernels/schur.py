"""The Schur complement of an independent set of unknowns. Saad, section 3.3.3."""

from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, MMatrixArrays, int64, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, helper, kernel
from sparse_bellman.backends.cpu.kernels.accumulator import (
    RowBuffer,
    SparseAccumulator,
    add_entry,
    flush_row,
    pop_entry,
)
from sparse_bellman.backends.cpu.kernels.diagonals import get_row_sum, sum_diagonal

_ZERO, _ONE = uint64(0), uint64(1)
_MIN_DISTANCE = 1e-100  # Where the test vectors have decayed, the weights decide.


class SchurPartition(NamedTuple):
    kept_rows: Array  # uint32 (m,)
    reduced_index: Array  # uint32 (n,): the index in `kept_rows`, or 0 for an eliminated row
    inverse_diagonal: Array  # float64 (n,): 0 for a kept row


class Truncation(NamedTuple):
    """How to shorten the rows of the complement."""

    max_lengths: Array  # int64 (m,)
    test_vectors: Array  # complex128 (m,): two smooth vectors, whose differences are distances
    priorities: Array  # float64 (m + 1,), scratch


@kernel
def invert_independent_diagonal(
    start: int, stop: int, matrix: MMatrixArrays, is_candidate: Array, out: Array
) -> None:
    """Write 1 / A_ii for each candidate whose row refers to no other candidate, and 0 elsewhere."""
    for row in range(uint64(start), uint64(stop)):
        out[row] = 0.0
        if is_candidate[row]:
            is_independent = True
            for entry in range(matrix.indptr[row], matrix.indptr[row + _ONE]):
                column = matrix.indices[entry]
                is_independent &= (column == row) | (not is_candidate[column])
            out[row] = is_independent / sum_diagonal(matrix, row)


@kernel
def enumerate_mask(mask: Array, members: Array, index_map: Array) -> int:
    """List the true entries in `members`, and write each one's index there, or 0, to `index_map`.

    Both are uint32 (n,). Returns the number of members.
    """
    count = _ZERO
    for i in range(uint64(len(mask))):
        members[count], index_map[i] = i, count * uint64(mask[i])
        count += uint64(mask[i])
    return count


@helper
def _partition_by_priority(columns: Array, priorities: Array, count: int, kept_count: int) -> None:
    """Move the `kept_count` columns of highest priority to the front (Hoare's quickselect)."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = priorities[kept_count], low, high
        while left <= right:
            while priorities[left] > pivot:
                left += 1
            while priorities[right] < pivot:
                right -= 1
            if left <= right:
                priorities[left], priorities[right] = priorities[right], priorities[left]
                columns[left], columns[right] = columns[right], columns[left]
                left, right = left + 1, right - 1
        low, high = left if right < kept_count else low, right if kept_count < left else high


@helper
def _truncate_row(
    accumulator: SparseAccumulator, count: int, row: int, truncation: Truncation
) -> int:
    """Keep the entries of highest priority, rescaled to the same sum. Return their number."""
    (sums, _, columns), (max_lengths, x, priorities) = accumulator, truncation
    sums[row], kept_count, total, kept_sum = 0.0, max_lengths[row], 0.0, 0.0
    for index in range(count):
        weight, difference = sums[columns[index]], x[columns[index]] - x[row]
        priorities[index] = weight * (abs(difference.real) + abs(difference.imag) + _MIN_DISTANCE)
        total += weight
    _partition_by_priority(columns, priorities, int64(count), kept_count)
    for index in range(kept_count, int64(count)):
        pop_entry(accumulator, index)
    for index in range(kept_count):
        kept_sum += sums[columns[index]]
    for index in range(kept_count):
        sums[columns[index]] = sums[columns[index]] / kept_sum * total if kept_sum else 0.0
    return uint64(kept_count)


@fused_kernel
def assemble_schur_complement(
    start: int,
    stop: int,
    matrix: MMatrixArrays,
    partition: SchurPartition,
    truncation: Truncation | None,
    out: RowBuffer,
) -> Any:
    """Write rows of the complement to `out`. Return their entries, or -1 if they do not fit."""
    indptr, indices, data, _, scale, _ = matrix
    kept_rows, reduced_index, inverse_diagonal = partition
    accumulator, used = out.accumulator, _ZERO
    for reduced_row in range(uint64(start), uint64(stop)):
        row, count = kept_rows[reduced_row], _ZERO
        row_sum = get_row_sum(matrix, row)
        for entry in range(indptr[row], indptr[row + _ONE]):
            column, weight = uint64(indices[entry]), scale * data[entry]
            if inverse_diagonal[column] == 0:
                count = add_entry(accumulator, count, reduced_index[column], weight)
                continue
            multiplier = weight * inverse_diagonal[column]
            row_sum += multiplier * get_row_sum(matrix, column)
            for inner in range(indptr[column], indptr[column + _ONE]):
                fill = multiplier * scale * data[inner] * (indices[inner] != column)
                count = add_entry(accumulator, count, reduced_index[indices[inner]], fill)
        if truncation is not None and count > truncation.max_lengths[reduced_row]:
            count = _truncate_row(accumulator, count, reduced_row, truncation)
        if used + count >= len(out.indices):
            return -1
        used = flush_row(out, count, reduced_row, used)
        out.row_sums[reduced_row] = row_sum
    return np.int64(used)


@fused_kernel
def reduce_rhs(
    start: int,
    stop: int,
    weights: CsrArrays,
    scale: float,
    partition: SchurPartition,
    rhs: Array,
    out: Array,
) -> float:
    """Write the right-hand side of the complement to `out`, float64 (m,). Return max|out|."""
    (indptr, indices, data), (kept_rows, _, inverse_diagonal) = weights, partition
    max_value = 0.0
    for reduced_row in range(uint64(start), uint64(stop)):
        row, total = uint64(kept_rows[reduced_row]), 0.0
        for entry in range(indptr[row], indptr[row + _ONE]):
            total += data[entry] * inverse_diagonal[indices[entry]] * rhs[indices[entry]]
        out[reduced_row] = rhs[row] + scale * total
        max_value = max(max_value, abs(out[reduced_row]))
    return max_value


@fused_kernel
def back_substitute(
    start: int,
    stop: int,
    weights: CsrArrays,
    scale: float,
    partition: SchurPartition,
    rhs: Array,
    reduced_x: Array,
    out: Array,
) -> None:
    """Write the full solution to `out`, float64 (n,), from that of the complement."""
    (indptr, indices, data), (_, reduced_index, inverse_diagonal) = weights, partition
    for row in range(uint64(start), uint64(stop)):
        if inverse_diagonal[row] == 0:
            out[row] = reduced_x[reduced_index[row]]
            continue
        total = 0.0
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = indices[entry]
            total += data[entry] * (column != row) * reduced_x[reduced_index[column]]
        out[row] = (rhs[row] + scale * total) * inverse_diagonal[row]
