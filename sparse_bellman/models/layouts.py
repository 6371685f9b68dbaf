"""Convert the layouts of an MDP's arrays to one row per state and action."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models import alignment
from sparse_bellman.models.alignment import get_axis, infer_names, is_labelled
from sparse_bellman.models.arrays import (
    as_csr,
    as_floats,
    as_matrix,
    check_count,
    get_matrix_shape,
)
from sparse_bellman.models.indexing import Naming, convert_actions, convert_states
from sparse_bellman.models.names import Names
from sparse_bellman.models.selection import RowSelection, select_listed_rows


def read_rows(
    transitions: Any, rewards: Any, state_names: Any, action_names: Any
) -> tuple[Any, Names]:
    """The (S * A, S) matrix in the model's order, and the names."""
    if isinstance(transitions, list | tuple) and not any(map(_is_matrix_object, transitions)):
        transitions = as_floats(transitions, "transitions")
    if isinstance(transitions, list | tuple) or getattr(transitions, "ndim", 2) == 3:
        raise ModelError(
            "transitions has three axes, whose order cannot be guessed; use "
            "MDP.from_dense(..., axes=...) or MDP.from_actions"
        )
    transitions, (n_rows, n_states) = get_matrix_shape(transitions, "transitions")
    if n_rows % n_states:
        raise ModelError(
            f"transitions has shape {(n_rows, n_states)}; give (S * A, S), with row s * A + a for "
            "action a in state s, or list only the available pairs with MDP.from_pairs"
        )
    index, columns = get_axis(transitions, 0), get_axis(transitions, 1)
    states, actions = index if n_rows == n_states else None, None
    if index is not None and index.nlevels == 2 and columns.nlevels == 1:
        states, actions = (level.unique() for level in alignment.split_pairs(index, columns))
    n_actions = n_rows // n_states
    state_names = infer_names(state_names, states, columns, get_axis(rewards, 0), size=n_states)
    action_names = infer_names(action_names, actions, get_axis(rewards, 1), size=n_actions)
    names = Names.from_user_input(n_states, n_actions, state_names, action_names)
    aligned = alignment.align_matrix(transitions, names, "transitions")
    return as_matrix(aligned, "transitions"), names


def read_actions(
    matrices: Any, rewards: Any, state_names: Any, action_names: Any
) -> tuple[sp.csr_array, Names]:
    """The (S * A, S) matrix from one (S, S) matrix per action, and the names."""
    listed = _list_matrices(matrices, "transitions")
    listed[0], (n_states, _) = get_matrix_shape(listed[0], "transitions[0]")
    other_axes = [get_axis(matrix, axis) for matrix in listed for axis in (0, 1)]
    state_names = infer_names(state_names, *other_axes, get_axis(rewards, 0), size=n_states)
    keys = list(matrices) if isinstance(matrices, Mapping) else None
    action_names = infer_names(action_names, keys, get_axis(rewards, 1), size=len(listed))
    names = Names.from_user_input(n_states, len(listed), state_names, action_names)
    return join_actions(listed if keys is None else matrices, names, "transitions"), names


def join_actions(matrices: Any, names: Names, parameter_name: str) -> sp.csr_array:
    """Rows s * A + a from a list or a mapping with one (S, S) matrix per action."""
    if isinstance(matrices, Mapping):
        matrices = alignment.align_actions(matrices, names, parameter_name)
    state_names, n_states = replace(names, n_actions=None, actions=None), names.n_states
    given = []
    for action, matrix in enumerate(_list_matrices(matrices, parameter_name)):
        name = f"{parameter_name}[{action}]"
        given.append(as_matrix(alignment.align_matrix(matrix, state_names, name), name))
        if given[-1].shape != (n_states, n_states):
            raise ModelError(
                f"{parameter_name} has shape {given[-1].shape} for action {action}; give "
                f"({n_states}, {n_states}) for every action"
            )
    parts = [
        as_csr(matrix, names.select_rows(range(action, names.n_rows, len(given))), False)
        for action, matrix in enumerate(given)
    ]
    check_count(sum(part.nnz for part in parts), "transitions")
    stacked = sp.vstack(parts, "csr")
    rows = stacked[np.arange(stacked.shape[0]).reshape(-1, n_states).T.ravel()]
    return _restore_precision(rows, given)


