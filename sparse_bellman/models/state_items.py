"""Resolve the items of a set of states: numbers, names, labels, cells, tuples and expressions."""

import re
from collections.abc import Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.expressions import evaluate_expression, has_operators
from sparse_bellman.models.names import Names, format_labels, format_name, validate_indices
from sparse_bellman.models.variables import select_by_tuples

Labels = Mapping[str, np.ndarray]

# Up to this many names, a vectorised comparison for each is faster than hashing every state.
_MAX_COMPARISONS = 8
_INTEGERS = (Integral, np.bool_)
_TUPLE_TEXT = re.compile(r"-?[0-9]{1,18}( *, *-?[0-9]{1,18})+|-?[0-9]{1,18} *,")


def is_number_type(item_type: type) -> bool:
    return issubclass(item_type, (int, float, np.number, np.bool_))


def has_only_integers(items: Any) -> bool:
    return all(isinstance(item, Integral) and not isinstance(item, bool) for item in items)


def is_binary(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf" and bool(((array == 0) | (array == 1)).all())


def is_cell(item: Any, names: Names) -> bool:
    is_pair = isinstance(item, tuple | list | np.ndarray) and len(item) == 2
    return names.grid is not None and is_pair and has_only_integers(item)


def is_variable_tuple(item: Any, names: Names) -> bool:
    is_sequence = isinstance(item, tuple | list | np.ndarray) and len(item) > 0
    has_variables = names.grid is None and bool(names.variables)  # On a grid, a tuple is a cell.
    return has_variables and is_sequence and all(isinstance(value, _INTEGERS) for value in item)


def _match_names(keys: Set[str], names: Names) -> tuple[np.ndarray, set[str]]:
    """The mask of the states that have one of these names, and the names that were found."""
    mask = np.zeros(names.n_states, bool)
    if names.states is None:
        return mask, set()
    if len(keys) <= _MAX_COMPARISONS:
        for key in keys:
            mask |= names.states == key
    else:
        mask = np.fromiter(map(keys.__contains__, names.states.tolist()), bool, len(mask))
    return mask, set(names.states[mask].tolist())


def resolve_numbers(numbers: np.ndarray, names: Names, parameter_name: str) -> np.ndarray:
    """Numbers are all indices or all names. Where both readings apply, they must agree."""
    by_index = np.zeros(names.n_states, bool)
    if names.states is not None:
        keys = {str(number).removesuffix(".0") for number in numbers.tolist()}
        by_name, found = _match_names(keys | {f"{key}.0" for key in keys}, names)
        are_names = keys == {name.removesuffix(".0") for name in found}
        are_indices = (
            numbers.dtype.kind != "f" and ((numbers >= 0) & (numbers < len(by_name))).all()
        )
        if are_indices:
            by_index[numbers] = True
        elif are_names:
            return by_name
        if are_indices and (by_name & ~by_index).any():
            state = int(np.argmax(by_name & ~by_index))
            name = names.states.item(state)
            raise ModelError(
                f"{parameter_name} has {name}, which is the name of the state at index {state} and "
                f"the index of another; give names as strings ({name!r}), or a boolean mask"
            )
    by_index[validate_indices(numbers, names.n_states, parameter_name)] = True
    return by_index


def resolve_items(
    items: list[Any], names: Names, labels: Labels, parameter_name: str, is_operand: bool = False
) -> np.ndarray:
    """The union of labels, names, cells, tuples, expressions and numbers."""
    numbers, states, tuples = [], [], []
    keys: dict[str, None] = {}  # An ordered set.
    for item in items:
        if is_number_type(type(item)):
            numbers.append(item)
        elif names.grid is not None and is_cell(item, names):
            states.append(names.grid.state_at(item[0], item[1], f"{parameter_name}: the cell"))
        elif is_variable_tuple(item, names):
            tuples.append(item)
        else:
            keys[format_name(item)] = None
    mask, found = _match_names(keys.keys(), names)
    mask[states] = True
    if tuples:
        mask |= select_by_tuples(tuples, names, parameter_name)
    for key in keys.keys() & labels.keys():
        if key in found and not np.array_equal(labels[key], names.states == key):
            raise ModelError(
                f"{parameter_name}: {key!r} is both a label and the name of a state, and they "
                "differ; rename one, or give a mask"
            )
        mask |= labels[key]
    if others := [key for key in keys if key not in found and key not in labels]:
        mask |= _parse_texts(others, names, labels, parameter_name, is_operand)
    return mask | resolve_numbers(np.array(numbers), names, parameter_name) if numbers else mask


def _parse_texts(
    texts: list[str], names: Names, labels: Labels, parameter_name: str, is_operand: bool
) -> np.ndarray:
    """The union of texts that are no names: indices, cells, tuples, variables and expressions.

    If any name is a number, no text is an index. The operand of an expression is no expression.
    """

    def resolve_name(name: str) -> np.ndarray:
        return resolve_items([name], names, labels, parameter_name, is_operand=True)

    allows_indices = names.states is None or not np.strings.isdecimal(names.states).any()
    mask = np.zeros(names.n_states, bool)
    for text in texts:
        if names.grid is not None and (cell := re.fullmatch(r"(\d{1,12}), *(\d{1,12})", text)):
            mask[names.grid.state_at(int(cell[1]), int(cell[2]))] = True
        elif allows_indices and re.fullmatch(r"\d{1,12}", text) and int(text) < names.n_states:
            mask[int(text)] = True
        elif names.variables and _TUPLE_TEXT.fullmatch(text):
            values = [int(part) for part in text.split(",") if part]
            mask |= select_by_tuples([values], names, parameter_name)
        elif text in names.variables and is_binary(names.variables[text]):
            mask |= names.variables[text] == 1
        elif is_operand and text in ("true", "false"):
            mask |= text == "true"
        elif not is_operand and has_operators(text) and not _is_unknown_tuple_name(text, names):
            mask |= evaluate_expression(text, resolve_name, names.variables, parameter_name)
        else:
            raise _create_unknown_name_error(text, names, labels, parameter_name)
    return mask


def _is_unknown_tuple_name(text: str, names: Names) -> bool:
    is_tuple = re.fullmatch(r"\([^&|!<>=,]*,[^&|!<>=]*\)", text) is not None
    return is_tuple and names.grid is None and not names.variables


def _create_unknown_name_error(
    text: str, names: Names, labels: Labels, parameter_name: str
) -> ModelError:
    if text in names.variables:
        return ModelError(
            f"{parameter_name}: the variable {text!r} has values other than 0 and 1; compare it, "
            f"as in '{text} > 0'"
        )
    first, last = (names.describe_state(state) for state in (0, names.n_states - 1))
    return ModelError(
        f"{parameter_name}: {text!r} is no label or state; the labels are "
        f"{format_labels(list(labels)) or 'none'}, and the states go from "
        f"{first.removeprefix('state ')} to {last.removeprefix('state ')}"
    )
