"""Successive over-relaxation (Young 1954), in the given order or in a multicolor order."""

import math
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix, sample_indices
from sparse_bellman.backends.cpu.ell import build_ell_block
from sparse_bellman.backends.cpu.kernels import permutation, sweeps, vectors
from sparse_bellman.graph.coloring import MAX_COLORS, compute_greedy_coloring
from sparse_bellman.linalg.convergence import ConvergenceMonitor, StagnationCriterion
from sparse_bellman.linalg.interfaces import Correction, InnerSolver
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import get_min_reduction

_MAX_CONDITION = 1e6  # Keeps the relaxation away from 2.
_NOISE_CHECK_INTERVAL = 16


class SORSolver(InnerSolver):
    """A `relaxation` of None is Young's optimum for a symmetric matrix, with its own criterion."""

    def __init__(
        self,
        system: LinearSystem,
        dtype: Any,
        is_multicolor: bool,
        relaxation: float | None,
        criterion: StagnationCriterion,
    ) -> None:
        matrix, ranges, colors = system.matrix, [(0, system.size)], np.zeros(system.size, np.uint8)
        if is_multicolor:
            ranges = partition_matrix(system.weights)
            colors = compute_greedy_coloring(matrix.off_diagonal)
        self._row_ranges, self._diagonal = ranges, matrix.compute_diagonal(dtype)
        self._order = np.empty(system.size, np.uint32)
        color_ranges = threads.parallel_for(ranges, self._sort_by_color, colors)
        self._color_ranges = list(zip(*color_ranges, strict=True))[: int(colors.max()) + 1]
        self._blocks = threads.parallel_for(
            ranges, build_ell_block, system.weight_arrays, matrix.scale, self._diagonal, self._order
        )
        if relaxation is None:
            max_diagonal = float(self._diagonal[sample_indices(0, system.size)].max())
            condition = min(max(matrix.typical_inverse_norm * max_diagonal, 1), _MAX_CONDITION)
            relaxation = 2 / (1 + math.sqrt(1 - (1 - 1 / condition) ** 2))
            window_size = round(20 / (2 - relaxation))  # In theory, it gains eight decades.
            criterion = StagnationCriterion(window_size, 4 * window_size)
        self._relaxation, self._criterion = dtype(relaxation), criterion

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        diagonal, row_ranges = self._diagonal, self._row_ranges
        rhs, x = np.empty_like(diagonal), np.zeros(len(residual) + 1, diagonal.dtype)
        threads.parallel_for(
            row_ranges, vectors.normalize_rhs, as_read_only(residual), residual_norm, diagonal, rhs
        )
        # Updates below the spacing of floats near x never decay.
        relative_noise = 20 * np.finfo(x.dtype).eps / (2 - self._relaxation)
        target = max(reduction, get_min_reduction(x.dtype))
        convergence = ConvergenceMonitor(self._criterion, target, monitor)
        for sweep in count():
            max_residual = self.apply_sweep(rhs, x)
            if sweep % _NOISE_CHECK_INTERVAL == 0:
                max_value = max(threads.parallel_for(row_ranges, vectors.compute_max_norm, x))
                noise = relative_noise * max_value
            if not convergence.should_continue(max_residual) or not max_residual > noise:
                break
        correction = np.empty(len(residual))
        threads.parallel_for(row_ranges, vectors.scale_vector, x, residual_norm, correction)
        return Correction(correction, convergence.status)

    def apply_sweep(self, rhs: np.ndarray, x: np.ndarray) -> float:
        """Update x, given b / diagonal as `rhs`. Return the largest scaled residual met."""
        norms = []
        for color, row_ranges in enumerate(self._color_ranges):
            tasks = [
                partial(sweeps.apply_sor_sweep, *rows, block, self._order, rhs, self._relaxation, x)
                for rows, block in zip(row_ranges, self._blocks, strict=True)
            ]
            is_independent = color < MAX_COLORS - 1
            norms += threads.run_tasks(tasks) if is_independent else [task() for task in tasks]
        return max(norms)

    def _sort_by_color(self, start: int, stop: int, colors: np.ndarray) -> list[threads.RowRange]:
        color_ends = np.zeros(MAX_COLORS, np.int64)
        permutation.sort_by_key(start, stop, colors, color_ends, self._order)
        return list(pairwise([start, *color_ends.tolist()]))
