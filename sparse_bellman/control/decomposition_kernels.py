"""Value iteration by strong components, on an MDP with S states and R rows that is maximized.

The first pass estimates the values. Two more bound them, as in optimistic value iteration
(Hartmanns and Kaminski 2020): a component starts with bounds near its estimates, which are accepted
after a sweep that moves none outward. Then upper >= T upper and lower < T_policy lower.
"""

import math
from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, float64, int64, uint64
from sparse_bellman.backends.cpu.jit import fused_kernel, helper, kernel, prefetch
from sparse_bellman.backends.cpu.kernels.bellman import StateActionArrays
from sparse_bellman.linalg.error_bounds import MIN_RELATIVE_VALUE
from sparse_bellman.rounding import EPSILON

_ONE = uint64(1)
_PREFETCH_DISTANCE = uint64(8)
MIN_MAGNITUDE = MIN_RELATIVE_VALUE / 100
_UNDERFLOW_ERROR = 1e-303  # Of one row, for values up to 1. Its products are rarely subnormal.
_MIN_WIDENING = 1e-13
MIN_SWEEPS = 16  # Fewer do not show the rate of convergence.
_MAX_VERIFICATION_SWEEPS = 200
_MAX_RUN_LENGTH = 4096


class SortedModel(NamedTuple):
    """Q = rewards + weights @ v, with the states sorted by components, successors first."""

    state_indptr: Array  # uint32 (S + 1,)
    indptr: Array  # uint32 (R + 1,)
    indices: Array  # uint32 (nnz,)
    weights: Array  # float64 (nnz,): discounted probabilities; 0 for a self-loop.
    rewards: Array  # float64 (R,)
    is_component_end: Array  # bool (S,)


class Settings(NamedTuple):
    rtol: float  # The components share it in proportion to their sizes, since errors add up.
    is_relative: bool  # Whether errors are relative to each value, or to the largest.
    cyclic_count: int  # The states in components of two or more.
    max_work: float  # In visits of a row or an entry.


class Cursor(NamedTuple):
    """The progress of a pass, from which a later call resumes."""

    start: int = 0  # The first state of the current component.
    sweep_count: int = 0  # Of that component.
    work: int = 0
    has_failed: bool = False


class Estimates(NamedTuple):
    values: Array  # float64 (S,)
    statistics: Array  # float64 (3,), initially 0; see the indices below.


class Bounds(NamedTuple):
    sign: float  # 1 for upper bounds, and -1 for lower bounds.
    values: Array  # float64 (S,)
    row_offsets: Array  # int32 (S,): the best row, counted from each state's first.
    radius: Array  # float64 (1,), initially 0: the largest relative distance from an estimate.


SCALE, _PREVIOUS_CHANGE, _SOLVED_CYCLIC_COUNT = range(3)


@kernel
def write_sorted_model(
    model: StateActionArrays,
    exit_probability: Array,
    order: Array,
    inverse: Array,
    out: SortedModel,
) -> None:
    """Copy the states in `order` (uint32, (S,)) to `out`, and write the `inverse` permutation.

    Self-loops are divided out, with a divisor that is a sum of nonnegative terms.
    """
    state_indptr, indptr, indices, data, rewards, gamma = model
    last = uint64(len(order) - 1)
    for index in range(last + _ONE):
        inverse[order[index]] = index
    out.state_indptr[0] = out.indptr[0] = out_row = out_entry = uint64(0)
    for index in range(last + _ONE):
        prefetch(state_indptr, order[min(index + uint64(3) * _PREFETCH_DISTANCE, last)])
        upcoming_row = state_indptr[order[min(index + uint64(2) * _PREFETCH_DISTANCE, last)]]
        prefetch(indptr, upcoming_row)
        prefetch(rewards, upcoming_row)
        upcoming = indptr[uint64(state_indptr[order[min(index + _PREFETCH_DISTANCE, last)]])]
        prefetch(indices, upcoming)
        prefetch(data, upcoming)
        state = uint64(order[index])
        for row in range(uint64(state_indptr[state]), uint64(state_indptr[state + _ONE])):
            first_entry, leaving, has_loop = out_entry, 0.0, False
            for entry in range(indptr[row], indptr[row + _ONE]):
                probability = 0.0 if indices[entry] == state else data[entry]
                has_loop |= indices[entry] == state
                out.indices[out_entry] = inverse[indices[entry]]
                out.weights[out_entry] = gamma * probability
                leaving, out_entry = leaving + probability, out_entry + _ONE
            out.rewards[out_row] = rewards[row]
            if has_loop:
                divisor = (1.0 - gamma) + gamma * (leaving + exit_probability[row])
                out.rewards[out_row] = rewards[row] / divisor if divisor > 0 else -math.inf
                for copied in range(first_entry, out_entry if divisor > 0 else first_entry):
                    out.weights[copied] /= divisor
            out_row += _ONE
            out.indptr[out_row] = out_entry
        out.state_indptr[index + _ONE] = out_row


