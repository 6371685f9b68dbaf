"""Align pandas objects with a model's states and actions by label, without importing pandas.

Labels match names by their text, so 3, 3.0 and "3" are one label. Where a model has no names, its
indices are its names. A default index (0, 1, 2, ...) that shares no label with them is positional.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.names import Names, format_labels, format_name

Order = np.ndarray | slice
_UNCHANGED = slice(None)


def is_labelled(given: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, (pandas.Series, pandas.DataFrame))


def get_axis(given: Any, axis: int) -> Any:
    """The index (0) or the columns (1) of a pandas object, or None."""
    return given.axes[axis] if is_labelled(given) and axis < given.ndim else None


def infer_names(stated: Any, ordering_axis: Any, *other_axes: Any, size: int) -> Any:
    """The stated names, or else the labels of the first axis of length `size` that has any.

    `ordering_axis` labels the rows of the transitions, so it fixes the order. Other axes that hold
    a permutation of 0, 1, 2, ... refer to indices.
    """
    if stated is not None:
        return stated
    for position, axis in enumerate((ordering_axis, *other_axes)):
        if axis is None or len(axis) != size or _is_default(axis):
            continue
        if position == 0 or set(_to_keys(axis)) != set(_list_keys(None, size)):
            return list(axis)
    return None


def align_states(given: Any, names: Names, parameter_name: str) -> Any:
    """Data with one row per state, in the model's order."""
    if not check_labelled(given, parameter_name):
        return given
    return _to_array(given)[_find_state_order(given.index, names, parameter_name)]


def align_table(given: Any, names: Names, parameter_name: str) -> Any:
    """Data per state, or per state and action: a DataFrame, or a Series indexed by pairs."""
    if names.n_actions is None or not check_labelled(given, parameter_name):
        return align_states(given, names, parameter_name)
    if given.ndim == 2:
        order = _find_order(given.columns, names.actions, names.n_actions, parameter_name, "action")
        return align_states(given, names, parameter_name)[:, order]
    if len(given) == names.n_states:
        return align_states(given, names, parameter_name)
    if given.index.nlevels == 1 and len(given) != names.n_rows:
        return align_states(given, names, parameter_name)  # Raises, and names the labels.
    rows = _to_array(given)[_find_row_order(given.index, names, parameter_name)]
    return rows.reshape(names.n_states, names.n_actions)


def align_matrix(given: Any, names: Names, parameter_name: str) -> Any:
    """A matrix with a row for each of the model's rows and a column for each state."""
    if not check_labelled(given, parameter_name) or given.ndim != 2:
        return given
    matrix = align_columns(given, names, parameter_name)
    is_positional = _is_default(given.index) and len(given) == names.n_rows
    if is_positional and set(_to_keys(given.index)) != set(_list_keys(names.states, names.n_rows)):
        return matrix  # As from a file with a header and no index column.
    return matrix[_find_row_order(given.index, names, parameter_name)]


def align_columns(given: Any, names: Names, parameter_name: str) -> Any:
    """A matrix whose columns are the states, in the model's order."""
    if not check_labelled(given, parameter_name) or given.ndim != 2:
        return given
    return _to_array(given)[:, _find_state_order(given.columns, names, parameter_name)]


def align_parallel(**columns: Any) -> list[Any]:
    """Parallel lists, with the pandas objects among them in the row order of the first."""
    reference, aligned = None, []
    for parameter_name, given in columns.items():
        if is_labelled(given):
            reference = given.index if reference is None else reference
            if not given.index.equals(reference):
                labels = list(reference)
                given = given.iloc[_find_order(given.index, labels, len(labels), parameter_name)]
        aligned.append(given)
    return aligned


def align_actions(given: Mapping[Any, Any], names: Names, parameter_name: str) -> list[Any]:
    """The values of a mapping from actions, in the model's order."""
    order = _find_order(list(given), names.actions, names.n_actions or 1, parameter_name, "action")
    values = list(given.values())
    return [values[index] for index in np.arange(len(values))[order]]


def split_pairs(index: Any, states: Iterable[Any]) -> tuple[Any, Any]:
    """The state and the action of each entry of a two-level index, whichever level is first."""
    first, second = index.get_level_values(0), index.get_level_values(1)
    known = set(_to_keys(states))
    has_states = [set(_to_keys(level.unique())) == known for level in (first, second)]
    if has_states[0] != has_states[1]:
        is_swapped = has_states[1]
    else:
        titles = [str(title).lower() for title in index.names]
        is_swapped = titles[0] in ("a", "action") or titles[1] in ("s", "state", "states")
    return (second, first) if is_swapped else (first, second)


