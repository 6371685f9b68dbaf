"""The variance of the return."""

import math

import numpy as np

from sparse_bellman.analysis.step_distribution import StepDistribution, clear_infinities
from sparse_bellman.analysis.validation import validate_single_column
from sparse_bellman.evaluation.evaluator import (
    ProcessEvaluator,
    build_bellman_matrix,
    require_process,
)
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback, Tolerance
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import require_discrete_time

_MAX_ATTEMPTS = 3

# The variance is lost in the rounding of the values if that alone changes it by this fraction.
_MAX_ROUNDING_FRACTION = 1e-9


def return_variance(
    process: RewardProcess,
    *,
    method: str | Method = "auto",
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Compute the variance of the discounted return; +inf where the value is infinite.

    It includes the randomness of actions and of rewards on transitions.

    Args:
        process: The chain, its rewards and gamma; for an MDP, `mdp.under(policy)`.
        method: The solver for each linear system, as in `evaluate`.
        rtol: The error allowed, as a fraction of the largest variance. If the rounding of the
            values leaves that fewer than nine digits, too few for `rtol`, it is a fraction of the
            largest squared value.
        atol: The error allowed in any case.
        max_iter: The maximum number of iterations; unlimited by default.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or gamma is 1 and a value is undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options(method, rtol, atol, max_iter, time_limit, progress)
    require_discrete_time(require_process(process), "return_variance")
    validate_single_column(process)
    _, tolerance, monitor = options
    steps = StepDistribution(process)
    solution = _solve_centered_moments(process, steps, options)
    if not (solution.is_within(tolerance) or monitor.is_limit_reached):
        alternative = _solve_raw_moments(process, steps, options)
        solution = min(solution, alternative, key=lambda candidate: candidate.error_bound)
    monitor.record_checkpoint(solution.error_bound, tolerance.get_target(solution.scale))
    return build_result(Result, solution, tolerance, monitor, process.names)


def _solve_centered_moments(
    process: RewardProcess, steps: StepDistribution, options: SolverOptions
) -> Solution:
    """Solve for the variance itself, which keeps its digits where it is far below v^2."""
    method, tolerance, monitor = options
    gamma = process.gamma
    mean_solver = ProcessEvaluator(process, method)
    variance_solver = (
        mean_solver if gamma == 1 else ProcessEvaluator(process.with_gamma(gamma**2), method)
    )
    with monitor.skip_checkpoints():
        means = mean_solver.solve_values(process.rewards, Tolerance(1e-3, 0.0), monitor)
    # The variance is about the mean of q times the horizon, which sets the accuracy of the means.
    matrix = build_bellman_matrix(process, gamma**2)
    estimate = steps.compute_variances(means.values).mean() * min(matrix.typical_inverse_norm, 1e9)
    mean_tolerance, warm_start = Tolerance(0.0, tolerance.rtol * math.sqrt(estimate) / 4), None
    variance_tolerance = tolerance.scale_by(0.4)
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        with monitor.skip_checkpoints():
            if not steps.is_deterministic:
                means = mean_solver.solve_values(
                    process.rewards, mean_tolerance, monitor, clear_infinities(means.values)
                )
            if mean_solver is not variance_solver:  # Frees its set-up, which is seldom reused.
                mean_solver = ProcessEvaluator(process, method)
            step_variances = steps.compute_variances(means.values)
            variances = variance_solver.solve_values(
                step_variances, variance_tolerance, monitor, warm_start
            )
        propagated_error, rounding_error = steps.bound_errors(
            means, variances, variance_solver.bound_horizon(monitor)
        )
        bound, scale = variances.error_bound + propagated_error, variances.scale
        target_error = tolerance.get_target(scale)
        can_improve = (
            attempt < _MAX_ATTEMPTS
            and variances.is_within(variance_tolerance)
            and means.is_within(mean_tolerance)
        )
        if bound <= target_error or not can_improve:
            break
        monitor.record_checkpoint(bound, target_error)
        mean_tolerance = Tolerance(
            0.0, means.error_bound * min(target_error / propagated_error / 4, 0.5)
        )
        warm_start = clear_infinities(variances.values)
    is_lost_in_rounding = rounding_error > _MAX_ROUNDING_FRACTION * (scale + variances.error_bound)
    if bound > target_error and is_lost_in_rounding and not monitor.is_limit_reached:
        scale = max(scale, means.scale * means.scale)
    return derive_solution(np.maximum(variances.values, 0.0), bound, scale, means, variances)


def _solve_raw_moments(
    process: RewardProcess, steps: StepDistribution, options: SolverOptions
) -> Solution:
    """Solve for E[return^2] - v^2, which keeps its digits where the horizon is extreme."""
    method, tolerance, monitor = options
    inner_tolerance = Tolerance(max(tolerance.rtol * 1e-5, 1e-13), 0.0)
    moment_solver = ProcessEvaluator(process.with_gamma(process.gamma**2), method)
    with monitor.skip_checkpoints():
        means = ProcessEvaluator(process, method).solve_values(
            process.rewards, inner_tolerance, monitor
        )
        rhs = steps.compute_moment_rewards(means.values, process.rewards)
        moments = moment_solver.solve_values(rhs, inner_tolerance, monitor)
    bound = steps.bound_moment_error(
        means, moments, process.rewards, moment_solver.bound_horizon(monitor)
    )
    variances = np.maximum(moments.values - clear_infinities(means.values) ** 2, 0.0)
    return derive_solution(
        variances, bound, compute_max_norm(clear_infinities(variances)), means, moments
    )