@helper
def _find_block_stop(model: SortedModel, start: int) -> int:
    """Return the end of the cyclic component at `start`, or of a run of one-state components."""
    is_end, stop = model.is_component_end, start + 1
    if is_end[start]:
        while stop < min(len(is_end), start + _MAX_RUN_LENGTH) and is_end[uint64(stop)]:
            stop += 1
    else:
        while not is_end[uint64(stop - 1)]:
            stop += 1
    return stop


@helper
def _count_work(model: SortedModel, start: int, stop: int) -> int:
    first_row, stop_row = model.state_indptr[uint64(start)], model.state_indptr[uint64(stop)]
    return int64(stop_row - first_row) + int64(model.indptr[stop_row] - model.indptr[first_row])


@helper
def _get_widening(settings: Settings, state_count: int) -> float:
    return max(settings.rtol * state_count / max(settings.cyclic_count, state_count), _MIN_WIDENING)


@helper
def _get_magnitude(value: float, scale: float, is_relative: bool) -> float:
    return (abs(value) if is_relative else scale) + MIN_MAGNITUDE


@helper
def _sweep_values(
    model: SortedModel, values: Array, start: int, stop: int, is_relative: bool, scale: float
) -> tuple[float, float]:
    """Apply a Gauss-Seidel sweep; return the largest relative change, and the updated `scale`."""
    state_indptr, indptr, indices, weights, rewards, _ = model
    max_change = 0.0
    for state in range(uint64(start), uint64(stop)):
        best_q = -math.inf
        for row in range(state_indptr[state], state_indptr[state + _ONE]):
            q = rewards[row]
            for entry in range(indptr[row], indptr[row + _ONE]):
                q += weights[entry] * values[indices[entry]]
            best_q = max(best_q, q)
        change, values[state] = abs(best_q - values[state]), best_q
        scale = max(scale, abs(best_q))
        magnitude = _get_magnitude(best_q, scale, is_relative)
        if change > max_change * magnitude:
            max_change = change / magnitude
    return max_change, scale


@fused_kernel
def estimate_values(
    model: SortedModel, settings: Settings, cursor: Cursor, pause_work: int, out: Estimates
) -> tuple[int, int, int, bool]:
    """Write `out` for further components, and return the fields of the next `Cursor`.

    Returns at the end, at `pause_work`, or once the work is projected to exceed its maximum.
    """
    (start, sweep_count, work, has_failed), (values, statistics), stop = cursor, out, 0
    while start < len(values) and work <= pause_work and not has_failed:
        stop = stop if stop > start else _find_block_stop(model, start)
        is_acyclic = model.is_component_end[start]
        change, statistics[SCALE] = _sweep_values(
            model, values, start, stop, settings.is_relative, statistics[SCALE]
        )
        sweep_work = _count_work(model, start, stop)
        work, sweep_count = work + sweep_work, sweep_count + 1
        # The sweep count exceeds the relaxation time, so this product exceeds the error.
        excess = 0.0 if is_acyclic else change * sweep_count / _get_widening(settings, stop - start)
        if excess <= 1:
            statistics[_SOLVED_CYCLIC_COUNT] += 0 if is_acyclic else stop - start
            start, sweep_count = stop, 0
            continue
        has_failed = work > settings.max_work
        if sweep_count & (sweep_count - 1) == 0:
            if sweep_count >= MIN_SWEEPS and work > settings.max_work / 8:
                # The remaining components are assumed to converge as slowly as this one.
                rate = math.log(statistics[_PREVIOUS_CHANGE] / change) / (sweep_count / 2)
                remaining_count = settings.cyclic_count - statistics[_SOLVED_CYCLIC_COUNT]
                work_per_sweep = sweep_work * remaining_count / (stop - start)
                affordable_sweeps = (settings.max_work - work) / work_per_sweep
                has_failed |= not math.log(excess) < rate * affordable_sweeps
            statistics[_PREVIOUS_CHANGE] = change
    return start, sweep_count, work, has_failed


