"""One step x -> P x of a weighted sum of matrix powers. Vectors have n + 1 entries, the last 0."""

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, kernel
from sparse_bellman.backends.cpu.kernels.ell import EllMatrix, multiply_row
from sparse_bellman.backends.cpu.kernels.residuals import two_sum


@fused_kernel
def apply_power_sweep(
    matrix: EllMatrix, diagonal: Array, x: Array, out: Array, weight: float, total: Array
) -> None:
    """Write out = (matrix + diag(diagonal)) @ x, and add weight * x to `total`. All are float64."""
    for row in range(uint64(matrix.start), uint64(matrix.stop)):
        out[row] = multiply_row(matrix, row, x) + diagonal[row] * x[row]
        if weight:
            total[row] += weight * x[row]


@kernel
def add_compensated_products(
    start: int, stop: int, matrix: CsrArrays, rows: Array, x: Array, out: Array
) -> None:
    """Add matrix[i] @ x to out[rows[i]], with an error that does not grow with the row's length.

    Sum2 of Ogita, Rump and Oishi (2005).
    """
    indptr, indices, data = matrix
    for i in range(start, stop):
        total, error = out[rows[i]], 0.0
        for entry in range(indptr[i], indptr[i + 1]):
            total, sum_error = two_sum(total, data[entry] * x[indices[entry]])
            error += sum_error
        out[rows[i]] = total + error
