"""The hash table and the queue of a breadth-first search over vectors of integers."""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.jit import helper, kernel, prefetch

# The entries of `StateTable.counts`.
STATES, QUEUED, EXPLORED, PAIRS, OUTCOMES = range(5)
# The columns of a record, which is one outcome. SOURCE is the state's position in the queue, and
# ORDINAL tells pairs apart. SLOT is scratch space. The next state's variables start at VARIABLES.
SOURCE, ORDINAL, ACTION, PROBABILITY, REWARD, TERMINATED, SLOT, VARIABLES = range(8)

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio.


class StateTable(NamedTuple):
    """Arrays, filled up to `counts`. Those without a comment are as in `Transitions`."""

    counts: np.ndarray  # int64 (5,).
    slots: np.ndarray  # int32 (2^n,): a state index or -1, with linear probing.
    states: np.ndarray  # int64 (capacity, k).
    queue: np.ndarray  # int32 (capacity,): the states that a continuing outcome enters.
    is_queued: np.ndarray  # bool (capacity,).
    pair_states: np.ndarray
    pair_actions: np.ndarray
    pair_rewards: np.ndarray  # The reward of each pair's first outcome, or 0.
    pair_indptr: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray  # Written only where `has_own_reward`, so most models need no pages for it.
    has_own_reward: np.ndarray  # bool: the reward differs from its pair's, or is not finite.
    is_terminated: np.ndarray


@helper
def _compute_slot(slots: np.ndarray, rows: np.ndarray, row: int, first_column: int) -> int:
    code = np.uint64(0)
    for column in range(first_column, rows.shape[1]):
        code = (code + np.uint64(rows[row, column])) * _MULTIPLIER
        code ^= code >> np.uint64(32)
    return np.int64(code) & (len(slots) - 1)  # type: ignore[return-value]


@helper
def _find_or_insert(table: StateTable, records: np.ndarray, record: int) -> int:
    """The index of a record's next state, which is appended to `table.states` if it is new."""
    slots, states = table.slots, table.states
    slot = records[record, SLOT]
    while slots[slot] >= 0:
        state, difference = slots[slot], 0
        for column in range(states.shape[1]):
            difference |= states[state, column] ^ records[record, VARIABLES + column]
        if difference == 0:
            return state
        slot = (slot + 1) & (len(slots) - 1)
    state = table.counts[STATES]
    slots[slot] = state
    table.counts[STATES] += 1
    for column in range(states.shape[1]):
        states[state, column] = records[record, VARIABLES + column]
    return state


@kernel
def fill_slots(slots: np.ndarray, states: np.ndarray) -> None:
    """Enter the distinct rows of `states`, int64 (S, k), into `slots`, which are all -1."""
    for state in range(len(states)):
        if state + 8 < len(states):
            prefetch(slots, _compute_slot(slots, states, state + 8, 0))
        slot = _compute_slot(slots, states, state, 0)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = state


@kernel
def store_outcomes(
    table: StateTable,
    records: np.ndarray,
    numbers: np.ndarray,
    record_count: int,
    min_probability: float,
) -> bool:
    """Append outcomes to `table`, and return whether it has room for `len(records)` more.

    `records` is int64 (capacity, VARIABLES + k), and `numbers` is its float64 view. Probabilities
    from `min_probability` to 0 are dropped. The unused part of `table` must be 0.
    """
    counts = table.counts
    pair, outcome, queued, ordinal = counts[PAIRS], counts[OUTCOMES], counts[QUEUED], -1
    for record in range(record_count):
        records[record, SLOT] = _compute_slot(table.slots, records, record, VARIABLES)
        prefetch(table.slots, records[record, SLOT])
    for record in range(record_count):
        prefetch(table.states, table.slots[records[record, SLOT]] * table.states.shape[1])
    for record in range(record_count):
        if records[record, ORDINAL] != ordinal:
            ordinal = records[record, ORDINAL]
            table.pair_states[pair] = table.queue[records[record, SOURCE]]
            table.pair_actions[pair] = records[record, ACTION]
            pair += 1
        if not min_probability <= numbers[record, PROBABILITY] <= 0:
            state = _find_or_insert(table, records, record)
            table.next_states[outcome] = state
            table.probabilities[outcome] = numbers[record, PROBABILITY]
            if outcome == table.pair_indptr[pair - 1]:
                table.pair_rewards[pair - 1] = numbers[record, REWARD]
            if numbers[record, REWARD] - table.pair_rewards[pair - 1] != 0:
                table.rewards[outcome] = numbers[record, REWARD]
                table.has_own_reward[outcome] = True
            if records[record, TERMINATED]:
                table.is_terminated[outcome] = True
            elif not table.is_queued[state]:
                table.is_queued[state], table.queue[queued] = True, state
                queued += 1
            outcome += 1
        table.pair_indptr[pair] = outcome
    counts[PAIRS], counts[OUTCOMES], counts[QUEUED] = pair, outcome, queued
    states, room = counts[STATES], len(records)
    has_state_room = states + room <= min(len(table.states), len(table.slots) // 2)
    has_pair_room = pair + room <= len(table.pair_states)
    return has_state_room and has_pair_room and outcome + room <= len(table.rewards)
