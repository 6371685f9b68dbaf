"""A posteriori error bounds. Every bound of the library rests on this file.

The error of x is A^-1 e, where e is its residual. The inverse of an M-matrix has no negative
entry, so its max norm is max(A^-1 1), and max|error| <= H max|e| for any bound H on that.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from sparse_bellman.linalg.interfaces import CertifiedSolution
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.residual import Residual, ResidualEvaluator, compute_max_norm
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error

type Norm = Literal["max", "sum", "relative", "residual"]

MIN_RELATIVE_VALUE = 1e-290  # Componentwise bounds hold for values above this.
_MAX_RHS_RATIO = 1e4  # Beyond it, a bound on the inverse from the iterate is too loose.
_RHS_SAMPLE_STRIDE = 61


class BoundTerms(NamedTuple):
    """error <= amplification * (residual_norm + rounding_error), in the estimator's norm."""

    residual_norm: float
    rounding_error: float
    amplification: float
    scale: float  # The norm of the values, to which rtol refers.


@dataclass(frozen=True)
class Iterate:
    """An approximate solution values + values_low, and its error bound."""

    values: np.ndarray
    values_low: np.ndarray | None
    residual: Residual
    terms: BoundTerms
    representation_error: float  # Of rounding values + values_low to float64.
    error_bound: float


class CorrectionTarget(NamedTuple):
    residual: np.ndarray
    max_residual: float
    reduction: float


def bound_inverse_norm_by_row_sums(
    shift: float, scale: float, min_row_sum: float, max_row_length: int
) -> float:
    """1 / min(A 1), allowing for the normalization of stochastic rows."""
    smallest = shift + scale * min_row_sum * (1 - bound_row_sum_error(max_row_length))
    return 1 / smallest if smallest > 0 else math.inf


def bound_inverse_norm_by_iterate(min_rhs: float, max_value: float, max_residual: float) -> float:
    """A bound on max(A^-1 1) from any x, if b >= `min_rhs` in all rows but those of the identity.

    w = x + min_rhs + max|x| has A w >= min_rhs - max_residual everywhere, and A^-1 keeps that
    order. The same holds with all signs reversed.
    """
    if not max_residual < min_rhs:
        return math.inf
    return SAFETY_FACTOR * (2 * max_value + min_rhs) / (min_rhs - max_residual)


