"""The names of states and actions, for look-ups, errors and results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError

_MAX_LISTED = 5


class Grid(Protocol):
    """The map from the cells of a gridworld to its states."""

    @property
    def is_state(self) -> np.ndarray: ...

    def state_at(self, row: int, column: int, description: str = ...) -> int: ...


@dataclass(frozen=True)
class Names:
    """The indexing of a model's rows. `n_actions` is None for a reward process."""

    n_states: int
    n_actions: int | None = None
    states: np.ndarray | None = None
    actions: np.ndarray | None = None
    grid: Grid | None = None
    variables: Mapping[str, np.ndarray] = field(default_factory=dict)
    _rows: Any = None

    @classmethod
    def from_user_input(
        cls, n_states: int, n_actions: int | None, states: Any = None, actions: Any = None
    ) -> Names:
        """Validate the user's `state_names` and `action_names`."""
        states = _validate_names(states, n_states, "state")
        return cls(n_states, n_actions, states, _validate_names(actions, n_actions or 0, "action"))

    @property
    def n_rows(self) -> int:
        return self.n_states * (self.n_actions or 1)

    def describe_state(self, state: int) -> str:
        return f"state {self._format_state(state)}"

    def select_rows(self, rows: Any) -> Names:
        """Names for the errors of a matrix whose row i is the model's row `rows[i]`."""
        return replace(self, _rows=rows)

    def get_model_rows(self, rows: Any) -> Any:
        """The rows s * A + a that these rows of such a matrix stand for."""
        return rows if self._rows is None else self._rows[rows]

    def describe_row(self, row: int) -> str:
        row = self.get_model_rows(row)
        if self.n_actions is None:
            return self.describe_state(row)
        state, action = divmod(int(row), self.n_actions)
        return f"{self.describe_state(state)}, action {_format_index(self.actions, action)}"

    def describe_states(self, mask: np.ndarray) -> str:
        states = np.flatnonzero(mask)
        listed = [self._format_state(state) for state in states[:_MAX_LISTED]]
        return f"state{'s' * (len(states) > 1)} {_join_items(listed, len(states))}"

    def _format_state(self, state: int) -> str:
        if self.states is not None or self.grid is not None or not self.variables:
            return _format_index(self.states, state)
        values = (f"{name}={column[state]}" for name, column in self.variables.items())
        return f"({', '.join(values)})"


def format_name(label: Any) -> str:
    """The text under which a state or action is stored."""
    if isinstance(label, tuple):  # str() would spell out the types of NumPy scalars.
        label = tuple(item.item() if isinstance(item, np.generic) else item for item in label)
    return str(label)


def format_labels(labels: Sequence[Any]) -> str:
    """The first few labels, for an error message."""
    return _join_items([repr(label) for label in labels[:_MAX_LISTED]], len(labels))


def validate_indices(
    values: ArrayLike, limit: int | None, parameter_name: str, dtype: Any = np.int64
) -> np.ndarray:
    """`values` as a vector of integers in [0, limit). With `dtype` None, int32 is not widened."""
    indices = np.asarray(values)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ModelError(
            f"{parameter_name} has shape {indices.shape} and type {indices.dtype}; give a list of "
            "integers"
        )
    end = np.iinfo(np.int32).max if limit is None else limit
    # Seen as unsigned, a negative index of 32 or 64 bits is too large as well.
    wide = indices if indices.dtype in (np.int32, np.int64) else indices.astype(np.int64)
    if wide.view(f"u{wide.itemsize}").max(initial=0) >= min(end, 2 ** (8 * wide.itemsize - 1)):
        position = np.argmax((indices < 0) | (indices >= end))
        raise ModelError(
            f"{parameter_name} has {indices[position]} at position {position}; "
            f"use indices from 0 to {end - 1}"
        )
    return wide.astype(dtype or wide.dtype, copy=False)


def _join_items(items: list[str], count: int) -> str:
    return ", ".join(items) + (f" and {count - len(items):,} more" if count > len(items) else "")


def _format_index(names: np.ndarray | None, index: int) -> str:
    return str(index) if names is None else repr(names.item(index))


def _validate_names(names: Iterable[Any] | None, count: int, kind: str) -> np.ndarray | None:
    if names is None:
        return None
    if not isinstance(names, np.ndarray):
        names = list(names)
        names = list(map(format_name if names and isinstance(names[0], tuple) else str, names))
    array = np.array(names, dtype="T")
    if array.shape != (count,):
        raise ModelError(f"there are {array.size} {kind} names for {count} {kind}s; give one each")
    return array
