"""Solve an MDP by strong components, successors first: one backup a state where it is acyclic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import jit
from sparse_bellman.backends.cpu.arrays import as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.csr import gather_values
from sparse_bellman.backends.cpu.kernels.bellman import StateActionArrays
from sparse_bellman.control import decomposition_kernels as kernels
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.topological import ComponentOrder
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

_STAGE = StageDescription(
    "topological value iteration",
    "the strong components are small or converge quickly: one at a time, successors first",
)

# Policy iteration costs about this many sweeps: at gamma 1, and with a discount.
_MAX_SWEEPS, _MAX_DISCOUNTED_SWEEPS = 300, 20
_MAX_SCALE = 1e300  # Larger values could overflow, which would void the comparisons.
_WORK_PER_CALL = 10_000_000  # Limits and Ctrl-C take effect between calls of a kernel.


def try_decomposition(
    model: StateActionModel, options: SolverOptions, is_relative: bool = False
) -> ControlSolution | None:
    """Return a solution within the tolerance, or None if policy iteration should run.

    At gamma 1 the optimum is over proper policies, and a row that is only a self-loop is ignored.
    Any other end component without a loss gives None. `is_relative` selects the relative bound,
    for a model whose rewards all have one sign and are in terminal rows.
    """
    _, tolerance, monitor = options
    if model.size <= jit.INTERPRETED_ENTRIES or monitor.is_limit_reached:
        return None
    # Sweeps converge quickly if few states close a cycle. In grids and expanders, most do.
    max_feedback_count = 64 + model.n_states // 8
    if (components := model.graph.sort_components(max_feedback_count)) is None:
        return None
    is_end = components.is_component_end
    cyclic_count = int(np.count_nonzero(~is_end[1:] | ~is_end[:-1]) + (not is_end[0]))
    max_sweeps = _MAX_SWEEPS if model.gamma == 1 else _MAX_DISCOUNTED_SWEEPS
    if 2 * kernels.MIN_SWEEPS * cyclic_count > max_sweeps * model.n_states:
        return None
    max_work = float(min(max_sweeps, monitor.remaining_iterations) * model.size)
    settings = kernels.Settings(min(tolerance.rtol, 1e-3) / 4, is_relative, cyclic_count, max_work)
    solution = _solve_components(model, components, settings, monitor)
    if solution is None or not solution.is_within(tolerance):
        return None
    monitor.record_checkpoint(solution.error_bound, tolerance.get_target(solution.scale))
    return solution


def _solve_components(
    model: StateActionModel,
    components: ComponentOrder,
    settings: kernels.Settings,
    monitor: SolveMonitor,
) -> ControlSolution | None:
    sorted_model, inverse = _sort_model(model, components)

    def run_pass(kernel: Callable[..., Any], max_work: float, *arrays: Any) -> bool:
        cursor, limited = kernels.Cursor(), settings._replace(max_work=max_work)
        while cursor.start < model.n_states:
            if cursor.has_failed or monitor.is_limit_reached:
                return False
            sweep_count, pause_work = cursor.work // model.size, cursor.work + _WORK_PER_CALL
            cursor = kernels.Cursor(*kernel(sorted_model, limited, cursor, pause_work, *arrays))
            new_sweeps = cursor.work // model.size - sweep_count
            monitor.add_iterations(int(min(new_sweeps, monitor.remaining_iterations)))
        return True

    # From below, sweeps converge as fast as the optimal policy terminates, and not the slowest.
    initial_value = min(float(model.rewards.min()), 0.0) if settings.is_relative else 0.0
    estimates = kernels.Estimates(np.full(model.n_states, initial_value), np.zeros(3))
    if not run_pass(kernels.estimate_values, settings.max_work, estimates):
        return None
    if not (scale := float(estimates.statistics[kernels.SCALE])) < _MAX_SCALE:
        return None
    # The optimum and the policy's value are both within the radius of the estimate.
    radius, workspace = EPSILON, np.empty(model.n_states)
    row_offsets = np.empty(model.n_states, np.int32)
    for sign in (1.0, -1.0):  # The policy is that of the lower bounds.
        bounds = kernels.Bounds(sign, workspace, row_offsets, np.zeros(1))
        if not run_pass(kernels.compute_bounds, settings.max_work / 4, estimates, bounds):
            return None
        radius = max(radius, SAFETY_FACTOR * float(bounds.radius[0]))
    if not radius < 0.01:
        return None
    bound = 2 * radius * (scale + kernels.MIN_MAGNITUDE)
    if settings.is_relative:  # The bound refers to true values above 100 * MIN_MAGNITUDE.
        bound, scale = 2.1 * radius, 1.0
    policy = model.state_indptr[:-1] + row_offsets[inverse]
    values = gather_values(estimates.values, inverse)
    return ControlSolution(values, bound, scale, bound, (_STAGE,), policy=policy)


def _sort_model(
    model: StateActionModel, components: ComponentOrder
) -> tuple[kernels.SortedModel, np.ndarray]:
    """Return the model in the order of `components`, and each state's index in it."""
    row_count, nnz = len(model.rewards), model.matrix.nnz
    out = kernels.SortedModel(
        np.empty(model.n_states + 1, np.uint32),
        np.empty(row_count + 1, np.uint32),
        np.empty(nnz, np.uint32),
        np.empty(nnz),
        np.empty(row_count),
        components.is_component_end,
    )
    arrays = StateActionArrays(
        as_read_only(model.state_indptr),
        *as_csr_arrays(model.matrix),
        as_read_only(model.rewards),
        float(model.gamma),
    )
    inverse = np.empty_like(components.order)
    exit_probability = as_read_only(model.exit_probability)
    kernels.write_sorted_model(arrays, exit_probability, components.order, inverse, out)
    return out, inverse
