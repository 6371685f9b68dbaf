"""Generalized policy iteration. Its variants differ in how accurately they evaluate a policy.

Puterman, Markov Decision Processes, sections 6.3 to 6.6.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from sparse_bellman.backends.cpu import jit
from sparse_bellman.backends.cpu.kernels import bellman
from sparse_bellman.control.action_elimination import ActionElimination
from sparse_bellman.control.policy_evaluation import (
    JacobiFirst,
    PolicyEvaluator,
    count_sweeps,
    predict_span,
)
from sparse_bellman.control.state_action_model import BellmanResidual, StateActionModel
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.components import find_closed_classes
from sparse_bellman.graph.reachability import find_backward_reachable
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.residual import compute_max_norm

_MAX_USUAL_IMPROVEMENTS = 20

# Returns the span of the residual that suffices.
type ThresholdFunction = Callable[[BellmanResidual], float]


@dataclass(frozen=True)
class PolicyIterationOptions:
    """The work that follows each policy improvement."""

    name: str
    reason: str = "selected by method="
    gauss_seidel_sweeps: int = 0  # At least; of value iteration, ascending and descending in turn.
    evaluation_sweeps: int = 0  # Jacobi sweeps of the policy's chain.
    residual_reduction: float | None = None  # By an evaluation; 0 is exact evaluation.
    max_improvements: float = math.inf  # After these, another variant takes over.


class ImproperPolicyError(Exception):
    """A policy that takes `rows` for ever, and never terminates, has a gain of about 0 or more."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows


