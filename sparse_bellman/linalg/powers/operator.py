"""A substochastic matrix that is prepared for many products with a vector."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.backends.cpu.csr import clear_rows, partition_matrix, transpose_csr
from sparse_bellman.backends.cpu.ell import build_ell_block
from sparse_bellman.backends.cpu.kernels import powers
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.rounding import EPSILON

# The Python calls of one sweep take as long as this many matrix entries.
SWEEP_OVERHEAD_ENTRIES = 5_000

# Loading Numba and converting the matrix pay off after this many sweeps of jit.SCIPY_ENTRIES.
_MIN_COMPILED_SWEEPS = 300

# A longer row, such as the column of an absorbing state, is summed with compensation if the
# roundings of all sweeps would otherwise exceed _MAX_PLAIN_ERROR.
_MAX_PLAIN_ROW_LENGTH = 32
_MAX_PLAIN_ERROR = 1e-10


class PowerOperator:
    """Multiplies by P or its transpose. Vectors have a trailing 0, which ELL padding reads.

    Args:
        matrix: P, nonnegative, with row sums of at most 1.
        entry_error: The largest relative error of an entry of `matrix`.
        is_transposed: Multiply by the transpose, and measure in the 1-norm, not the max norm.
        sweep_count: About how many products add their rounding errors to a result.
        is_reused: Whether this operator forms all of them, and not just one.

    Attributes:
        relative_error: A product errs by at most this times P |x|, entry by entry. That includes
            one more rounding, for adding the product to a sum.
    """

    def __init__(
        self,
        matrix: sp.csr_array,
        entry_error: float,
        is_transposed: bool,
        sweep_count: float,
        is_reused: bool = True,
    ) -> None:
        self.size, self._is_transposed = matrix.shape[0], is_transposed
        self.sweep_entries = matrix.nnz + self.size + SWEEP_OVERHEAD_ENTRIES
        self._matrix = transpose_csr(matrix) if is_transposed else matrix
        lengths = np.diff(self._matrix.indptr)
        is_long = (lengths > _MAX_PLAIN_ROW_LENGTH) & (
            lengths > _MAX_PLAIN_ERROR / EPSILON / max(sweep_count, 1)
        )
        rounding_count = lengths.max(where=~is_long, initial=2) + 2 + EPSILON * lengths.max() ** 2.0
        self.relative_error = entry_error + float(rounding_count) * EPSILON / 2
        self._long_rows = np.flatnonzero(is_long)
        if len(self._long_rows):
            long_matrix = self._matrix[self._long_rows]
            self._long_arrays = as_csr_arrays(long_matrix)
            self._long_ranges = partition_matrix(long_matrix)
            self._matrix = clear_rows(self._matrix, is_long)
        self._sweeps = []
        if is_reused and matrix.nnz * sweep_count > _MIN_COMPILED_SWEEPS * jit.SCIPY_ENTRIES:
            row_ranges, diagonal = partition_matrix(self._matrix), self._matrix.diagonal()
            csr, pivots = as_csr_arrays(self._matrix), np.ones(self.size)
            blocks = threads.parallel_for(row_ranges, build_ell_block, csr, 1.0, pivots)
            self._sweeps = [partial(powers.apply_power_sweep, block, diagonal) for block in blocks]

    def compute_norm(self, x: np.ndarray) -> float:
        """A norm in which no product is larger than its vector."""
        return float(np.abs(x).sum()) if self._is_transposed else compute_max_norm(x)

    def apply_sweep(self, x: np.ndarray, out: np.ndarray, weight: float, total: np.ndarray) -> None:
        """Write the product with `x` to `out`, and add weight * x to `total`."""
        if self._sweeps:
            threads.run_tasks([partial(sweep, x, out, weight, total) for sweep in self._sweeps])
        else:
            out[:-1] = self._matrix @ x[:-1]
            if weight:
                total += weight * x
        if len(self._long_rows):
            arguments = self._long_arrays, self._long_rows, x, out
            threads.parallel_for(self._long_ranges, powers.add_compensated_products, *arguments)
