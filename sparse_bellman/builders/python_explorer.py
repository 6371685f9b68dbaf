"""Explore any hashable states, with a plain Python function."""

import struct
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.builders.explorer import NEGATIVE_ROUNDING, Transitions, describe_pair
from sparse_bellman.errors import ModelError

_UNSET: Any = object()
_OUTCOME_FORM = "(probability, next_state, reward), with an optional terminated"


class _Batch(NamedTuple):
    """The latest entries of the arrays of `Transitions`."""

    pair_states: list[int]
    pair_indptr: list[int]
    next_states: list[int]
    probabilities: list[Any]
    rewards: list[Any]


class PythonExplorer:
    """An `Explorer`. `actions` is a sequence, a function of the state, or None for no actions."""

    def __init__(
        self, function: Callable[..., Any], initial_states: Sequence[Hashable], actions: Any
    ) -> None:
        self._function, self._actions = function, actions
        self._states = list(initial_states)
        self._indices = {state: index for index, state in enumerate(self._states)}
        self._queue = enumerate(self._states)  # A list's iterator also yields what is appended.
        self._pair_states, self._pair_indptr = array("i"), array("i", [0])
        self._pair_actions: list[Any] = []
        self._next_states, self._probabilities, self._rewards = array("i"), array("d"), array("d")
        # The outcomes that end the episode in each state.
        self._terminated: dict[Hashable, list[int]] = defaultdict(list)
        self.explored_count = 0

    @property
    def queued_count(self) -> int:
        return len(self._states)

    @property
    def byte_count(self) -> int:
        return 20 * len(self._rewards) + 16 * len(self._pair_states)

    def explore_states(self, count: int) -> None:
        # Appending to lists and packing them afterwards is twice as fast as appending to arrays.
        batch = _Batch([], [], [], [], [])
        self._expand_states(count, batch)
        self.explored_count = min(self.explored_count + count, len(self._states))
        _extend_array(self._pair_states, batch.pair_states)
        _extend_array(self._pair_indptr, batch.pair_indptr)
        _extend_array(self._next_states, batch.next_states)
        for name, stored, numbers in (
            ("probability", self._probabilities, batch.probabilities),
            ("reward", self._rewards, batch.rewards),
        ):
            try:
                _extend_array(stored, numbers)
            except struct.error:
                index = next(i for i, number in enumerate(numbers) if not _is_number(number))
                location = self.describe_outcome(len(stored) + index)
                raise ModelError(f"{location} {_describe_number(name, numbers[index])}") from None

    def get_numbers(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self._probabilities)[start:], np.asarray(self._rewards)[start:]

    def describe_outcome(self, index: int) -> str:
        pair = bisect_right(self._pair_indptr, index) - 1
        state, key = self._states[self._pair_states[pair]], self._pair_actions[pair]
        if self._actions is None:
            return describe_pair(state)
        return describe_pair(state, key if callable(self._actions) else self._actions[key])

    def finish_search(self) -> tuple[list[Hashable], Transitions]:
        next_states = np.asarray(self._next_states)
        is_terminated = next_states < 0
        self._terminated.pop(None, None)
        for state, outcome_indices in self._terminated.items():
            if (index := self._indices.get(state)) is None:
                index = len(self._states)
                self._states.append(state)
            next_states[outcome_indices] = index
        indptr, (probabilities, rewards) = np.asarray(self._pair_indptr), self.get_numbers(0)
        pair_rewards = _find_pair_rewards(rewards, indptr)
        pairs = np.asarray(self._pair_states), self._pair_actions, indptr
        outcomes = next_states, probabilities, rewards if pair_rewards is None else pair_rewards
        return self._states, Transitions(*pairs, *outcomes, is_terminated, pair_rewards is None)

    def _expand_states(self, count: int, batch: _Batch) -> None:
        """One loop over local names, since a call for each outcome would add a tenth to it."""
        function, actions, states = self._function, self._actions, self._states
        find_index, state_count, offset = self._indices.setdefault, len(states), len(self._rewards)
        pair_states, pair_indptr, next_states, probabilities, rewards = batch
        pair_actions, is_fixed = self._pair_actions, not callable(actions)
        keyed_actions: Any = list(enumerate(actions or [_UNSET])) if is_fixed else None
        state = action = outcomes = outcome = _UNSET
        try:
            for index, state in islice(self._queue, count):
                if not is_fixed:
                    action = outcomes = outcome = _UNSET
                    keyed_actions = [(action, action) for action in actions(state)]
                for key, action in keyed_actions:
                    outcomes = outcome = _UNSET
                    outcomes = function(state) if actions is None else function(state, action)
                    for outcome in () if outcomes is None else outcomes:
                        if len(outcome) == 3:
                            probability, next_state, reward = outcome
                            terminated = False
                        else:
                            probability, next_state, reward, terminated = outcome
                        if probability <= 0.0 and probability >= NEGATIVE_ROUNDING:
                            continue
                        if terminated:
                            self._terminated[next_state].append(offset + len(rewards))
                            next_index = -1
                        elif (next_index := find_index(next_state, state_count)) == state_count:
                            states.append(next_state)
                            state_count += 1
                        next_states.append(next_index)
                        probabilities.append(probability)
                        rewards.append(reward)
                    if outcome is not _UNSET:
                        pair_states.append(index)
                        pair_actions.append(key)
                        pair_indptr.append(offset + len(rewards))
        except Exception as error:
            location = describe_pair(state, *([] if action is _UNSET else [action]))
            if problem := _find_problem(outcomes, outcome):
                raise ModelError(f"{location} {problem}") from None
            error.add_note(f"This was raised for {location}.")
            raise


def _extend_array(stored: array[Any], items: list[Any]) -> None:
    stored.frombytes(struct.Struct(f"{len(items)}{stored.typecode}").pack(*items))


def _find_pair_rewards(rewards: np.ndarray, indptr: np.ndarray) -> np.ndarray | None:
    """The reward that all outcomes of each pair share, or None if some differ; 0 without any."""
    is_change = np.zeros(len(rewards) + 1, bool)
    np.not_equal(rewards[1:], rewards[:-1], out=is_change[1:-1])
    is_change[indptr] = False
    if is_change.any():
        return None
    shared = rewards.take(indptr[:-1], mode="clip") if len(rewards) else np.zeros(len(indptr) - 1)
    shared[indptr[:-1] == indptr[1:]] = 0
    return shared


def _is_number(number: Any) -> bool:
    try:
        struct.pack("d", number)
    except struct.error:
        return False
    return True


def _describe_number(name: str, number: Any) -> str:
    return f"has an outcome with the {name} {number!r}; give {_OUTCOME_FORM}"


def _find_problem(outcomes: Any, outcome: Any) -> str | None:
    """What is invalid in the function's last result and the last outcome in it, if anything."""
    if outcomes is not _UNSET and outcomes is not None and not np.iterable(outcomes):
        return f"has the outcomes {outcomes!r}; return a list of {_OUTCOME_FORM}"
    if outcome is _UNSET:
        return None
    if not isinstance(outcome, tuple | list) or len(outcome) not in (3, 4):
        return f"has the outcome {outcome!r}; return a list of {_OUTCOME_FORM}"
    if not _is_number(outcome[0]):
        return _describe_number("probability", outcome[0])
    try:
        hash(outcome[1])
    except TypeError:
        return f"has the next state {outcome[1]!r}, which is not hashable; use a tuple"
    return None
