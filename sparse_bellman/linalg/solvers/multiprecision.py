"""GTH elimination in decimal arithmetic, whose exponents and precision have no practical limit.

It is the last resort for small systems in which products of weights underflow float64, or in
which the positive and negative parts of the solution cancel. The bound is derived in gth.py.
"""

import decimal
import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from sparse_bellman.linalg.interfaces import CertifiedSolution, Correction, InnerSolver, SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.solvers.gth import FactorizationLimits, factorize_components
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import EPSILON

_GUARD_DIGITS = 38  # 20 for the result, and 18 for a count of roundings that no run can reach.


class _EliminationStep(NamedTuple):
    row: int
    pivot: Decimal
    upper: dict[int, Decimal]  # The row's weights on later unknowns.
    lower: dict[int, Decimal]  # The later rows' weights on this unknown, over the pivot.


class MultiprecisionSolver(InnerSolver):
    def __init__(self, system: LinearSystem, order: np.ndarray) -> None:
        self._system, self._order = system, order.tolist()

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        solution = self.solve_with_bound(residual, monitor)
        values = np.zeros(len(residual)) if solution is None else solution.values
        return Correction(values, SolveStatus.COMPLETED)

    def solve_with_bound(self, rhs: np.ndarray, monitor: SolveMonitor) -> CertifiedSolution | None:
        """None if the time limit is reached."""
        has_one_sign, extra_digits = rhs.min() >= 0 or rhs.max() <= 0, 0
        while True:
            precision = _GUARD_DIGITS + extra_digits
            context = decimal.Context(precision, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
            with decimal.localcontext(context):
                if (steps := _factorize_matrix(self._system.matrix, self._order, monitor)) is None:
                    return None
                x = self._apply_factors(steps, rhs)
                # Rounding errors are relative to A^-1 |b|, which may be far larger than x.
                magnitude = sum(self._apply_factors(steps, np.abs(rhs)), Decimal())
                max_value = max(map(abs, x))
                if has_one_sign or magnitude.scaleb(-extra_digits) <= max_value:
                    break
                lost_digits = (magnitude / (max_value or 1)).adjusted() + 1
                extra_digits = max(2 * extra_digits, lost_digits, 1)
        monitor.add_iterations()
        values = np.array(list(map(float, x)))
        cancellation_error = 0.0 if has_one_sign else min(float(max_value) * EPSILON, 1e300)
        absolute_error = cancellation_error + len(x) * math.ulp(0.0)
        has_overflow = bool(np.isinf(values).any())
        return CertifiedSolution(values, np.abs(values), EPSILON, absolute_error, has_overflow)

    def _apply_factors(self, steps: list[_EliminationStep], rhs: np.ndarray) -> list[Decimal]:
        x, is_transposed = [+Decimal(value) for value in rhs.tolist()], self._system.is_transposed
        for row, pivot, upper, lower in steps:
            if is_transposed:
                x[row] /= pivot
            for other, weight in (upper if is_transposed else lower).items():
                x[other] += weight * x[row]
        for row, pivot, upper, lower in reversed(steps):
            weights = lower if is_transposed else upper
            x[row] += sum(weight * x[other] for other, weight in weights.items())
            if not is_transposed:
                x[row] /= pivot
        return x


def build_solver(system: LinearSystem, limits: FactorizationLimits) -> MultiprecisionSolver | None:
    """None if the factorization, tried in float64 first, exceeds `limits`."""
    factorization = factorize_components(system.matrix, limits)
    return factorization and MultiprecisionSolver(system, factorization[0].order)


def _factorize_matrix(
    matrix: MMatrix, order: list[int], monitor: SolveMonitor
) -> list[_EliminationStep] | None:
    rows, row_sums = zip(*(_convert_row(matrix, row) for row in range(matrix.size)), strict=True)
    remaining_sums, steps, zero = list(row_sums), [], Decimal()
    predecessors: list[set[int]] = [set() for _ in rows]
    for row, weights in enumerate(rows):
        for column in weights:
            predecessors[column].add(row)
    for row in order:
        if not monitor.add_iterations(0):
            return None
        upper = rows[row]
        upper.pop(row, None)
        pivot = sum(upper.values(), remaining_sums[row])
        lower = {other: rows[other].pop(row) / pivot for other in predecessors[row] - {row}}
        for other, multiplier in lower.items():
            remaining_sums[other] += multiplier * remaining_sums[row]
            weights = rows[other]
            for column, weight in upper.items():
                weights[column] = weights.get(column, zero) + multiplier * weight
        for column in upper:
            predecessors[column].discard(row)
            predecessors[column].update(lower)
        steps.append(_EliminationStep(row, pivot, upper, lower))
    return steps


def _convert_row(matrix: MMatrix, row: int) -> tuple[dict[int, Decimal], Decimal]:
    """The row's weights by column, and its row sum, with scale, shift and normalization applied."""
    csr = matrix.off_diagonal
    entries = slice(csr.indptr[row], csr.indptr[row + 1])
    row_sum, *data = map(Decimal, [float(matrix.row_sums[row]), *csr.data[entries].tolist()])
    scale, shift = Decimal(matrix.scale), Decimal(matrix.shift)
    if matrix.is_stochastic:
        scale, shift = scale / sum(data, row_sum), 1 - scale
    weights: dict[int, Decimal] = {}
    for column, weight in zip(csr.indices[entries].tolist(), data, strict=True):
        weights[column] = weights.get(column, 0) + scale * weight
    return weights, shift + scale * row_sum
