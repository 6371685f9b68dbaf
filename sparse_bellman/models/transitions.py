"""Validate transition probabilities, and determine each row's exit probability.

Floats cannot say whether a row is full: 0.7 + 0.3 is 1 - 5.6e-17. So each row's exit
probability is kept by itself, and the model is defined as the stored row and its exit, scaled
together to sum to exactly 1. What is stored is within rounding of that.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX, CsrArrays, as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.kernels import row_scan
from sparse_bellman.backends.cpu.row_sums import subtract_row_sums
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_csr, as_floats, check_indptr, find_entry_row, sum_rows
from sparse_bellman.models.names import Names
from sparse_bellman.models.row_sums import (
    FLOAT64_ENTRY_ERROR,
    FULL_ROW_TOLERANCE,
    RowSumOptions,
    check_row_sums,
    remove_negative_rounding,
)
from sparse_bellman.rounding import EPSILON

_ENTRIES_WORTH_LOADING = 100_000_000


class Transitions(NamedTuple):
    """Canonical CSR without stored zeros, each row's exit, and the result of `check_row_sums`."""

    matrix: sp.csr_array
    exit_probability: np.ndarray
    ignored_deficit: float


def validate_transitions(
    given: Any,
    names: Names,
    options: RowSumOptions,
    exit_probability: Any = None,
    copy: bool = False,
) -> Transitions:
    """Validate a matrix from `as_matrix`, and a vector with the exit probability of each row."""
    matrix, sums = _make_canonical(given, names, copy)
    if exit_probability is not None:
        exits = _validate_exits(exit_probability, sums, names, copy)
        totals = sums + exits
    elif options.missing_ends_episode:
        exits = _compute_deficits(matrix, given.dtype)
        totals = sums + exits
    else:
        exits, totals = np.zeros(len(sums)), sums
        if (is_empty := sums == 0).any():
            exits[is_empty] = 1
            totals = sums + exits
    error, ignored_deficit = max(totals.max() - 1, 1 - totals.min()), 0.0
    if error <= 2 * EPSILON:
        return Transitions(matrix, exits, 0.0)
    if error > FLOAT64_ENTRY_ERROR:
        # Normalizing cannot fill an empty row.
        options = options if sums[totals != 1].all() else replace(options, normalize_rows=False)
        ignored_deficit = check_row_sums(totals, given, exits, names, options)
    return Transitions(_rescale_rows(matrix, sums, exits, totals), exits, ignored_deficit)


def validate_terminating_transitions(
    given: Any, exits: np.ndarray, names: Names, copy: bool
) -> sp.csr_array | None:
    """Canonical CSR whose row sums are within rounding of at most `exits`, or None if empty."""
    matrix, sums = _make_canonical(given, names, copy)
    if (is_excessive := sums > exits * (1 + FULL_ROW_TOLERANCE)).any():
        row = int(np.argmax(is_excessive))
        raise ModelError(
            f"the terminating_transitions of {names.describe_row(row)} sum to {sums[row]:.10g}, "
            f"but its exit probability is {exits[row]:.10g}; include them in exit_probability="
        )
    lengths = np.diff(matrix.indptr)
    if (is_inexact := sums > exits * (1 + (lengths + 4) * EPSILON)).any():
        scale = np.divide(exits, sums, out=np.ones_like(sums), where=is_inexact)
        matrix.data = matrix.data * np.repeat(scale, lengths)
    return matrix if matrix.nnz else None


