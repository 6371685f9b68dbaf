"""Max-norm bounds on the error of the values and on the suboptimality of the policy.

The optimum lies between the policy's value and any supersolution u >= T u, T being the Bellman
optimality operator. With a horizon that holds for all near-optimal policies, one backup gives both
sides. Otherwise the policy is evaluated with its own bound, and u is computed and verified.
"""

import math
from dataclasses import replace

import numpy as np

from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.control.policy_iteration import (
    ImproperPolicyError,
    PolicyIteration,
    PolicyIterationOptions,
)
from sparse_bellman.control.state_action_model import BellmanResidual, StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.linalg.error_bounds import (
    bound_inverse_norm_by_iterate,
    bound_inverse_norm_by_row_sums,
)
from sparse_bellman.linalg.residual import compute_max_norm, compute_row_residuals
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error

_MAX_ATTEMPTS = 4


class HorizonBound:
    """Bounds the expected steps of the optimal policy, and of any that is nearly greedy."""

    def __init__(self, model: StateActionModel) -> None:
        self._model = model
        min_exit = float(model.exit_probability.min())
        self._discounted = bound_inverse_norm_by_row_sums(
            1 - model.gamma, model.gamma, min_exit, model.max_row_length
        )
        self._min_cost = 0.0
        if self._discounted > 1e3:
            self._min_cost = -float(model.rewards.max(where=model.row_lengths > 0, initial=-np.inf))

    def compute_horizon(self, scale: float, residual_norm: float = 0.0) -> float:
        if not 0 < self._min_cost < math.inf:
            return self._discounted
        # If every step has a cost, the values limit the steps of the optimal policy too.
        return min(
            self._discounted,
            2 * bound_inverse_norm_by_iterate(self._min_cost, scale, residual_norm),
        )

    def compute_error_bound(self, residual: BellmanResidual) -> float:
        span = residual.span + 2 * self._model.bound_rounding_error(residual.scale)
        return SAFETY_FACTOR * span * self.compute_horizon(residual.scale, span) if span else 0.0


def bound_optimality_gap(
    iteration: PolicyIteration,
    variant: PolicyIterationOptions,
    target_gap: float,
    options: SolverOptions,
) -> float:
    """Bound max(optimum - `iteration.values`), aiming for `target_gap`.

    That difference is the optimum of the model whose rewards are the advantages. With a small
    perturbation added to every reward, an approximate solution of it is a supersolution.
    """
    if compute_max_norm(iteration.values) == 0 and iteration.model.max_reward <= 0:
        return 0.0
    advantage_model = _build_advantage_model(iteration.model, iteration.values, target_gap / 4)
    perturbation, gap = target_gap * 1e-4, math.inf
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        model = replace(advantage_model, rewards=advantage_model.rewards + perturbation)
        perturbed = PolicyIteration(model, variant, iteration.policy, options)
        try:
            perturbed.evaluate_policy(perturbation / 4)
            residual = perturbed.run_iterations(lambda _, threshold=perturbation / 2: threshold)  # type: ignore[misc]
        except ImproperPolicyError:
            if attempt == _MAX_ATTEMPTS:
                raise
            perturbation *= 1e-3
            continue
        if residual.upper + 2 * model.bound_rounding_error(residual.scale) <= perturbation:
            gap = min(gap, SAFETY_FACTOR * max(float(perturbed.values.max()), 0.0))
        if gap <= target_gap or options.monitor.is_limit_reached:
            break
        perturbation *= max(target_gap / gap / 4, 1e-4)
    return gap


def _build_advantage_model(
    model: StateActionModel, values: np.ndarray, negligible_gap: float
) -> StateActionModel:
    """Return the model whose rewards are the advantages of `values`, rounded up."""
    rewards = np.where(model.available, model.rewards, 0.0)
    row_advantages = compute_row_residuals(
        as_csr_arrays(model.matrix),
        model.exit_probability,
        model.gamma,
        rewards,
        values,
        model.row_states,
    )
    magnitudes = np.abs(rewards) + 2 * compute_max_norm(values)
    row_advantages += 2 * EPSILON * np.abs(row_advantages)
    row_advantages += 8 * bound_row_sum_error(model.max_row_length) ** 2 * magnitudes
    advantage_model = replace(model, rewards=np.where(model.available, row_advantages, -np.inf))
    # Near the upper bound of all returns, tied actions can have exponential horizons, over which
    # the perturbation would add up. That bound already covers such states, so they terminate.
    gaps = (_compute_return_upper_bound(model) - values)[model.row_states]
    is_capped = (gaps <= negligible_gap) & model.available
    return (
        advantage_model.with_terminal_rows(is_capped, gaps) if is_capped.any() else advantage_model
    )


def _compute_return_upper_bound(model: StateActionModel) -> float:
    """Bound all values, if every row with a positive reward can end the episode; else inf."""
    is_terminal = ~model.graph.find_states_with(model.row_lengths > 0)
    is_terminal_row = is_terminal[model.row_states]
    max_terminal_reward = model.rewards.max(where=is_terminal_row, initial=0.0)
    is_rewarded = (model.rewards > 0) & ~is_terminal_row
    termination = (model.exit_probability + model.matrix @ is_terminal.astype(float))[is_rewarded]
    if (termination == 0).any():
        return math.inf
    max_running_reward = (model.rewards[is_rewarded] / termination).max(initial=0.0)
    rounding_factor = 1 + 3 * bound_row_sum_error(model.max_row_length)
    return float(max_running_reward + max_terminal_reward) * rounding_factor
