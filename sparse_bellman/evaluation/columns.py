"""The columns of a result as a table, which DataFrames and CSV files share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# Converts indices of states or actions, and their names or None, to the cells of a column.
type IndexFormatter = Callable[[np.ndarray, Any], Any]


def build_columns(
    arrays: Mapping[str, np.ndarray],
    state_names: Any,
    action_names: Any,
    state_variables: Mapping[str, np.ndarray],
    format_indices: IndexFormatter,
) -> dict[str, Any]:
    """The state, its variables, and then `arrays`, of shape (S,) or (S, k), by heading.

    The array "policy" holds action indices. A variable that is named like another column gets the
    prefix "state_".
    """
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        if array.ndim == 2:
            width = array.shape[1]
            is_named = action_names is not None and len(set(action_names)) == width
            titles = action_names if is_named else range(width)
            columns |= {f"{name}_{title}": array[:, index] for index, title in enumerate(titles)}
        else:
            columns[name] = format_indices(array, action_names) if name == "policy" else array
    states = np.arange(len(next(iter(arrays.values()))))
    leading = {"state": format_indices(states, state_names)}
    for name, variable in state_variables.items():
        while name in leading or name in columns:
            name = f"state_{name}"
        leading[name] = variable
    return leading | columns
