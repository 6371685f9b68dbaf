"""Bellman backups of an MDP with S states and R state-action pairs.

Vectors of values are float64 (S,), and a policy holds int32 row indices, (S,). The loops over
entries are while loops: unrolled, as a range would be, they take twice as long on short rows.
"""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, int64, uint64
from sparse_bellman.backends.cpu.jit import STREAM_AHEAD, fused_kernel, helper, prefetch

_ONE = uint64(1)
_STATES_AHEAD = uint64(4)


class StateActionArrays(NamedTuple):
    """State s has the rows `state_indptr[s]` to `state_indptr[s + 1]` of an (R, S) CSR matrix."""

    state_indptr: Array  # int32 (S + 1,)
    indptr: Array  # uint32 (R + 1,)
    indices: Array  # uint32 (nnz,)
    data: Array  # float64 (nnz,)
    rewards: Array  # float64 (R,); -inf for an unavailable action
    gamma: float


class ChainArrays(NamedTuple):
    """A contiguous copy of one row of each state, as an (S, S) CSR matrix."""

    rows: Array  # int32 (S,)
    indptr: Array  # uint32 (S + 1,)
    indices: Array  # uint32 (nnz,)
    data: Array  # float64 (nnz,)
    rewards: Array  # float64 (S,)


class BackupOptions(NamedTuple):
    """The policy switches for a gain above `margin + relative_margin * |Q|`."""

    margin: float = 0.0
    relative_margin: float = 0.0
    direction: int = 0  # 0: Jacobi. 1 or -1: Gauss-Seidel, in ascending or descending order.


class QValueBounds(NamedTuple):
    """The Q-value of each row is at most `offsets[row] + drift`."""

    offsets: Array  # float64 (R,)
    drift: float


@helper
def _multiply_row(indptr: Array, indices: Array, data: Array, row: int, values: Array) -> float:
    entry, end, total = uint64(indptr[row]), uint64(indptr[row + _ONE]), 0.0
    while entry != end:
        total += data[entry] * values[indices[entry]]
        entry += _ONE
    return total


@helper
def _prefetch_row(indptr: Array, indices: Array, data: Array, row: int) -> None:
    """Load a row's leading entries. The hardware prefetcher misses rows between skipped ones."""
    entry = int64(indptr[row])
    for offset in range(0, 24, 8):
        prefetch(data, entry + offset)
        prefetch(indices, entry + offset)


@fused_kernel
def apply_bellman_backup(
    start: int,
    stop: int,
    model: StateActionArrays,
    options: BackupOptions,
    values: Array,
    out: Array,
    policy: Array,
) -> tuple[float, float, float]:
    """Write max_a Q(s, a) to `out` and improve `policy`, for the states from `start` to `stop`.

    A Gauss-Seidel sweep reads its own range of `out`, which must start equal to `values`. Returns
    the maxima of (max_a Q - values), of (values - Q of the policy) and of |values|.
    """
    state_indptr, indptr, indices, data, rewards, gamma = model
    margin, relative_margin, direction = options
    block_start, block_stop = uint64(start), uint64(stop if direction else start)
    max_increase, max_decrease, scale = -np.inf, -np.inf, 0.0
    for step in range(start, stop):
        state = uint64(start + stop - 1 - step if direction < 0 else step)
        best_q = policy_q = -np.inf
        best_row = policy_row = uint64(policy[state])
        row, row_end = uint64(state_indptr[state]), uint64(state_indptr[state + _ONE])
        entry = uint64(indptr[row])
        while row < row_end:
            if direction < 0:  # The hardware prefetcher follows the rows of a state upward.
                prefetch(data, int64(entry) - STREAM_AHEAD)
                prefetch(indices, int64(entry) - STREAM_AHEAD)
            entry_end, next_value = uint64(indptr[row + _ONE]), 0.0
            while entry != entry_end:
                successor = uint64(indices[entry])
                is_in_block = block_start <= successor < block_stop
                next_value += data[entry] * (out[successor] if is_in_block else values[successor])
                entry += _ONE
            q = rewards[row] + gamma * next_value
            policy_q = q if row == policy_row else policy_q
            best_row = row if q > best_q else best_row
            best_q = max(best_q, q)
            row += _ONE
        is_improved = best_q > policy_q + margin + relative_margin * abs(best_q)
        policy[state] = best_row if is_improved else policy_row
        max_increase = max(max_increase, best_q - values[state])
        max_decrease = max(max_decrease, values[state] - (best_q if is_improved else policy_q))
        scale = max(scale, abs(values[state]))
        out[state] = best_q
    return max_increase, max_decrease, scale