class MaxNormEstimator:
    """Bounds max|error| for one right-hand side."""

    def __init__(self, evaluator: ResidualEvaluator, rhs: np.ndarray, inverse_norm: float) -> None:
        self.rhs, self.inverse_norm = rhs, inverse_norm
        self._evaluator, self._matrix = evaluator, evaluator.system.matrix
        self._reduce_max = evaluator.communicator.reduce_max
        self.rhs_norm = self.compute_norm(rhs)

    def compute_norm(self, x: np.ndarray) -> float:
        return self._reduce_max(compute_max_norm(x))

    @property
    def needs_inverse_norm(self) -> bool:
        """Whether the iterates themselves will give no useful bound on the inverse."""
        return self._min_rhs < self.rhs_norm / _MAX_RHS_RATIO

    def create_iterate(
        self, values: np.ndarray | None, values_low: np.ndarray | None = None
    ) -> Iterate:
        """The iterate values + values_low. None stands for zeros, which then take no memory."""
        if values is None:
            values = np.ndarray(len(self.rhs), buffer=bytes(8), strides=(0,))
            residual = Residual(self.rhs, self._reduce_max(compute_max_norm(self.rhs)), 0.0)
        else:
            residual = self._evaluator.compute_residual(self.rhs, values, values_low)
        is_compensated = values_low is not None
        rounding = self._evaluator.bound_relative_rounding(is_compensated)
        terms = self._compute_terms(values, residual, rounding)
        representation_error = 4 * EPSILON * terms.scale if is_compensated else 0.0
        bound = SAFETY_FACTOR * terms.amplification * (terms.residual_norm + terms.rounding_error)
        bound = bound + representation_error if bound < math.inf else math.inf  # Also for NaN.
        return Iterate(values, values_low, residual, terms, representation_error, bound)

    def create_certified_iterate(self, solution: CertifiedSolution) -> Iterate:
        """An iterate with the smaller of its a priori and a posteriori bounds."""
        iterate, bound = self.create_iterate(solution.values), self._convert_bound(solution)
        if not bound < iterate.error_bound:
            return iterate
        return Iterate(iterate.values, None, iterate.residual, iterate.terms, 0.0, bound)

    def compute_correction_target(self, iterate: Iterate, tolerance: Tolerance) -> CorrectionTarget:
        """The residual to correct next, and the reduction that should meet the tolerance."""
        residual_norm, rounding_error, amplification, scale = iterate.terms
        if iterate.error_bound < scale:
            allowed = tolerance.get_target(scale) / amplification
        elif self.inverse_norm < math.inf:
            allowed = tolerance.get_target(self._estimate_scale()) / self.inverse_norm
        else:
            allowed = min(tolerance.rtol or 1e-6, 1) * self._min_rhs / 2
        floor = iterate.representation_error / self.inverse_norm
        reduction = max(allowed - rounding_error, rounding_error, floor) / residual_norm
        return CorrectionTarget(iterate.residual.values, iterate.residual.max_residual, reduction)

    def _compute_terms(self, values: np.ndarray, residual: Residual, rounding: float) -> BoundTerms:
        residual_norm, scale = residual.max_residual, residual.max_solution
        rounding_error = self._bound_rounding_error(scale, rounding)
        if self.inverse_norm > 1e3 and 0 < 2 * scale < self.inverse_norm * self.rhs_norm:
            bound = bound_inverse_norm_by_iterate(
                self._min_rhs, scale, residual_norm + rounding_error
            )
            self.inverse_norm = min(self.inverse_norm, bound)
        return BoundTerms(residual_norm, rounding_error, self.inverse_norm, scale)

    def _bound_rounding_error(self, scale: float, rounding: float) -> float:
        return rounding * (self.rhs_norm + 2 * self._evaluator.max_diagonal * scale)

    def _convert_bound(self, solution: CertifiedSolution) -> float:
        relative_part = solution.relative_error * self.compute_norm(solution.magnitudes)
        return SAFETY_FACTOR * (relative_part + solution.absolute_error)

    def _estimate_scale(self) -> float:
        """The mean of b is amplified in full by the inverse, and the rest like a random walk."""
        mean = self._reduce_max(abs(self.rhs[::_RHS_SAMPLE_STRIDE].mean()))
        return max(mean * self.inverse_norm, self.rhs_norm * math.sqrt(self.inverse_norm))

    @cached_property
    def _min_rhs(self) -> float:
        """min|b| outside the rows of the identity, or 0 unless those entries have one sign."""
        matrix, rhs = self._matrix, self.rhs
        if self._evaluator.system.is_transposed or not self._reduce_max(matrix.mean_row_sum):
            return 0.0
        if matrix.is_stochastic:
            rhs = rhs[matrix.off_diagonal.indptr[1:] > matrix.off_diagonal.indptr[:-1]]
        smallest = -self._reduce_max(-rhs.min(initial=self.rhs_norm))
        return float(max(smallest, -self._reduce_max(rhs.max(initial=-self.rhs_norm)), 0.0))


class ResidualNormEstimator(MaxNormEstimator):
    """Reports max|residual| in place of an error bound, for solves that are verified later."""

    def __init__(self, evaluator: ResidualEvaluator, rhs: np.ndarray, inverse_norm: float) -> None:
        super().__init__(evaluator, rhs, inverse_norm=1.0)


class SumNormEstimator(MaxNormEstimator):
    """Bounds sum|error| for a transposed system: the 1-norm of A^-T is the max norm of A^-1."""

    def compute_norm(self, x: np.ndarray) -> float:
        return float(np.abs(x).sum())

    def _estimate_scale(self) -> float:
        return self.rhs_norm * min(self.inverse_norm, self._matrix.typical_inverse_norm)

    def _compute_terms(self, values: np.ndarray, residual: Residual, rounding: float) -> BoundTerms:
        residual_norm, scale = self.compute_norm(residual.values), self.compute_norm(values)
        rounding_error = self._bound_rounding_error(scale, rounding)
        return BoundTerms(residual_norm, rounding_error, self.inverse_norm, scale)


