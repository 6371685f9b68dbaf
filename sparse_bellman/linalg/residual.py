"""The residual b - A x, with a bound on its rounding error."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import CsrArrays, as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.kernels import residuals
from sparse_bellman.backends.cpu.kernels.residuals import DoubleVector, multiply_exactly
from sparse_bellman.linalg.interfaces import Communicator
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import bound_row_sum_error


class Residual(NamedTuple):
    values: np.ndarray
    max_residual: float
    max_solution: float


class ResidualEvaluator:
    """Computes b - A x as b + scale * W x - diagonal * x, with W's diagonal entries in both."""

    def __init__(self, system: LinearSystem, communicator: Communicator | None = None) -> None:
        self.system, self.communicator = system, communicator or Communicator()

    @cached_property
    def max_row_length(self) -> int:
        return int(self.communicator.reduce_max(self.system.max_row_length))

    @property
    def diagonal(self) -> np.ndarray | None:
        """shift + scale * (row_sums + W 1), or None where that is 1 by definition."""
        return None if self._exact_diagonal is None else self._exact_diagonal.high

    @cached_property
    def max_diagonal(self) -> float:
        diagonal = self.diagonal
        return 1.0 if diagonal is None else self.communicator.reduce_max(float(diagonal.max()))

    def bound_relative_rounding(self, is_compensated: bool) -> float:
        """A residual's error is at most this times |b| + |A| |x|, entry by entry.

        That covers the sum along a row, and the normalization of a stochastic row.
        """
        row_error = bound_row_sum_error(self.max_row_length)
        return 8 * row_error**2 if is_compensated else 1.5 * row_error

    def compute_residual(
        self, rhs: np.ndarray, x: np.ndarray, x_low: np.ndarray | None = None
    ) -> Residual:
        """The residual of x in float64 or, given `x_low`, of x + x_low in double-double."""
        system, exchange = self.system, self.communicator.exchange_ghost_values
        scale, diagonal = system.matrix.scale, self.diagonal
        if x_low is None and system.matrix.nnz > jit.SCIPY_ENTRIES:
            values, row_ranges = np.empty(system.size), partition_matrix(system.weights)
            operands = system.weight_arrays, scale, diagonal, as_read_only(rhs), exchange(x), values
            block_norms = threads.parallel_for(row_ranges, residuals.compute_residual, *operands)
            norms = np.max(block_norms, axis=0).tolist()
        else:
            if x_low is None:
                values = rhs + scale * (system.weights @ exchange(x))
                values -= x if diagonal is None else diagonal * x
            else:
                values = self._compute_compensated(rhs, DoubleVector(x, x_low))
            norms = compute_max_norm(values), compute_max_norm(x)
        return Residual(values, *map(self.communicator.reduce_max, norms))

    def multiply_vector(self, x: np.ndarray) -> np.ndarray:
        """A x, in a new array."""
        return -self.compute_residual(np.zeros(len(x)), x).values

    def _compute_compensated(self, rhs: np.ndarray, x: DoubleVector) -> np.ndarray:
        system, row_excess = self.system, np.zeros(self.system.size)
        operand, diagonal_term = DoubleVector(*map(self.communicator.exchange_ghost_values, x)), x
        if (diagonal := self._exact_diagonal) is not None:
            high, low = multiply_exactly(diagonal.high, x.high)
            diagonal_term = DoubleVector(high, low + diagonal.high * x.low + diagonal.low * x.high)
        elif system.is_transposed:
            operand = DoubleVector(x.high, x.low - x.high * self._row_excess)
        else:
            row_excess = self._row_excess
        weights, scale = system.weight_arrays, system.matrix.scale
        return _run_compensated_kernel(weights, scale, row_excess, rhs, operand, diagonal_term)

    @cached_property
    def _row_excess(self) -> np.ndarray:
        matrix = self.system.matrix
        weights, column_count = as_csr_arrays(matrix.off_diagonal), matrix.off_diagonal.shape[1]
        return _compute_row_excess(weights, column_count, matrix.row_sums, np.ones(matrix.size))

    @cached_property
    def _exact_diagonal(self) -> DoubleVector | None:
        if (matrix := self.system.matrix).is_stochastic:
            return None
        weights, column_count = as_csr_arrays(matrix.off_diagonal), matrix.off_diagonal.shape[1]
        totals = matrix.row_sums + matrix.off_diagonal @ np.ones(column_count)
        excess = _compute_row_excess(weights, column_count, matrix.row_sums, totals)
        scaled, product_error = multiply_exactly(matrix.scale, totals)
        high, sum_error = residuals.two_sum(matrix.shift, scaled)
        return DoubleVector(high, sum_error + product_error + matrix.scale * excess)


def compute_row_residuals(
    probabilities: CsrArrays,
    row_deficits: np.ndarray,
    scale: float,
    rhs: np.ndarray,
    x: np.ndarray,
    row_unknowns: np.ndarray,
) -> np.ndarray:
    """rhs + scale * P x - x[row_unknowns] in double-double, for a rectangular substochastic P."""
    row_excess = _compute_row_excess(probabilities, len(x), row_deficits, np.ones(len(rhs)))
    operand, diagonal_term = _as_double_vector(x), _as_double_vector(x[row_unknowns])
    return _run_compensated_kernel(probabilities, scale, row_excess, rhs, operand, diagonal_term)


def compute_max_norm(x: np.ndarray) -> float:
    """max|x|, or NaN if x holds one."""
    return abs(float(max(x.max(), -x.min())))


def _compute_row_excess(
    weights: CsrArrays, column_count: int, row_sums: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """row_sums + weights @ 1 - expected, to full relative accuracy."""
    ones, zeros = _as_double_vector(np.ones(column_count)), np.zeros(len(row_sums))
    return _run_compensated_kernel(weights, 1.0, zeros, row_sums, ones, _as_double_vector(expected))


def _as_double_vector(x: np.ndarray) -> DoubleVector:
    return DoubleVector(x, np.zeros(len(x)))


def _run_compensated_kernel(
    weights: CsrArrays,
    scale: float,
    row_excess: np.ndarray,
    rhs: np.ndarray,
    x: DoubleVector,
    diagonal_term: DoubleVector,
) -> np.ndarray:
    out, work = np.empty(len(rhs)), len(weights.indices) + len(rhs)
    kernel = residuals.compute_compensated_residual.select_implementation(work)
    row_ranges, rhs = threads.partition_rows(0, len(out), work), as_read_only(rhs)
    threads.parallel_for(row_ranges, kernel, weights, scale, row_excess, rhs, x, diagonal_term, out)
    return out
