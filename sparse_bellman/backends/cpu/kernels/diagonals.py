"""The row sums, diagonal and incomplete-LU pivots of an M-matrix."""

from sparse_bellman.backends.cpu.arrays import Array, MMatrixArrays, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, helper

_ONE = uint64(1)
_BOUNDARY_COMPENSATION = 0.65


@helper
def get_row_sum(matrix: MMatrixArrays, row: int) -> float:
    return matrix.shift + matrix.scale * matrix.row_sums[row]


@helper
def sum_diagonal(matrix: MMatrixArrays, row: int) -> float:
    """The diagonal entry, as a sum of nonnegative terms."""
    weight_sum = 0.0
    for entry in range(matrix.indptr[row], matrix.indptr[row + _ONE]):
        weight_sum += matrix.data[entry] * (matrix.indices[entry] != row)
    return get_row_sum(matrix, row) + matrix.scale * weight_sum


@fused_kernel
def compute_diagonal(start: int, stop: int, matrix: MMatrixArrays, out: Array) -> None:
    """Write diag(A) to `out`, of shape (n,)."""
    for row in range(uint64(start), uint64(stop)):
        out[row] = sum_diagonal(matrix, row)


@fused_kernel
def factorize_dilu(
    start: int, stop: int, matrix: MMatrixArrays, relaxation: float, out: Array, scratch: Array
) -> None:
    """Write a block's MILU pivots E and diag(A) / E - 2 to `out`, (2, n). `scratch` is (n,).

    E_i = A_ii - relaxation * sum_{j < i} A_ij / E_j * sum_{k > j} A_jk (Gustafsson 1978).
    Entries outside the block are dropped, and compensated in part, as by a Robin condition. Not
    where they dominate their row: the flow then leaves the block for good.
    """
    indptr, indices, data, _, scale, _ = matrix
    first, end = uint64(start), uint64(stop)
    for row in range(first, end):
        scratch[row] = 0
        weight_sum = upper_sum = outside_sum = fill = 0.0
        for entry in range(indptr[row], indptr[row + _ONE]):
            column, weight = uint64(indices[entry]), data[entry]
            weight_sum += weight * (column != row)
            upper_sum += weight * ((column > row) & (column < end))
            outside_sum += weight * (column - first >= end - first)
            fill += weight * scratch[column if column - first < row - first else row]
        diagonal = get_row_sum(matrix, row) + scale * weight_sum
        if outside_sum:
            dropped = scale * outside_sum * (1 - outside_sum / weight_sum)
            fill += _BOUNDARY_COMPENSATION * relaxation * dropped
        out[0, row] = pivot = diagonal - fill
        out[1, row] = diagonal / pivot - 2
        scratch[row] = relaxation * scale * scale * upper_sum / pivot
