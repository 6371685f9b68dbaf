"""GTH elimination by strong components, with an a priori error bound.

By the matrix-tree theorem, each entry of A^-1 is a ratio of sums of positive products that have
one factor from each row. So a relative perturbation c of one row changes every entry by at most
2c, whatever the condition number. Each step of the elimination is exact for one row that is
perturbed by a few roundings (compare O'Cinneide 1993). An underflow perturbs a weight or a
right-hand side by at most 2^-1074, which the norm of A^-1 then amplifies.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import jit
from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.backends.cpu.kernels import gth
from sparse_bellman.backends.cpu.kernels.gth import GthFactors, GthWorkspace
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.graph.topological import sort_strong_components, sort_topologically
from sparse_bellman.linalg.interfaces import CertifiedSolution, Correction, InnerSolver, SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.residual import ResidualEvaluator, compute_max_norm
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import EPSILON

_WORK_PER_CALL = 2_000_000  # Between two checks of the limits, where Ctrl-C is handled too.
_ROUNDINGS = 12  # For each row and entry of A, and each entry of the factors.


class FactorizationLimits(NamedTuple):
    """With a `max_front_size`, the other limits apply pro rata, so that a failure shows early."""

    max_work: float
    max_entries: float
    max_front_size: int | None = None


@dataclass(frozen=True)
class GTHSolver(InnerSolver):
    system: LinearSystem
    apply_inverse: Callable[[np.ndarray], None]  # In place.
    bound_inverse_norm: Callable[[], float]
    factor_entries: int = 0
    work: int = 0

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        monitor.add_iterations()
        correction = np.array(residual)
        self.apply_inverse(correction)
        return Correction(correction, SolveStatus.COMPLETED)

    def solve_with_bound(self, rhs: np.ndarray, monitor: SolveMonitor) -> CertifiedSolution:
        """The positive and negative parts of b are solved apart, so that nothing is subtracted."""
        monitor.add_iterations()
        parts = []
        for sign, extreme in ((1.0, rhs.max()), (-1.0, rhs.min())):
            if sign * extreme > 0:
                part = sign * rhs
                np.maximum(part, 0.0, out=part)
                self.apply_inverse(part)
                parts.append(part if sign > 0 else np.subtract(0.0, part, out=part))
        values = magnitudes = parts[0]
        if len(parts) == 2:
            values, magnitudes = parts[0] + parts[1], parts[0] - parts[1]
        size = self.system.matrix.nnz + self.system.size
        relative_error = 1.01 * math.expm1(_ROUNDINGS * (size + self.factor_entries) * EPSILON)
        max_weight = max(ResidualEvaluator(self.system).max_diagonal, 1.0)
        operation_count = _ROUNDINGS * (size + self.work)
        underflow = self.bound_inverse_norm() * math.ulp(0.0) * max_weight * operation_count
        # Below 1/2, the underflows change the norm of the inverse by less than a factor of 2.
        error = 2 * underflow * (1 + compute_max_norm(magnitudes)) if underflow < 0.5 else math.inf
        has_overflow = underflow < 0.5 and bool(np.isinf(values).any())
        return CertifiedSolution(values, magnitudes, relative_error, error, has_overflow)


def build_solver(system: LinearSystem, limits: FactorizationLimits) -> GTHSolver | None:
    """None if the factorization exceeds `limits`."""
    matrix, size = system.matrix, system.matrix.nnz + system.size
    if size > jit.SCIPY_ENTRIES and (order := sort_topologically(matrix.off_diagonal)) is not None:
        kernel = gth.solve_triangular_transposed if system.is_transposed else gth.solve_triangular
        substitute = partial(kernel, matrix.arrays, order)
        # No path visits a row twice, so the sum of the reciprocal pivots bounds the inverse.
        return GTHSolver(system, substitute, lambda: (1 / matrix.compute_diagonal()).sum())
    if (factorization := factorize_components(matrix, limits)) is None:
        return None
    factors, work = factorization

    @cache
    def bound_inverse_norm() -> float:
        gth.solve_factored.select_implementation(size)(factors, ones := np.ones(matrix.size))
        return float(ones.max())

    solve = gth.solve_factored_transposed if system.is_transposed else gth.solve_factored
    apply_inverse = partial(solve.select_implementation(size), factors)
    return GTHSolver(system, apply_inverse, bound_inverse_norm, int(factors.offsets[-1]), work)


def factorize_components(
    matrix: MMatrix, limits: FactorizationLimits
) -> tuple[GthFactors, int] | None:
    """The factors and the work that they took, or None as soon as a limit is exceeded."""
    size, (max_work, max_entries, max_front_size) = matrix.size, limits
    if (components := sort_strong_components(matrix.off_diagonal, max_front_size or size)) is None:
        return None
    capacity = int(min(max_entries + size + matrix.max_row_length, MAX_INDEX))
    offsets, columns = np.zeros(2 * size + 1, np.uint32), np.empty(capacity, np.uint32)
    factors = GthFactors(*components, offsets, columns, np.empty(capacity), np.empty(size))
    workspace = GthWorkspace(*(np.zeros(size, dtype) for dtype in ("u4", "f8", "u4", "f8")))
    workspace.inverse_order[components.order] = np.arange(size, dtype=np.uint32)
    factorize = gth.factorize_rows.select_implementation(matrix.nnz + size)
    row = component_start = total_work = 0
    while row < size:
        check_deadline()
        next_row, component_start, work = factorize(
            row, component_start, matrix.arrays, factors, workspace, _WORK_PER_CALL
        )
        total_work += int(work)
        share = next_row / size + 0.03 if max_front_size else 1.0
        excess = max(total_work - max_work * share, offsets[2 * next_row] - capacity * share)
        if next_row == row or excess > _WORK_PER_CALL:
            return None
        row = next_row
    return factors, total_work
