"""LU factorization by LAPACK and SuperLU, and a prediction of its cost."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.backends.cpu.workers import run_and_reply
from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.interfaces import Correction, InnerSolver, SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem, MMatrix

type FactoredSolve = Callable[[np.ndarray], np.ndarray]

ITERATIVE_ADVICE = "an iterative method, such as method='ilu', needs far less memory"

_MIN_SUPERNODAL_SIZE = 50_000
_MAX_FOREGROUND_SIZE = 1_500  # Up to it, even a dense factorization is too quick to interrupt.
_MIN_HUB_DEGREE = 200


class LUCost(NamedTuple):
    """Rough upper estimates for a sparse LU."""

    entries: float
    flops: float


class LUSolver(InnerSolver):
    """Factorizes in its first solve, where the time limit can interrupt that."""

    def __init__(
        self, system: LinearSystem, factorize: Callable[[LinearSystem], FactoredSolve]
    ) -> None:
        self._factorize, self._size = partial(factorize, system), system.size
        self._solve: FactoredSolve | None = None

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        if self._solve is None:
            is_slow = self._size > _MAX_FOREGROUND_SIZE
            self._solve = self._factorize_in_background(monitor) if is_slow else self._factorize()
        monitor.add_iterations()
        values = np.zeros(len(residual)) if self._solve is None else self._solve(residual)
        return Correction(values, SolveStatus.COMPLETED)

    def _factorize_in_background(self, monitor: SolveMonitor) -> FactoredSolve | None:
        """SuperLU cannot be interrupted, so this thread waits for it, Ctrl-C and the time limit."""
        replies: SimpleQueue = SimpleQueue()
        threading.Thread(target=run_and_reply, args=(self._factorize, replies), daemon=True).start()
        while monitor.add_iterations(0):
            with suppress(Empty):
                solve, error = replies.get(timeout=0.05)
                if isinstance(error, MemoryError):
                    raise ModelError(f"sparse LU ran out of memory; {ITERATIVE_ADVICE}") from error
                if error is not None:
                    raise error
                return solve
        return None


def factorize_dense(system: LinearSystem) -> FactoredSolve:
    from scipy.linalg.lapack import dgetrf, dgetrs

    size, (rows, entries, diagonal) = system.size, _compute_entries(system.matrix)
    dense = np.zeros((size, size))
    np.add.at(dense.ravel(), rows * size + system.matrix.off_diagonal.indices, entries)
    dense.ravel()[:: size + 1] = diagonal
    # LAPACK reads the rows as columns, so it factorizes the transpose.
    factors, pivots, _ = dgetrf(dense.T, overwrite_a=True)
    return lambda rhs: dgetrs(factors, pivots, rhs, trans=int(not system.is_transposed))[0]


def factorize_sparse(system: LinearSystem) -> FactoredSolve:
    """A matrix that is singular in float64 gives NaN, which iterative refinement rejects."""
    from scipy.sparse.linalg import splu

    weights, size = system.matrix.off_diagonal, system.size
    rows, entries, diagonal = _compute_entries(system.matrix)
    # Each row gets its diagonal as a last entry, and SuperLU's wrapper sums the duplicates.
    indptr = weights.indptr + np.arange(size + 1, dtype=np.int32)
    data, indices = np.empty(indptr[-1]), np.empty(indptr[-1], np.int32)
    off_diagonal_indices, diagonal_indices = np.arange(weights.nnz) + rows, indptr[1:] - 1
    data[off_diagonal_indices], data[diagonal_indices] = entries, diagonal
    indices[off_diagonal_indices], indices[diagonal_indices] = weights.indices, np.arange(size)
    # Minimum degree is quadratic in the degree of a hub, which COLAMD sets aside.
    max_degree = max(system.matrix.max_row_length, int(np.bincount(indices).max()))
    try:
        factors = splu(
            sp.csc_array((data, indices, indptr), shape=weights.shape),
            permc_spec="COLAMD" if max_degree > _MIN_HUB_DEGREE else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,  # The matrix is diagonally dominant.
            relax=1 if size < _MIN_SUPERNODAL_SIZE else None,
            panel_size=2 if size < _MIN_SUPERNODAL_SIZE else None,
            options={"SymmetricMode": True},
        )
    except RuntimeError as error:
        if "singular" not in str(error):
            raise MemoryError(str(error)) from error
        return lambda rhs: np.full(size, np.nan)
    return lambda rhs: factors.solve(rhs, "N" if system.is_transposed else "T")


def estimate_lu_cost(matrix: MMatrix, sufficient_flops: float = 0.0) -> LUCost:
    """From the envelope in the given order or, above `sufficient_flops`, in Cuthill-McKee order."""
    weights = matrix.off_diagonal
    rows = get_entry_rows(weights)
    cost = _estimate_envelope_cost(rows, weights.indices, matrix.size)
    if cost.flops <= sufficient_flops:
        return cost
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    index_map = np.empty(matrix.size, np.int32)
    index_map[reverse_cuthill_mckee(weights)] = np.arange(matrix.size)
    rows, columns = index_map[rows], index_map[weights.indices]
    return min(cost, _estimate_envelope_cost(rows, columns, matrix.size))


def _estimate_envelope_cost(rows: np.ndarray, columns: np.ndarray, size: int) -> LUCost:
    row_widths = np.zeros(size, np.int32)
    np.maximum.at(row_widths, np.maximum(rows, columns), np.abs(rows - columns))
    envelope = float(row_widths.sum(dtype=np.int64))
    width = envelope / size
    # A good ordering splits a wide band along separators: on grids of two and three dimensions,
    # the factors then hold some tens of squares of its width.
    return LUCost(min(2 * envelope, 50 * width**2 + 40 * size), size * width**2)


def _compute_entries(matrix: MMatrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row of each stored weight, its entry in A (0 on the diagonal), and diag(A)."""
    weights, rows = matrix.off_diagonal, get_entry_rows(matrix.off_diagonal)
    entries = weights.data * (weights.indices != rows) * -matrix.scale
    diagonal = matrix.compute_shifted_row_sums() - np.bincount(rows, entries, matrix.size)
    return rows, entries, diagonal
