"""Sum w_k P^k x by sweeps, and extrapolate the terms that are left.

If P x_k = ratio * x_k + e, then P^j x_k is within min(j, 1 / (1 - ratio)) |e| of ratio^j x_k,
since no power of P increases the norm. That one bound covers the tail of the Poisson weights,
and ends the sum early once the chain is in a stationary or quasi-stationary regime.
"""

import math
from typing import NamedTuple

import numpy as np

from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.powers.operator import PowerOperator
from sparse_bellman.linalg.powers.weights import PowerWeights
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, SMALLEST_NORMAL

# A sum that is too long still gets a trial, which extrapolation may end: at most this many matrix
# entries (about a second), and this fraction of the sweeps allowed.
_TRIAL_ENTRIES = 1e9
_TRIAL_FRACTION = 0.03


class _Estimate(NamedTuple):
    values: np.ndarray
    scale: float
    truncation_error: float
    rounding_error: float
    is_stationary: bool  # The last two terms are parallel, up to rounding.


def sum_powers(
    operator: PowerOperator,
    weights: PowerWeights,
    vector: np.ndarray,
    max_sweeps: float,
    tolerance: Tolerance,
    monitor: SolveMonitor,
) -> Solution | None:
    """The sum with its bound in the operator's norm, or None if it needs too many sweeps."""
    series = _PowerSeries(operator, weights, vector)
    trial_sweeps = min(_TRIAL_ENTRIES / operator.sweep_entries, _TRIAL_FRACTION * max_sweeps)
    while True:
        # A bound costs several sweeps, and seldom meets the tolerance before the mode.
        early_count = min(16 + series.term_count // 8, weights.mode - series.term_count)
        series.add_terms(max(4, math.isqrt(series.term_count), early_count), monitor)
        values, scale, truncation_error, rounding_error, is_stationary = series.extrapolate_tail()
        bound = SAFETY_FACTOR * (truncation_error + rounding_error)
        target = tolerance.get_target(scale)
        # Only Poisson weights must be truncated; a sum over steps keeps every digit that it can.
        is_accurate = bound <= target and (is_stationary or weights.omitted_weight > 0)
        is_finished = is_accurate or not truncation_error > min(rounding_error, target) / 8
        if is_finished or monitor.is_limit_reached:
            return Solution(values[:-1], bound, scale)
        if monitor.is_checkpoint_due:
            monitor.record_checkpoint(bound, target)
        is_too_inexact = weights.stop * operator.relative_error * scale > target
        if series.term_count > trial_sweeps and (weights.stop > max_sweeps or is_too_inexact):
            return Solution(values[:-1], bound, scale) if bound <= target else None


class _PowerSeries:
    def __init__(self, operator: PowerOperator, weights: PowerWeights, vector: np.ndarray) -> None:
        self._operator, self._weights, self.term_count = operator, weights, 0
        self._term = np.append(vector, 0.0)
        self._previous, self._total = np.zeros_like(self._term), np.zeros_like(self._term)
        self._initial_norm = operator.compute_norm(vector)
        self._has_both_signs = vector.min() < 0 < vector.max()
        self._weight_sum = weights.sum_geometric_tail(0, 1.0)

    def add_terms(self, count: int, monitor: SolveMonitor) -> None:
        """Add at least one term, and at most `count`."""
        for power in range(self.term_count, min(self.term_count + count, self._weights.stop)):
            weight = self._weights.get_weight(power)
            self._operator.apply_sweep(self._term, self._previous, weight, self._total)
            self._term, self._previous = self._previous, self._term
            self.term_count += 1
            if not monitor.add_iterations():
                return

    def extrapolate_tail(self) -> _Estimate:
        operator, weights, power = self._operator, self._weights, self.term_count
        ratio, previous_norm = self._estimate_ratio(), operator.compute_norm(self._previous)
        # One more product maps this residual to that of the current term, and cannot enlarge it.
        residual_norm = operator.compute_norm(self._term - ratio * self._previous)
        residual_error = (2 * operator.relative_error + EPSILON) * previous_norm
        amplification = weights.sum_tail_moment(power)
        if ratio < 1:
            amplification = min(amplification, weights.sum_geometric_tail(power, 1.0) / (1 - ratio))
        truncation_error = (
            (1 + weights.relative_error) * amplification * (residual_norm + residual_error)
        )
        values = self._total + weights.sum_geometric_tail(power, ratio) * self._term
        scale = operator.compute_norm(values)
        rounding_error = self._bound_rounding(scale + truncation_error)
        is_stationary = residual_norm <= residual_error
        return _Estimate(values, scale, truncation_error, rounding_error, is_stationary)

    def _estimate_ratio(self) -> float:
        """The least-squares ratio of the last two terms, from 0 to 1."""
        # Unlike `dot`, einsum starts no BLAS threads, which would compete with the sweeps.
        with np.errstate(all="ignore"):
            product = np.einsum("i,i", self._term, self._previous)
            ratio = product / np.einsum("i,i", self._previous, self._previous)
        return min(float(ratio), 1.0) if ratio > 0 else 0.0

    def _bound_rounding(self, result_norm: float) -> float:
        """Without cancellation, each entry has a small relative error, and so has the norm."""
        operator, weights, norm = self._operator, self._weights, self._initial_norm
        growth = math.expm1(2 * weights.relative_error + self.term_count * operator.relative_error)
        magnitude = norm * self._weight_sum if self._has_both_signs else result_norm
        underflow = SMALLEST_NORMAL * self.term_count * (1 + self._weight_sum) * (norm > 0)
        return growth * (1 + growth) * magnitude + weights.omitted_weight * norm + underflow
