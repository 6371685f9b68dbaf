"""Order and name the states and actions that a search found."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.names import format_name
from sparse_bellman.models.selection import sort_rows
from sparse_bellman.models.variables import compute_keys

_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True)
class StateSpace:
    """The states of a model. Integers and tuples of integers are sorted; others keep their order.

    Attributes:
        indices: int32 (S,): the model's index of each state, in order of discovery.
        names: The model's `state_names`.
        variables: The model's `state_variables`.
    """

    indices: np.ndarray
    names: Any
    variables: dict[str, np.ndarray]

    @classmethod
    def from_states(
        cls, states: Any, template: Hashable, variable_names: Sequence[str] | None
    ) -> StateSpace:
        """`states` are objects, or an int64 row for each. `template` is one of the objects."""
        indices = np.arange(len(states), dtype=np.int32)
        rows = states if isinstance(states, np.ndarray) else convert_states_to_rows(states)
        if rows is None:
            if variable_names is not None:
                invalid = next(s for s in states if convert_states_to_rows([template, s]) is None)
                raise _create_variables_error(invalid, variable_names)
            return cls(indices, _format_distinct_names(states), {})
        order = sort_rows(compute_keys(list(rows.T)))[1]
        indices[order] = indices.copy()
        columns = [_downcast_column(column)[order] for column in rows.T]
        names = None
        if isinstance(template, tuple):
            default_names = [f"x{index}" for index in range(len(template))]
            variable_names = variable_names or getattr(template, "_fields", default_names)
        elif columns[0][0] != 0 or columns[0][-1] != len(states) - 1:
            names = columns[0].astype("T")  # With these, no number is mistaken for an index.
        return cls(indices, names, dict(zip(variable_names or (), columns, strict=False)))

    def select_states(self, states: Any, template: Hashable, predicate: Callable[..., Any]) -> Any:
        """The mask of the states for which `predicate` holds."""
        if isinstance(states, np.ndarray):
            states = (convert_row_to_state(row, template) for row in states)
        mask = np.empty(len(self.indices), bool)
        mask[self.indices] = np.fromiter(map(predicate, states), bool)
        return mask


def convert_states_to_rows(states: Sequence[Any]) -> np.ndarray | None:
    """int64 (S, k) if all states are integers, or all are tuples of k integers; otherwise None."""
    state_types = set(map(type, states))
    are_tuples = all(issubclass(state_type, tuple) for state_type in state_types)
    if are_tuples and (len(set(map(len, states))) != 1 or not states[0]):
        return None
    numbers = list(chain.from_iterable(states)) if are_tuples else states
    if not all(issubclass(kind, Integral | np.bool_) for kind in set(map(type, numbers))):
        return None
    try:
        return np.fromiter(numbers, np.int64, len(numbers)).reshape(len(states), -1)
    except OverflowError:
        return None


def convert_row_to_state(row: np.ndarray, template: Any) -> Any:
    """The state with these variables: an int, or a tuple of the class of `template`."""
    is_tuple = isinstance(template, tuple)
    variables = [
        bool(value) if isinstance(example, bool | np.bool_) else value
        for value, example in zip(row.tolist(), template if is_tuple else [template], strict=True)
    ]
    return getattr(template, "_make", tuple)(variables) if is_tuple else variables[0]


def validate_variable_names(given: Any, template: Hashable) -> list[str] | None:
    """Distinct names, one for each variable of the state `template`."""
    if given is None:
        return None
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ModelError(f"variable_names is {given!r}; give a list of distinct strings")
    row = convert_states_to_rows([template])
    if row is None or row.size != len(names):
        raise _create_variables_error(template, names)
    return names


def index_actions(pair_actions: Any, actions: Any) -> tuple[np.ndarray, int, list[str] | None]:
    """The action index of each pair, the number of actions, and their names.

    An action of a sequence has its position as its index. An action function's integers from 0 are
    their own indices, and its other results are numbered in order of discovery.
    """
    if not callable(actions):
        distinct = list(actions or [0])
    elif _has_only_indices(pair_actions):
        indices = np.asarray(pair_actions, np.int32)
        return indices, int(indices.max(initial=0)) + 1, None
    else:
        listed = pair_actions.tolist() if isinstance(pair_actions, np.ndarray) else pair_actions
        positions = {action: index for index, action in enumerate(dict.fromkeys(listed))}
        pair_actions, distinct = list(map(positions.__getitem__, listed)), list(positions)
    names = _format_distinct_names(distinct)
    is_unnamed = names == list(map(str, range(len(names))))
    return np.asarray(pair_actions, np.int32), len(names), None if is_unnamed else names


def _has_only_indices(actions: Any) -> bool:
    if isinstance(actions, list):
        if not all(issubclass(kind, Integral) for kind in set(map(type, actions))):
            return False
        actions = list(set(actions))
    return bool(np.min(actions, initial=0) >= 0 and np.max(actions, initial=0) < _INT32.max)


def _format_distinct_names(items: Sequence[Any]) -> list[str]:
    """The text of each item. Where two would share one, as 1 and "1" do, each shows its repr."""
    names = list(map(format_name, items))
    return names if len(set(names)) == len(names) else list(map(repr, items))


def _downcast_column(column: np.ndarray) -> np.ndarray:
    fits_int32 = _INT32.min <= column.min() and column.max() <= _INT32.max
    return column.astype(np.int32) if fits_int32 else column


def _create_variables_error(state: Any, names: Sequence[str]) -> ModelError:
    return ModelError(
        f"variable_names has {len(names)} names, but the state {state!r} is no tuple of as many "
        "integers; make every state one, or omit variable_names="
    )
