"""Policy iteration with a componentwise error bound, for reachability probabilities."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparse_bellman.control.jump_model import bound_drift, build_jump_model, find_plateaus
from sparse_bellman.control.limits import limit_graph_analysis
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.deadline import DeadlineError
from sparse_bellman.linalg.error_bounds import MIN_RELATIVE_VALUE
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.rounding import EPSILON, bound_row_sum_error

# The value of success. It keeps corrections to a probability of 1e-290 clear of underflow.
_SUCCESS_VALUE = 2.0**100
_MIN_MAGNITUDE = _SUCCESS_VALUE * MIN_RELATIVE_VALUE / 1e3

_MIN_SWEEPS = 6
_MAX_FAILED_SOLVES = 3


class Candidate(NamedTuple):
    policy: np.ndarray
    values: np.ndarray  # An estimate of the policy's values.
    upper_bounds: np.ndarray  # Verified bounds on the optimal values, or inf.


class RelativePolicyIteration:
    """Solves a jump model. Its only reward, of either sign, is in a terminal row.

    The policy switches for a relative gain above `margin`.
    """

    def __init__(
        self, model: StateActionModel, policy: np.ndarray, margin: float, options: SolverOptions
    ) -> None:
        self.model, self.policy, self.values = model, policy.copy(), np.zeros(model.n_states)
        self.margin, self._method, self._monitor = margin, options.method, options.monitor
        self._failure_count = 0
        self._solver: IterativeRefinement | None = None

    def improve_policy(self) -> None:
        """Improve the policy until it is stable. `values` are those of the last evaluation."""
        sign = self.model.rewards.sum()
        for solver in self._iterate_policies():
            rhs, warm_start = np.abs(self.model.rewards[self.policy]), np.abs(self.values)
            start = self._monitor.iterations
            magnitudes = self._solve_system(solver, rhs, self.margin / 10, warm_start)
            self.values = np.copysign(magnitudes, sign)
            # Sweeps save evaluations, so they get about as much time as the last one took.
            self._apply_sweeps(max(_MIN_SWEEPS, self._monitor.iterations - start))

    def compute_supersolution(self, perturbation: float, entry_error: float) -> np.ndarray:
        """Return a verified upper bound on the optimal values, or else inf.

        The bound is values + z, where z is optimal for the advantages as rewards, each increased by
        `perturbation` * |value|. The policy improves on the way.
        """
        if self._monitor.is_limit_reached:
            return np.full(self.model.n_states, math.inf)
        model, slack = self.model, perturbation * (np.abs(self.values) + _MIN_MAGNITUDE)
        violations = advantages = model.rewards + bound_drift(model, self.values, entry_error)
        correction = np.zeros(model.n_states)
        for solver in self._iterate_policies():
            residual = violations[self.policy] + slack
            rtol = max(0.1 * float((slack / (np.abs(residual) + 10 * slack)).min()), 1e-13)
            # The componentwise bound needs a nonnegative right-hand side. The offset, which
            # cancels, keeps either part from being resolved far below the slack.
            for sign in (1, -1):
                rhs = np.maximum(sign * residual, 0.0) + slack
                correction += sign * self._solve_system(solver, rhs, rtol)
            drift = bound_drift(model, correction, entry_error)
            violations = advantages + drift + 2 * EPSILON * (np.abs(advantages) + np.abs(drift))
            if violations.max() <= 0:
                return np.nextafter(self.values + correction, math.inf)
            best_rows = model.select_best_rows(violations)
            is_improved = violations[best_rows] > violations[self.policy] + slack / 2
            self.policy[is_improved] = best_rows[is_improved]
        return np.full(model.n_states, math.inf)

    def estimate_steps(self) -> np.ndarray:
        """Return roughly the expected steps of the policy until it terminates."""
        ones, tolerance = np.ones(self.model.n_states), Tolerance(0.0, 0.25)
        with self._monitor.skip_checkpoints():
            solver = self._update_solver()
            return solver.solve_system(ones, tolerance, self._monitor, norm="residual").values

    def _apply_sweeps(self, max_count: int) -> None:
        """Improve the policy by Gauss-Seidel value iteration, until a sweep does not change it."""
        values, margins = self.values, (self.margin * _MIN_MAGNITUDE, self.margin)
        for sweep in range(0 if self._monitor.is_limit_reached else max_count):
            previous_policy = self.policy.copy()
            values, _ = self.model.apply_bellman_operator(
                values, self.policy, *margins, (-1) ** sweep
            )
            if not self._monitor.add_iterations() or np.array_equal(self.policy, previous_policy):
                break

    def _iterate_policies(self) -> Iterator[IterativeRefinement]:
        """Yield each policy's solver until a policy repeats, solves fail or a limit is reached."""
        visited, self._failure_count = set(), 0
        while (key := hash(self.policy.tobytes())) not in visited:
            if self._monitor.is_limit_reached or self._failure_count >= _MAX_FAILED_SOLVES:
                return
            visited.add(key)
            yield self._update_solver()

    def _update_solver(self) -> IterativeRefinement:
        system = self.model.build_system(self.policy)
        if self._solver is None:
            self._solver = IterativeRefinement(system, self._method)
        else:
            self._solver.update_system(system)
        return self._solver

    def _solve_system(
        self,
        solver: IterativeRefinement,
        rhs: np.ndarray,
        rtol: float,
        warm_start: np.ndarray | None = None,
    ) -> np.ndarray:
        with self._monitor.skip_checkpoints():
            solution = solver.solve_system(
                rhs, Tolerance(rtol, 0.0), self._monitor, warm_start, "relative"
            )
        self._failure_count += not solution.error_bound < 1
        return solution.values


