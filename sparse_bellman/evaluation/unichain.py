"""Independent chains with one closed class each, and estimates of their distributions."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import clear_rows, select_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.methods import Auto
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

# Discount rates, as fractions of the mean jump rate. Iterative solvers can handle the first.
_DISCOUNT_RATE, _STIFF_DISCOUNT_RATE = 1e-10, 1e-200
_ESTIMATE_REDUCTION, _MAX_IMPROVEMENT = 1e-3, 1e-8
_MIN_ESTIMATE_RESIDUAL = 1e-13  # Rounding alone leaves a smaller one.
_MIN_IMBALANCE = 8 * EPSILON  # Of the flow. Below it, rounding dominates the net inflow.
_UNDERFLOW_ERROR = 1e-300  # More than all the products of one residual can lose.


@dataclass(frozen=True, eq=False)
class Blocks:
    """A partition of consecutive indices: block b has those from `indptr[b]` to `indptr[b + 1]`."""

    indptr: np.ndarray

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.indptr)

    def reduce_values(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Return one result for each block."""
        return operation.reduceat(values, self.indptr[:-1])

    def sum_values(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the sum of each block, and its error as a fraction of the sum of |values|."""
        sums = self.reduce_values(np.add, values.astype(np.longdouble)).astype(float)
        return sums, EPSILON + int(self.sizes.max()) * float(np.finfo(np.longdouble).eps)

    def expand_values(self, block_values: np.ndarray) -> np.ndarray:
        """Return, for each index, the value of its block."""
        return np.repeat(block_values, self.sizes)

    def find_maxima(self, values: np.ndarray) -> np.ndarray:
        """Return the first index of the largest value of each block. NaN counts as largest."""
        maxima = self.expand_values(self.reduce_values(np.maximum, values))
        candidates = np.flatnonzero(~(values < maxima))
        return candidates[np.searchsorted(candidates, self.indptr[:-1])]


def group_by_label(labels: np.ndarray) -> tuple[np.ndarray, Blocks]:
    """Return the indices whose label is not -1, sorted by label, and a block for each label."""
    indices = np.flatnonzero(labels >= 0)
    indices = indices[np.argsort(labels[indices], kind="stable")]
    starts = np.flatnonzero(np.diff(labels[indices], prepend=-1))
    return indices, Blocks(np.append(starts, len(indices)))


def select_closed_rows(matrix: sp.csr_array, rows: np.ndarray, states: np.ndarray) -> sp.csr_array:
    """Return matrix[rows][:, states], for `rows` that have no entry in any other column."""
    index_map = np.empty(matrix.shape[1], np.int32)
    index_map[states] = np.arange(len(states))
    selected = select_rows(matrix, rows.astype(np.int32))
    arrays = selected.data, index_map[selected.indices], selected.indptr
    return sp.csr_array(arrays, shape=(len(rows), len(states)))


@dataclass(frozen=True, eq=False)
class Unichains:
    """Chains without exits. Each block of states is closed, and contains one closed class.

    Attributes:
        weights: The transition probabilities if `is_stochastic`, and otherwise the rates.
        estimate_stages: The solvers that have run for estimates.
    """

    weights: sp.csr_array
    blocks: Blocks
    is_stochastic: bool
    estimate_stages: dict[StageDescription, None] = field(default_factory=dict, init=False)

    @property
    def n_states(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def jump_rates(self) -> np.ndarray:
        """The sum of each row, self-loops included."""
        ones = np.ones(self.n_states)
        return ones if self.is_stochastic else self.weights @ ones

    @property
    def max_row_length(self) -> int:
        return int(np.diff(self.weights.indptr).max())

    def build_stopped_matrix(self, references: np.ndarray) -> MMatrix:
        """Return -Q for the chain that ends with its next jump from one of the `references`."""
        row_sums, rates = np.zeros(self.n_states), self.jump_rates[references]
        row_sums[references] = np.where(rates > 0, rates, 1.0)
        weights = clear_rows(self.weights, row_sums > 0)
        return MMatrix(weights, row_sums, is_stochastic=self.is_stochastic)

    def iter_distribution_estimates(self, monitor: SolveMonitor) -> Iterator[np.ndarray]:
        """Yield estimates of the stationary distributions, without a bound, the cheaper first.

        Each is an occupancy measure from the uniform distribution, at a small discount rate. The
        second is for chains that mix too slowly for the first. The blocks must be irreducible.
        """
        ones = np.ones(self.n_states)
        if len(self.blocks) == self.n_states:
            yield ones
            return
        yield self._normalize_occupancy(self._estimate_occupancy(monitor))
        matrix = MMatrix(self.weights, 0 * ones, shift=_STIFF_DISCOUNT_RATE * self._mean_rate)
        solver = IterativeRefinement(LinearSystem(matrix, is_transposed=True), Auto())
        with suppress(ModelError):  # An overflow.
            with monitor.skip_checkpoints():
                solution = solver.solve_system(ones, Tolerance(1e-3, 0), monitor, norm="sum")
            if solution.error_bound < solution.scale:
                yield self._normalize_occupancy(solution.values)

    @property
    def _mean_rate(self) -> float:
        return float(self.jump_rates.mean())

    @property
    def estimate_methods(self) -> set[str]:
        return {stage.method for stage in self.estimate_stages}

    def bound_imbalance(self, distribution: np.ndarray) -> float:
        """Bound the largest 1-norm of `distribution` @ Q in any block."""
        net_inflow = np.abs(self._compute_net_inflow(distribution))
        rounding = 3 * self._discounted.evaluator.bound_relative_rounding(is_compensated=False)
        outflow = distribution * (self.jump_rates + self.discounted_matrix.shift)
        totals, sum_error = self.blocks.sum_values(net_inflow + rounding * outflow)
        return SAFETY_FACTOR * (1 + sum_error) * float(totals.max()) + _UNDERFLOW_ERROR

    def improve_estimate(
        self, estimate: np.ndarray, max_imbalance: float, monitor: SolveMonitor
    ) -> np.ndarray:
        """Inverse iteration with the set-up of the first estimate, while it converges quickly.

        It aims at a net inflow whose 1-norm is `max_imbalance`.
        """
        best, min_imbalance = estimate, math.inf
        total_flow = float((estimate * self.jump_rates).sum())
        max_imbalance = max(max_imbalance, _MIN_IMBALANCE * total_flow)
        while not monitor.is_limit_reached:
            net_inflow = self._compute_net_inflow(estimate)
            if not (imbalance := np.abs(net_inflow).sum()) < min_imbalance / 10:
                break
            best, min_imbalance = estimate, imbalance
            if imbalance <= max_imbalance:
                break
            reduction = max(max_imbalance / imbalance / 4, _MAX_IMPROVEMENT)
            correction = self._solve_discounted(net_inflow, reduction, monitor)
            estimate = self._normalize_occupancy(estimate + correction)
        return best

    def _estimate_occupancy(self, monitor: SolveMonitor) -> np.ndarray:
        """Solve for the difference from 1, whose right-hand side is orthogonal to the slow mode."""
        net_inflow = self._compute_net_inflow(ones := np.ones(self.n_states))
        if compute_max_norm(net_inflow) <= _MIN_ESTIMATE_RESIDUAL * self._mean_rate:
            return ones
        return 1 + self._solve_discounted(net_inflow, _ESTIMATE_REDUCTION, monitor)

    def _compute_net_inflow(self, distribution: np.ndarray) -> np.ndarray:
        matrix = self.discounted_matrix
        residual = self._discounted.evaluator.compute_residual(
            matrix.shift * distribution, distribution
        )
        return residual.values / matrix.scale

    def _solve_discounted(
        self, rhs: np.ndarray, reduction: float, monitor: SolveMonitor
    ) -> np.ndarray:
        tolerance = Tolerance(0, reduction * compute_max_norm(rhs))
        with monitor.skip_checkpoints():
            solution = self._discounted.solve_system(rhs, tolerance, monitor, norm="residual")
        self.estimate_stages.update(dict.fromkeys(solution.stages))
        return solution.values

    @cached_property
    def discounted_matrix(self) -> MMatrix:
        """-Q with a discount rate that is just large enough to make it nonsingular."""
        zeros = np.zeros(self.n_states)
        if self.is_stochastic:
            return MMatrix.from_substochastic(self.weights, zeros, 1 - _DISCOUNT_RATE)
        return MMatrix(self.weights, zeros, shift=_DISCOUNT_RATE * self._mean_rate)

    @cached_property
    def _discounted(self) -> IterativeRefinement:
        return IterativeRefinement(LinearSystem(self.discounted_matrix, is_transposed=True), Auto())

    def _normalize_occupancy(self, occupancy: np.ndarray) -> np.ndarray:
        occupancy, blocks = np.abs(occupancy) + 1e-100, self.blocks
        return occupancy / blocks.expand_values(blocks.reduce_values(np.add, occupancy))


def stop_at_states(matrix: MMatrix, states: np.ndarray) -> MMatrix:
    """End the chain in the states of a mask, after one step or a stay no longer than any other.

    Their `row_sums` entry is a power of 2. With 1, bounds would depend on the unit of time.
    """
    stopped = matrix.with_identity_rows(states)
    if matrix.is_stochastic:
        return stopped
    rate = math.ldexp(1.0, math.frexp(matrix.compute_diagonal().max())[1])
    return replace(stopped, row_sums=np.where(states, rate, matrix.row_sums))


def extract_closed_classes(matrix: MMatrix, labels: np.ndarray) -> tuple[np.ndarray, Unichains]:
    """Return the recurrent states, sorted by the `labels` of their classes, and their chains."""
    states, blocks = group_by_label(labels)
    weights = matrix.off_diagonal
    if len(blocks) > 1 or len(states) < matrix.size:
        weights = select_closed_rows(weights, states, states)
    return states, Unichains(weights, blocks, matrix.is_stochastic)
