"""What the Python explorer and the compiled explorer share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

# A probability from here to 0, such as 1 - 0.8 - 0.2, is 0: its next state is not explored.
NEGATIVE_ROUNDING = -1e-14
_MAX_TEXT_LENGTH = 300


@dataclass
class Transitions:
    """The L available pairs and their N outcomes of nonzero probability, in order of discovery.

    Attributes:
        pair_states: int32 (L,).
        pair_actions: (L,) indices into a sequence of actions, or what an action function returned.
        pair_indptr: int32 (L + 1,); pair i has the outcomes `pair_indptr[i]:pair_indptr[i + 1]`.
        next_states: int32 (N,); -1 where a terminated outcome has the next state None.
        probabilities: float64 (N,).
        rewards: float64 (N,) if `has_random_rewards`, and otherwise (L,).
        is_terminated: bool (N,).
        has_random_rewards: Whether the outcomes of some pair differ in their rewards.
    """

    pair_states: np.ndarray
    pair_actions: Any
    pair_indptr: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    is_terminated: np.ndarray
    has_random_rewards: bool


class Explorer(Protocol):
    """A breadth-first search that runs in batches. The initial states have the first indices."""

    @property
    def explored_count(self) -> int:
        """The number of states whose outcomes are stored."""

    @property
    def queued_count(self) -> int:
        """The number of states that are explored, or wait to be."""

    @property
    def byte_count(self) -> int:
        """The memory of the arrays, without that of Python objects."""

    def explore_states(self, count: int) -> None:
        """Store the outcomes of the next `count` states, or of all that remain."""

    def get_numbers(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and rewards from outcome `start` on; a finite reward may read 0."""

    def describe_outcome(self, index: int) -> str:
        """The state and action of an outcome, for an error message."""

    def finish_search(self) -> tuple[Sequence[Hashable] | np.ndarray, Transitions]:
        """The states, as objects or as rows of integers, and their transitions."""


def describe_pair(state: Any, *action: Any) -> str:
    """A state, and its action unless the model is a reward process."""
    return ", action ".join([f"state {_format_value(state)}", *map(_format_value, action)])


def _format_value(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."
