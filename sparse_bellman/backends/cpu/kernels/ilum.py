"""The steps of one level of multi-elimination ILU, and the solve with its factors."""

from sparse_bellman.backends.cpu.arrays import Array, MMatrixArrays, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, kernel
from sparse_bellman.backends.cpu.kernels.diagonals import get_row_sum
from sparse_bellman.backends.cpu.kernels.ell import CooArrays

_ZERO, _ONE = uint64(0), uint64(1)
_DAMPING = 0.8  # Without it, sweeps along a flow would erase the test vectors.


@kernel
def select_independent_set(matrix: MMatrixArrays, is_candidate: Array, is_selected: Array) -> None:
    """Mark candidates greedily in `is_selected`, which starts False. Overwrites `is_candidate`."""
    indptr, indices = matrix.indptr, matrix.indices
    for row in range(uint64(len(is_selected))):
        if is_candidate[row]:
            is_blocked = False
            for entry in range(indptr[row], indptr[row + _ONE]):
                is_blocked |= is_selected[indices[entry]]
            if not is_blocked:
                is_selected[row] = True
                for entry in range(indptr[row], indptr[row + _ONE]):
                    is_candidate[indices[entry]] = False


@fused_kernel
def smooth_test_vectors(matrix: MMatrixArrays, sweep_count: int, x: Array) -> None:
    """Update two vectors, the parts of `x`, complex128 (n,), by Gauss-Seidel sweeps on A x = 0."""
    indptr, indices, data, _, scale, _ = matrix
    for _sweep in range(sweep_count):
        for row in range(uint64(len(x))):
            diagonal, real, imag = get_row_sum(matrix, row), 0.0, 0.0
            for entry in range(indptr[row], indptr[row + _ONE]):
                weight, value = scale * data[entry] * (indices[entry] != row), x[indices[entry]]
                diagonal += weight
                real, imag = real + weight * value.real, imag + weight * value.imag
            factor = _DAMPING / diagonal
            x[row] = (1 - _DAMPING) * x[row] + complex(factor * real, factor * imag)


@kernel
def extract_factors(
    matrix: MMatrixArrays,
    inverse_pivots: Array,
    unknowns: Array,
    lower: CooArrays,
    upper: CooArrays,
) -> tuple[int, int]:
    """Write the columns of L and the rows of U, over their pivots, and return their lengths.

    `inverse_pivots` is 0 for a row that is kept. `unknowns`, uint32, holds the original indices.
    """
    indptr, indices, data, _, scale, _ = matrix
    lower_count = upper_count = _ZERO
    for row in range(uint64(len(unknowns))):
        is_eliminated = inverse_pivots[row] > 0
        out, count = (upper, upper_count) if is_eliminated else (lower, lower_count)
        for entry in range(indptr[row], indptr[row + _ONE]):
            column = indices[entry]
            factor = inverse_pivots[row] + inverse_pivots[column]  # At most one is not 0.
            out.rows[count], out.columns[count] = unknowns[row], unknowns[column]
            out.weights[count] = scale * data[entry] * factor
            count += uint64((factor > 0) & (column != row))
        lower_count, upper_count = (lower_count, count) if is_eliminated else (count, upper_count)
    return lower_count, upper_count


@fused_kernel
def add_products(factor: CooArrays, x: Array) -> None:
    """Update x += factor @ x, for a matrix none of whose rows is also one of its columns."""
    for entry in range(uint64(len(factor.rows))):
        x[factor.rows[entry]] += factor.weights[entry] * x[factor.columns[entry]]
