"""The empirical model of logged transitions: each sample is an outcome with a count of 1."""

from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_parallel
from sparse_bellman.models.indexing import Naming, is_missing_state
from sparse_bellman.models.names import format_name
from sparse_bellman.models.outcome_lists import OutcomeLists
from sparse_bellman.models.variables import compute_keys


def convert_samples(
    samples: OutcomeLists, naming: Naming, variable_names: Any
) -> tuple[OutcomeLists, Naming]:
    """Add counts as `probabilities`, and infer the names or the variables of the states."""
    objective = samples.objective
    states, actions, next_states, values, ends = align_parallel(
        states=samples.states,
        actions=samples.actions,
        next_states=samples.next_states,
        **{objective.keyword: objective.values},
        ends=samples.ends,
    )
    if variable_names is None and hasattr(states, "columns"):
        variable_names = list(states.columns)
    if hasattr(states, "columns") and set(states.columns) == set(
        getattr(next_states, "columns", ())
    ):
        next_states = next_states[states.columns]
    states, next_states = _as_states(states, "states"), _as_states(next_states, "next_states")
    if not len(states):
        raise ModelError("states is empty; give at least one sample")
    if states.ndim == 2:
        states, next_states, variables = _index_tuples(states, next_states, variable_names)
        naming = naming._replace(state_variables=variables)
    elif variable_names is not None:
        raise ModelError("variable_names= needs states that are tuples of integers")
    elif states.dtype.kind in "OUT" and naming.state_names is None:
        naming = naming._replace(state_names=_list_names(states, next_states))
    counts, objective = np.ones(len(states)), objective._replace(values=values)
    return OutcomeLists(states, actions, next_states, counts, objective, ends), naming


def _as_states(given: Any, parameter_name: str) -> np.ndarray:
    """A vector of indices or names, or a row of integers for each state."""
    try:
        states = np.asarray(given)
        if states.dtype == object and states.size and isinstance(states.flat[0], tuple):
            states = np.array(states.tolist())
    except ValueError:  # Tuples of several lengths.
        states = np.empty(())
    if states.ndim == 1 or (states.ndim == 2 and states.size and states.dtype.kind in "biu"):
        return states
    raise ModelError(
        f"{parameter_name} must list indices, names, or tuples of integers of one length"
    )


def _list_names(states: np.ndarray, next_states: np.ndarray) -> list[str]:
    """The names in order of appearance."""
    seen = dict.fromkeys(states.tolist()) | dict.fromkeys(next_states.tolist())
    return list(dict.fromkeys(format_name(name) for name in seen if not is_missing_state(name)))


def _index_tuples(
    states: np.ndarray, next_states: np.ndarray, variable_names: Any
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Index the distinct tuples in lexicographic order, and return their columns."""
    width = states.shape[1]
    names = [f"x{index}" for index in range(width)] if variable_names is None else variable_names
    names = list(names)
    if next_states.shape != states.shape or not len(names) == len(set(names)) == width:
        raise ModelError(
            f"states has shape {states.shape}, next_states has shape {next_states.shape}, and the "
            f"variables are {names}; give one shape, and a distinct name for each column"
        )
    columns = np.concatenate([states, next_states], dtype=np.int64).T
    keys, indices = np.unique(compute_keys(list(columns)), return_inverse=True)
    samples = np.empty(len(keys), np.int64)
    samples[indices] = np.arange(len(indices))
    variables = dict(zip(names, (column[samples] for column in columns), strict=True))
    return indices[: len(states)], indices[len(states) :], variables
