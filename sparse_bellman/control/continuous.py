"""Solve a continuous-time model as a discrete one, and bound the rounding of that reduction.

In the discrete model, only each row's self-loop is rounded. That leaves the jumps exact, and
changes the time that a visit takes, hence its reward, by a relative error d. So the true values
lie between f(-d) and f(d), where f(x) is the optimum for the rewards r + x |r|. As a maximum of
linear functions, f is convex, and its slope near 0 is at most that of any chord to the right.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.models.base import Model
from sparse_bellman.models.rates import ContinuousModel
from sparse_bellman.rounding import SAFETY_FACTOR

_CHORD_LENGTH = 1e-7

# Takes a discrete model at gamma 1, its targets or None for the total reward, and `minimize`.
type DiscreteSolver[S: Solution] = Callable[[Any, np.ndarray | None, bool, SolverOptions], S]


def solve_continuous_values[S: Solution](
    model: ContinuousModel,
    solve: DiscreteSolver[S],
    targets: np.ndarray | None,
    minimize: bool,
    options: SolverOptions,
) -> S:
    """The solution of `solve` for the discrete form, with a bound that holds for `model`."""
    if model.discount_rate > 0:
        discrete, targets = model.build_discounted_model(targets), None
    else:
        discrete = model.jump_model
    inner_options = options._replace(tolerance=options.tolerance.scale_by(0.9))
    solution = solve(discrete, targets, minimize, inner_options)
    rewards, relative_error = model.reward_rates, 2 * model.holding_time_error
    slope = math.inf
    if not rewards.min() < 0 < rewards.max():
        slope = solution.scale + solution.error_bound
    elif model.discount_rate > 0:
        slope = float(np.abs(rewards).max()) / model.discount_rate
    margin = options.tolerance.get_target(solution.scale) - solution.error_bound
    if slope == math.inf or relative_error * slope > margin > 0:
        slope = min(slope, _bound_slope(discrete, targets, solve, options, solution, minimize))
    bound = SAFETY_FACTOR * (solution.error_bound + relative_error * slope)
    return replace(solution, error_bound=bound)


def _bound_slope(
    discrete: Model,
    targets: np.ndarray | None,
    solve: DiscreteSolver,
    options: SolverOptions,
    solution: Solution,
    minimize: bool,
) -> float:
    """Bound the slope of f by a rough solve, for rewards of both signs."""
    values = discrete.sign * discrete.pairs.rewards
    values = values + (-_CHORD_LENGTH if minimize else _CHORD_LENGTH) * np.abs(values)
    shifted = discrete.with_costs(values) if discrete.has_costs else discrete.with_rewards(values)
    tolerance = options.tolerance.scale_by(1e5)
    tolerance = Tolerance(min(max(tolerance.rtol, 1e-9), 1e-3), tolerance.atol)
    try:
        with options.monitor.skip_checkpoints():
            other = solve(shifted, targets, minimize, options._replace(tolerance=tolerance))
    except ModelError:  # A cycle whose rewards cancel has become profitable.
        return math.inf
    is_changed = other.values != solution.values
    change = float(np.abs(other.values[is_changed] - solution.values[is_changed]).max(initial=0.0))
    return 1.01 * (change + other.error_bound + 2 * solution.error_bound) / _CHORD_LENGTH
