"""Validate, sum and copy the rows of a CSR matrix in one pass over memory."""

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, int64, uint64
from sparse_bellman.backends.cpu.jit import kernel

_ONE = uint64(1)


@kernel
def scan_rows(
    start: int,
    stop: int,
    csr: CsrArrays,
    column_count: int,
    row_sums: Array,
    out_indices: Array | None,
    out_data: Array | None,
) -> bool:
    """Return whether the rows have positive entries, in ascending columns that are in range.

    `csr` has signed indices of any width, a valid indptr, and float64 data. Writes `row_sums`,
    float64 (n,), and unless they are None `out_indices`, int32 (nnz,), and `out_data`, float64.
    """
    indptr, indices, data = csr
    is_valid, entry = True, uint64(indptr[start])
    for row in range(uint64(start), uint64(stop)):
        total, previous, end = 0.0, int64(-1), uint64(indptr[row + _ONE])
        while entry < end:
            column, value = int64(indices[entry]), data[entry]
            is_valid &= (column > previous) & (value > 0)
            total, previous = total + value, column
            if out_indices is not None:
                out_indices[entry] = column
            if out_data is not None:
                out_data[entry] = value
            entry += _ONE
        row_sums[row] = total
        is_valid &= previous < column_count
    return is_valid
