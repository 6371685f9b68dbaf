"""Which of several sets of states is reached first, and how long reaching one takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparse_bellman.analysis.targets import reward_until
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluator import build_transition_matrix, require_process
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.graph.reachability import find_backward_reachable
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousProcess
from sparse_bellman.rounding import bound_row_sum_error


def compute_absorption_probabilities(
    process: RewardProcess,
    target_sets: Sequence[Any],
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute, as (S, k), the probability that each of k sets of states is the first one reached.

    A row sums to less than 1 where all sets may be missed. Probabilities of 0 are exact. For the
    digits of a tiny probability, use `reach_probability` with `avoid`.

    Args:
        process: The chain, in discrete or continuous time. It needs neither rewards nor gamma.
        target_sets: A list of disjoint sets, each a mask, indices, names or a label.
        method: The solver, as in `evaluate`. It is set up once for all sets.
        rtol: The error allowed, as a fraction of 1.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    method, tolerance, monitor = create_solver_options(
        method, rtol, atol, max_iter, time_limit, progress
    )
    masks = _validate_target_sets(require_process(process), target_sets)
    chain = process.jump_model if isinstance(process, ContinuousProcess) else process
    matrix, terminating = build_transition_matrix(chain), chain.pairs.terminating_transitions
    is_target, columns = masks.any(axis=0), masks.astype(float)
    sum_error = 0.0
    if terminating is not None:
        columns += (terminating @ columns.T).T * ~is_target
        sum_error = 2 * bound_row_sum_error(
            matrix.max_row_length + np.diff(terminating.indptr).max()
        )
    supports = [find_backward_reachable(matrix.off_diagonal, rhs > 0, is_target) for rhs in columns]
    system = LinearSystem(matrix.with_identity_rows(is_target | ~np.any(supports, axis=0)))
    solver, solutions = IterativeRefinement(system, method), []
    for mask, rhs, support in zip(masks, columns, supports, strict=True):
        solution = solver.solve_system(rhs, tolerance.scale_by(0.9), monitor)
        values = np.where(mask, 1.0, solution.values.clip(0.0, 1.0) * support)
        bound = solution.error_bound + sum_error
        solutions.append(replace(solution, values=values, error_bound=bound, scale=1.0))
    return build_result(Result, solutions, tolerance, monitor, process.names)


def compute_hitting_times(
    process: RewardProcess,
    targets: Any,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute the expected number of steps, or the expected time, until the first target.

    It is 0 in the targets, and infinite where they may be missed.

    Args:
        process: The chain, in discrete or continuous time. Rewards and discounting are ignored.
        targets: A mask, indices, names or a label.
        method: The solver, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest finite value.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    timed = require_process(process).with_rewards(1.0)
    return reward_until(
        timed.with_discount_rate(0)
        if isinstance(timed, ContinuousProcess)
        else timed.with_gamma(1),
        targets,
        method=method,
        rtol=rtol,
        atol=atol,
        max_iter=max_iter,
        time_limit=time_limit,
        progress=progress,
    )


def _validate_target_sets(process: RewardProcess, target_sets: Any) -> np.ndarray:
    """A mask for each set, as (k, S)."""
    is_ordered = np.iterable(target_sets) and not isinstance(target_sets, str | Mapping | set)
    if not is_ordered or not (listed := list(target_sets)):
        raise ModelError("target_sets must be a list of sets of states, such as ['won', 'lost']")
    masks = np.array(
        [process.state_mask(states, f"target_sets[{index}]") for index, states in enumerate(listed)]
    )
    if (is_shared := masks.sum(axis=0) > 1).any():
        raise ModelError(
            f"several of target_sets contain {process.names.describe_states(is_shared)}; give "
            "disjoint sets"
        )
    return masks