class ComponentwiseEstimator(MaxNormEstimator):
    """Bounds each error as a fraction of its value, for A = I - P and b >= 0.

    Let y = x + a tiny constant, and |e| <= d y. Then P y <= (1 + d) y, so each of the first K
    terms of the error sum_k P^k e is at most d (1 + d)^K y. The others add up to at most
    d max(y) H^2 exp(-K / H), and K = H ln(H max(y) / min(y)) makes that d H y.
    """

    @property
    def needs_inverse_norm(self) -> bool:
        return True

    def create_iterate(
        self, values: np.ndarray | None, values_low: np.ndarray | None = None
    ) -> Iterate:
        if values is not None and values.min() < 0:
            values_low = None if values_low is None else values_low * (values > 0)
            values = np.maximum(values, 0)
        return super().create_iterate(values, values_low)

    def compute_correction_target(self, iterate: Iterate, tolerance: Tolerance) -> CorrectionTarget:
        """Residuals that are small enough for their own row are dropped, so that the next
        correction works at the magnitude of the smaller values."""
        amplification = iterate.terms.amplification
        if amplification == math.inf:
            amplification = 1500 * self.inverse_norm  # The largest that 290 decades can give.
        rounding = self._evaluator.bound_relative_rounding(iterate.values_low is not None)
        fraction = min(tolerance.get_target(1.0), 0.1) / amplification / 2
        allowed = max(fraction, 2 * rounding, EPSILON**2) * _get_error_weights(iterate.values)
        is_excessive = np.abs(iterate.residual.values) > allowed
        residual = iterate.residual.values * is_excessive
        norm = compute_max_norm(residual)
        reduction = allowed.min(where=is_excessive, initial=norm) / norm if norm else 1.0
        return CorrectionTarget(residual, norm, max(reduction, 1e-10))

    def _compute_terms(self, values: np.ndarray, residual: Residual, rounding: float) -> BoundTerms:
        if residual.max_solution == 0:
            return BoundTerms(residual.max_residual / MIN_RELATIVE_VALUE, rounding, math.inf, 1.0)
        weights, max_weight = _get_error_weights(values), residual.max_solution + MIN_RELATIVE_VALUE
        residual_norm = compute_max_norm(residual.values / weights)
        rounding_error = max(rounding * (2 + residual_norm), 1e-28)  # The last covers underflow.
        min_weight = np.where(self._is_inexact, weights, max_weight).min()
        log_range = math.log(max_weight) - math.log(min_weight)
        term_count = self.inverse_norm * (2 + math.log(self.inverse_norm) + log_range)
        # Below 1/8, a factor of 2 covers (1 + d)^K, y against x, and x against the solution.
        is_small = term_count * (residual_norm + rounding_error) < 1 / 8
        return BoundTerms(
            residual_norm, rounding_error, 2 * term_count if is_small else math.inf, 1.0
        )

    def _convert_bound(self, solution: CertifiedSolution) -> float:
        if not solution.magnitudes.max() < math.inf:
            return math.inf
        min_value = solution.values.min(where=self._is_inexact, initial=math.inf)
        absolute_part = 2 * solution.absolute_error / max(min_value, MIN_RELATIVE_VALUE)
        return SAFETY_FACTOR * float(solution.relative_error + absolute_part)

    @cached_property
    def _is_inexact(self) -> np.ndarray:
        """An empty row with b = 0 has the exact solution 0."""
        return (np.diff(self._matrix.off_diagonal.indptr) > 0) | (self.rhs > 0)


ESTIMATORS: dict[Norm, type[MaxNormEstimator]] = {
    "max": MaxNormEstimator,
    "sum": SumNormEstimator,
    "relative": ComponentwiseEstimator,
    "residual": ResidualNormEstimator,
}


def _get_error_weights(values: np.ndarray) -> np.ndarray:
    return values + MIN_RELATIVE_VALUE / 8