def generate_candidates(
    model: StateActionModel, policy: np.ndarray, options: SolverOptions
) -> Iterator[Candidate]:
    """Yield improvements of `policy`, each with upper bounds on the optimal values.

    Every policy of `model` must be proper, and its only reward is 1 or -1, in a terminal row.
    Later attempts resolve smaller gains and longer horizons. The time limit may raise
    `DeadlineError` before the first candidate.
    """
    rtol = min(max(options.tolerance.rtol, 1e-9), 1e-7)
    entry_error = 3 * bound_row_sum_error(model.max_row_length)  # Two normalizations and a sum.
    scaled_model = replace(model, rewards=_SUCCESS_VALUE * model.rewards)
    with limit_graph_analysis(options.monitor):
        jumps = build_jump_model(scaled_model, np.arange(model.n_states))
    policy = jumps.project_policy(policy, np.zeros(model.n_states))
    for margin, perturbation in ((rtol * 1e-4, rtol * 1e-8), (1e-13, rtol * 1e-13)):
        iteration = RelativePolicyIteration(jumps.model, policy, margin, options)
        iteration.improve_policy()
        policy, values = iteration.policy.copy(), iteration.values / _SUCCESS_VALUE
        if (bounds := _bound_by_merging(iteration, perturbation, entry_error, options)) is not None:
            yield Candidate(jumps.source_rows[policy], values, bounds / _SUCCESS_VALUE)
        bounds = iteration.compute_supersolution(perturbation, entry_error)
        if bounds.max() < math.inf:
            policy = iteration.policy
        yield Candidate(jumps.source_rows[policy], values, bounds / _SUCCESS_VALUE)


def _bound_by_merging(
    iteration: RelativePolicyIteration,
    perturbation: float,
    entry_error: float,
    options: SolverOptions,
) -> np.ndarray | None:
    """Return upper bounds from the model in which each plateau is one state; None without any.

    On a plateau, tied actions can have exponential horizons, over which the perturbation would add
    up. Merging its states removes them, and can only raise the optimum.
    """
    model, margin = iteration.model, iteration.margin
    if options.monitor.is_limit_reached:
        return None
    max_changes = 10 * margin * (np.abs(iteration.values) + _MIN_MAGNITUDE)
    labels = find_plateaus(model, iteration.values, max_changes)
    if labels.max() + 1 == model.n_states:
        return None
    try:
        with limit_graph_analysis(options.monitor):
            merged = build_jump_model(model, labels)
    except DeadlineError:
        return None
    policy = merged.project_policy(iteration.policy, iteration.estimate_steps())
    relaxed = RelativePolicyIteration(merged.model, policy, margin, options)
    relaxed.values[merged.state_indices] = iteration.values
    relaxed.improve_policy()
    return relaxed.compute_supersolution(perturbation, entry_error)[merged.state_indices]
