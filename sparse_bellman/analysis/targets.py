"""The probability of reaching a set of states, and the expected reward until then."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_bellman.analysis.bounded_reachability import solve_bounded_reachability
from sparse_bellman.analysis.target_rewards import solve_rewards_until
from sparse_bellman.control.absorption import (
    redirect_terminations,
    restrict_to_uncertain_states,
    solve_success_probabilities,
)
from sparse_bellman.control.horizon import require_model
from sparse_bellman.control.probability import solve_optimal_probabilities
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, ResultNorm, build_result
from sparse_bellman.graph.reachability import compute_prob01
from sparse_bellman.linalg.monitor import ProgressCallback, Tolerance
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.models.base import Model
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel


@dataclass(frozen=True, repr=False, eq=False)
class TargetResult(Result):
    """For an MDP, `error_bound` also bounds the suboptimality of the policy in every state.

    Attributes:
        policy: An action for each state; None for a reward process.
    """

    policy: np.ndarray | None = None


def reach_probability(
    process: RewardProcess | MDP,
    targets: Any,
    *,
    avoid: Any = None,
    steps: int | None = None,
    time: float | None = None,
    minimize: bool = False,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> TargetResult:
    """Compute the probability of ever being in a target; for an MDP, the largest over all policies.

    The bound is relative: each probability above 1e-290 is within `error_bound` times itself.
    Probabilities of 0 and 1 are exact. With `steps` or `time`, the bound is on the largest error,
    `rtol` refers to the largest probability outside the targets, and there is no `policy`, since
    the best action depends on the steps that are left.

    Args:
        process: A reward process or an MDP. It needs neither rewards nor gamma.
        targets: A mask, indices, names or a label.
        avoid: States, in the same forms, that must not be entered before a target. A state in
            both sets counts as a target.
        steps: Count only targets that are entered within this many steps.
        time: The same for a continuous-time process.
        minimize: For an MDP, compute the smallest probability.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of each probability.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    require_model(process)
    target_mask = process.state_mask(targets, "targets")
    avoid_mask = None if avoid is None else process.state_mask(avoid, "avoid")
    norm: ResultNorm = "relative" if steps is None and time is None else "max"
    if norm == "relative":
        # No probability exceeds 1, so a relative error of atol is within atol.
        options = options._replace(tolerance=Tolerance(max(rtol, atol), 0.0))
        model = process.jump_model if isinstance(process, ContinuousModel) else process
        solution = _solve_probabilities(model, target_mask, avoid_mask, minimize, options)
    else:
        solution = solve_bounded_reachability(
            process, target_mask, avoid_mask, steps, time, minimize, options
        )
    policy = _get_actions(solution, process)
    return build_result(
        TargetResult,
        solution,
        options.tolerance,
        options.monitor,
        process.names,
        norm=norm,
        policy=policy,
    )


def reward_until(
    process: RewardProcess | MDP,
    targets: Any,
    *,
    minimize: bool = False,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> TargetResult:
    """Compute the expected discounted reward before the first target; for an MDP, the largest.

    A target's own reward does not count. At gamma 1, the value is infinite where the targets may
    be missed, with the sign of the rewards that the state can reach, or +inf if all are 0. So in
    an MDP without negative rewards, the maximum is +inf where any policy may miss the targets,
    and the minimum is over the policies that almost surely reach them.

    Args:
        process: A reward process or an MDP.
        targets: A mask, indices, names or a label.
        minimize: For an MDP, compute the smallest expected reward. Costs are always minimized.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest finite |value|.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or gamma is 1 and an optimum is undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    require_model(process)
    target_mask = process.state_mask(targets, "targets")
    solution = solve_rewards_until(process, target_mask, minimize or process.has_costs, options)
    policy = _get_actions(solution, process)
    return build_result(
        TargetResult,
        solution,
        options.tolerance,
        options.monitor,
        process.names,
        policy=policy,
    )


def _get_actions(solution: Solution, model: Model) -> np.ndarray | None:
    if isinstance(solution, ControlSolution) and isinstance(model, MDP):
        return model.get_actions(solution.policy)
    return None


def _solve_probabilities(
    model: Model,
    targets: np.ndarray,
    avoided_states: np.ndarray | None,
    minimize: bool,
    options: SolverOptions,
) -> Solution:
    pairs = redirect_terminations(model.pairs, targets)
    if isinstance(model, MDP):
        return solve_optimal_probabilities(pairs, targets, avoided_states, minimize, options)
    matrix, exit_probability = pairs.transitions, pairs.exit_probability
    prob01 = compute_prob01(matrix, targets, exit_probability > 0, avoided_states)
    probabilities = prob01.is_one.astype(float)
    if not len(states := np.flatnonzero(~(prob01.is_zero | prob01.is_one))):
        options.monitor.record_checkpoint(0.0, options.tolerance.rtol)
        return Solution(probabilities, error_bound=0.0, scale=1.0)
    restricted = restrict_to_uncertain_states(matrix, exit_probability, states, prob01)
    solution = solve_success_probabilities(*restricted, options)
    probabilities[states] = np.minimum(solution.values[:-2], 1.0)
    return solution.with_values(probabilities)
