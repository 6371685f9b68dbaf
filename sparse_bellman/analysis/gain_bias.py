"""The gain and the bias of any chain: first in its closed classes, then in the transient states.

Puterman, Markov Decision Processes, section 8.2.
"""

import math
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sparse_bellman.analysis.stationary import solve_class_distributions
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.evaluation.poisson import PoissonSolution, PoissonSolver, compute_gain_scale
from sparse_bellman.evaluation.stopped import StoppedChains, certify_estimate
from sparse_bellman.evaluation.unichain import (
    Blocks,
    Unichains,
    extract_closed_classes,
    stop_at_states,
)
from sparse_bellman.graph.components import find_closed_classes
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

# With more jumps until the reference state, double-double residuals cannot certify a correction.
_MAX_REFINEMENT_JUMPS = 1e18
_STIFF_BIAS_RTOL = 1e-4  # Elimination attains this at once, and no later solver does better.


class GainAndBias(NamedTuple):
    gain: Solution
    bias: Solution


def solve_gain_and_bias(
    matrix: MMatrix, rewards: np.ndarray, options: SolverOptions
) -> GainAndBias:
    """Return both for each state of the chain with the generator -`matrix`, with max-norm bounds.

    They may miss the tolerance.
    """
    labels = find_closed_classes(matrix.off_diagonal, matrix.row_sums > 0)
    gain, bias = (Solution(np.zeros(matrix.size), 0.0, 0.0) for _ in range(2))
    class_count = 0
    if labels.max() >= 0:
        states, classes = extract_closed_classes(matrix, labels)
        class_gain, class_bias = _solve_closed_classes(classes, rewards[states], options)
        gain.values[states] = classes.blocks.expand_values(class_gain.values)
        bias.values[states], class_count = class_bias.values, len(classes.blocks)
        gain, bias = class_gain.with_values(gain.values), class_bias.with_values(bias.values)
    if (is_recurrent := labels >= 0).all():
        return GainAndBias(gain, bias)
    solver = _BoundaryValueSolver(matrix, is_recurrent, options)
    if class_count == 1 and not matrix.row_sums.any():
        gain = gain.with_values(np.full(matrix.size, gain.values[labels.argmax()]))
    else:
        gain = solver.extend_values(gain, np.zeros(matrix.size), 0.0)
    gain = replace(gain, scale=max(gain.scale, compute_gain_scale(gain.values, rewards)))
    return GainAndBias(gain, solver.extend_values(bias, rewards - gain.values, gain.error_bound))


class _BoundaryValueSolver:
    """Solves -Q x = b outside a set of states in which x is given."""

    def __init__(self, matrix: MMatrix, is_boundary: np.ndarray, options: SolverOptions) -> None:
        system = LinearSystem(stop_at_states(matrix, is_boundary))
        self._solver = IterativeRefinement(system, options.method)
        self._row_sums = system.matrix.row_sums
        self._is_boundary, self._options = is_boundary, options

    def extend_values(self, boundary: Solution, rhs: np.ndarray, rhs_error: float) -> Solution:
        """`rhs` is the rounded form of a vector that is within `rhs_error` of b."""
        if boundary.error_bound == math.inf:
            return boundary
        _, tolerance, monitor = self._options
        rhs_error += EPSILON * compute_max_norm(rhs)
        rhs = np.where(self._is_boundary, boundary.values * self._row_sums, rhs)
        solution = self._solver.solve_system(rhs, tolerance.scale_by(1 / 4), monitor)
        bound = solution.error_bound + boundary.error_bound
        if rhs_error:
            horizon = solution.inverse_norm
            if not 0 < horizon < math.inf:
                horizon = self._solver.bound_inverse_norm(monitor)
            bound += rhs_error * horizon
        values = np.where(self._is_boundary, boundary.values, solution.values)
        scale = max(boundary.scale, compute_max_norm(values))
        return derive_solution(values, SAFETY_FACTOR * bound, scale, boundary, solution)


