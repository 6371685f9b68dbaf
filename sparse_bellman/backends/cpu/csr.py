"""Structural operations on CSR matrices: SciPy's for small ones, threaded kernels for large."""

from bisect import bisect_left
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX, CsrArrays, as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.kernels import permutation

_ENTRIES_PER_ROW_OVERHEAD = 3
SAMPLE_FRACTIONS = np.arange(1, 257) * 0.6180339887 % 1


def get_entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def clear_rows(matrix: sp.csr_array, is_cleared: np.ndarray) -> sp.csr_array:
    """A copy in which the rows of a mask are empty."""
    run_starts = np.flatnonzero(np.append(True, is_cleared[1:] != is_cleared[:-1]))
    run_sizes = np.diff(matrix.indptr[run_starts], append=matrix.nnz)
    is_kept = np.repeat(~is_cleared[run_starts], run_sizes)
    indptr = np.zeros_like(matrix.indptr)
    np.cumsum(np.diff(matrix.indptr) * ~is_cleared, out=indptr[1:])
    return sp.csr_array((matrix.data[is_kept], matrix.indices[is_kept], indptr), shape=matrix.shape)


def split_rows(indptr: np.ndarray, start: int, stop: int, count: int) -> list[threads.RowRange]:
    """Split a range of rows into `count` ranges of about equal work, of which some may be empty."""

    def count_work_before(row: int) -> int:
        return int(indptr[row]) + _ENTRIES_PER_ROW_OVERHEAD * row

    offset, work = count_work_before(start), count_work_before(stop) - count_work_before(start)
    targets = (offset + work * part // count for part in range(1, count))
    bounds = [bisect_left(range(stop), target, key=count_work_before) for target in targets]
    return list(pairwise([start, *bounds, stop]))


def partition_matrix(matrix: sp.csr_array) -> list[threads.RowRange]:
    """One non-empty range of rows for each thread that the matrix can keep busy."""
    row_count = matrix.shape[0]
    count = len(threads.partition_rows(0, row_count, matrix.nnz + row_count))
    return [rows for rows in split_rows(matrix.indptr, 0, row_count, count) if rows[0] < rows[1]]


def gather_values(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """x[indices], for a float64 vector."""
    if len(x) <= jit.SCIPY_ENTRIES:
        return x.take(indices)
    out = np.empty(len(indices))
    row_ranges = threads.partition_rows(0, len(out), len(out))
    threads.parallel_for(row_ranges, permutation.gather_values, as_read_only(x), indices, out)
    return out


def select_rows(matrix: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """matrix[rows]."""
    return matrix[rows] if matrix.nnz <= jit.SCIPY_ENTRIES else _copy_rows(matrix, rows, None)


def permute_csr(matrix: sp.csr_array, order: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """matrix[order][:, order], with unsorted rows, and the inverse of the uint32 permutation."""
    return _copy_rows(matrix, order, inverse := np.empty_like(order)), inverse


def transpose_csr(matrix: sp.csr_array) -> sp.csr_array:
    """matrix.T in CSR form, with sorted rows."""
    if matrix.nnz <= jit.SCIPY_ENTRIES:
        return matrix.T.tocsr()
    csr, (row_count, column_count) = as_csr_arrays(matrix), matrix.shape
    # Each thread has a cursor for every column, which together must not outgrow the matrix.
    count = min(len(partition_matrix(matrix)), matrix.nnz // column_count + 1)
    row_ranges = split_rows(matrix.indptr, 0, row_count, count)
    cursors = np.zeros((count, column_count), np.uint32)

    def run_kernel(kernel: jit.Kernel, *arguments: CsrArrays) -> None:
        parts = zip(row_ranges, cursors, strict=True)
        threads.run_tasks([partial(kernel, *rows, csr, own, *arguments) for rows, own in parts])

    run_kernel(permutation.count_columns)
    indptr = np.zeros(column_count + 1, np.uint32)
    np.cumsum(cursors.sum(axis=0, dtype=np.uint32), out=indptr[1:])
    offsets = indptr[:-1]
    for own in cursors:
        own[:], offsets = offsets, offsets + own
    out = CsrArrays(indptr, np.empty(matrix.nnz, np.int32), np.empty(matrix.nnz, matrix.dtype))
    run_kernel(permutation.scatter_rows, out)
    return sp.csr_array((out.data, out.indices, indptr.view(np.int32)), shape=matrix.shape[::-1])


def _copy_rows(matrix: sp.csr_array, rows: np.ndarray, inverse: np.ndarray | None) -> sp.csr_array:
    csr, indptr = as_csr_arrays(matrix), np.zeros(len(rows) + 1, np.int32)
    row_ranges = threads.partition_rows(0, len(rows), matrix.nnz + len(rows))
    threads.parallel_for(
        row_ranges, permutation.measure_rows, csr.indptr, rows, inverse, indptr[1:]
    )
    np.cumsum(indptr, out=indptr)
    out = CsrArrays(indptr.view(np.uint32), np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    threads.parallel_for(row_ranges, permutation.copy_rows, csr, rows, inverse, out)
    return sp.csr_array((out.data, out.indices, indptr), shape=(len(rows), matrix.shape[1]))


def sample_indices(start: int, stop: int) -> np.ndarray:
    """Indices in a range, by golden-ratio steps: evenly spread, and never in step with a grid."""
    return start + (SAMPLE_FRACTIONS * (stop - start)).astype(np.int64)


def list_entries(
    indptr: np.ndarray, rows: np.ndarray, max_row_length: int = MAX_INDEX
) -> tuple[np.ndarray, np.ndarray]:
    """For the leading entries of some rows: their row's index in `rows`, and their own index."""
    starts = indptr[rows]
    lengths = np.minimum(indptr[rows + 1] - starts, max_row_length)
    owners = np.repeat(np.arange(len(rows)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]
