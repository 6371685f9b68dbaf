"""The stationary distribution: the occupancy between two visits to a state, normalized."""

import math
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluator import build_transition_matrix, require_process
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.evaluation.stopped import certify_estimate
from sparse_bellman.evaluation.unichain import (
    Blocks,
    Unichains,
    extract_closed_classes,
)
from sparse_bellman.graph.components import find_closed_classes
from sparse_bellman.graph.reachability import find_forward_reachable
from sparse_bellman.linalg.monitor import ProgressCallback, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.names import Names
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousProcess
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error

_MAX_LISTED_CLASSES = 3


def compute_stationary_distribution(
    process: RewardProcess,
    start: Any = None,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute the long-run fraction of time in each state. The chain may be periodic.

    `error_bound` covers the sum of all errors. An episode that has ended is in no state, so the
    values sum to the probability that it never ends.

    Args:
        process: The chain, in discrete or continuous time. It needs no rewards and no gamma.
        start: As in `occupancy`. It is required if there are several closed classes, or if
            episodes can end.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of 1.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, `start` is required, or every episode ends.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    matrix = build_transition_matrix(require_process(process))
    distribution = None if start is None else process.build_start_distribution(start)
    can_exit = matrix.row_sums > 0
    labels = find_closed_classes(matrix.off_diagonal, can_exit)
    if labels.max() < 0:
        raise ModelError(
            "every episode ends, so there is no stationary distribution; for the distribution "
            "within an episode, divide the values of occupancy at gamma=1 by their sum"
        )
    is_unique = not can_exit.any() and ((labels == labels.max()) | (labels < 0)).all()
    if not is_unique:
        if distribution is None:
            raise ModelError(_describe_ambiguity(labels, can_exit, process.names))
        is_reachable = find_forward_reachable(matrix.off_diagonal, distribution > 0)
        labels = np.where(is_reachable, labels, -1)
    target, values = options.tolerance.get_target(1.0), np.zeros(matrix.size)
    solution = Solution(values, 0.0, 1.0)
    if labels.max() >= 0:
        states, classes = extract_closed_classes(matrix, labels)
        with options.monitor.skip_checkpoints():
            masses = Solution(np.ones(1), 0.0, 1.0)
            if distribution is not None and not is_unique:
                entries = _solve_entries(process, distribution, labels >= 0, target / 4, options)
                masses = _sum_entries(entries, states, classes.blocks)
            shares = solve_class_distributions(classes, target / 2, options)
        values[states] = shares.values * classes.blocks.expand_values(masses.values)
        bound = SAFETY_FACTOR * (shares.error_bound * masses.values.sum() + masses.error_bound)
        solution = derive_solution(values, bound + EPSILON, 1.0, masses, shares)
    options.monitor.record_checkpoint(solution.error_bound, target)
    return build_result(
        Result, solution, options.tolerance, options.monitor, process.names, norm="sum"
    )


def solve_class_distributions(
    classes: Unichains, target: float, options: SolverOptions
) -> Solution:
    """Return the stationary distribution of each irreducible block.

    The bound, which may miss `target`, covers the sum of the errors within any one block.
    """
    blocks = classes.blocks
    best = Solution(blocks.expand_values(1 / blocks.sizes), 2.0, 1.0)
    if len(blocks) == classes.n_states:
        return replace(best, error_bound=0.0)
    for index, estimate in enumerate(classes.iter_distribution_estimates(options.monitor)):
        # Elimination solves the stopped system as quickly, and resolves small probabilities.
        is_factorized = bool(classes.estimate_methods & {"direct", "elimination"})
        if index == 0 and not (is_factorized or options.method.is_requested):
            with suppress(ModelError):  # The hitting times overflow.
                _, solution = certify_estimate(classes, estimate, target, options)
                best = min(best, solution, key=attrgetter("error_bound"))
                if best.error_bound <= target or options.monitor.is_limit_reached:
                    return best
                estimate = solution.values
        for _ in range(2):  # Again if the estimate gave a poor reference state, or a poor scale.
            solution = _solve_cycle_occupancy(classes, estimate, target, options)
            best = min(solution, best, key=attrgetter("error_bound"))
            if best.error_bound <= target or options.monitor.is_limit_reached:
                return best
            if solution.error_bound == math.inf:
                break
            estimate = solution.values
    return best


def _solve_cycle_occupancy(
    classes: Unichains, estimate: np.ndarray, target: float, options: SolverOptions
) -> Solution:
    """Start the chain from the successors of the reference states, with their estimated flow."""
    blocks, references = classes.blocks, classes.blocks.find_maxima(estimate)
    system = LinearSystem(classes.build_stopped_matrix(references), is_transposed=True)
    tolerance = Tolerance(target / (2.5 * len(blocks)), 0)
    try:
        solver = IterativeRefinement(system, options.method)
        rhs = estimate[references] @ classes.weights[references]
        rhs[references] += classes.jump_rates[references] == 0
        solution = solver.solve_system(rhs, tolerance, options.monitor, estimate, norm="sum")
    except ModelError:
        if options.method.is_requested:
            raise
        return Solution(estimate, math.inf, 1.0)  # The times overflow: the reference is too rare.
    solution = replace(solution, stages=solution.stages or tuple(classes.estimate_stages))
    occupancy = np.maximum(solution.values, 0.0)
    totals, sum_error = blocks.sum_values(occupancy)
    if not solution.error_bound < totals.min():
        return derive_solution(estimate, math.inf, 1.0, solution)
    # The right-hand side and the rates of the references are rounded too.
    rounding_error = sum_error + 4 * bound_row_sum_error(classes.max_row_length)
    bound = SAFETY_FACTOR * (2 * solution.error_bound / totals.min() + rounding_error)
    return derive_solution(occupancy / blocks.expand_values(totals), bound, 1.0, solution)


def _solve_entries(
    process: RewardProcess,
    start: np.ndarray,
    is_recurrent: np.ndarray,
    target: float,
    options: SolverOptions,
) -> Solution:
    """Return the probability that each state of a mask is the first of them to be visited."""
    if not start[~is_recurrent].any():
        return Solution(start, 0.0, 1.0)
    if isinstance(process, ContinuousProcess):
        process = process.jump_model
    matrix = build_transition_matrix(process)
    is_stopped = is_recurrent | ~find_forward_reachable(matrix.off_diagonal, start > 0)
    matrix = matrix.with_identity_rows(is_stopped)
    solver = IterativeRefinement(LinearSystem(matrix, is_transposed=True), options.method)
    solution = solver.solve_system(start, Tolerance(0, target), options.monitor, norm="sum")
    unit = 1.0
    if target < solution.error_bound < solution.scale and not options.monitor.is_limit_reached:
        # The transient visits dominate the norm. A long stay in the final state balances them.
        unit = math.ldexp(1.0, -math.frexp(solution.scale)[1])
        row_sums = np.where(is_stopped, unit, matrix.row_sums)
        matrix = replace(matrix, row_sums=row_sums, is_stochastic=False)
        solver = IterativeRefinement(LinearSystem(matrix, is_transposed=True), options.method)
        tolerance = Tolerance(0, target / unit)
        solution = solver.solve_system(start, tolerance, options.monitor, norm="sum")
    entries = np.clip(solution.values * unit, 0.0, 1.0)
    return derive_solution(entries, solution.error_bound * unit, 1.0, solution)


def _sum_entries(entries: Solution, states: np.ndarray, blocks: Blocks) -> Solution:
    masses, sum_error = blocks.sum_values(entries.values[states])
    return derive_solution(masses, entries.error_bound + sum_error * masses.sum(), 1.0, entries)


def _describe_ambiguity(labels: np.ndarray, can_exit: np.ndarray, names: Names) -> str:
    classes = np.unique(labels[labels >= 0])
    listed = [names.describe_states(labels == label) for label in classes[:_MAX_LISTED_CLASSES]]
    listed += ["..."] * (len(classes) > len(listed))
    exits = f", and episodes can end in {names.describe_states(can_exit)}" if can_exit.any() else ""
    return (
        f"the stationary distribution depends on the start: the chain has {len(classes):,} closed "
        f"class{'es' * (len(classes) > 1)} ({'; '.join(listed)}){exits}; give start="
    )