@helper
def _sweep_bounds(
    model: SortedModel, out: Bounds, start: int, stop: int, underflow_error: float
) -> bool:
    """Apply a Gauss-Seidel sweep that rounds outward; return whether it verified the bounds.

    In a cyclic component, a bound that would move outward keeps its value.
    """
    state_indptr, indptr, indices, weights, rewards, is_component_end = model
    sign, bounds, is_verified, is_cyclic = out.sign, out.values, True, not is_component_end[start]
    for state in range(uint64(start), uint64(stop)):
        best_q, best_row = -math.inf, state_indptr[state]
        for row in range(state_indptr[state], state_indptr[state + _ONE]):
            q, magnitude = rewards[row], abs(rewards[row])
            for entry in range(indptr[row], indptr[row + _ONE]):
                term = weights[entry] * bounds[indices[entry]]
                q, magnitude = q + term, magnitude + abs(term)
            # The row's normalization, divisor and sum are each within `bound_row_sum_error`.
            relative_error = 3 * EPSILON * (float64(indptr[row + _ONE] - indptr[row]) + 3)
            q += sign * (relative_error * magnitude + underflow_error)
            best_row = row if q > best_q else best_row
            best_q = q if q > best_q else best_q  # A reward of -inf may give NaN.
        out.row_offsets[state] = int64(best_row) - int64(state_indptr[state])
        if is_cyclic and sign * best_q > sign * bounds[state]:
            is_verified = False
        else:
            bounds[state] = best_q
    return is_verified


@fused_kernel
def compute_bounds(
    model: SortedModel,
    settings: Settings,
    cursor: Cursor,
    pause_work: int,
    estimates: Estimates,
    out: Bounds,
) -> tuple[int, int, int, bool]:
    """Write `out` for further components, and return the fields of the next `Cursor`.

    Returns at the end, at `pause_work`, or at a component whose bounds are not verified.
    """
    (start, sweep_count, work, has_failed), values, stop = cursor, estimates.values, 0
    bounds, radius, scale = out.values, out.radius[0], estimates.statistics[SCALE]
    while start < len(values) and work <= pause_work and not has_failed:
        stop = stop if stop > start else _find_block_stop(model, start)
        if sweep_count == 0:
            widening = out.sign * (radius + _get_widening(settings, stop - start))
            for state in range(uint64(start), uint64(stop)):
                magnitude = _get_magnitude(values[state], scale, settings.is_relative)
                bounds[state] = values[state] + widening * magnitude
        work, sweep_count = work + _count_work(model, start, stop), sweep_count + 1
        if not _sweep_bounds(model, out, start, stop, _UNDERFLOW_ERROR * max(scale, 1.0)):
            has_failed = sweep_count > _MAX_VERIFICATION_SWEEPS or work > settings.max_work
            continue
        for state in range(uint64(start), uint64(stop)):
            distance = out.sign * (bounds[state] - values[state])
            magnitude = _get_magnitude(values[state], scale, settings.is_relative)
            if distance > radius * magnitude:
                radius = distance / magnitude
        start, sweep_count = stop, 0
    out.radius[0] = radius
    return start, sweep_count, work, has_failed
