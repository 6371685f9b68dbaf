"""Advantages, and the comparison of two policies."""

from dataclasses import dataclass, field

import numpy as np

from sparse_bellman.control.optimize import require_mdp
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluator import ProcessEvaluator
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.policy import Policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import require_discrete_time
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The first policy's values minus the second's.

    Attributes:
        first_better: A mask of the states where the first value is better by more than
            `error_bound`: larger, or with costs smaller.
        second_better: A mask of the states where the second is.
    """

    first_better: np.ndarray = field(kw_only=True)
    second_better: np.ndarray = field(kw_only=True)


def advantages(
    mdp: MDP,
    policy: Policy,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute Q - v of a policy, of shape (S, A); -inf for unavailable actions.

    With costs, a better action has a negative entry, and an unavailable one has +inf.

    Args:
        mdp: The decision process.
        policy: An action for each state, probabilities of shape (S, A), or "uniform".
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest |value| or |advantage|.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or a value of the policy is infinite or undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    require_mdp(mdp)
    require_discrete_time(mdp, "advantages")
    evaluation = _evaluate_process(mdp.under(policy), options, tolerance_fraction=0.4)
    if (is_infinite := np.isinf(evaluation.values)).any():
        raise ModelError(
            f"the advantages of {mdp.names.describe_states(is_infinite)} are undefined, since the "
            "policy's value is infinite there; use a gamma below 1"
        )
    pairs = mdp.pairs
    differences = mdp.compute_pair_q_values(evaluation.values)
    differences -= pairs.repeat_by_state(evaluation.values)
    table = mdp.build_table(differences, -mdp.sign * np.inf)
    scale = max(evaluation.scale, compute_max_norm(differences))
    rounding_error = 5 * bound_row_sum_error(int(np.diff(pairs.transitions.indptr).max())) * scale
    bound = SAFETY_FACTOR * (1 + mdp.gamma) * evaluation.error_bound + rounding_error
    options.monitor.record_checkpoint(bound, options.tolerance.get_target(scale))
    return build_result(
        Result,
        derive_solution(table, bound, scale, evaluation),
        options.tolerance,
        options.monitor,
        mdp.names,
    )


def compare_policies(
    mdp: MDP,
    first: Policy,
    second: Policy,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Comparison:
    """Compute the difference of two policies' values; 0 where both are the same infinity.

    Args:
        mdp: The decision process.
        first: An action for each state, probabilities of shape (S, A), or "uniform".
        second: The policy whose values are subtracted.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest finite |value| of either policy.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or gamma is 1 and a value is undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    require_mdp(mdp)
    left, right = [
        _evaluate_process(process, options, tolerance_fraction=0.45)
        for process in (mdp.under(first), mdp.under(second))
    ]
    difference, scale = np.zeros(mdp.n_states), max(left.scale, right.scale)
    np.subtract(left.values, right.values, out=difference, where=left.values != right.values)
    bound = SAFETY_FACTOR * (left.error_bound + right.error_bound) + EPSILON * scale
    options.monitor.record_checkpoint(bound, options.tolerance.get_target(scale))
    return build_result(
        Comparison,
        derive_solution(difference, bound, scale, left, right),
        options.tolerance,
        options.monitor,
        mdp.names,
        first_better=mdp.sign * difference > bound,
        second_better=mdp.sign * difference < -bound,
    )


def _evaluate_process(
    process: RewardProcess, options: SolverOptions, tolerance_fraction: float
) -> Solution:
    tolerance = options.tolerance.scale_by(tolerance_fraction)
    return ProcessEvaluator(process, options.method).solve_values(
        process.rewards, tolerance, options.monitor
    )
