"""Explore integers or tuples of integers, with a function that Numba has compiled."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from sparse_bellman.backends.cpu.kernels.state_table import (
    EXPLORED,
    OUTCOMES,
    PAIRS,
    QUEUED,
    STATES,
    VARIABLES,
    StateTable,
    fill_slots,
)
from sparse_bellman.backends.resources import get_memory_limit, require_memory
from sparse_bellman.builders.compiled_loop import create_loop
from sparse_bellman.builders.explorer import Transitions, describe_pair
from sparse_bellman.builders.state_space import convert_row_to_state
from sparse_bellman.models.arrays import check_count

_INITIAL_RECORD_COUNT = 512
_MAX_INDEX = np.iinfo(np.int32).max
_GROWTH_FACTOR = 256  # Pages that are never written take no memory, so spare capacity is free.


class CompiledExplorer:
    """An `Explorer` of the int64 `initial_rows`, which are converted to states like `template`.

    Raises:
        numba.core.errors.NumbaError: The functions do not compile, or return other types.
    """

    def __init__(
        self, function: Any, initial_rows: np.ndarray, template: Any, actions: Any
    ) -> None:
        count, width = initial_rows.shape
        self._template, self._actions = convert_row_to_state(initial_rows[0], template), actions
        self._table = StateTable(
            np.array([count, count, 0, 0, 0], np.int64),
            np.empty(0, np.int32),
            initial_rows.copy(),
            np.arange(count, dtype=np.int32),
            np.ones(count, bool),
            pair_states=np.zeros(0, np.int32),
            pair_actions=np.zeros(0, np.int64),
            pair_rewards=np.zeros(0),
            pair_indptr=np.zeros(1, np.int32),
            next_states=np.zeros(0, np.int32),
            probabilities=np.zeros(0),
            rewards=np.zeros(0),
            has_own_reward=np.zeros(0, bool),
            is_terminated=np.zeros(0, bool),
        )
        self._records = np.empty((_INITIAL_RECORD_COUNT, VARIABLES + width), np.int64)
        self._cursor = np.zeros(2, np.int64)
        self._action_array = _convert_actions(actions)
        action_function = actions if callable(actions) else None
        self._loop = create_loop(function, action_function, actions is not None)
        self._reserve_capacity()
        self._run_loop(0)  # Compiles.

    @property
    def explored_count(self) -> int:
        return int(self._table.counts[EXPLORED])

    @property
    def queued_count(self) -> int:
        return int(self._table.counts[QUEUED])

    @property
    def byte_count(self) -> int:
        return self._table.slots.nbytes + sum(
            part.nbytes for part in self._get_used_parts().values()
        )

    def explore_states(self, count: int) -> None:
        stop = self.explored_count + count
        while self.explored_count < min(stop, self.queued_count):
            self._reserve_capacity()
            try:
                has_enough_records = self._run_loop(stop)
            except Exception as error:
                error.add_note(f"This was raised for {self._describe_current_pair()}.")
                raise
            if not has_enough_records:
                subject = f"the list of outcomes of {self._describe_current_pair()}"
                require_memory(8 * self._records.nbytes, subject, "make it finite")
                self._records = np.empty_like(self._records.repeat(2, axis=0))

    def get_numbers(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        table = self._table
        stop = table.counts[OUTCOMES]
        return table.probabilities[start:stop], table.rewards[start:stop]

    def describe_outcome(self, index: int) -> str:
        table = self._table
        pair = table.pair_indptr[: table.counts[PAIRS]].searchsorted(index, "right") - 1
        return self._describe_pair(table.pair_states[pair], int(table.pair_actions[pair]))

    def finish_search(self) -> tuple[np.ndarray, Transitions]:
        shapes = {name: part.shape for name, part in self._get_used_parts().items()}
        for name, shape in shapes.items():  # SciPy would copy a small view of a large array.
            getattr(self._table, name).resize(shape, refcheck=False)
        table = self._table
        rewards = table.pair_rewards
        if has_random_rewards := bool(table.has_own_reward.any()):
            rewards = rewards.repeat(np.diff(table.pair_indptr))
            np.copyto(rewards, table.rewards, where=table.has_own_reward)
        pairs = table.pair_states, table.pair_actions, table.pair_indptr
        outcomes = table.next_states, table.probabilities, rewards, table.is_terminated
        return table.states, Transitions(*pairs, *outcomes, has_random_rewards)

    def _run_loop(self, stop: int) -> bool:
        records, constants = self._records, (self._template, self._action_array, self._cursor)
        return self._loop(self._table, records, records.view(np.float64), *constants, stop)

    def _get_used_parts(self) -> dict[str, np.ndarray]:
        """The filled part of each array that grows by appending."""
        states, pairs, outcomes = self._table.counts[[STATES, PAIRS, OUTCOMES]].tolist()
        sizes = [states] * 3 + [pairs] * 3 + [pairs + 1] + [outcomes] * 5
        named_sizes = zip(StateTable._fields[2:], sizes, strict=True)
        return {name: getattr(self._table, name)[:size] for name, size in named_sizes}

    def _reserve_capacity(self) -> None:
        """Make room for as many states, pairs and outcomes as there are records.

        Arrays that are filled together keep one capacity, since the kernel checks only one of them.
        """
        parts, room = self._get_used_parts(), len(self._records)
        check_count(len(parts["rewards"]) + room, "transitions")
        # The system refuses an allocation that exceeds its memory, even if it stays unused.
        max_growth = min(_GROWTH_FACTOR, get_memory_limit() / 2 / max(self.byte_count, 1))
        for name in list(parts):
            part, extra = parts.pop(name), name == "pair_indptr"
            if len(part) + room > len(getattr(self._table, name)):
                capacity = min(int((len(part) - extra) * max(max_growth, 1)) + room, _MAX_INDEX)
                array = np.zeros((capacity + extra, *part.shape[1:]), part.dtype)
                if part.any():  # Otherwise its pages stay unwritten.
                    array[: len(part)] = part
                self._table = self._table._replace(**{name: array})
        states = self._table.states[: self._table.counts[STATES]]
        if (required := 2 * (len(states) + room)) > len(self._table.slots):
            slots = np.full(2 << required.bit_length(), -1, np.int32)
            self._table = self._table._replace(slots=slots)
            fill_slots(slots, states)

    def _describe_current_pair(self) -> str:
        source, key = self._cursor.tolist()
        return self._describe_pair(self._table.queue[source], None if key == -1 else key)

    def _describe_pair(self, index: int, key: int | None) -> str:
        state = convert_row_to_state(self._table.states[index], self._template)
        if self._actions is None or key is None:
            return describe_pair(state)
        return describe_pair(state, key if callable(self._actions) else self._actions[key])


def _convert_actions(actions: Sequence[Any] | None) -> Any:
    """A container of the actions that compiled code can index; one dummy if there is no list."""
    if actions is None or callable(actions):
        return np.zeros(1)
    if all(isinstance(action, int | float) for action in actions):
        return np.array(actions)
    try:
        numba.typeof(tuple(actions))
    except ValueError as error:
        raise numba.TypingError(str(error)) from None
    return tuple(actions)
