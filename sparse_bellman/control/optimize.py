"""The optimal policy of an MDP."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.control.absorption import redirect_terminations
from sparse_bellman.control.continuous import solve_continuous_values
from sparse_bellman.control.policy_iteration import PolicyIterationOptions
from sparse_bellman.control.selection import NAMED_METHODS
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.control.undiscounted import solve_finite_optima, solve_undiscounted
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluate import validate_warm_start
from sparse_bellman.evaluation.methods import validate_choice
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.rates import ContinuousMDP


@dataclass(frozen=True, repr=False, eq=False)
class OptimalResult(Result):
    """Optimal values. `error_bound` also bounds the suboptimality of the policy in every state.

    Attributes:
        policy: An action for each state.
    """

    policy: np.ndarray = field(kw_only=True)


def optimize(
    mdp: MDP,
    method: str = "auto",
    *,
    minimize: bool = False,
    targets: Any = None,
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    warm_start: ArrayLike | Result | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> OptimalResult:
    """Compute the optimal values, and a policy that attains them, both within `error_bound`.

    Args:
        mdp: The decision process.
        method: "auto", "value-iteration", "policy-iteration" or "modified-policy-iteration".
        minimize: Treat the rewards as costs. A model with `costs=` is always minimized.
        targets: States that end the episode and are worth 0: a mask, indices, names or a label.
            At gamma 1 only policies that almost surely reach one count; where there is none, the
            value is -inf, or +inf with `minimize`.
        rtol: The error allowed, as a fraction of the largest finite |value|.
        atol: The error allowed in any case.
        warm_start: Values to start from, or an earlier result, such as that of a similar model.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or gamma is 1 and an optimum is undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    require_mdp(mdp)
    validate_choice(method, "method", ("auto", *NAMED_METHODS))
    options = create_solver_options("auto", rtol, atol, max_iter, time_limit, progress)
    target_mask = None if targets is None else mdp.state_mask(targets, "targets")
    minimize = minimize or mdp.has_costs
    start = warm_start.values if isinstance(warm_start, Result) else warm_start
    if start is not None:
        start = validate_warm_start(mdp, start, (mdp.n_states,))
    variant = NAMED_METHODS.get(method)
    solution = solve_optimal_policy(mdp, target_mask, minimize, options, variant, start)
    policy = mdp.get_actions(solution.policy)
    return build_result(
        OptimalResult, solution, options.tolerance, options.monitor, mdp.names, policy=policy
    )


def solve_optimal_policy(
    mdp: MDP,
    targets: np.ndarray | None,
    minimize: bool,
    options: SolverOptions,
    variant: PolicyIterationOptions | None = None,
    warm_start: np.ndarray | None = None,
) -> ControlSolution:
    """Like `optimize`, for validated arguments. The solution may miss the tolerance.

    Its policy has indices into `mdp.pairs`, and `minimize` does not depend on `mdp.has_costs`.
    """
    if isinstance(mdp, ContinuousMDP):
        solve = partial(solve_optimal_policy, variant=variant, warm_start=warm_start)
        return solve_continuous_values(mdp, solve, targets, minimize, options)
    model = StateActionModel.from_objective(mdp, minimize)
    if targets is not None:
        pairs = redirect_terminations(mdp.pairs, targets)
        model = replace(
            StateActionModel.from_pairs(pairs, model.rewards, model.gamma),
            has_duplicates=pairs is not mdp.pairs,
        ).with_terminal_states(targets)
    if warm_start is not None and minimize:
        warm_start = -warm_start
    if model.gamma < 1:
        solution = solve_finite_optima(model, variant, options, warm_start)
    else:
        solution = solve_undiscounted(model, targets, variant, options, mdp.names, warm_start)
    return solution.with_values(0.0 - solution.values) if minimize else solution


def require_mdp(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(f"expected an MDP, not {type(mdp).__name__}; this query needs actions")
