"""Sort the transitions that a search found, and convert them to the arguments of a model."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.builders.explorer import Transitions
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import check_count
from sparse_bellman.models.names import Names
from sparse_bellman.models.outcomes import Outcomes
from sparse_bellman.rounding import EPSILON

_OUTCOMES_PER_CHUNK = 2**16


class SortedPairs:
    """The pairs by state and then by action, with states renumbered by `state_indices`.

    A state without pairs gets the first `terminal_action_count` actions, without outcomes. The
    arrays of `transitions` are overwritten and released one by one, to limit the peak memory. Call
    only one of the `build_` methods.

    Attributes:
        has_full_rows: Whether each pair's probabilities sum to 1, within the rounding of the sum.
    """

    def __init__(
        self,
        transitions: Transitions,
        state_indices: np.ndarray,
        names: Names,
        terminal_action_count: int,
    ) -> None:
        self.names = names
        self._is_terminal = _renumber_states(transitions, state_indices)
        terminal = np.flatnonzero(self._is_terminal)
        count = len(terminal) * terminal_action_count
        check_count(len(transitions.pair_states) + count, "state-action pairs")
        indptr = _append_values(transitions.pair_indptr, len(transitions.next_states), count)
        order = self._sort_pairs(
            _append_values(transitions.pair_states, terminal.repeat(terminal_action_count), count),
            _append_values(
                transitions.pair_actions, np.arange(count) % terminal_action_count, count
            ),
        )
        transitions.pair_states = transitions.pair_actions = np.empty(0)

        def sort_values(values: np.ndarray) -> sp.csr_array:
            arrays = values, transitions.next_states, indptr
            return sp.csr_array(arrays, (len(order), names.n_states))[order]

        self._pair_rewards = self._rewards = None
        if transitions.has_random_rewards:
            self._rewards = sort_values(transitions.rewards).data
        else:
            self._pair_rewards = _append_values(transitions.rewards, 0, count)[order]
        transitions.rewards = np.empty(0)
        self._ends = np.empty(0, int)  # The indices of the terminated outcomes.
        if transitions.is_terminated.any():
            self._ends = np.flatnonzero(sort_values(transitions.is_terminated).data)
        self._matrix = sort_values(transitions.probabilities)
        transitions.probabilities = transitions.next_states = np.empty(0)
        totals = self._sum_by_pair()
        totals[self._terminal_pairs] = 1
        self.has_full_rows = max(totals.max() - 1, 1 - totals.min()) <= 16 * EPSILON

    def build_pair_arguments(self) -> dict[str, Any]:
        """The arrays for `RewardProcess` or `MDP.from_pairs`, if `has_full_rows` holds."""
        matrix, ends, arguments = self._matrix, self._ends, self._get_pair_indices()
        arguments["rewards"] = self._pair_rewards
        if self._rewards is not None:
            arguments["rewards"] = self._sum_by_pair(self._rewards)
            lists = matrix.copy(), self._rewards, ends, self._terminal_pairs
            arguments["outcomes"] = partial(_list_outcomes, *lists)
        exits = np.zeros(matrix.shape[0])
        exits[self._terminal_pairs] = 1
        if len(ends):
            rows = matrix.indptr.searchsorted(ends.astype(np.int32), "right") - 1
            np.add.at(exits, rows, matrix.data[ends])
            if (has_state := matrix.indices[ends] >= 0).any():
                entering = ends[has_state]
                entries = matrix.data[entering], (rows[has_state], matrix.indices[entering])
                arguments["terminating_transitions"] = sp.csr_array(entries, matrix.shape)
            matrix.data[ends], matrix.indices[ends] = 0, 0
            matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return arguments | {"transitions": matrix, "exit_probability": exits}

    def build_outcome_arguments(self) -> dict[str, Any]:
        """The lists for `from_outcomes`.

        A pair without outcomes gets one that ends the episode: with probability 1 in a terminal
        state, and otherwise with probability 0, like all that the function gave.
        """
        matrix, pairs = self._matrix, get_entry_rows(self._matrix)
        empty = np.flatnonzero(np.diff(matrix.indptr) == 0)
        rewards: Any = self._rewards if self._pair_rewards is None else self._pair_rewards[pairs]
        pairs, is_terminated = np.append(pairs, empty), np.zeros(matrix.nnz + len(empty), bool)
        is_terminated[self._ends] = is_terminated[matrix.nnz :] = True
        indices = {"states": self._states} | self._get_pair_indices()
        return {name: array[pairs] for name, array in indices.items()} | {
            "next_states": _append_values(matrix.indices, -1, len(empty)),
            "probabilities": np.append(matrix.data, self._is_terminal[self._states[empty]]),
            "rewards": _append_values(rewards, 0, len(empty)),
            "ends": is_terminated,
            "n_states": self.names.n_states,
        }

    def build_rate_arguments(self) -> dict[str, Any]:
        """The arrays for `from_rates`. A pair's reward rate is its sum of rate times reward."""
        if len(self._ends):
            pair = self._matrix.indptr.searchsorted(self._ends[0], "right") - 1
            row = int(self._states[pair]) * (self.names.n_actions or 1) + int(self._actions[pair])
            raise ModelError(
                f"{self.names.describe_row(row)} has a terminated outcome; with "
                "is_continuous=True, let it enter a state that has no outcomes"
            )
        rewards = self._sum_by_pair(self._rewards)
        if self._pair_rewards is not None:
            rewards *= self._pair_rewards
        self._matrix.sum_duplicates()
        return self._get_pair_indices() | {"rates": self._matrix, "rewards": rewards}

    def _sort_pairs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Store the sorted states and actions, and return their former positions."""
        positions, names = np.arange(len(states), dtype=np.int32), self.names
        # Converting coordinates to CSR is a counting sort.
        table = sp.csr_array((positions, (states, actions)), (names.n_states, names.n_actions or 1))
        if table.nnz < len(positions):
            rows, counts = np.unique(
                np.int64(table.shape[1]) * states + actions, return_counts=True
            )
            raise ModelError(
                f"{names.describe_row(rows[counts.argmax()])} is listed twice; let actions= return "
                "each action once"
            )
        self._states, self._actions = get_entry_rows(table), table.indices
        self._terminal_pairs = np.flatnonzero(self._is_terminal.repeat(np.diff(table.indptr)))
        return table.data

    def _get_pair_indices(self) -> dict[str, Any]:
        has_actions = self.names.n_actions is not None
        return {"states": self._states, "actions": self._actions} if has_actions else {}

    def _sum_by_pair(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each pair's sum of probabilities, or of their products with `weights`."""
        matrix = self._matrix
        if weights is None:
            columns, weights = np.zeros(matrix.nnz, np.int32), np.ones(1)
        else:
            columns = np.arange(matrix.nnz, dtype=np.int32)
        shape = matrix.shape[0], len(weights)
        return sp.csr_array((matrix.data, columns, matrix.indptr), shape) @ weights