def convert_dense(array: Any, axes: str, parameter_name: str) -> np.ndarray:
    """Rows s * A + a from a 3-D array whose axes are named, as in "action,state,next"."""
    axis_names = [axis.strip() for axis in str(axes).split(",")]
    if sorted(axis_names) != ["action", "next", "state"]:
        raise ModelError(
            f"axes is {axes!r}; name the order, such as 'state,action,next' or 'action,state,next'"
        )
    if isinstance(array, list | tuple) and any(map(is_labelled, array)):
        raise ModelError(
            f"{parameter_name} is a list of DataFrames, whose labels would be lost; use "
            "MDP.from_actions"
        )
    cube = array if isinstance(array, np.ndarray) else as_floats(array, parameter_name)
    order = [axis_names.index(axis) for axis in ("state", "action", "next")]
    if cube.ndim != 3 or cube.shape[order[0]] != cube.shape[order[2]] or cube.size == 0:
        raise ModelError(
            f"{parameter_name} has shape {cube.shape}, which does not fit axes {axes!r}; give "
            "three axes, with state and next of one length"
        )
    return cube.transpose(order).reshape(-1, cube.shape[order[2]])


def read_pairs(
    states: Any, actions: Any, transitions: Any, naming: Naming, copy: bool
) -> tuple[RowSelection, Names]:
    """Distinct pairs. Where the columns of `transitions` have labels, `states` refers to them."""
    (n_rows, n_states) = get_matrix_shape(transitions, "transitions")[1]
    columns = get_axis(transitions, 1)
    state_names = infer_names(naming.state_names, None, columns, size=n_states)
    names = naming._replace(state_names=state_names).build_state_names(n_states, copy)
    is_named = columns is not None and names.states is not None
    if is_named and (indices := alignment.find_indices(states, names.states, n_states)).min() >= 0:
        states = indices
    states = convert_states(states, names, "states")
    actions, names = convert_actions(actions, len(states), names, naming)
    if n_rows != len(states):
        raise ModelError(
            f"transitions has shape {(n_rows, n_states)}; give one row per pair: "
            f"{(len(states), n_states)}"
        )
    return select_listed_rows(states, actions, names), names


def read_available(given: Any, names: Names) -> np.ndarray:
    """The (S, A) mask `available`, with one entry for each row s * A + a."""
    available = np.asarray(alignment.align_table(given, names, "available"))
    if available.shape != (names.n_states, names.n_actions) or available.dtype != bool:
        raise ModelError(
            f"available has shape {available.shape} and type {available.dtype}; give a boolean "
            f"mask of shape {(names.n_states, names.n_actions)}"
        )
    return available.ravel()


def _is_matrix_object(given: Any) -> bool:
    return sp.issparse(given) or is_labelled(given)


def _list_matrices(matrices: Any, parameter_name: str) -> list[Any]:
    if _is_matrix_object(matrices) or not np.iterable(matrices):
        raise ModelError(
            f"{parameter_name} is a single matrix or number; give one matrix for each action"
        )
    listed = list(matrices.values() if isinstance(matrices, Mapping) else matrices)
    if not listed:
        raise ModelError(f"{parameter_name} is empty; give one matrix for each action")
    return listed


def _restore_precision(matrix: sp.csr_array, given: Sequence[Any]) -> sp.csr_array:
    # The input's precision decides which row deficits count as rounding.
    is_float32 = all(part.dtype == np.float32 for part in given)
    return matrix.astype(np.float32) if is_float32 else matrix
