"""Convert lists of states and actions, given by index, name or tuple, to indices."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import require_indices
from sparse_bellman.models.names import Names, validate_indices
from sparse_bellman.models.variables import find_tuple_indices, validate_variables

_BYTES_PER_STATE = 64  # A terminal state, while the model is built.


class Naming(NamedTuple):
    """A constructor's arguments that count and name the states and actions."""

    n_states: int | None = None
    state_names: Any = None
    state_variables: Any = None
    n_actions: int | None = None
    action_names: Any = None

    def build_state_names(self, n_states: int, copy: bool = True) -> Names:
        names = Names.from_user_input(n_states, None, self.state_names)
        return replace(names, variables=validate_variables(self.state_variables, names, copy))


def convert_state_lists(
    states: Any, next_states: Any, naming: Naming, ends: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, Names]:
    """The indices of `states` and `next_states`, and the names of all states.

    Where `ends` is True, the next state may be -1 or None, which gives the index -1.
    """
    if naming.state_names is not None and not isinstance(naming.state_names, np.ndarray):
        naming = naming._replace(state_names=list(naming.state_names))
    states, next_states = _as_array(states, "states"), _as_array(next_states, "next_states")
    has_next: Any = slice(None)
    if ends is not None and next_states.ndim == 1 and next_states.dtype.kind in "iO":
        is_absent = ends.copy()
        last = next_states[ends]
        is_absent[ends] = list(map(is_missing_state, last)) if last.dtype == object else last == -1
        if is_absent.any():
            has_next, next_states = ~is_absent, next_states[~is_absent]
            next_states = (
                np.array(next_states.tolist()) if states.dtype.kind in "iu" else next_states
            )
    n_states = naming.n_states or _count_states(states, next_states, naming)
    require_memory(n_states * _BYTES_PER_STATE, f"a model with {n_states:,} states")
    names = naming.build_state_names(n_states)
    states = convert_states(states, names, "states")
    next_indices = convert_states(next_states, names, "next_states")
    if isinstance(has_next, np.ndarray):
        indices, next_indices = next_indices, np.full(len(has_next), -1, next_indices.dtype)
        next_indices[has_next] = indices
    return states, next_indices, names


def convert_states(given: Any, names: Names, parameter_name: str) -> np.ndarray:
    """The index of each state in a list of indices, of names, or of tuples of variables."""
    array = _as_array(given, parameter_name)
    if names.variables and array.size and (array.ndim == 2 or isinstance(array.flat[0], tuple)):
        return find_tuple_indices(array if array.ndim == 2 else list(array), names, parameter_name)
    if not _has_names(array) or not array.size:
        return validate_indices(array, names.n_states, parameter_name, None)
    if names.states is None:
        raise ModelError(
            f"{parameter_name} holds names, not indices; list every state in state_names="
        )
    return require_indices(array.tolist(), names.states, names.n_states, parameter_name, "state")


def convert_actions(
    given: Any, count: int, names: Names, naming: Naming
) -> tuple[np.ndarray, Names]:
    """`count` action indices, and `names` with the actions, by default in order of appearance."""
    actions, n_actions, action_names = np.asarray(given), naming.n_actions, naming.action_names
    if action_names is not None and not isinstance(action_names, np.ndarray):
        action_names = list(action_names)
    if _has_names(actions):
        listed = actions.tolist()
        action_names = list(dict.fromkeys(listed)) if action_names is None else action_names
        actions = require_indices(listed, action_names, len(action_names), "actions", "action")
    if action_names is not None:
        n_actions = n_actions or len(action_names)
    actions = validate_indices(actions, n_actions, "actions", None)
    if len(actions) != count:
        raise ModelError(f"there are {count} states and {len(actions)} actions; give pairs")
    n_actions = int(n_actions or 1 + actions.max(initial=0))
    action_names = Names.from_user_input(names.n_states, n_actions, None, action_names).actions
    return actions, replace(names, n_actions=n_actions, actions=action_names)


def is_missing_state(state: Any) -> bool:
    """Whether an item of a list of names is None, -1, or a missing value of pandas."""
    return not isinstance(state, str) and str(state) in ("None", "-1", "nan", "<NA>")


def _as_array(given: Any, parameter_name: str) -> np.ndarray:
    try:
        array = np.asarray(given)
        # NumPy would turn a -1 among names into text.
        return np.array(given, object) if isinstance(given, list) and _has_names(array) else array
    except ValueError:
        raise ModelError(
            f"{parameter_name} mixes states of several forms; give indices, names, or tuples of "
            "one length"
        ) from None


def _has_names(array: np.ndarray) -> bool:
    return array.dtype.kind in "OUT" and array.ndim == 1


def _count_states(states: np.ndarray, next_states: np.ndarray, naming: Naming) -> int:
    if naming.state_names is not None and _has_names(states):
        return len(naming.state_names)
    if hasattr(naming.state_variables, "items"):
        for _, column in naming.state_variables.items():
            return int(np.size(column))
    unnamed = Names(np.iinfo(np.int32).max)
    lists = (convert_states(given, unnamed, "states") for given in (states, next_states))
    return 1 + max(int(indices.max(initial=0)) for indices in lists)