def find_indices(labels: Iterable[Any], names: Any, count: int) -> np.ndarray:
    """The index of each label among `names`; -1 where it is absent or not unique."""
    index_of: dict[str, int] = {}
    for index, key in enumerate(_list_keys(names, count)):
        index_of[key] = -1 if key in index_of else index
    listed = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if set(map(type, listed)) != {str}:  # Equal labels, such as 1 and True, may differ as text.
        return np.array([index_of.get(key, -1) for key in _to_keys(listed)], np.int64)
    index_of = {label: index_of.get(label.removesuffix(".0"), -1) for label in set(listed)}
    return np.fromiter(map(index_of.__getitem__, listed), np.int64, len(listed))


def require_indices(
    labels: Sequence[Any], names: Any, count: int, parameter_name: str, kind: str
) -> np.ndarray:
    """The index of each label among `names`, the model's states or actions."""
    indices = find_indices(labels, names, count)
    if (indices < 0).any():
        unknown = list(dict.fromkeys(compress(labels, indices < 0)))
        raise ModelError(
            f"{parameter_name} has {format_labels(unknown)}, but no single {kind} has that name; "
            f"use the model's {kind}s: {format_labels(_list_keys(names, count))}"
        )
    return indices


def check_labelled(given: Any, parameter_name: str) -> bool:
    """Whether `given` has labels. Refuses a list of pandas objects."""
    is_nested = isinstance(given, list | tuple) and given and np.iterable(given[0])
    if is_nested and any(map(is_labelled, given)):
        raise ModelError(
            f"{parameter_name} is a list of pandas objects, whose labels would be lost; combine "
            "them into one DataFrame"
        )
    return is_labelled(given)


def _to_array(given: Any) -> Any:
    # The accessor exists only where all columns are sparse. SciPy's fill value is 0.
    if given.ndim == 2 and hasattr(given, "sparse"):
        return given.sparse.to_coo().tocsr()
    return given.to_numpy()


def _is_default(axis: Any) -> bool:
    return type(axis).__name__ == "RangeIndex" and (axis.start, axis.step) == (0, 1)


def _to_keys(labels: Any) -> list[str]:
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    return [format_name(label).removesuffix(".0") for label in labels]


def _list_keys(names: Any, count: int) -> list[str]:
    return list(map(str, range(count))) if names is None else _to_keys(names)


def _find_state_order(axis: Any, names: Names, parameter_name: str) -> Order:
    if names.grid is not None and axis.nlevels == 2:
        description = f"{parameter_name}: the cell"
        axis = [names.grid.state_at(row, column, description) for row, column in axis]
    elif names.states is None and names.variables and list(axis.names) == list(names.variables):
        tuples = zip(*(column.tolist() for column in names.variables.values()), strict=True)
        keys = [values if len(values) > 1 else values[0] for values in tuples]
        return _find_order(axis, keys, names.n_states, parameter_name, "state")
    return _find_order(axis, names.states, names.n_states, parameter_name, "state")


def _find_row_order(index: Any, names: Names, parameter_name: str) -> Order:
    if names.n_actions is None or (names.n_actions == 1 and index.nlevels == 1):
        return _find_state_order(index, names, parameter_name)
    if index.nlevels != 2:
        return _find_order(index, None, names.n_rows, parameter_name, "(state, action) row")
    states, actions = _list_keys(names.states, names.n_states), names.actions
    pairs = zip(*map(_to_keys, split_pairs(index, states)), strict=True)
    expected = [(s, a) for s in states for a in _list_keys(actions, names.n_actions)]
    return _find_order(list(pairs), expected, names.n_rows, parameter_name, "(state, action) pair")


def _find_order(axis: Any, names: Any, count: int, parameter_name: str, kind: str = "row") -> Order:
    """The position in `axis` of each of `names`."""
    is_positional = _is_default(axis) and len(axis) == count
    if is_positional and names is None:
        return _UNCHANGED
    keys, expected = _to_keys(axis), _list_keys(names, count)
    position_of, known = {key: position for position, key in enumerate(keys)}, set(expected)
    if len(keys) == len(known) == count and position_of.keys() == known:
        return np.fromiter(map(position_of.__getitem__, expected), np.int64, count)
    if is_positional and known.isdisjoint(keys):
        return _UNCHANGED
    mismatches = {
        "repeated": [key for side in (keys, expected) for key, n in Counter(side).items() if n > 1],
        "unknown": [key for key in position_of if key not in known],
        "missing": [key for key in expected if key not in position_of],
    }
    details = "; ".join(
        f"{title}: {format_labels(list(dict.fromkeys(labels)))}"
        for title, labels in mismatches.items()
        if labels
    )
    raise ModelError(
        f"the labels of {parameter_name} do not match the {kind}s ({details}); label each {kind} "
        "once, or pass .to_numpy() to match by position"
    )