@fused_kernel
def apply_eliminating_backup(
    start: int,
    stop: int,
    model: StateActionArrays,
    bounds: QValueBounds,
    margin: float,
    values: Array,
    out: Array,
    policy: Array,
) -> tuple[float, float, float]:
    """Like a Jacobi `apply_bellman_backup`, but skip each row whose bound is below another's Q.

    Tightens `bounds.offsets` for the other rows.
    """
    state_indptr, indptr, indices, data, rewards, gamma = model
    offsets, drift = bounds
    max_increase, max_decrease, scale = -np.inf, -np.inf, 0.0
    for state in range(uint64(start), uint64(stop)):
        _prefetch_row(indptr, indices, data, policy[min(state + _STATES_AHEAD, uint64(stop - 1))])
        best_row = policy_row = uint64(policy[state])
        next_value = _multiply_row(indptr, indices, data, policy_row, values)
        best_q = policy_q = rewards[policy_row] + gamma * next_value
        offsets[policy_row] = cutoff = policy_q - drift
        for row in range(uint64(state_indptr[state]), uint64(state_indptr[state + _ONE])):
            if not (offsets[row] < cutoff or row == policy_row):
                q = rewards[row] + gamma * _multiply_row(indptr, indices, data, row, values)
                offsets[row] = q - drift
                if q > best_q:
                    best_q, best_row, cutoff = q, row, q - drift
        is_improved = best_q > policy_q + margin
        policy[state] = best_row if is_improved else policy_row
        max_increase = max(max_increase, best_q - values[state])
        max_decrease = max(max_decrease, values[state] - (best_q if is_improved else policy_q))
        scale = max(scale, abs(values[state]))
        out[state] = best_q
    return max_increase, max_decrease, scale


@fused_kernel
def improve_by_neighbors(
    start: int, stop: int, model: StateActionArrays, margin: float, values: Array, policy: Array
) -> float:
    """Move `policy` to an adjacent row of its state for as long as Q rises by more than `margin`.

    Returns the largest gain of any state.
    """
    state_indptr, indptr, indices, data, rewards, gamma = model
    max_gain = 0.0
    for state in range(start, stop):
        row = uint64(policy[state])
        best_q = first_q = rewards[row] + gamma * _multiply_row(indptr, indices, data, row, values)
        for step in (1, -1):
            while state_indptr[state] <= policy[state] + step < state_indptr[state + 1]:
                row = uint64(policy[state] + step)
                q = rewards[row] + gamma * _multiply_row(indptr, indices, data, row, values)
                if not q > best_q + margin:
                    break
                best_q, policy[state] = q, row
        max_gain = max(max_gain, best_q - first_q)
    return max_gain


@fused_kernel
def apply_policy_backup(
    start: int,
    stop: int,
    model: StateActionArrays,
    chain: ChainArrays,
    policy: Array,
    values: Array,
    out: Array,
) -> tuple[float, float, float]:
    """Write the Q-values of `policy` to `out`, reading a row from `chain` if it is there.

    Returns the maxima of (out - values), of (values - out) and of |values|.
    """
    _, indptr, indices, data, rewards, gamma = model
    max_increase, max_decrease, scale = -np.inf, -np.inf, 0.0
    for state in range(uint64(start), uint64(stop)):
        row, upcoming = uint64(policy[state]), min(state + _STATES_AHEAD, uint64(stop - 1))
        if policy[upcoming] != chain.rows[upcoming]:
            _prefetch_row(indptr, indices, data, policy[upcoming])
        if row == uint64(chain.rows[state]):
            next_value = _multiply_row(chain.indptr, chain.indices, chain.data, state, values)
            q = chain.rewards[state] + gamma * next_value
        else:
            q = rewards[row] + gamma * _multiply_row(indptr, indices, data, row, values)
        max_increase = max(max_increase, q - values[state])
        max_decrease = max(max_decrease, values[state] - q)
        scale = max(scale, abs(values[state]))
        out[state] = q
    return max_increase, max_decrease, scale


@fused_kernel
def select_best_rows(start: int, stop: int, state_indptr: Array, scores: Array, out: Array) -> None:
    """Write each state's first row with the largest of the `scores`, float64 (R,), to `out`."""
    for state in range(uint64(start), uint64(stop)):
        best_row = row = uint64(state_indptr[state])
        best_score, row_end = -np.inf, uint64(state_indptr[state + _ONE])
        while row < row_end:
            best_row = row if scores[row] > best_score else best_row
            best_score = max(best_score, scores[row])
            row += _ONE
        out[state] = best_row
