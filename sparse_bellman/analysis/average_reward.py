"""The long-run average reward of a chain, and its optimum over the policies of an MDP."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparse_bellman.analysis.gain_bias import GainAndBias, solve_gain_and_bias
from sparse_bellman.analysis.validation import validate_single_column
from sparse_bellman.control.average_reward import solve_gain_optimal_policy
from sparse_bellman.control.average_reward_model import AverageRewardModel
from sparse_bellman.control.optimize import require_mdp
from sparse_bellman.errors import NotConverged
from sparse_bellman.evaluation.evaluator import build_transition_matrix, require_process
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.linalg.solution import derive_solution
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.rounding import SAFETY_FACTOR


@dataclass(frozen=True, repr=False, eq=False)
class AverageRewardResult(Result):
    """`values` is the gain from each state: the reward per step, or per unit of time.

    Attributes:
        bias: The expected total of reward minus gain. Its stationary mean is 0 in each class.
        bias_error_bound: No entry of `bias` is further from the truth. It aims at the same
            tolerance as the gain, but is not required to meet it. A bias that overflows is NaN.
    """

    bias: np.ndarray = field(kw_only=True)
    bias_error_bound: float = field(kw_only=True)


@dataclass(frozen=True, repr=False, eq=False)
class OptimalAverageRewardResult(AverageRewardResult):
    """The optimal gain. `error_bound` also bounds the gain that the policy loses in every state.

    Attributes:
        policy: An action for each state. `bias` is the bias of this policy.
    """

    policy: np.ndarray = field(kw_only=True)


def evaluate_average_reward(
    process: RewardProcess,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> AverageRewardResult:
    """Compute the gain and the bias of each state. An episode that ends earns 0 from then on.

    Args:
        process: The chain and its rewards, in discrete or continuous time. It needs no gamma.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest |gain|, or of 1e-9 times the largest
            |reward| if that is more.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    validate_single_column(require_process(process))
    with options.monitor.skip_checkpoints():
        solution = solve_gain_and_bias(build_transition_matrix(process), process.rewards, options)
    return _build_average_result(AverageRewardResult, solution, options, process.names)


def optimize_average_reward(
    mdp: MDP,
    *,
    minimize: bool = False,
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> OptimalAverageRewardResult:
    """Compute the optimal gain of each state, and a policy that attains it, within `error_bound`.

    Args:
        mdp: The decision process, in discrete or continuous time. It needs no gamma. An episode
            that ends earns 0 from then on.
        minimize: Treat the rewards as costs. A model with `costs=` is always minimized.
        rtol: The error allowed, as a fraction of the largest |gain|, or of 1e-9 times the largest
            |reward| of the policy if that is more.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    require_mdp(mdp)
    options = create_solver_options("auto", rtol, atol, max_iter, time_limit, progress)
    sign = -1.0 if minimize or mdp.has_costs else 1.0
    model = AverageRewardModel.from_mdp(mdp, minimize=sign < 0)
    halved = options._replace(tolerance=options.tolerance.scale_by(1 / 2))
    optimum = solve_gain_optimal_policy(model, halved)
    matrix, rewards = model.build_policy_matrix(optimum.policy), model.rewards[optimum.policy]
    with options.monitor.skip_checkpoints():
        gain, bias = solve_gain_and_bias(matrix, 0.0 + sign * rewards, halved)
    states = slice(mdp.n_states)
    bound = SAFETY_FACTOR * (optimum.error_bound + gain.error_bound)
    solution = GainAndBias(
        derive_solution(gain.values[states], bound, gain.scale, optimum),
        replace(bias, values=bias.values[states], stages=()),
    )
    policy = mdp.get_actions(optimum.policy[states])
    return _build_average_result(
        OptimalAverageRewardResult, solution, options, mdp.names, policy=policy
    )


def _build_average_result[R: AverageRewardResult](
    result_type: type[R], solution: GainAndBias, options: SolverOptions, names: Names, **fields: Any
) -> R:
    (gain, bias), (_, tolerance, monitor) = solution, options
    monitor.record_checkpoint(gain.error_bound, tolerance.get_target(gain.scale))
    gain = replace(gain, stages=gain.stages + bias.stages)
    fields |= {"bias": bias.values, "bias_error_bound": float(bias.error_bound)}
    result = build_result(result_type, gain, tolerance, monitor, names, **fields)
    if monitor.is_limit_reached and not bias.is_within(tolerance):
        raise NotConverged(
            f"a limit was reached with bias_error_bound={bias.error_bound:.1e}, after the gain had "
            "converged; increase max_iter= or time_limit=",
            result,
        )
    return result
