"""Convert CSR rows to the ELL blocks that sweeps read, one block for each thread."""

from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX, CsrArrays
from sparse_bellman.backends.cpu.csr import list_entries, sample_indices
from sparse_bellman.backends.cpu.kernels import ell
from sparse_bellman.backends.cpu.kernels.ell import CooArrays, EllMatrix, Triangle
from sparse_bellman.backends.cpu.threads import RowRange
from sparse_bellman.errors import ModelError

_WIDTHS = np.array([1, 2, 3, 4, 5, 8])  # Few, since sweeps are compiled for each.
_OVERFLOW_COST = 12  # The mispredicted branches of an overflow row, in entries.
_MAX_SAMPLED_ROW_LENGTH = 32


class TriangularBlock(NamedTuple):
    """The rows of one thread. With a wavefront, the triangles are shared, and span all rows."""

    start: int
    stop: int
    lower: Triangle
    upper: Triangle


def build_ell_block(
    start: int, stop: int, csr: CsrArrays, scale: float, pivots: np.ndarray, order: Any = None
) -> EllMatrix:
    """scale * csr / pivots without its diagonal, in the dtype of `pivots`, with rows in `order`."""
    rows = sample_indices(start, stop)
    lengths = csr.indptr[rows + 1] - csr.indptr[rows]
    out = _allocate_ell(start, stop, lengths, _count_overflow_slots(csr, start, stop), pivots.dtype)
    return _finalize_ell(out, ell.convert_csr_to_ell(csr, scale, pivots, order, out))


def build_triangles(
    row_ranges: list[RowRange],
    csr: CsrArrays,
    scale: float,
    pivots: np.ndarray,
    diagonals: np.ndarray,
) -> tuple[Triangle, Triangle]:
    """The triangles of scale * csr / pivots in one diagonal block, with a thread for each range.

    Several ranges must cover all rows. Writes the adjacent `diagonals`, whose dtype they take.
    """
    start, stop = row_ranges[0][0], row_ranges[-1][1]
    rows, dtype = sample_indices(start, stop), diagonals.dtype
    owners, entries = list_entries(csr.indptr.view(np.int32), rows, _MAX_SAMPLED_ROW_LENGTH)
    columns, capacity = csr.indices[entries], int(csr.indptr[stop] - csr.indptr[start])
    is_in_block = (start <= columns) & (columns < stop)
    off_block = CooArrays(*(np.empty(capacity, field) for field in (np.uint32, np.uint32, dtype)))
    overflow_starts = [0, *accumulate(_count_overflow_slots(csr, *part) for part in row_ranges)]

    def allocate_triangle(direction: int, diagonal: np.ndarray) -> Triangle:
        is_inside = is_in_block & (direction * (columns - rows[owners]) > 1)
        lengths = np.bincount(owners[is_inside], minlength=len(rows))
        matrix = _allocate_ell(start, stop, lengths, overflow_starts[-1], dtype)
        return Triangle(matrix, diagonal, off_block)

    lower, upper = out = allocate_triangle(-1, diagonals[0]), allocate_triangle(1, diagonals[1])
    tasks = [
        partial(ell.convert_csr_to_triangles, *part, overflow_start, csr, scale, pivots, out)
        for part, overflow_start in zip(row_ranges, overflow_starts, strict=False)
    ]
    lower_used, upper_used, count = threads.run_tasks(tasks)[-1]
    for array in off_block:
        array.resize(count, refcheck=False)
    return (
        lower._replace(matrix=_finalize_ell(lower.matrix, lower_used)),
        upper._replace(matrix=_finalize_ell(upper.matrix, upper_used)),
    )


def _count_overflow_slots(csr: CsrArrays, start: int, stop: int) -> int:
    """Enough for all entries of some rows; pages that stay untouched take no memory."""
    entry_count = int(csr.indptr[stop] - csr.indptr[start])
    return entry_count + min(entry_count // 2, stop - start) + int(_WIDTHS[-1]) + 2


def _allocate_ell(
    start: int, stop: int, sampled_lengths: np.ndarray, overflow_size: int, dtype: Any
) -> EllMatrix:
    overflow_costs = (sampled_lengths > _WIDTHS[:, None]) * (sampled_lengths + _OVERFLOW_COST)
    width = int(_WIDTHS[(_WIDTHS + overflow_costs.mean(axis=1)).argmin()])
    sizes = (stop - start) * width, overflow_size
    arrays = (np.empty(size, field) for size in sizes for field in (np.uint32, dtype))
    return EllMatrix(start, stop, width, *arrays)  # type: ignore[arg-type]


def _finalize_ell(matrix: EllMatrix, used: int) -> EllMatrix:
    if used > MAX_INDEX:
        raise ModelError(f"a thread has {used:,} entries in long rows; the limit is {MAX_INDEX:,}")
    matrix.overflow_columns.resize(used, refcheck=False)
    matrix.overflow_weights.resize(used, refcheck=False)
    return matrix._replace(lanes=(0,) * matrix.width)
