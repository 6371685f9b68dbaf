"""State spaces as integer arrays of shape (S, variables), in lexicographic order."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.bench.families import build_transition_matrix


def find_size_parameter(count_states: Callable[[int], int], n_states: int) -> int:
    """Return the size >= 2 at which the increasing `count_states` is closest to `n_states`."""
    return next(
        size for size in count(2) if count_states(size) * count_states(size + 1) >= n_states**2
    )


def enumerate_grid(*shape: int) -> np.ndarray:
    """Return every index of an array of `shape`."""
    return np.indices(shape, np.int32).reshape(len(shape), -1).T


def enumerate_simplex(n_variables: int, max_sum: int) -> np.ndarray:
    """Return the vectors of `n_variables` nonnegative integers whose sum is at most `max_sum`."""
    states = np.zeros((1, 0), np.int32)
    for _ in range(n_variables):
        rows, values = np.nonzero(states.sum(axis=1)[:, None] + np.arange(max_sum + 1) <= max_sum)
        states = np.column_stack([states[rows], values.astype(np.int32)])
    return states


def build_event_matrix(states: np.ndarray, events: Iterable[tuple[Any, Any]]) -> sp.csr_array:
    """Return the matrix of `events`, each a pair (successors like `states`, weights (S,)).

    Successors of weight 0 are ignored. Any other must be a row of `states`.
    """
    shape = tuple(states.max(axis=0) + 1)
    keys = np.ravel_multi_index(tuple(states.T), shape)
    columns, weights = [], []
    for successors, weight in events:
        weights.append(np.broadcast_to(weight, len(states)))
        successors = np.where(weights[-1][:, None] > 0, successors, states)
        successor_keys = np.ravel_multi_index(tuple(successors.T), shape)
        columns.append(np.searchsorted(keys, successor_keys).astype(np.int32))
        if not np.array_equal(keys.take(columns[-1], mode="clip"), successor_keys):
            raise ValueError(f"event {len(columns) - 1} has a successor that is not in states")
    return build_transition_matrix(np.column_stack(columns), np.column_stack(weights))


def uniformize_rates(rates: sp.csr_array) -> sp.csr_array:
    """Return the chain uniformized at the maximum row sum of `rates`."""
    exit_rates = rates.sum(axis=1)
    self_loops = sp.diags_array(exit_rates.max() - exit_rates, format="csr")
    return (rates + self_loops) / exit_rates.max()