def _make_canonical(given: Any, names: Names, copy: bool) -> tuple[sp.csr_array, np.ndarray]:
    """The matrix with sorted, distinct, positive entries, and its row sums."""
    if _should_scan_rows(given) and (scanned := _scan_rows(given, copy)) is not None:
        return scanned
    matrix = as_csr(given, names, copy)

    def is_canonical() -> bool:
        return matrix.data.min(initial=1.0) > 0 and matrix.has_canonical_format

    def compute_sums() -> np.ndarray:
        return (
            sum_rows(matrix.data, matrix.indptr) if is_large else matrix @ np.ones(matrix.shape[1])
        )

    is_large = max(matrix.nnz, matrix.shape[1]) >= threads.ENTRIES_PER_THREAD
    if not is_large:
        sums, is_ready = compute_sums(), is_canonical()
    else:
        sums, is_ready = threads.run_tasks([compute_sums, is_canonical])  # type: ignore[assignment]
    if is_ready:
        return matrix, sums
    matrix = matrix.copy()  # The arrays may still be the caller's.
    matrix.data = remove_negative_rounding(matrix.data, given.dtype)
    if not matrix.data.min(initial=0.0) >= 0:
        entry = np.argmin(matrix.data >= 0)
        raise ModelError(
            f"{names.describe_row(find_entry_row(matrix, entry))} moves to "
            f"{names.describe_state(matrix.indices[entry])} with probability {matrix.data[entry]}; "
            "use a number from 0 to 1"
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix, compute_sums()


def _should_scan_rows(given: Any) -> bool:
    """Whether the kernel applies, and saves more time than Numba takes to load."""
    if not sp.issparse(given) or given.format != "csr" or given.dtype != np.float64:
        return False
    min_entries = jit.SCIPY_ENTRIES if jit.is_loaded() else _ENTRIES_WORTH_LOADING
    return min_entries < given.nnz <= MAX_INDEX


def _scan_rows(given: Any, copy: bool) -> tuple[sp.csr_array, np.ndarray] | None:
    """The result of `_make_canonical` in one pass, or None if `given` needs repair or an error."""
    check_indptr(given)
    nnz, (row_count, column_count) = given.nnz, given.shape
    parts = given.indptr, given.indices[:nnz], given.data[:nnz]
    indptr, indices, data = map(np.ascontiguousarray, parts)
    out_indices = np.empty(nnz, np.int32) if copy or indices.dtype != np.int32 else None
    out_data, sums = np.empty(nnz) if copy else None, np.empty(row_count)
    csr = CsrArrays(*map(as_read_only, (indptr, indices, data)))
    arguments = csr, column_count, sums, out_indices, out_data
    if not all(threads.parallel_for(partition_matrix(given), row_scan.scan_rows, *arguments)):
        return None
    matrix = sp.csr_array(given)  # Given the arrays, SciPy would inspect them again.
    matrix.indptr = indptr.astype(np.int32, copy=copy)
    matrix.indices = indices if out_indices is None else out_indices
    matrix.data = data if out_data is None else out_data
    matrix.has_canonical_format = True
    return matrix, sums


def _validate_exits(stated: Any, sums: np.ndarray, names: Names, copy: bool) -> np.ndarray:
    exits = as_floats(stated, "exit_probability", copy).ravel()
    exits = remove_negative_rounding(exits, getattr(stated, "dtype", None))
    if not 0 <= exits.min() <= exits.max() <= 1 + FULL_ROW_TOLERANCE:
        row = int(np.argmin((exits >= 0) & (exits <= 1 + FULL_ROW_TOLERANCE)))
        raise ModelError(f"{names.describe_row(row)} has exit probability {exits[row]}; use 0 to 1")
    inexact = (exits > 1) | ((sums == 0) & (exits != 1) & (exits > 1 - FULL_ROW_TOLERANCE))
    return np.where(inexact, 1.0, exits) if inexact.any() else exits


def _compute_deficits(matrix: sp.csr_array, given_dtype: np.dtype) -> np.ndarray:
    """1 - row sum to full relative accuracy, or 0 where rounding explains it."""
    arrays = np.minimum(matrix.data, 2.0), matrix.indices, matrix.indptr
    deficits = subtract_row_sums(1.0, sp.csr_array(arrays, shape=matrix.shape), 0.0)
    input_rounding = np.finfo(given_dtype).eps if given_dtype.kind == "f" else 0.0
    rounding = np.maximum(np.diff(matrix.indptr) * (EPSILON / 2), input_rounding)
    return np.where(deficits > rounding, deficits, 0.0)


def _rescale_rows(
    matrix: sp.csr_array, sums: np.ndarray, exits: np.ndarray, totals: np.ndarray
) -> sp.csr_array:
    rows = np.flatnonzero((totals > 1 + 2 * EPSILON) | (totals < 1 - 2 * EPSILON))
    lengths = matrix.indptr[1:][rows] - matrix.indptr[rows]
    # Rows within the rounding of their own sum stay, so rescaling twice changes nothing.
    rows = rows[np.abs(totals[rows] - 1) > (lengths + 4) * (EPSILON / 2)]
    if not len(rows):
        return matrix
    scale = np.ones(len(sums))
    scale[rows] = (1 - exits[rows]) / sums[rows]
    data = np.repeat(scale, np.diff(matrix.indptr))
    data *= matrix.data
    rescaled = sp.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if scale.min() == 0:
        rescaled = rescaled.copy()
        rescaled.eliminate_zeros()
    return rescaled
