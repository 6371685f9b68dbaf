"""The exponential of a large stiff matrix, by implicit time steps that may grow geometrically.

A step of length T / shift uses the Laguerre series in the resolvent R = shift (shift I + A)^-1.
With d_0 = x, y_n = R d_n and d_(n+1) = d_n - y_n,

    exp(-T A / shift) x = L_0(T) y_0 + ... + L_n(T) y_n + F_n d_(n+1).

With E(s) = exp(-s A / shift), integration by parts gives F_n = E(T) plus the integral from 0 to T
of E(T - s) L'_(n+1)(s). No E increases the norm, so |F_n| is at most 1 plus the total variation of
L_(n+1), and the errors of the steps add up. An error in y_n counts |L_n(T)| + |F_n| times.
"""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from sparse_bellman.linalg.interfaces import Method
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import FailureReason, Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

_SCALED_STEP = 6  # T. A larger one needs fewer solves, but amplifies their errors more.
_MAX_TERMS = 28  # A step that needs more is halved.
_MAX_TERMS_TO_DOUBLE = 18
_MIN_SOLVE_RTOL = 1e-14


class _Step(NamedTuple):
    values: np.ndarray
    error_bound: float
    term_count: int


def run_implicit_steps(
    system: LinearSystem,
    vector: np.ndarray,
    time: float,
    max_rate: float,
    is_cumulative: bool,
    method: Method,
    tolerance: Tolerance,
    monitor: SolveMonitor,
) -> Solution:
    """exp(-time A) x, or its integral y, which solves y' = x - A y from 0."""
    stepper = _LaguerreStepper(system, vector if is_cumulative else None, method, monitor)
    values = np.zeros(len(vector)) if is_cumulative else vector
    shift, remaining = math.ldexp(1.0, math.frexp(max_rate)[1] + 2), Fraction(time)
    scale, error, step_count = stepper.compute_norm(values), 0.0, 0
    while remaining:
        scaled_step = min(remaining * Fraction(shift), Fraction(_SCALED_STEP))
        # These fractions of the tolerance sum to less than 1 over 50,000 steps.
        step_tolerance = tolerance.scale_by(1 / (12 * (step_count + 50)))
        with monitor.skip_checkpoints():
            step = stepper.compute_step(values, shift, scaled_step, step_tolerance)
        if monitor.is_limit_reached or (step and not step.error_bound < math.inf):
            return Solution(values, math.inf, scale, failure_reason=FailureReason.STAGNATION)
        if step is None:
            shift *= 2
            continue
        remaining -= scaled_step / Fraction(shift)
        values, error, step_count = step.values, error + step.error_bound, step_count + 1
        scale = stepper.compute_norm(values)
        if step.term_count <= _MAX_TERMS_TO_DOUBLE:
            shift /= 2
    return Solution(values, SAFETY_FACTOR * error, scale)


class _LaguerreStepper:
    """Takes steps of y' = source - A y, and keeps the solver of the last shift."""

    def __init__(
        self, system: LinearSystem, source: np.ndarray | None, method: Method, monitor: SolveMonitor
    ) -> None:
        self._system, self._source, self._method, self._monitor = system, source, method, monitor
        self._solvers: dict[float, IterativeRefinement] = {}

    def compute_norm(self, x: np.ndarray) -> float:
        return float(np.linalg.norm(x, 1 if self._system.is_transposed else np.inf))

    def compute_step(
        self, values: np.ndarray, shift: float, scaled_step: Fraction, tolerance: Tolerance
    ) -> _Step | None:
        """Advance by scaled_step / shift, for a power of 2 `shift`; None if that is too far."""
        remainder, total, error = values, np.zeros(len(values)), 0.0
        terms = zip(_evaluate_laguerre(scaled_step), _bound_remainder_factors(), strict=True)
        accuracy = tolerance.scale_by(1 / (4 * _MAX_TERMS * _bound_remainder_factors().max()))
        for index, (coefficient, factor) in enumerate(terms):
            term = self._apply_resolvent(remainder, shift, accuracy, is_first=index == 0)
            if index == 0:
                accuracy = Tolerance(0.0, accuracy.get_target(term.scale))
                target = tolerance.get_target(term.scale)
            total += coefficient * term.values
            remainder_norm = self.compute_norm(remainder := remainder - term.values)
            error += (abs(coefficient) + factor) * term.error_bound
            error += EPSILON * (factor * remainder_norm + 16 * abs(coefficient) * term.scale)
            if not factor * remainder_norm > max(target, 2 * error):
                return _Step(total, error + factor * remainder_norm, index + 1)
        return None

    def _apply_resolvent(
        self, x: np.ndarray, shift: float, accuracy: Tolerance, is_first: bool
    ) -> Solution:
        """R x. The source, a constant extra unknown, takes part only in the first term."""
        if shift not in self._solvers:
            matrix = self._system.matrix
            row_sums = matrix.compute_shifted_row_sums()
            system = replace(self._system, matrix=replace(matrix, row_sums=row_sums, shift=shift))
            self._solvers = {shift: IterativeRefinement(system, self._method)}
        source, norm = self._source if is_first else None, self.compute_norm(x)
        solution = self._solvers[shift].solve_system(
            shift * x if source is None else shift * x + source,
            Tolerance(max(accuracy.rtol, _MIN_SOLVE_RTOL), accuracy.atol),
            self._monitor,
            x.copy() if is_first else None,
            "sum" if self._system.is_transposed else "max",
        )
        if source is None:
            return solution
        # The right-hand side is rounded. A source of one sign has no cancellation in R.
        magnitude = solution.scale + solution.error_bound + norm
        if source.min() < 0 < source.max():
            magnitude = self.compute_norm(source) / shift
        return replace(solution, error_bound=solution.error_bound + EPSILON * (magnitude + norm))


@cache
def _bound_remainder_factors() -> np.ndarray:
    """The bounds on |F_n|. The margin covers the extrema between the points of the grid."""
    table = np.polynomial.laguerre.lagvander(np.linspace(0, _SCALED_STEP, 4001), _MAX_TERMS)
    return 1 + 1.01 * np.abs(np.diff(table[:, 1:], axis=0)).sum(axis=0)


def _evaluate_laguerre(x: Fraction) -> list[float]:
    """L_n(x) for n below _MAX_TERMS, correctly rounded."""
    values = [Fraction(1), 1 - x]
    for n in range(1, _MAX_TERMS - 1):
        values.append(((2 * n + 1 - x) * values[n] - n * values[n - 1]) / (n + 1))
    return list(map(float, values))
