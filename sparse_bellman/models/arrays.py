"""Convert inputs to float64 arrays and well-formed CSR matrices."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import check_labelled
from sparse_bellman.models.names import Names


def as_floats(values: Any, parameter_name: str, copy: bool = True) -> np.ndarray:
    """A C-ordered float64 array."""
    try:
        array = np.asarray(values.toarray() if sp.issparse(values) else values)
        if array.dtype.kind in "biufO":
            return np.array(array, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{parameter_name} must be a rectangular array of real numbers ({error})"
        ) from None
    raise ModelError(f"{parameter_name} must be real numbers, not {array.dtype}")


def as_matrix(values: Any, parameter_name: str) -> Any:
    """A two-dimensional sparse matrix or array, in the caller's own memory where possible."""
    is_ready = sp.issparse(values) or isinstance(values, np.ndarray)
    matrix = (
        values if is_ready and values.dtype.kind in "biuf" else as_floats(values, parameter_name)
    )
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ModelError(
            f"{parameter_name} has shape {matrix.shape}; give a matrix with at least one state"
        )
    check_count(max(matrix.shape), "rows")
    return matrix


def get_matrix_shape(values: Any, parameter_name: str) -> tuple[Any, tuple[int, int]]:
    """Like `as_matrix`, with the shape, but a DataFrame keeps its labels."""
    is_frame = check_labelled(values, parameter_name) and values.ndim == 2 and values.size
    matrix = values if is_frame else as_matrix(values, parameter_name)
    return matrix, matrix.shape


def as_csr(matrix: Any, names: Names, copy: bool) -> sp.csr_array:
    """CSR with float64 entries and int32 indices that are safe to follow."""
    if sp.issparse(matrix):
        check_count(matrix.nnz, "transitions")
        if matrix.format == "csc":  # SciPy's conversion follows the indices unchecked.
            _check_structure(matrix, matrix.shape[0], Names(matrix.shape[1]))
    if not sp.issparse(matrix) or matrix.format != "csr":
        # Widening first keeps duplicate float32 or small-integer entries from rounding.
        matrix, copy = sp.csr_array(_convert_to_float64(matrix)), False
        check_count(matrix.nnz, "transitions")

    def copy_structure() -> list[np.ndarray]:
        _check_structure(matrix, matrix.shape[1], names)
        parts = matrix.indices[: matrix.nnz], matrix.indptr
        return [np.array(part, np.int32, order="C", copy=copy or None) for part in parts]

    entries = partial(as_floats, matrix.data[: matrix.nnz], "transitions", copy)
    if matrix.nnz < threads.ENTRIES_PER_THREAD:
        data, (indices, indptr) = entries(), copy_structure()
    else:
        tasks: list[Any] = [entries, copy_structure]
        data, (indices, indptr) = threads.run_tasks(tasks)
    checked = sp.csr_array(matrix)  # Given the arrays, SciPy would inspect them again.
    checked.data, checked.indices, checked.indptr = data, indices, indptr
    return checked


def sum_rows(entries: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """The sum of each row of a CSR matrix, added in order. `indptr` is int32."""
    # With every entry in one column, the product reads no scattered memory.
    arrays = entries, np.zeros(len(entries), np.int32), indptr
    return sp.csr_array(arrays, shape=(len(indptr) - 1, 1)) @ np.ones(1)


def find_entry_row(matrix: sp.csr_array, entry: Any) -> int:
    return int(np.searchsorted(matrix.indptr, entry, side="right")) - 1


def check_indptr(matrix: Any) -> None:
    indptr, capacity = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    if indptr[0] != 0 or indptr[-1] > capacity or (indptr[1:] < indptr[:-1]).any():
        raise ModelError("the matrix is damaged: indptr must increase from 0 to nnz")


def check_count(count: int, unit: str) -> None:
    if count > MAX_INDEX:
        raise ModelError(f"the model has {count:,} {unit}; the limit is {MAX_INDEX:,}")


def validate_fraction(value: Any, parameter_name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ModelError(f"{parameter_name} is {value!r}; give a number from 0 to 1")
    return float(value)


def _convert_to_float64(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return matrix.astype(np.float64, copy=False)
    entries = matrix.tocoo()
    return sp.coo_array((entries.data.astype(np.float64), entries.coords), shape=matrix.shape)


def _check_structure(matrix: Any, limit: int, names: Names) -> None:
    check_indptr(matrix)
    indices = matrix.indices[: matrix.nnz]
    # Seen as unsigned, a negative index is too large as well.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if unsigned.max(initial=0) >= limit:
        entry = np.argmax(unsigned >= limit)
        raise ModelError(
            f"{names.describe_row(find_entry_row(matrix, entry))} has a transition with index "
            f"{indices[entry]}, which is out of range; use indices from 0 to {limit - 1}"
        )
