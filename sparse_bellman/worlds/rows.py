"""Build the rows of a model in chunks that fit in the cache.

A row is a state with a distribution over moves. A policy's chain has one row per state, and the
MDP has one per state and action, so the same code builds both and neither needs the other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.models.arrays import check_count
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.outcomes import Outcomes
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.worlds.dynamics import Dynamics
from sparse_bellman.worlds.limits import check_memory

MOVES_PER_CHUNK = 100_000
BYTES_PER_ENTRY = 12
BYTES_PER_ROW = 36  # Row pointer, reward and exit probability, and two vectors to check them.
BYTES_PER_OUTCOME = 48  # The four columns, in chunks and then joined.


class Chunk(NamedTuple):
    """Consecutive rows, one to a column, each with K outcomes."""

    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    is_terminal: np.ndarray


@dataclass(frozen=True)
class RowBuilder:
    """Row i of state s tries `moves[:, c]` with `probabilities[:, c]`, where c = `choices[s, i]`.

    An array with a single column, or `choices` with a single row, holds for all.
    """

    dynamics: Dynamics
    moves: np.ndarray
    probabilities: np.ndarray
    choices: np.ndarray

    @classmethod
    def from_distributions(
        cls, dynamics: Dynamics, distributions: np.ndarray, choices: np.ndarray
    ) -> Self:
        """Rows that each follow one of a few distributions, without moves of probability 0."""
        width = np.count_nonzero(distributions, axis=1).max()
        if width == distributions.shape[1]:
            return cls(dynamics, np.arange(width)[:, None], distributions.T.copy(), choices)
        moves = np.argsort(distributions == 0, axis=1, kind="stable")[:, :width]
        probabilities = np.take_along_axis(distributions, moves, axis=1)
        return cls(dynamics, moves.T.copy(), probabilities.T.copy(), choices)

    @property
    def per_state(self) -> int:
        return self.choices.shape[1]

    @property
    def count(self) -> int:
        return self.dynamics.n_states * self.per_state

    def build_model[M: (MDP, RewardProcess)](
        self, cls: type[M], gamma: float | None, names: Names, labels: dict[str, np.ndarray]
    ) -> M:
        matrix, rewards, exits = self._build_arrays()
        model = cls(
            matrix,
            rewards if names.n_actions is None else rewards.reshape(-1, names.n_actions),
            gamma,
            exit_probability=exits,
            labels=labels,
            outcomes=self.list_outcomes if len(self.moves) > 1 else None,
            copy=False,
        )
        model.names = names
        return model

    def _build_arrays(self) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
        """The transitions, and each row's mean reward and exit probability."""
        capacity = self._check_size(BYTES_PER_ENTRY)
        # Pages that are never written take no memory, so the unused capacity costs nothing.
        data, indices = np.empty(capacity), np.empty(capacity, np.int32)
        indptr, rewards = np.zeros(self.count + 1, np.int32), np.empty(self.count)
        exits = np.zeros(self.count)

        def store_block(block: sp.csr_array, rows: slice, first: int) -> None:
            data[first : first + block.nnz] = block.data
            indices[first : first + block.nnz] = block.indices
            np.add(block.indptr[1:], first, out=indptr[1:][rows])

        # A block's offset is known once those before it are counted, so it is stored a round late.
        entry_count = 0
        pending: list[Callable[[], Any]] = []
        for ranges in self._iterate_rounds():
            tasks: list[Callable[[], Any]]
            tasks = [partial(self._build_block, *row_range, rewards, exits) for row_range in ranges]
            results = threads.run_tasks(tasks + pending)
            pending = []
            for block, rows in results[: len(tasks)]:
                pending.append(partial(store_block, block, rows, entry_count))
                entry_count += block.nnz
        threads.run_tasks(pending)

        data.resize(entry_count, refcheck=False)
        indices.resize(entry_count, refcheck=False)
        matrix = sp.csr_array((data, indices, indptr), shape=(self.count, self.dynamics.n_states))
        matrix.has_canonical_format = True
        return matrix, rewards, exits

    def list_outcomes(self) -> Outcomes:
        """The joint distribution of each row's reward and next state."""
        self._check_size(BYTES_PER_OUTCOME)
        parts = []
        for ranges in self._iterate_rounds():
            parts += threads.parallel_for(ranges, self._list_outcome_columns)
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))

    def _check_size(self, bytes_per_entry: int) -> int:
        capacity = self.count * len(self.moves)
        check_count(capacity, "possible transitions")
        check_memory(
            capacity * bytes_per_entry + self.count * BYTES_PER_ROW,
            f"a model with {capacity:,} transitions",
        )
        return capacity

    def _iterate_rounds(self) -> Iterator[list[threads.RowRange]]:
        """Ranges of states in order, as many at a time as there are threads."""
        size = MOVES_PER_CHUNK // (len(self.moves) * self.per_state)
        end, thread_count = self.dynamics.n_states, threads.get_threads()
        ranges = [(start, min(start + size, end)) for start in range(0, end, size)]
        return (
            ranges[first : first + thread_count] for first in range(0, len(ranges), thread_count)
        )

    def _compute_chunk(self, start: int, stop: int) -> Chunk:
        states = np.arange(start, stop, dtype=np.int32).repeat(self.per_state)
        choices = np.broadcast_to(self.choices, (self.dynamics.n_states, self.per_state))
        moves, probabilities = (
            table if table.shape[1] == 1 else table.take(choices[start:stop].ravel(), axis=1)
            for table in (self.moves, self.probabilities)
        )
        next_states, rewards, _ = self.dynamics.compute_steps(states, moves)
        is_terminal = self.dynamics.is_terminal(states)
        if is_terminal.any():
            probabilities = probabilities * ~is_terminal
        return Chunk(
            next_states, np.broadcast_to(probabilities, rewards.shape), rewards, is_terminal
        )

    def _build_block(
        self, start: int, stop: int, rewards: np.ndarray, exits: np.ndarray
    ) -> tuple[sp.csr_array, slice]:
        """The transitions of some states, and their rows. Fills in their rewards and exits."""
        chunk = self._compute_chunk(start, stop)
        rows = slice(start * self.per_state, stop * self.per_state)
        np.einsum("kr,kr->r", chunk.probabilities, chunk.rewards, out=rewards[rows])
        exits[rows][chunk.is_terminal] = 1
        block = convert_ell_to_csr(chunk.probabilities, chunk.next_states, self.dynamics.n_states)
        block.sum_duplicates()
        block.eliminate_zeros()
        return block, rows

    def _list_outcome_columns(self, start: int, stop: int) -> list[np.ndarray]:
        chunk = self._compute_chunk(start, stop)
        rows = np.arange(start * self.per_state, stop * self.per_state, dtype=np.int32)
        listed = np.broadcast_to(rows, chunk.rewards.shape), *chunk[:3]
        endings = np.broadcast_arrays(
            rows[chunk.is_terminal], np.int32(self.dynamics.n_states), 1.0, 0.0
        )
        is_possible = chunk.probabilities > 0
        return [
            np.concatenate([column[is_possible], ending])
            for column, ending in zip(listed, endings, strict=True)
        ]


def convert_ell_to_csr(entries: np.ndarray, columns: np.ndarray, n_columns: int) -> sp.csr_array:
    """The matrix whose row i holds `entries[:, i]` in `columns[:, i]`, repeats and zeros kept."""
    width, n_rows = columns.shape
    indptr = np.arange(0, columns.size + 1, width, dtype=np.int32)
    data, indices = (np.stack(list(part), axis=1).ravel() for part in (entries, columns))
    return sp.csr_array((data, indices, indptr), shape=(n_rows, n_columns))
