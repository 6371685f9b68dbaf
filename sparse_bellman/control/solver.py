"""Run policy iteration until the error bound meets the tolerance."""

import logging
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from sparse_bellman.control.bounds import HorizonBound, bound_optimality_gap
from sparse_bellman.control.first_policy import FirstPolicySearch
from sparse_bellman.control.policy_evaluation import FIRST_RESIDUAL
from sparse_bellman.control.policy_iteration import (
    ImproperPolicyError,
    PolicyIteration,
    PolicyIterationOptions,
)
from sparse_bellman.control.quotient import EndComponentQuotient, find_zero_reward_components
from sparse_bellman.control.rational import refine_exactly
from sparse_bellman.control.selection import (
    SLOW_MIXING,
    count_initial_sweeps,
    select_default_variant,
    should_search_neighbors,
)
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import BellmanResidual, StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.rounding import SAFETY_FACTOR

log = logging.getLogger("sparse_bellman.solve")

_MAX_ATTEMPTS = 4
_MIN_PLATEAU_FRACTION = 1e-3  # Fewer states may pass the test for a plateau by coincidence.


class OptimalControlSolver:
    """Solves a discounted model, or an undiscounted one with finite optima.

    At gamma 1, some policy must be proper, and no end component may have rewards of 0 only.
    `variant=None` selects the variant of policy iteration. `warm_start` has finite values.
    """

    def __init__(
        self,
        model: StateActionModel,
        variant: PolicyIterationOptions | None,
        options: SolverOptions,
        warm_start: np.ndarray | None = None,
    ) -> None:
        self._model, self._options, self._warm_start = model, options, warm_start
        self._tolerance, self._monitor = options.tolerance, options.monitor
        self._horizon = HorizonBound(model)
        self._assumed_horizon = 1e3  # Stands in for an infinite bound, and grows with each attempt.
        self._myopic_policy = policy = model.select_best_rows(model.rewards)
        has_horizon_bound = self._horizon.compute_horizon(scale=1.0) < math.inf
        self._default_variant = select_default_variant(model, policy, has_horizon_bound)
        # A variant with few improvements expects the rewards to be few steps away.
        self._has_long_paths = self._default_variant.max_improvements == math.inf
        if model.gamma == 1 or (self._has_long_paths and warm_start is None):
            policy = self._attractor_policy
        self._iteration = PolicyIteration(model, variant or self._default_variant, policy, options)
        self._stages: list[StageDescription] = []
        self._record_stage()

    def solve(self) -> ControlSolution:
        iteration, monitor = self._iteration, self._monitor
        self._initialize_values()
        for _ in range(_MAX_ATTEMPTS):
            residual = self._resolve_ties(self._run_iterations())
            bound = self._horizon.compute_error_bound(residual)
            if bound > self._tolerance.get_target(residual.scale) and not monitor.is_limit_reached:
                bound = self._bound_by_supersolution()
                residual = iteration.compute_residual()
                bound = min(bound, self._horizon.compute_error_bound(residual))
            target_error = self._tolerance.get_target(residual.scale)
            monitor.record_checkpoint(bound, target_error)
            if bound <= target_error or monitor.is_limit_reached:
                break
            self._assumed_horizon *= 1e3
        solution = ControlSolution(
            iteration.values,
            bound,
            residual.scale,
            residual.norm,
            tuple(self._stages),
            policy=iteration.policy,
        )
        return refine_exactly(self._model, solution, self._options)

    @cached_property
    def _attractor_policy(self) -> np.ndarray:
        return _compute_attractor_policy(self._model, self._myopic_policy)

    def _record_stage(self) -> None:
        variant = self._iteration.variant
        self._stages.append(StageDescription(variant.name, variant.reason))
        log.info("%s: %s", variant.name, variant.reason)

    def _initialize_values(self) -> None:
        model, iteration = self._model, self._iteration
        max_residual = FIRST_RESIDUAL * model.reward_norm
        if (warm_start := self._warm_start) is not None:
            # Larger values would hide the rewards in their rounding errors.
            limit = model.reward_norm / max(1 - model.gamma, 1e-9)
            warm_start = warm_start.clip(-limit, limit)
        if model.gamma == 1:
            min_sweeps = count_initial_sweeps(model, self._default_variant)
            search = FirstPolicySearch(iteration, self._compute_threshold)
            search.find_policy(min_sweeps, warm_start)
        elif warm_start is not None:
            iteration.values = warm_start
            iteration.improve_policy(0.0)
        elif iteration.variant.residual_reduction is not None:
            iteration.evaluate_policy(max_residual * (1 if self._has_long_paths else 30))
            if should_search_neighbors(model, iteration.variant):
                iteration.search_neighbors(self._compute_threshold)

    def _run_iterations(self) -> BellmanResidual:
        """Run the variant, and after its `max_improvements` the one for slowly mixing chains."""
        iteration = self._iteration
        residual = iteration.run_iterations(self._compute_threshold)
        is_unfinished = iteration.improvement_count > iteration.variant.max_improvements
        if not is_unfinished or self._monitor.is_limit_reached:
            return residual
        model, iteration.variant, self._has_long_paths = self._model, SLOW_MIXING, True
        self._record_stage()
        if model.gamma < 1:
            lower_bounds = iteration.values - residual.lower / (1 - model.gamma)
            iteration.policy = self._attractor_policy.copy()
            iteration.evaluate_policy(FIRST_RESIDUAL * model.reward_norm)
            iteration.values = np.maximum(iteration.values, lower_bounds)
        return iteration.run_iterations(self._compute_threshold)

    def _compute_threshold(self, residual: BellmanResidual) -> float:
        """Return the span that meets the tolerance, leaving slack for `_resolve_ties`."""
        target_error = self._tolerance.get_target(residual.scale)
        if self._monitor.is_checkpoint_due:
            self._monitor.record_checkpoint(
                self._horizon.compute_error_bound(residual), target_error
            )
        horizon = self._horizon.compute_horizon(residual.scale)
        return 0.6 * target_error / (horizon if horizon < math.inf else self._assumed_horizon)

    def _resolve_ties(self, residual: BellmanResidual) -> BellmanResidual:
        """Follow the attractor policy where the Q-values differ by less than the threshold."""
        model, iteration = self._model, self._iteration
        if model.gamma == 1 or self._monitor.is_limit_reached:
            return residual
        threshold = self._compute_threshold(residual)
        if not self._has_long_paths:
            # Beyond the reach of other rewards, a state is worth its own reward for ever.
            rewards = model.get_policy_rewards(iteration.policy)
            is_plateau = np.abs(rewards - (1 - model.gamma) * iteration.values) <= threshold
            if is_plateau.mean() <= _MIN_PLATEAU_FRACTION:
                return residual
        iteration.policy = self._attractor_policy.copy()
        return iteration.improve_policy(threshold / 2)[1]

    def _bound_by_supersolution(self) -> float:
        """Return the policy's evaluation error plus the gap from its values to the optimum."""
        iteration, tolerance = self._iteration, self._tolerance.scale_by(1 / 8)
        evaluation_error = iteration.bound_evaluation_error(tolerance)
        if evaluation_error == math.inf:
            return math.inf
        target_gap = 6 * tolerance.get_target(compute_max_norm(iteration.values))
        variant = replace(self._default_variant, max_improvements=math.inf)
        try:
            gap = bound_optimality_gap(iteration, variant, target_gap, iteration.options)
        except ImproperPolicyError as error:
            loop_rewards = self._model.rewards[error.rows]
            if loop_rewards.max() > 0:
                raise
            gap = self._bound_by_relaxation(
                max(-loop_rewards.min(), 1e-10 * target_gap), target_gap
            )
        return evaluation_error + gap

    def _bound_by_relaxation(self, max_cost: float, target_gap: float) -> float:
        """Bound the optimality gap of a model with loops that cost less than any perturbation.

        Setting their costs, up to `max_cost`, to 0 can only raise the optimum, and they collapse.
        """
        model = self._model
        is_negligible = (model.rewards <= 0) & (model.rewards >= -max_cost)
        relaxed = replace(model, rewards=np.where(is_negligible, 0.0, model.rewards))
        components = find_zero_reward_components(relaxed, is_negligible)
        quotient = EndComponentQuotient(model, model.available, components)
        options = self._options._replace(tolerance=Tolerance(0.0, target_gap / 2))
        with self._monitor.skip_checkpoints():
            solution = OptimalControlSolver(quotient.model, None, options).solve()
        gaps = quotient.expand_values(solution.values) - self._iteration.values
        return SAFETY_FACTOR * (max(float(gaps.max()), 0.0) + solution.error_bound)


def _compute_attractor_policy(model: StateActionModel, myopic_policy: np.ndarray) -> np.ndarray:
    """Return the attractor of the positive rewards, or else of the exits, or of the least cost."""
    goal_rows = model.available & (model.exit_probability > 0)
    if model.gamma < 1 and model.max_reward > 0:
        goal_rows = model.rewards > 0
    elif not goal_rows.any():
        goal_rows = model.rewards == model.max_reward
    best_rows = model.select_best_rows(np.where(goal_rows, model.rewards, -np.inf))
    is_best_goal = np.zeros_like(goal_rows)
    is_best_goal[best_rows] = goal_rows[best_rows]
    attractor = model.graph.compute_attractor_policy(is_best_goal, model.available)
    return np.where(attractor >= 0, attractor, myopic_policy)
