"""Random rewards: the joint distribution of a step's reward and next state.

Values need only the mean reward. The variance of the return also needs the reward's second
moment and how it varies with the next state, and a list of outcomes holds both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_floats, check_count
from sparse_bellman.models.names import Names, validate_indices
from sparse_bellman.models.row_sums import remove_negative_rounding


@dataclass(frozen=True)
class Outcomes:
    """Row `rows[i]` has reward `rewards[i]` and moves to `next_states[i]` with `probabilities[i]`.

    Pairs may repeat, in any order. The next state `n_states` stands for the end of the episode.
    """

    rows: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray

    @classmethod
    def from_lists(
        cls,
        rows: Any,
        next_states: Any,
        probabilities: Any,
        rewards: Any,
        names: Names,
        n_rows: int | None = None,
    ) -> Outcomes:
        """Validate outcomes, and drop those of probability 0. `n_rows` defaults to S * A."""
        given_dtype = getattr(probabilities, "dtype", None)
        columns = [
            validate_indices(rows, n_rows or names.n_rows, "states").astype(np.int32),
            validate_indices(next_states, names.n_states + 1, "next_states").astype(np.int32),
            remove_negative_rounding(as_floats(probabilities, "probabilities"), given_dtype),
            as_floats(rewards, "rewards"),
        ]
        check_lengths(columns)
        given = cls(*columns)
        given.check_probabilities(names)
        possible = given.select(given.probabilities > 0)
        possible.check_rewards(names, "reward")
        return possible

    @classmethod
    def from_rows(
        cls, matrix: sp.csr_array, exits: np.ndarray, rewards: np.ndarray, extra: Any = 0.0
    ) -> Outcomes:
        """Each row has its reward, to which each stored transition adds `extra`."""
        rows, ending = get_entry_rows(matrix), np.flatnonzero(exits)
        return cls(
            np.concatenate([rows, ending], dtype=np.int32),
            np.concatenate([matrix.indices, np.full(len(ending), matrix.shape[1], np.int32)]),
            np.concatenate([matrix.data, exits[ending]]),
            np.concatenate([rewards[rows] + extra, rewards[ending]]),
        )

    def select(self, is_kept: np.ndarray) -> Outcomes:
        """The outcomes of a mask."""
        if is_kept.all():
            return self
        columns = self.rows, self.next_states, self.probabilities, self.rewards
        return Outcomes(*(column[is_kept] for column in columns))

    def add_exits(self, probabilities: np.ndarray, n_states: int) -> Outcomes:
        """Add to each row the given probability of ending the episode without a reward."""
        rows = np.flatnonzero(probabilities)
        if not len(rows):
            return self
        return Outcomes(
            np.concatenate([self.rows, rows], dtype=np.int32),
            np.concatenate([self.next_states, np.full(len(rows), n_states, np.int32)]),
            np.concatenate([self.probabilities, probabilities[rows]]),
            np.concatenate([self.rewards, np.zeros(len(rows))]),
        )

    def mix_rows(self, weights: np.ndarray, new_rows: np.ndarray) -> Outcomes:
        """The outcomes when row i is drawn with `weights[i]`, as a part of row `new_rows[i]`."""
        probabilities = self.probabilities * weights[self.rows]
        kept = probabilities > 0
        rows = new_rows[self.rows[kept]]
        return Outcomes(rows, self.next_states[kept], probabilities[kept], self.rewards[kept])

    def compute_row_means(self, quantity: np.ndarray, n_rows: int) -> np.ndarray:
        """The expectation, for each row, of a quantity given for each outcome."""
        total = np.bincount(self.rows, self.probabilities, n_rows)
        weighted = np.bincount(self.rows, self.probabilities * quantity, n_rows)
        return np.divide(weighted, total, out=np.zeros(n_rows), where=total > 0)

    def check_probabilities(self, names: Names) -> None:
        values = self.probabilities
        if not 0 <= values.min(initial=0.0) <= values.max(initial=0.0) < np.inf:
            first = np.argmin((values >= 0) & (values < np.inf))
            raise ModelError(
                f"{names.describe_row(self.rows[first])} has a transition with probability "
                f"{values[first]}; use a number from 0 to 1"
            )

    def check_rewards(self, names: Names, noun: str) -> None:
        if not (is_finite := np.isfinite(self.rewards)).all():
            first = np.argmin(is_finite)
            raise ModelError(
                f"{names.describe_row(self.rows[first])} has a transition with {noun} "
                f"{self.rewards[first]}; use a finite number"
            )


# A function defers the work until return variance or a saved file needs the outcomes.
OutcomeSource = Outcomes | Callable[[], Outcomes] | None


def check_lengths(columns: list[np.ndarray]) -> None:
    """Refuse parallel lists of outcomes that differ in shape, or are too long to index."""
    if any(column.shape != columns[0].shape for column in columns):
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ModelError(f"the lists of outcomes have shapes {shapes}; give one length")
    check_count(len(columns[0]), "transitions")


def extract_entries(table: Any, matrix: sp.csr_array) -> np.ndarray:
    """The entry of `table`, a matrix of the same shape, for each stored entry of `matrix`."""
    if not matrix.nnz:
        return np.empty(0)
    table = sp.csr_array(table, dtype=float, copy=True) if sp.issparse(table) else np.asarray(table)
    return as_floats(table[get_entry_rows(matrix), matrix.indices], "transition_rewards").ravel()
