"""Assemble a smaller M-matrix from rows that threads form, one block each."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.backends.cpu.kernels.accumulator import RowBuffer, SparseAccumulator
from sparse_bellman.backends.cpu.kernels.schur import enumerate_mask
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.system import MMatrix

type RowWriter = Callable[[int, int, RowBuffer], int]

_MIN_CAPACITY = 1000
_MIN_RETRY_GROWTH = 1.05


def build_index_map(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the true entries, and each entry's index among those, or 0. Both uint32."""
    members, index_map = np.empty(len(mask), np.uint32), np.empty(len(mask), np.uint32)
    return members[: enumerate_mask(mask, members, index_map)].copy(), index_map


def allocate_accumulator(column_count: int) -> SparseAccumulator:
    size = column_count + 1
    return SparseAccumulator(np.zeros(size), np.zeros(size, np.uint8), np.empty(size, np.uint32))


def assemble_matrix(size: int, max_entries: float, write_rows: RowWriter) -> MMatrix | None:
    """`write_rows(start, stop, out)` returns its number of entries, or -1 if they do not fit.

    Returns None if the matrix needs more than about `max_entries`.
    """
    row_ranges = threads.partition_rows(0, size, int(max_entries))
    total = int(min(max_entries + _MIN_CAPACITY, MAX_INDEX))
    capacities = np.full(len(row_ranges), total // len(row_ranges))
    while True:
        check_deadline()
        counts, matrix = _assemble_blocks(size, row_ranges, capacities, write_rows)
        if matrix is not None:
            return matrix
        # The blocks that did not fit get the room that the others left.
        is_full = counts < 0
        share = (total - counts[~is_full].sum()) // is_full.sum()
        if share <= _MIN_RETRY_GROWTH * capacities[is_full].max():
            return None
        capacities[is_full] = share


def _assemble_blocks(
    size: int, row_ranges: list[threads.RowRange], capacities: np.ndarray, write_rows: RowWriter
) -> tuple[np.ndarray, MMatrix | None]:
    """The result of `write_rows` for each block, and the matrix if all of them fit."""
    indptr, row_sums = np.zeros(size + 1, np.int32), np.empty(size)
    indices, data = (np.empty(capacities.sum(), dtype) for dtype in ("i4", "f8"))
    bounds = pairwise([0, *capacities.cumsum().tolist()])
    segments = {start: slice(*ends) for (start, _), ends in zip(row_ranges, bounds, strict=True)}

    def write_block(start: int, stop: int) -> int:
        entries = indices[segments[start]].view("u4"), data[segments[start]]
        out = RowBuffer(indptr[1:], row_sums, *entries, allocate_accumulator(size))
        return write_rows(start, stop, out)

    entry_counts = np.array(threads.parallel_for(row_ranges, write_block))
    if entry_counts.min() < 0:
        return entry_counts, None
    for (start, stop), count in zip(row_ranges, entry_counts, strict=True):
        if used := int(indptr[start]):
            indptr[start + 1 : stop + 1] += used
        if used != (segment := segments[start]).start:  # In place, to keep the peak of memory low.
            indices[used : used + count] = indices[segment][:count]
            data[used : used + count] = data[segment][:count]
    indices.resize(indptr[-1], refcheck=False)
    data.resize(indptr[-1], refcheck=False)
    off_diagonal = sp.csr_array((data, indices, indptr), shape=(size, size))
    return entry_counts, MMatrix(off_diagonal, row_sums)
