"""The one form of linear system that this package solves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import CsrArrays, MMatrixArrays, as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.csr import clear_rows, partition_matrix, transpose_csr
from sparse_bellman.backends.cpu.kernels import diagonals


@dataclass(frozen=True, eq=False)
class MMatrix:
    """A = shift * I + scale * M, where M = diag(row_sums + off_diagonal @ 1) - off_diagonal.

    A must be nonsingular. Its diagonal is only ever formed as a sum of nonnegative terms, so no
    digit of a small row sum is lost to cancellation.

    Attributes:
        off_diagonal: Nonnegative weights. Entries on the diagonal cancel, and are ignored. A row
            may have several entries in one column if that column's own row is empty.
        row_sums: M @ 1, nonnegative.
        scale: A factor that is applied on the fly, so that the weights need not be copied.
        shift: Added to the diagonal.
        is_stochastic: Whether A stands for I - scale * P, where P is `off_diagonal` with each row
            normalized to sum, with its `row_sums` entry, to exactly 1.
    """

    off_diagonal: sp.csr_array
    row_sums: np.ndarray
    scale: float = 1.0
    shift: float = 0.0
    is_stochastic: bool = False

    @classmethod
    def from_substochastic(
        cls, probabilities: sp.csr_array, row_deficits: np.ndarray, scale: float = 1.0
    ) -> Self:
        """I - scale * P. Each row and its deficit sum to 1, up to `bound_row_sum_error`."""
        return cls(probabilities, row_deficits, scale, 1 - scale, is_stochastic=True)

    @property
    def size(self) -> int:
        return self.off_diagonal.shape[0]

    @property
    def nnz(self) -> int:
        return self.off_diagonal.nnz

    @cached_property
    def arrays(self) -> MMatrixArrays:
        indptr, indices, data = as_csr_arrays(self.off_diagonal)
        # NumPy scalars make an interpreted kernel divide by zero as a compiled one does.
        scale, shift = np.float64(self.scale), np.float64(self.shift)
        return MMatrixArrays(indptr, indices, data, as_read_only(self.row_sums), scale, shift)

    @cached_property
    def max_row_length(self) -> int:
        return _get_max_row_length(self.off_diagonal)

    @cached_property
    def mean_row_sum(self) -> float:
        """The mean of `row_sums`, without scale and shift."""
        return float(self.row_sums.sum()) / self.size

    @property
    def typical_inverse_norm(self) -> float:
        """What the norm of A's inverse would be if all of A's row sums equalled their mean."""
        return 1 / max(self.shift + self.scale * self.mean_row_sum, 1e-300)

    def compute_diagonal(self, dtype: Any = np.float64) -> np.ndarray:
        out, row_ranges = np.empty(self.size, dtype), partition_matrix(self.off_diagonal)
        threads.parallel_for(row_ranges, diagonals.compute_diagonal, self.arrays, out)
        return out

    def compute_shifted_row_sums(self) -> np.ndarray:
        """A @ 1."""
        return self.shift + self.scale * self.row_sums

    def with_identity_rows(self, is_replaced: np.ndarray) -> Self:
        """The matrix in which the rows of a mask are those of the identity in M."""
        has_entries = np.diff(self.off_diagonal.indptr) > 0
        if not (is_replaced & ((self.row_sums != 1) | has_entries)).any():
            return self
        off_diagonal = clear_rows(self.off_diagonal, is_replaced)
        row_sums = np.where(is_replaced, 1.0, self.row_sums)
        return replace(self, off_diagonal=off_diagonal, row_sums=row_sums)


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """A x = b, or A^T x = b. Orderings, pivots and coarse grids come from A in both cases."""

    matrix: MMatrix
    is_transposed: bool = False

    @property
    def size(self) -> int:
        return self.matrix.size

    @cached_property
    def weights(self) -> sp.csr_array:
        """The off-diagonal weights with one row for each equation: transposed if the system is."""
        off_diagonal = self.matrix.off_diagonal
        return transpose_csr(off_diagonal) if self.is_transposed else off_diagonal

    @cached_property
    def weight_arrays(self) -> CsrArrays:
        return as_csr_arrays(self.weights)

    @cached_property
    def max_row_length(self) -> int:
        """The most terms in any sum that a residual involves."""
        own_length = _get_max_row_length(self.weights) if self.is_transposed else 0
        return max(own_length, self.matrix.max_row_length)

    def with_matrix(self, matrix: MMatrix) -> LinearSystem:
        return LinearSystem(matrix, self.is_transposed)


def _get_max_row_length(matrix: sp.csr_array) -> int:
    return int((matrix.indptr[1:] - matrix.indptr[:-1]).max())
