"""Stationary iteration, summed as a Neumann series.

Each term is the residual of the sum of those before it, over the diagonal. Only the sum is
float64, so float32 terms lose no accuracy as they shrink.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import Array, allocate_vectors, as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.ell import build_ell_block
from sparse_bellman.backends.cpu.kernels import sweeps, vectors
from sparse_bellman.backends.cpu.kernels.ell import EllMatrix
from sparse_bellman.backends.cpu.threads import RowRange
from sparse_bellman.linalg.convergence import ConvergenceMonitor, StagnationCriterion
from sparse_bellman.linalg.interfaces import Correction, InnerSolver, SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.residual import ResidualEvaluator
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import get_min_reduction


class Extrapolation(NamedTuple):
    """MacQueen's extrapolation (1966): the multiple of `direction` that makes a term's sum 0."""

    direction: np.ndarray | float = 0.0
    image: np.ndarray | None = None  # D^-1 A direction
    sum_weights: np.ndarray | None = None
    scale: float = 0.0  # The multiple for each unit of the weighted sum.


class IterationMatrix(NamedTuple):
    """D^-1 (D - A), with one block of rows for each thread."""

    system: LinearSystem
    row_ranges: list[RowRange]
    blocks: list[EllMatrix]
    extrapolation: Extrapolation

    def apply_sweep(
        self, thread: int, rows: RowRange, term: Array, term_sum: float, out: Array, total: Array
    ) -> tuple[float, float]:
        """Write some rows of the next term, add them to `total`, and return their norm and sum."""
        _, image, sum_weights, scale = self.extrapolation
        coefficient = term.dtype.type(scale * term_sum)
        return sweeps.apply_jacobi_sweep(
            *rows, self.blocks[thread], term, coefficient, image, sum_weights, out, total
        )


# Called with the first term, its weighted sum and the total, to which it adds the later terms.
# Yields each sweep's multiple of the extrapolation's direction, and the max norm of its term.
type SweepIterator = Callable[[IterationMatrix, Array, float, Array], Iterator[tuple[float, float]]]


def iter_jacobi_sweeps(
    matrix: IterationMatrix, term: np.ndarray, term_sum: float, total: np.ndarray
) -> Iterator[tuple[float, float]]:
    (next_term,) = allocate_vectors(1, len(total), term.dtype)
    while True:
        tasks = [
            partial(matrix.apply_sweep, thread, rows, term, term_sum, next_term, total)
            for thread, rows in enumerate(matrix.row_ranges)
        ]
        norms, sums = zip(*threads.run_tasks(tasks), strict=True)
        yield matrix.extrapolation.scale * term_sum, max(norms)
        term, next_term, term_sum = next_term, term, sum(sums)


class NeumannSeriesSolver(InnerSolver):
    def __init__(
        self,
        system: LinearSystem,
        iter_sweeps: SweepIterator,
        dtype: Any,
        is_extrapolated: bool,
        criterion: StagnationCriterion,
    ) -> None:
        self._system, self._iter_sweeps, self._criterion = system, iter_sweeps, criterion
        self._diagonal = system.matrix.compute_diagonal(dtype)
        row_ranges, csr = partition_matrix(system.weights), system.weight_arrays
        blocks = threads.parallel_for(
            row_ranges, build_ell_block, csr, system.matrix.scale, self._diagonal
        )
        extrapolation = self._build_extrapolation() if is_extrapolated else Extrapolation()
        self._matrix = IterationMatrix(system, row_ranges, blocks, extrapolation)
        has_uneven_row_sums = system.matrix.mean_row_sum > 0 and not system.is_transposed
        self._can_improve_direction = is_extrapolated and has_uneven_row_sums

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        system, extrapolation = self._system, self._matrix.extrapolation
        (term,) = allocate_vectors(1, system.size, self._diagonal.dtype)
        total, rhs = np.empty(system.size), as_read_only(residual)

        def initialize_block(start: int, stop: int) -> None:
            vectors.normalize_rhs(start, stop, rhs, residual_norm, self._diagonal, term)
            vectors.scale_vector(start, stop, term, 1.0, total)

        threads.parallel_for(self._matrix.row_ranges, initialize_block)
        weights = extrapolation.sum_weights
        term_sum = float((term if weights is None else term[:-1] * weights).sum())
        if system.is_transposed:
            term_sum -= system.matrix.typical_inverse_norm * residual.sum() / residual_norm
        convergence = ConvergenceMonitor(self._criterion, reduction, monitor)
        noise_ratio = get_min_reduction(term.dtype) / 100  # Only the largest terms add noise.
        coefficient_sum, peak_term, previous_term = 0.0, 1.0, 1.0
        for coefficient, max_term in self._iter_sweeps(self._matrix, term, term_sum, total):
            coefficient_sum, peak_term = coefficient_sum + coefficient, max(peak_term, max_term)
            # The residual is the next term, which should shrink as this one did.
            predicted, previous_term = max_term * min(max_term / previous_term, 1), max_term
            if not convergence.should_continue(predicted) or predicted <= noise_ratio * peak_term:
                break
        total += coefficient_sum * extrapolation.direction
        is_usable = self._can_improve_direction and convergence.status is SolveStatus.COMPLETED
        if is_usable and abs(residual.mean()) > residual_norm / 4:
            # This solution is one step of inverse iteration toward the slowest mode.
            self._can_improve_direction = False
            extrapolation = self._build_extrapolation(total / total.mean())
            self._matrix = self._matrix._replace(extrapolation=extrapolation)
        total *= residual_norm
        return Correction(total, convergence.status)

    def _build_extrapolation(self, direction: np.ndarray | None = None) -> Extrapolation:
        system, matrix, diagonal = self._system, self._system.matrix, self._diagonal
        multiply_vector = ResidualEvaluator(system).multiply_vector
        if system.is_transposed:  # The left eigenvector is known: the sum of the residual.
            image = np.divide(multiply_vector(np.ones(system.size)), diagonal, dtype=diagonal.dtype)
            row_sums = matrix.compute_shifted_row_sums() * matrix.typical_inverse_norm
            weights = row_sums.astype(diagonal.dtype) if matrix.mean_row_sum else None
            return Extrapolation(1.0, image, weights, -1 / system.size)
        if direction is None and matrix.mean_row_sum:
            direction = 1.0 * (np.diff(matrix.off_diagonal.indptr) > 0)
        product = matrix.shift if direction is None else multiply_vector(direction)
        image = np.divide(product, diagonal, dtype=diagonal.dtype)
        scale = 1 / image_sum - 1 / system.size if (image_sum := float(image.sum())) else 0.0
        return Extrapolation(1.0 if direction is None else direction, image, None, scale)
