"""State variables: an integer column for each, by which states are named and chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_states
from sparse_bellman.models.names import Names, format_labels

_MAX_KEY = 2**62


def validate_variables(given: Any, names: Names, copy: bool) -> dict[str, np.ndarray]:
    """Integer columns of shape (S,), in the caller's integer types. Booleans become 0 and 1."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise ModelError("state_variables must map each variable's name to a column of integers")
    variables = {}
    for name, values in given.items():
        parameter_name = f"state_variables[{name!r}]"
        column = np.array(align_states(values, names, parameter_name), copy=copy or None)
        if column.shape != (names.n_states,) or column.dtype.kind not in "biu":
            raise ModelError(
                f"{parameter_name} has shape {column.shape} and type {column.dtype}; give one "
                f"integer for each of the {names.n_states} states"
            )
        if column.dtype == np.uint64:
            if column.max() > np.iinfo(np.int64).max:
                raise ModelError(f"{parameter_name} has {column.max()}; use 64-bit signed integers")
            column = column.astype(np.int64)
        variables[str(name)] = column.view(np.int8) if column.dtype == bool else column
    return variables


def select_by_values(values: Mapping[Any, Any], names: Names, parameter_name: str) -> np.ndarray:
    """The mask of the states in which each variable has its value, or one of its values."""
    mask = np.ones(names.n_states, bool)
    for name, allowed in values.items():
        if name not in names.variables:
            raise ModelError(
                f"{parameter_name}: {name!r} is no state variable; the variables are "
                f"{format_labels(list(names.variables))}"
            )
        numbers = np.asarray(list(allowed) if np.iterable(allowed) else [allowed])
        if numbers.size and numbers.dtype.kind not in "biu":
            raise ModelError(f"{parameter_name}: {name!r} is {allowed!r}; give integers")
        mask &= np.isin(names.variables[name], numbers)
    return mask


def select_by_tuples(tuples: Any, names: Names, parameter_name: str) -> np.ndarray:
    """The mask of the states whose variables equal one of `tuples`, each of which must occur."""
    table = _validate_tuples(tuples, names, parameter_name)
    mask = np.ones(names.n_states, bool)
    for column, values in zip(names.variables.values(), table.T, strict=True):
        mask &= (column >= values.min()) & (column <= values.max())
    state_keys, keys = _compute_joint_keys(names, mask, table)
    _require_states(np.isin(keys, state_keys), table, names, parameter_name)
    mask[mask] = np.isin(state_keys, keys)
    return mask


def find_tuple_indices(tuples: Any, names: Names, parameter_name: str) -> np.ndarray:
    """The index of the one state whose variables equal each of `tuples`."""
    table = _validate_tuples(tuples, names, parameter_name)
    state_keys, keys = _compute_joint_keys(names, slice(None), table)
    order = np.argsort(state_keys)
    first, last = (np.searchsorted(state_keys[order], keys, side) for side in ("left", "right"))
    _require_states(last - first == 1, table, names, parameter_name)
    return order[first]


def compute_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """An int64 for each row of integer `columns`, in the lexicographic order of the rows."""
    keys, key_count = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        span = int(column.max()) - int(column.min()) + 1
        if key_count * span > _MAX_KEY:  # Replace both by their ranks, which are below 2^31.
            keys, column = (np.unique(part, return_inverse=True)[1] for part in (keys, column))
            key_count, span = int(keys.max()) + 1, int(column.max()) + 1
        keys, key_count = keys * span + (column.astype(np.int64) - column.min()), key_count * span
    return keys


def _compute_joint_keys(names: Names, states: Any, table: np.ndarray) -> list[np.ndarray]:
    pairs = zip(names.variables.values(), table.T, strict=True)
    keys = compute_keys([np.append(column[states], values) for column, values in pairs])
    return np.split(keys, [len(keys) - len(table)])


def _validate_tuples(tuples: Any, names: Names, parameter_name: str) -> np.ndarray:
    try:
        table = np.asarray(tuples)
    except ValueError:  # Tuples of several lengths.
        table = np.empty(0)
    if table.shape[1:] != (len(names.variables),) or table.dtype.kind not in "biu":
        raise ModelError(
            f"{parameter_name} has a tuple that is no state; give an integer for each of "
            f"({', '.join(names.variables)}), or a list for several state indices"
        )
    return table.astype(np.int64, copy=False)


def _require_states(is_found: Any, table: np.ndarray, names: Names, parameter_name: str) -> None:
    if not is_found.all():
        raise ModelError(
            f"{parameter_name} has {tuple(table[np.argmin(is_found)].tolist())}, but no single "
            f"state has these values of ({', '.join(names.variables)})"
        )
