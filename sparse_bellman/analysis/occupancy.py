"""The occupancy measure: expected discounted visits."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.evaluation.evaluator import (
    build_value_matrix,
    find_recurrent_classes,
    is_undiscounted,
    require_process,
)
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.evaluation.unichain import stop_at_states
from sparse_bellman.graph.reachability import find_forward_reachable
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error


def occupancy(
    process: RewardProcess,
    start: Any = "uniform",
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute the expected discounted visits to each state: d = start + gamma P^T d.

    `error_bound` covers the sum of all errors. At gamma 1, the states of a reachable closed class
    have infinite visits. A transition that ends the episode counts as a visit to the state that it
    enters, although that state's reward is not earned: the sum of visits times rewards exceeds the
    value of `start` by those rewards. In continuous time the values are discounted times.

    Args:
        process: The chain and its gamma. It needs no rewards.
        start: A distribution of floats, "uniform", or equally probable states: a mask, indices,
            names or a label.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the sum of the finite visits.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    matrix = build_value_matrix(require_process(process))
    distribution, graph = process.build_start_distribution(start), matrix.off_diagonal
    terminating = None if process.is_continuous else process.pairs.terminating_transitions
    is_recurrent = np.zeros(process.n_states, bool)
    if is_undiscounted(process):
        is_recurrent = find_recurrent_classes(process) >= 0
        matrix = stop_at_states(matrix, is_recurrent)
    solver = IterativeRefinement(LinearSystem(matrix, is_transposed=True), options.method)
    tolerance = options.tolerance.scale_by(1 if terminating is None else 0.4)
    solution: Solution = solver.solve_system(distribution, tolerance, options.monitor, norm="sum")
    visits = np.maximum(solution.values, 0.0)
    if is_recurrent.any():
        is_reachable = find_forward_reachable(graph, distribution > 0)
        visits[is_recurrent] = np.where(is_reachable[is_recurrent], np.inf, 0.0)
    solution = solution.with_values(visits)
    if terminating is not None:
        solution = _add_terminating_entries(solution, terminating, process.gamma)
        target = options.tolerance.get_target(solution.scale)
        options.monitor.record_checkpoint(solution.error_bound, target)
    return build_result(
        Result, solution, options.tolerance, options.monitor, process.names, norm="sum"
    )


def _add_terminating_entries(visits: Solution, terminating: sp.csr_array, gamma: float) -> Solution:
    """Each row of `terminating` sums to at most 1, so the entries err by no more than the visits.

    The rows of states with infinite visits are empty.
    """
    entries = gamma * (visits.values @ terminating)
    scale = visits.scale + float(entries.sum())
    # Covers the sum along a column, and the normalization of a row.
    rounding = bound_row_sum_error(len(entries) + terminating.nnz)
    bound = (2 + rounding) * visits.error_bound + rounding * entries.sum() + EPSILON * scale
    return derive_solution(visits.values + entries, SAFETY_FACTOR * bound, scale, visits)
