"""The one reading of a set of states, of numbers per state, and of a start distribution."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_states, is_labelled
from sparse_bellman.models.arrays import as_floats
from sparse_bellman.models.names import Names
from sparse_bellman.models.row_sums import FULL_ROW_TOLERANCE, remove_negative_rounding
from sparse_bellman.models.state_items import (
    Labels,
    has_only_integers,
    is_binary,
    is_cell,
    is_number_type,
    is_variable_tuple,
    resolve_items,
    resolve_numbers,
)
from sparse_bellman.models.variables import select_by_tuples, select_by_values


def build_state_mask(states: Any, names: Names, labels: Labels, parameter_name: str) -> np.ndarray:
    """A new boolean mask of shape (S,), in O(S + k) for k states. See `Model.state_mask`."""
    if isinstance(states, Mapping):
        if names.variables and states:
            return select_by_values(states, names, parameter_name)
        raise ModelError(f"{parameter_name} is a mapping; give a list of states or a mask")
    if is_labelled(states):
        is_mask = is_binary(states.to_numpy()) and len(states) == names.n_states
        if is_mask or states.dtypes is np.dtype(bool):
            states = align_states(states, names, parameter_name)
    elif not np.iterable(states) or isinstance(states, str) or _is_one_state(states, names):
        states = [states]
    elif isinstance(states, tuple) and len(states) == 2 and has_only_integers(states):
        raise ModelError(
            f"{parameter_name} is {states}, which looks like a (row, column) cell, but the model "
            f"has no grid; give the cell's state index, or the list {list(states)} for two states"
        )
    is_ordered = not isinstance(states, Set | range)
    items = states if hasattr(states, "__array__") else list(states)
    if isinstance(items, list) and not all(map(is_number_type, set(map(type, items)))):
        return resolve_items(items, names, labels, parameter_name)
    array = np.asarray(items)
    if array.dtype.kind not in "biuf":
        if isinstance(items, list):
            raise ModelError(f"{parameter_name} has a number that is no index; use integers from 0")
        return build_state_mask(array.tolist(), names, labels, parameter_name)
    if array.ndim > 1:
        return _read_cells(array, names, parameter_name)
    if array.dtype == bool or (is_ordered and _is_numeric_mask(array, names, parameter_name)):
        if array.shape != (names.n_states,):
            raise ModelError(
                f"{parameter_name} is a mask of shape {array.shape}; give one entry for each of "
                f"the {names.n_states} states"
            )
        return array.astype(bool)
    return resolve_numbers(array, names, parameter_name)


def validate_state_values(
    given: Any, names: Names, parameter_name: str, copy: bool = True, allow_infinite: bool = False
) -> np.ndarray:
    """Float64 numbers of shape (S,) or (S, k). See `Model.validate_state_values`."""
    values = as_floats(align_states(given, names, parameter_name), parameter_name, copy)
    if values.ndim == 0:
        values = np.full(names.n_states, values)
    if values.ndim > 2 or len(values) != names.n_states or values.size == 0:
        raise ModelError(
            f"{parameter_name} has shape {values.shape}; give one number for each state: shape "
            f"({names.n_states},), or ({names.n_states}, k) for k columns"
        )
    if not allow_infinite and not np.isfinite(values).all():
        first = tuple(np.argwhere(~np.isfinite(values))[0])
        raise ModelError(
            f"{parameter_name} has {values[first]} at {names.describe_state(first[0])}; use finite "
            "numbers"
        )
    return values


def build_start_distribution(start: Any, names: Names, labels: Labels) -> np.ndarray:
    """Probabilities of shape (S,). See `Model.build_start_distribution`."""
    if isinstance(start, str) and start == "uniform":
        return np.full(names.n_states, 1 / names.n_states)
    if not _is_distribution(start, names):
        mask = build_state_mask(start, names, labels, "start")
        if not mask.any():
            raise ModelError("start has no states; give at least one")
        return mask / np.count_nonzero(mask)
    given = np.asarray(align_states(start, names, "start"))
    if names.grid is not None and given.shape == names.grid.is_state.shape:
        given = given[names.grid.is_state]
    probabilities = validate_state_values(given.ravel(), names, "start")
    probabilities = remove_negative_rounding(probabilities, given.dtype)
    total = probabilities.sum()
    if probabilities.min() < 0 or abs(total - 1) > FULL_ROW_TOLERANCE:
        raise ModelError(
            f"start sums to {total:.10g}, and its smallest entry is {probabilities.min():g}; "
            "give probabilities that sum to 1"
        )
    return probabilities / total


def _is_distribution(start: Any, names: Names) -> bool:
    if isinstance(start, tuple) and is_variable_tuple(start, names):
        return False
    try:
        given = np.asarray(start)
    except ValueError:  # Cells mixed with other states.
        return False
    if given.dtype.kind in "iu" and given.shape == (names.n_states,):
        # Counts per state are no list of states: they repeat, or they carry labels.
        has_repeats = len(np.unique(given)) < len(given)
        return not is_binary(given) and (has_repeats or is_labelled(start))
    return given.dtype.kind == "f" and given.ndim > 0


def _is_one_state(states: Any, names: Names) -> bool:
    """Whether `states` is a tuple that stands for one state: a cell, variables, or a name."""
    if not isinstance(states, tuple):
        return False
    if is_variable_tuple(states, names):
        return True
    if names.states is None:
        return is_cell(states, names)
    has_tuple_names = names.states.item(0).startswith("(")
    return has_tuple_names and not all(isinstance(item, tuple) for item in states)


def _is_numeric_mask(array: np.ndarray, names: Names, parameter_name: str) -> bool:
    """Whether zeros and ones are a mask. A list of indices has no reason to repeat them."""
    if not is_binary(array):
        return False
    has_repeats = len(array) > 2 or (len(array) == 2 and array[0] == array[1])
    if len(array) == names.n_states == 2 and not has_repeats and array.dtype.kind != "f":
        raise ModelError(
            f"{parameter_name} is {array.tolist()}, which could be a mask or two states; give "
            "booleans for a mask, floats for a distribution, or the set {0, 1} for both states"
        )
    return has_repeats or (len(array) == names.n_states and bool(array.any()))


def _read_cells(array: np.ndarray, names: Names, parameter_name: str) -> np.ndarray:
    """A mask in the shape of the grid, or a cell or the variables of a state in each row."""
    if names.grid is None and names.variables and array.dtype.kind in "iu" and array.size:
        return select_by_tuples(array, names, parameter_name)
    if names.grid is not None:
        is_pairs = array.dtype.kind in "iu" and array.shape[1:] == (2,)
        is_mask = array.shape == names.grid.is_state.shape and is_binary(array)
        if is_mask and not is_pairs:
            return array[names.grid.is_state].astype(bool)
        if is_pairs and not is_mask:
            return resolve_items(array.tolist(), names, {}, parameter_name)
    raise ModelError(
        f"{parameter_name} has shape {array.shape}; give a list of states, or a boolean mask of "
        f"shape ({names.n_states},)"
    )