class PolicyIteration:
    """Holds a policy and values. At gamma 1 the policy is proper: it terminates almost surely."""

    def __init__(
        self,
        model: StateActionModel,
        variant: PolicyIterationOptions,
        policy: np.ndarray,
        options: SolverOptions,
    ) -> None:
        self.model, self.policy, self.values = model, policy.copy(), np.zeros(model.n_states)
        self.variant, self.options, self.improvement_count = variant, options, 0
        self._monitor, self._proper_policy = options.monitor, policy.copy()
        self._evaluator = PolicyEvaluator(model, options)
        self._operator = ActionElimination(model) if model.has_costly_backups else model

    def evaluate_policy(self, max_residual: float) -> bool:
        """Reduce the residual of the policy's equation to `max_residual`; return the success."""
        # Extrapolation leaves a constant error, which only Jacobi backups are indifferent to.
        if not self.variant.gauss_seidel_sweeps:
            self.values, is_reduced = self._evaluator.try_sweeps(
                self.policy, self.values, max_residual
            )
            if is_reduced or self._monitor.is_limit_reached:
                return is_reduced
        tolerance = Tolerance(0, max_residual)
        solution = self._evaluator.solve_equation(self.policy, self.values, tolerance, "residual")
        self.values = solution.values
        return solution.is_within(tolerance)

    def bound_evaluation_error(self, tolerance: Tolerance) -> float:
        """Evaluate the policy to `tolerance`, and return the error bound of its values."""
        solution = self._evaluator.solve_equation(self.policy, self.values, tolerance, "max")
        self.values = solution.values
        return solution.error_bound

    def improve_policy(self, margin: float) -> tuple[np.ndarray, BellmanResidual]:
        """Switch actions for a gain above `margin`. Return the backup of `values`, and residual."""
        return self._operator.apply_bellman_operator(self.values, self.policy, margin)

    def compute_residual(self) -> BellmanResidual:
        return self.improve_policy(np.inf)[1]

    def search_neighbors(self, compute_threshold: ThresholdFunction) -> None:
        """Run policy iteration over adjacent actions only, for a discounted model.

        Where actions are ordered, as amounts are, that finds good ones without a full backup.
        """
        model, kernel = self.model, bellman.improve_by_neighbors
        for _ in range(_MAX_USUAL_IMPROVEMENTS):
            scale = compute_max_norm(self.values)
            threshold = compute_threshold(BellmanResidual(math.inf, math.inf, scale))
            margin = max(threshold / 4, self._estimate_min_margin())
            gain = max(model.run_kernel(kernel, model.arrays, margin, self.values, self.policy))
            if not self.evaluate_policy(max(gain / 20, margin)) or not gain:
                return

    def try_evaluation(self, start: np.ndarray, method: Method, max_iter: int) -> bool:
        """At gamma 1, evaluate the policy unless its horizon is too long; return the success."""
        values = self._evaluator.try_short_horizon(self.policy, start, method, max_iter)
        self.values = self.values if values is None else values
        return values is not None

    def prefer_jacobi_solver(self, window_size: int) -> None:
        """From now on, solve by sweeps for as long as a few times `window_size` will suffice."""
        if not self.options.method.is_requested and self.model.size > jit.INTERPRETED_ENTRIES:
            self.options = self.options._replace(method=JacobiFirst(window_size))
            self._evaluator = PolicyEvaluator(self.model, self.options)

    def run_iterations(self, compute_threshold: ThresholdFunction) -> BellmanResidual:
        """Iterate until the span of the residual is within the threshold, or stagnates."""
        model, reduction = self.model, self.variant.residual_reduction
        threshold, is_exact, has_failed = 0.0, False, False
        if reduction == 0:
            threshold = compute_threshold(self.compute_residual())
            has_failed = not self._evaluate_exactly(threshold)
        for step in count():
            previous_policy = self.policy.copy() if reduction is not None else None
            margin = max(threshold / 4, self._estimate_min_margin())
            next_values, residual = self.improve_policy(margin)
            # A linear solve needs a proper policy. Sweeps do not, and check at powers of 2.
            is_check_due = reduction is not None or step & (step - 1) == 0
            if is_check_due and self.restore_proper_policy(margin):
                residual = self.compute_residual()
            rounding_error = model.bound_rounding_error(residual.scale)
            threshold = max(compute_threshold(residual), 16 * rounding_error)
            is_stable = previous_policy is not None and np.array_equal(previous_policy, self.policy)
            is_stagnant = has_failed or (is_exact and is_stable)
            self.improvement_count += 1
            if self._monitor.is_limit_reached or not self._monitor.add_iterations():
                break
            if residual.span <= threshold or is_stagnant:
                break
            if self.improvement_count > self.variant.max_improvements:
                break
            self.values, span = next_values, model.measure_span(residual)
            if span <= threshold / 2 and reduction is None:
                self.values = model.extrapolate_values(next_values, residual)
            elif (is_stable or not self._apply_sweeps(threshold)) and reduction is not None:
                # The forcing term decreases, up to exact policy iteration, which cannot cycle.
                target_residual = (
                    reduction * 0.9**step * min(span, self._compute_max_forcing_span())
                )
                is_exact = is_stable or target_residual <= threshold / 4
                has_failed = not (
                    self._evaluate_exactly(threshold)
                    if is_exact
                    else self.evaluate_policy(target_residual)
                )
            if self._monitor.is_limit_reached:
                self.restore_proper_policy(margin)
                return self.compute_residual()
        return self.compute_residual() if self.restore_proper_policy(margin) else residual

    def run_value_iteration(self, min_count: int, max_count: int, max_span: float) -> bool:
        """Apply Gauss-Seidel sweeps, and return whether their residual fell to `max_span`.

        After `min_count`, they continue if their rate predicts that within `max_count`. The policy
        may become improper.
        """
        spans: list[float] = []
        while not self._monitor.is_limit_reached:
            min_margin = self._estimate_min_margin()
            margin, direction = max(max_span / 2, min_margin), (-1) ** len(spans)
            self.values, residual = self.model.apply_bellman_operator(
                self.values, self.policy, margin, direction=direction
            )
            self._monitor.add_iterations()
            spans.append(residual.span)
            if residual.span <= max(max_span, 2 * min_margin):
                return True
            if len(spans) >= min_count and not predict_span(spans, max_count) <= max_span:
                break
        return False

    def restore_proper_policy(self, margin: float = 0.0) -> bool:
        """Revert the changes that made the policy improper; return whether there were any."""
        if self.model.gamma < 1 or np.array_equal(self.policy, self._proper_policy):
            return False
        chain = self._evaluator.get_chain(self.policy)
        matrix, rewards, can_exit = chain.matrix, chain.rewards, chain.exit_probability > 0
        never_terminates = ~find_backward_reachable(matrix, can_exit)
        if never_terminates.any():
            if rewards.max(where=never_terminates, initial=0) > 0:
                # The gain of a closed class is a weighted mean of its residuals.
                classes = find_closed_classes(matrix, can_exit)
                margin = max(margin, self._estimate_min_margin())
                is_negative = rewards + matrix @ self.values - self.values < -2 * margin
                profitable = np.setdiff1d(classes[rewards > 0], np.append(classes[is_negative], -1))
                if len(profitable):
                    raise ImproperPolicyError(self.policy[np.isin(classes, profitable)])
            self.policy[never_terminates] = self._proper_policy[never_terminates]
        self._proper_policy = self.policy.copy()
        return bool(never_terminates.any())

    def _compute_max_forcing_span(self) -> float:
        """At gamma 1, a residual above the costs would make policies with long horizons greedy."""
        if self.model.gamma < 1:
            return math.inf
        return float(np.abs(self.model.get_policy_rewards(self.policy)).mean())

    def _estimate_min_margin(self) -> float:
        return 2 * self.model.bound_rounding_error(compute_max_norm(self.values[::64]))

    def _evaluate_exactly(self, threshold: float) -> bool:
        # At gamma 1, an error above the margin would select tied actions with long horizons.
        fraction = 1 / 4 if self.model.gamma < 1 else 1 / 400
        rounding_error = self.model.bound_rounding_error(compute_max_norm(self.values))
        return self.evaluate_policy(max(fraction * threshold, 4 * rounding_error))

    def _apply_sweeps(self, threshold: float) -> bool:
        """Apply the variant's sweeps, and return whether they met the threshold."""
        variant = self.variant
        sweeps = self._evaluator.iter_sweeps(self.policy, self.values)
        for values, _ in islice(sweeps, variant.evaluation_sweeps):
            self.values = values
        if not (min_count := variant.gauss_seidel_sweeps):
            return False
        max_count = min_count
        if self.model.gamma == 1 or self.improvement_count > _MAX_USUAL_IMPROVEMENTS:
            # Sweeps get a quarter of the work of the last evaluation. Where they alone make the
            # progress, the whole is then not much slower than value iteration.
            equivalent_count = count_sweeps(self.model, self._evaluator.work)
            min_count, max_count = max(min_count, equivalent_count // 4), 4 * equivalent_count
        is_converged = self.run_value_iteration(min_count, max_count, threshold / 2)
        return not self.restore_proper_policy(threshold / 4) and is_converged
