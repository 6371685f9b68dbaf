"""The storage of a model: one row for each state-action pair that exists."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models.names import Names


@dataclass(frozen=True)
class MissingRewards:
    """Stands in for the rewards of a model that has none. Reading them raises `message`."""

    message: str = "this query needs rewards, but the model has none; build it with rewards="


@dataclass(frozen=True, eq=False)
class PairIndex:
    """The L available state-action pairs, sorted by state and then by action.

    Every state has at least one. A reward process has exactly one for each state, with action 0.

    Attributes:
        state_indptr: int32 (S + 1,); state s has the pairs `state_indptr[s]:state_indptr[s + 1]`.
        actions: int32 (L,).
    """

    state_indptr: np.ndarray
    actions: np.ndarray

    def __len__(self) -> int:
        return len(self.actions)

    @cached_property
    def states(self) -> np.ndarray:
        """The state of each pair, as int32."""
        return self.repeat_by_state(np.arange(len(self.state_indptr) - 1, dtype=np.int32))

    def repeat_by_state(self, state_values: np.ndarray) -> np.ndarray:
        """For each pair, the entry of its state."""
        return np.repeat(state_values, np.diff(self.state_indptr))

    def reduce_by_state(self, operation: np.ufunc, pair_values: np.ndarray) -> np.ndarray:
        """For each state, the reduction of its pairs' entries by `np.add`, `np.maximum`, etc."""
        return operation.reduceat(pair_values, self.state_indptr[:-1])

    def compute_rows(self, n_actions: int) -> np.ndarray:
        """The row s * A + a of each pair, as int64."""
        return self.states * np.int64(n_actions) + self.actions

    def find_indices(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The index of each (state, action) among the pairs, or -1 where it is unavailable."""
        starts, last = self.state_indptr[states], self.state_indptr[1:][states] - 1
        indices = np.clip(starts + np.asarray(actions, np.int64), starts, last)
        # That is the pair unless the state lacks a smaller action. Bisect for the others.
        pending = np.flatnonzero(self.actions[indices] != actions)
        low, high, targets = starts[pending], indices[pending], np.asarray(actions)[pending]
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) // 2
            is_below = (self.actions[middle] < targets) & (low < high)
            low, high = np.where(is_below, middle + 1, low), np.where(is_below, high, middle)
        indices[pending] = np.where(self.actions[low] == targets, low, -1)
        return indices

    def select_names(self, names: Names) -> Names:
        """Names for the errors of arrays that have a row for each pair."""
        if len(self) == names.n_rows:
            return names
        return names.select_rows(_PairRows(self, names.n_actions or 1))


@dataclass(frozen=True, eq=False)
class Pairs(PairIndex):
    """The pairs of a model, with their transitions and rewards.

    Attributes:
        transitions: Canonical CSR of shape (L, S), with int32 indices and no stored zeros.
        exit_probability: Shape (L,): the probability of ending the episode.
        stored_rewards: What `rewards` returns, or the reason why there are none.
        terminating_transitions: CSR (L, S), or None for all zeros: the probability of entering a
            state and ending the episode there. Its row sums are a part of `exit_probability`.
    """

    transitions: sp.csr_array
    exit_probability: np.ndarray
    stored_rewards: np.ndarray | MissingRewards
    terminating_transitions: sp.csr_array | None = None

    @property
    def rewards(self) -> np.ndarray:
        """Shape (L,), finite, and always to be maximized: costs are negated."""
        if isinstance(self.stored_rewards, MissingRewards):
            raise ModelError(self.stored_rewards.message)
        return self.stored_rewards


@dataclass(frozen=True)
class _PairRows:
    """The row s * A + a of each pair, computed only when an error needs it."""

    index: PairIndex
    n_actions: int

    def __getitem__(self, pair: object) -> np.ndarray:
        return self.index.compute_rows(self.n_actions)[np.asarray(pair)]


def build_full_index(n_states: int, n_actions: int) -> PairIndex:
    """The pairs of a model in which every state has every action."""
    state_indptr = np.arange(0, n_states * n_actions + 1, n_actions, dtype=np.int32)
    if n_actions == 1:
        return PairIndex(state_indptr, np.zeros(n_states, np.int32))
    # Tiling a short pattern is slow, so first make it longer.
    block = np.tile(np.arange(n_actions, dtype=np.int32), min(n_states, 64))
    return PairIndex(state_indptr, np.tile(block, -(-n_states // 64))[: n_states * n_actions])