def _solve_closed_classes(
    classes: Unichains, rewards: np.ndarray, options: SolverOptions
) -> GainAndBias:
    """The gain has an entry for each class."""
    blocks, (_, tolerance, monitor) = classes.blocks, options
    least, largest = (blocks.reduce_values(bound, rewards) for bound in (np.minimum, np.maximum))
    if np.array_equal(least, largest):
        gain = Solution(least, 0.0, compute_max_norm(least))
        return GainAndBias(gain, Solution(np.zeros(len(rewards)), 0.0, 0.0))
    estimate, candidates = next(classes.iter_distribution_estimates(monitor)), []
    with suppress(ModelError):  # The hitting times overflow.
        stopped, shares = certify_estimate(classes, estimate, tolerance.rtol / 4, options)
        if stopped.bound_hitting_time() * classes.jump_rates.max() < _MAX_REFINEMENT_JUMPS:
            candidates.append(_solve_by_refinement(stopped, shares, rewards, tolerance))
    if not any(
        (gain.is_within(tolerance.scale_by(1 / 2)) and bias.error_bound < bias.scale)
        or monitor.is_limit_reached
        for gain, bias in candidates
    ):
        candidates.append(_solve_by_distribution(classes, rewards, options))
    best = GainAndBias(
        *(min(x, key=attrgetter("error_bound")) for x in zip(*candidates, strict=True))
    )
    return best._replace(gain=best.gain.with_values(best.gain.values.clip(least, largest)))


def _solve_by_refinement(
    stopped: StoppedChains, shares: Solution, rewards: np.ndarray, tolerance: Tolerance
) -> GainAndBias:
    """Solve the Poisson equation, and subtract the stationary mean from its solution h."""
    solver, blocks = PoissonSolver(stopped), stopped.chains.blocks
    tolerance, hitting_time = tolerance.scale_by(1 / 2), stopped.bound_hitting_time()

    def compute_target(solution: PoissonSolution) -> float:
        target = tolerance.get_target(compute_gain_scale(solution.gains, rewards))
        bias_target = tolerance.get_target(compute_max_norm(solution.bias.high)) / hitting_time
        return min(target, bias_target / 2) or target

    solution = solver.solve_equation(rewards, compute_target)
    gains, gain_bound = solution.bound_gains()
    bias = solution.bias.high
    bias_error = hitting_time * solution.span + 4 * EPSILON * compute_max_norm(bias)
    mean_target = max(tolerance.get_target(compute_max_norm(bias) / 2), bias_error / 8)
    means, mean_bound = _compute_means(blocks, shares, bias)
    if not mean_bound <= mean_target:  # The mean of h is also the gain of the rewards h.
        means, mean_bound = solver.solve_equation(bias, lambda _: mean_target).bound_gains()
    bias = bias - blocks.expand_values(means)
    scale, stages = compute_gain_scale(gains, rewards), tuple(stopped.stages)
    return GainAndBias(
        Solution(gains, gain_bound, scale, solution.span / 2, stages),
        Solution(bias, SAFETY_FACTOR * (bias_error + mean_bound), compute_max_norm(bias)),
    )


def _solve_by_distribution(
    classes: Unichains, rewards: np.ndarray, options: SolverOptions
) -> GainAndBias:
    """For chains so stiff that only elimination, with its a priori bound, can solve them."""
    blocks = classes.blocks
    target = options.tolerance.get_target(compute_max_norm(rewards)) / compute_max_norm(rewards)
    shares = solve_class_distributions(classes, target / 2, options)
    gains, gain_bound = _compute_means(blocks, shares, rewards)
    gain = derive_solution(gains, gain_bound, compute_gain_scale(gains, rewards), shares)
    is_reference = np.zeros(len(rewards), bool)
    is_reference[blocks.find_maxima(shares.values)] = True
    zeros = np.zeros(len(rewards))
    matrix = MMatrix(classes.weights, zeros, is_stochastic=classes.is_stochastic)
    tolerance = Tolerance(max(options.tolerance.rtol, _STIFF_BIAS_RTOL), options.tolerance.atol)
    solver = _BoundaryValueSolver(matrix, is_reference, options._replace(tolerance=tolerance))
    try:
        rhs = rewards - blocks.expand_values(gains)
        relative = solver.extend_values(Solution(zeros, 0.0, 0.0), rhs, gain_bound)
    except ModelError:  # The bias overflows.
        return GainAndBias(gain, Solution(np.full(len(rewards), np.nan), math.inf, 0.0))
    means, mean_bound = _compute_means(blocks, shares, relative.values)
    bias = relative.values - blocks.expand_values(means)
    bias_bound = 2 * relative.error_bound + mean_bound + EPSILON * compute_max_norm(bias)
    return GainAndBias(
        gain,
        derive_solution(bias, SAFETY_FACTOR * bias_bound, compute_max_norm(bias), relative),
    )


def _compute_means(
    blocks: Blocks, shares: Solution, values: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the stationary mean of each block, and a bound on their errors."""
    means, sum_error = blocks.sum_values(shares.values * values)
    return means, (shares.error_bound + 2 * sum_error) * compute_max_norm(values)
