"""Apply a power or an exponential to a vector: by sweeps, implicit steps or squaring.

Bounds are in the max norm or, for a transposed system, the 1-norm.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.row_sums import subtract_row_sums
from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.interfaces import Method, StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.powers import squaring
from sparse_bellman.linalg.powers.implicit import run_implicit_steps
from sparse_bellman.linalg.powers.operator import SWEEP_OVERHEAD_ENTRIES, PowerOperator
from sparse_bellman.linalg.powers.series import sum_powers
from sparse_bellman.linalg.powers.weights import PowerWeights
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import EPSILON

POWER_STAGE = StageDescription("matrix powers", "the number of steps is finite")
_UNIFORMIZATION_STAGE = StageDescription("uniformization", "the time is finite")
_IMPLICIT_STAGE = StageDescription("implicit time steps", "the rates are stiff")
_SQUARING_STAGE = StageDescription("repeated squaring", "the model is small and the horizon long")

# A self-loop in every state keeps the uniformized chain aperiodic, so that its terms converge.
_RATE_MARGIN = 1.02
# Implicit steps cost about this many sweeps. Beyond the second count, no trial of sweeps is made.
_IMPLICIT_SWEEPS = 300_000
_MAX_POISSON_MEAN = 1e7
# Without a time limit, powers may visit this many matrix entries: about half an hour.
_MAX_ENTRIES = 3e12


def apply_power(
    system: LinearSystem,
    vector: np.ndarray,
    steps: int,
    tolerance: Tolerance,
    monitor: SolveMonitor,
    is_cumulative: bool = False,
) -> Solution:
    """P^steps x, or the sum of the lower powers for x >= 0, where the system is I - P."""
    if steps == 0 or not vector.any():
        return _create_exact_solution(system, vector, is_cumulative)

    def run_sweeps() -> Solution | None:
        operator = build_step_operator(system, steps)
        weights = PowerWeights.from_steps(steps, is_cumulative)
        max_entries = _MAX_ENTRIES if monitor.time_limit == math.inf else math.inf
        max_sweeps = max_entries / operator.sweep_entries
        solution = sum_powers(operator, weights, vector, max_sweeps, tolerance, monitor)
        return solution and replace(solution, stages=(POWER_STAGE,))

    def run_squaring() -> Solution:
        excess = _compute_row_excess(system)
        return squaring.square_steps(system, excess, vector, steps, is_cumulative, monitor)

    if solution := _run_until_accurate(
        system, steps, steps, run_sweeps, run_squaring, tolerance, monitor
    ):
        return solution
    raise ModelError(
        f"steps={steps} sweeps over {system.size:,} states would round too much or take too long, "
        f"and repeated squaring takes at most {squaring.MAX_SIZE:,} states; reduce steps=, or "
        "allow 1e-14 for each step with rtol= and a long run with time_limit="
    )


def apply_exponential(
    system: LinearSystem,
    vector: np.ndarray,
    time: float,
    method: Method,
    tolerance: Tolerance,
    monitor: SolveMonitor,
    is_cumulative: bool = False,
) -> Solution:
    """exp(-time A) x, or its integral from time 0. `method` solves the systems of implicit steps.

    A's scale is 1, it stores no diagonal, and it has a shift or row sums, not both. Only an
    untransposed system can be cumulative.
    """
    if time == 0 or not vector.any():
        return _create_exact_solution(system, vector, is_cumulative)
    rate = _choose_uniformization_rate(system.matrix, time)
    problem = system, vector, time, rate, is_cumulative

    def run_sparse() -> Solution:
        if rate * time <= _MAX_POISSON_MEAN:
            weights = PowerWeights.from_poisson(rate, time, is_cumulative)
            operator = _uniformize_system(system, rate, weights.stop)
            if solution := sum_powers(
                operator, weights, vector, _IMPLICIT_SWEEPS, tolerance, monitor
            ):
                return replace(solution, stages=(_UNIFORMIZATION_STAGE,))
        solution = run_implicit_steps(*problem, method, tolerance, monitor)
        return replace(solution, stages=(_IMPLICIT_STAGE,))

    run_squaring = partial(squaring.square_exponential, *problem, monitor)
    counts = rate * time, min(rate * time, _IMPLICIT_SWEEPS)
    solution = _run_until_accurate(system, *counts, run_sparse, run_squaring, tolerance, monitor)
    assert solution
    return solution


def build_step_operator(
    system: LinearSystem, sweep_count: float, is_reused: bool = True
) -> PowerOperator:
    """The operator P of a system I - P, whose true rows are normalized."""
    excess = compute_max_norm(_compute_row_excess(system))
    entry_error = 1.01 * excess + 4 * (system.matrix.max_row_length * EPSILON) ** 2
    return PowerOperator(
        system.matrix.off_diagonal, entry_error, system.is_transposed, sweep_count, is_reused
    )


def _uniformize_system(system: LinearSystem, rate: float, sweep_count: int) -> PowerOperator:
    """The operator I - A / rate."""
    matrix = system.matrix
    diagonal = subtract_row_sums(rate, matrix.off_diagonal, matrix.compute_shifted_row_sums())
    probabilities = matrix.off_diagonal + sp.diags_array(diagonal, format="csr")
    probabilities.data /= rate
    entry_error = 2 * EPSILON + 200 * (matrix.max_row_length * EPSILON) ** 2
    return PowerOperator(probabilities, entry_error, system.is_transposed, sweep_count)


def _compute_row_excess(system: LinearSystem) -> np.ndarray:
    return -subtract_row_sums(1.0, system.matrix.off_diagonal, system.matrix.row_sums)


def _choose_uniformization_rate(matrix: MMatrix, time: float) -> float:
    """A rate of 20 significant bits, above every diagonal entry and 1 / time."""
    max_rate = float((matrix.off_diagonal.sum(axis=1) + matrix.compute_shifted_row_sums()).max())
    mantissa, exponent = math.frexp(_RATE_MARGIN * max(max_rate, 1 / time))
    return math.ldexp(math.ceil(mantissa * 2**20), exponent - 20)


def _run_until_accurate(
    system: LinearSystem,
    step_count: float,
    sweep_count: float,
    run_sparse: Callable[[], Solution | None],
    run_squaring: Callable[[], Solution],
    tolerance: Tolerance,
    monitor: SolveMonitor,
) -> Solution | None:
    """Run the cheaper method, and then the other if it misses the tolerance.

    `run_sparse` costs `sweep_count` sweeps, and squaring has to cover `step_count` steps.
    """
    squaring_entries = squaring.estimate_entries(system.size, step_count)
    sparse_entries = sweep_count * (system.matrix.nnz + system.size + SWEEP_OVERHEAD_ENTRIES)
    runs = [run_sparse]
    if squaring_entries < math.inf:
        position = int(sparse_entries <= squaring_entries)
        runs.insert(position, lambda: replace(run_squaring(), stages=(_SQUARING_STAGE,)))
    solution = None
    for run in runs:
        with np.errstate(over="ignore", invalid="ignore"):
            if not (candidate := run()):
                continue
        if not candidate.scale < math.inf:
            raise ModelError("the values are too large for float64; scale the input down")
        if not solution or candidate.error_bound < solution.error_bound:
            solution = candidate
        monitor.record_checkpoint(solution.error_bound, tolerance.get_target(solution.scale))
        if solution.is_within(tolerance) or monitor.is_limit_reached:
            break
    return solution


def _create_exact_solution(
    system: LinearSystem, vector: np.ndarray, is_cumulative: bool
) -> Solution:
    values = np.zeros(len(vector)) if is_cumulative else vector.copy()
    return Solution(
        values, 0.0, float(np.linalg.norm(values, 1 if system.is_transposed else np.inf))
    )