def _renumber_states(transitions: Transitions, state_indices: np.ndarray) -> np.ndarray:
    """Renumber in place, and return the mask of the states without pairs.

    A terminated outcome that enters such a state becomes an ordinary one, which means the same.
    """
    lookup = np.append(state_indices, np.int32(-1))  # The last entry serves the next state -1.
    for states in transitions.pair_states, transitions.next_states:
        for start in range(0, len(states), _OUTCOMES_PER_CHUNK):
            chunk = states[start : start + _OUTCOMES_PER_CHUNK]
            chunk[:] = lookup.take(chunk)
    is_terminal = np.ones(len(lookup), bool)
    is_terminal[transitions.pair_states] = is_terminal[-1] = False
    ends = np.flatnonzero(transitions.is_terminated)
    transitions.is_terminated[ends] = ~is_terminal[transitions.next_states[ends]]
    return is_terminal[:-1]


def _append_values(array: np.ndarray, values: Any, count: int) -> np.ndarray:
    return np.append(array, np.full(count, values, array.dtype)) if count else array


def _list_outcomes(
    matrix: sp.csr_array, rewards: np.ndarray, ends: np.ndarray, terminal_pairs: np.ndarray
) -> Outcomes:
    next_states, exits = matrix.indices.copy(), np.zeros(matrix.shape[0])
    next_states[ends], exits[terminal_pairs] = matrix.shape[1], 1
    outcomes = Outcomes(get_entry_rows(matrix), next_states, matrix.data, rewards)
    return outcomes.add_exits(exits, matrix.shape[1])
