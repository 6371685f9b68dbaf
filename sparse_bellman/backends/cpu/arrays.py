"""The array bundles that kernels take, and scalar casts."""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray

# Casts, mostly to make an index unsigned. To a type checker the results are plain numbers.
uint32: Any = np.uint32
uint64: Any = np.uint64
int64: Any = np.int64
float64: Any = np.float64

MAX_INDEX = 2**31 - 1  # Rows and entries are indexed with 32 bits.


class CsrArrays(NamedTuple):
    """A CSR matrix. Indices are uint32, which spares Numba its test for negative ones."""

    indptr: Array
    indices: Array
    data: Array


class MMatrixArrays(NamedTuple):
    """shift * I + scale * (diag(row_sums + W 1) - W), for the weights W >= 0 in CSR form."""

    indptr: Array  # uint32 (n + 1,)
    indices: Array  # uint32 (nnz,)
    data: Array  # float64 (nnz,); entries on the diagonal have no effect
    row_sums: Array  # float64 (n,)
    scale: float
    shift: float


def as_read_only(array: Array, dtype: Any = None) -> Array:
    """A view for which Numba compiles once, whether or not `array` itself is writeable."""
    view = array.view(dtype or array.dtype, np.ndarray)
    view.flags.writeable = False
    return view


def as_csr_arrays(matrix: Any) -> CsrArrays:
    """Read-only views of a SciPy CSR matrix whose indices fit in 32 bits."""
    return CsrArrays(
        as_read_only(matrix.indptr.astype(np.int32, copy=False), np.uint32),
        as_read_only(matrix.indices.astype(np.int32, copy=False), np.uint32),
        as_read_only(matrix.data),
    )


def allocate_vectors(count: int, size: int, dtype: Any) -> list[Array]:
    """Uninitialized vectors of `size` entries plus a trailing 0, which ELL padding reads."""
    vectors = [np.empty(size + 1, dtype) for _ in range(count)]
    for vector in vectors:
        vector[-1] = 0
    return vectors
