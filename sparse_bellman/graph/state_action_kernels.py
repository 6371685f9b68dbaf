"""Kernels on a graph with S states and R rows, one for each state-action pair."""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, uint32
from sparse_bellman.backends.cpu.jit import helper, kernel, prefetch

_ONE = uint32(1)
_PREFETCH_DISTANCE = 8


class Predecessors(NamedTuple):
    """The rows that can enter state s are `rows[indptr[s] : indptr[s + 1]]`."""

    indptr: Array  # uint32, (S + 1,)
    rows: Array  # uint32, (nnz,)
    row_states: Array  # int32, (R,): the state of each row.


@kernel
def count_rows(row_states: Array, rows: Array, row_counts: Array) -> None:
    """Add each state's `rows` (bool, (R,)) to `row_counts` (int32, (S,))."""
    for row in range(len(rows)):
        row_counts[uint32(row_states[row])] += rows[row]


@kernel
def write_state_rows(row_states: Array, states: Array, rows: Array) -> None:
    """Write to `rows` (bool, (R,)) whether each row's state is in `states` (bool, (S,))."""
    for row in range(len(rows)):
        rows[row] = states[uint32(row_states[row])]


@kernel
def write_first_rows(row_states: Array, rows: Array, policy: Array) -> None:
    """Write each state's first of the `rows` (bool, (R,)) to `policy` (int32, (S,))."""
    for row in range(len(rows) - 1, -1, -1):
        if rows[row]:
            policy[uint32(row_states[row])] = row


@helper
def _prefetch_queued_states(predecessors: Predecessors, queue: Array, head: int, tail: int) -> None:
    if head + 2 * _PREFETCH_DISTANCE < tail:
        prefetch(predecessors.indptr, queue[head + 2 * _PREFETCH_DISTANCE])
        prefetch(predecessors.rows, predecessors.indptr[queue[head + _PREFETCH_DISTANCE]])


@kernel
def prune_rows(predecessors: Predecessors, allowed: Array, row_counts: Array, queue: Array) -> None:
    """Disallow each row that can enter a state without allowed rows, up to the fixed point.

    Updates `allowed` (bool, (R,)) and `row_counts` (int32, (S,)), the allowed rows of each state.
    `queue` (uint32, (S,)) is workspace.
    """
    indptr, rows, row_states = predecessors
    head = tail = 0
    for state in range(len(row_counts)):
        queue[tail] = state
        tail += int(row_counts[state] == 0)
    while head < tail:
        _prefetch_queued_states(predecessors, queue, head, tail)
        state = queue[head]
        head += 1
        for entry in range(indptr[state], indptr[state + _ONE]):
            row = rows[entry]
            if allowed[row]:
                allowed[row], predecessor = False, uint32(row_states[row])
                row_counts[predecessor] -= 1
                if row_counts[predecessor] == 0:
                    queue[tail] = predecessor
                    tail += 1


@kernel
def search_backward(
    predecessors: Predecessors, allowed: Array, distances: Array, queue: Array
) -> None:
    """Run a breadth-first search backward along the `allowed` rows (bool, (R,)).

    `distances` (int32, (S,)) starts at 0 in the goals and at -1 elsewhere, and receives the fewest
    steps to a goal. `queue` (uint32, (S,)) is workspace.
    """
    indptr, rows, row_states = predecessors
    head = tail = 0
    for state in range(len(distances)):
        if distances[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail:
        _prefetch_queued_states(predecessors, queue, head, tail)
        state = queue[head]
        head += 1
        for entry in range(indptr[state], indptr[state + _ONE]):
            predecessor = uint32(row_states[rows[entry]])
            if distances[predecessor] < 0 and allowed[rows[entry]]:
                distances[predecessor], queue[tail] = distances[state] + 1, predecessor
                tail += 1


@kernel
def select_attractor_rows(
    start: int,
    stop: int,
    state_indptr: Array,
    csr: CsrArrays,
    allowed: Array,
    distances: Array,
    policy: Array,
) -> None:
    """Of the allowed rows that can reduce the distance, select that with the least expected one.

    Writes `policy` (int32, (S,)) for the states from `start` to `stop` with a positive distance.
    `csr` is the (R, S) transition matrix, and `distances` comes from `search_backward`.
    """
    indptr, indices, data = csr
    for state in range(start, stop):
        min_change, own_distance = np.inf, distances[state]
        for row in range(state_indptr[state], state_indptr[state + 1] if own_distance > 0 else 0):
            change, can_decrease = 0.0, False
            for entry in range(indptr[row], indptr[row + 1] if allowed[row] else 0):
                distance = distances[indices[entry]]
                change += data[entry] * (
                    distance - own_distance if distance >= 0 else len(distances)
                )
                can_decrease |= 0 <= distance < own_distance
            if can_decrease and change < min_change:
                min_change, policy[state] = change, row
