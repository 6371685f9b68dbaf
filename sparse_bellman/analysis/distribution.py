"""The distribution of the state after a number of steps, or at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.control.horizon import Horizon, validate_horizon
from sparse_bellman.evaluation.evaluator import build_transition_matrix, require_process
from sparse_bellman.evaluation.options import DEFAULT_RTOL, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback, SolveMonitor, Tolerance
from sparse_bellman.linalg.powers import action
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR, bound_row_sum_error

_START_ERROR = 32 * EPSILON  # Of normalizing `start` by a pairwise sum.


@dataclass(frozen=True, repr=False, eq=False)
class DistributionResult(Result):
    """The probability of each state. `error_bound` covers the sum of all errors of any one stage.

    Attributes:
        stage_values: With `keep_stages`, row t holds the distribution after t steps, from 0.
    """

    stage_values: np.ndarray | None = None


def compute_state_distribution(
    process: RewardProcess | Sequence[RewardProcess],
    start: Any,
    steps: int | None = None,
    *,
    time: float | None = None,
    keep_stages: bool = False,
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> DistributionResult:
    """Compute the probability of being in each state after `steps` steps, or at `time`.

    An episode is in its terminal state for one step and in no state afterwards, so the values sum
    to less than 1 once episodes have ended. A state with a self-loop keeps its probability.

    Args:
        process: The chain, or a sequence with one for each step. Rewards and discounting are
            ignored.
        start: A distribution of floats, "uniform", or equally probable states: a mask, indices,
            names or a label.
        steps: The number of steps, from 0. A sequence needs none.
        time: For a continuous-time process, the time, in place of `steps`.
        keep_stages: Return the distribution of every step. Memory then grows with `steps`.
        rtol: The sum of errors allowed, as a fraction of 1.
        atol: The sum of errors allowed in any case.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` after each error bound, and ten times a second.

    Raises:
        ModelError: An argument is invalid, or a large model has too many steps.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    method, tolerance, monitor = create_solver_options(
        "auto", rtol, atol, None, time_limit, progress
    )
    horizon = validate_horizon(process, steps, time)
    first = require_process(horizon.models[0])
    initial, target = first.build_start_distribution(start), tolerance.get_target(1.0)
    stages = horizon.allocate_stages(first.n_states) if keep_stages else None
    inner_tolerance = Tolerance(0.0, max(target - 2 * _START_ERROR, 0.0))
    if horizon.time is not None:
        system = _build_system(first)
        solution = action.apply_exponential(
            system, initial, horizon.time, method, inner_tolerance, monitor
        )
    elif keep_stages or len(horizon.models) > 1 or first.pairs.terminating_transitions is not None:
        solution = _run_steps(horizon, initial, stages, monitor)
        monitor.record_checkpoint(solution.error_bound, target)
    else:
        system = _build_system(first)
        solution = action.apply_power(system, initial, horizon.steps, inner_tolerance, monitor)
    values, bound = solution.values.clip(0.0, 1.0), solution.error_bound + _START_ERROR
    solution = replace(solution, values=values, error_bound=bound, scale=1.0)
    return build_result(
        DistributionResult,
        solution,
        tolerance,
        monitor,
        first.names,
        norm="sum",
        stage_values=stages,
    )


def _build_system(process: RewardProcess) -> LinearSystem:
    return LinearSystem(build_transition_matrix(process), is_transposed=True)


def _run_steps(
    horizon: Horizon[RewardProcess],
    initial: np.ndarray,
    stages: np.ndarray | None,
    monitor: SolveMonitor,
) -> Solution:
    """Form the distribution of each step in turn, and write it to `stages` if they are given."""
    running, workspace = np.append(initial, 0.0), np.zeros(len(initial) + 1)
    values, previous, error, arrival_error = initial, None, 0.0, 0.0
    if stages is not None:
        stages[0] = initial
    for step in range(horizon.steps):
        if monitor.is_limit_reached:
            return Solution(values, math.inf, 1.0, stages=(action.POWER_STAGE,))
        if (process := horizon.get_model(step)) is not previous:
            system, is_reused = _build_system(process), len(horizon.models) == 1
            operator = action.build_step_operator(system, horizon.steps, is_reused)
            previous, terminating = process, process.pairs.terminating_transitions
            arrival_error = max(arrival_error, _bound_arrival_error(terminating))
        operator.apply_sweep(running, workspace, 0.0, workspace)
        values = workspace[:-1]
        if terminating is not None:
            values = values + running[:-1] @ terminating
        running, workspace = workspace, running
        error += operator.relative_error * (1 + error)
        monitor.add_iterations()
        if stages is not None:
            stages[step + 1] = values
    bound = SAFETY_FACTOR * (error + arrival_error * (1 + error))
    return Solution(values, bound, 1.0, stages=(action.POWER_STAGE,))


def _bound_arrival_error(terminating: sp.csr_array | None) -> float:
    """The rounding of the probabilities of the states in which episodes have just ended."""
    return 0.0 if terminating is None else bound_row_sum_error(terminating.nnz)
