"""Strongly connected components, and the closed classes among them."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit
from sparse_bellman.graph.ordering import find_ball
from sparse_bellman.graph.reachability import find_backward_reachable

_ROOT_SEARCH_SIZE = 100  # A state some steps from the first is likelier to be recurrent.


class StrongComponents(NamedTuple):
    labels: np.ndarray  # The component of each state.
    is_open: np.ndarray  # For each component, whether an edge or an exit leaves it.


def compute_component_labels(matrix: sp.csr_array) -> tuple[int, np.ndarray]:
    """Return the number of strongly connected components, and the component of each state."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(matrix, connection="strong")


def find_strong_components(matrix: sp.csr_array, can_exit: np.ndarray) -> StrongComponents:
    """Return the components of a chain whose episode can end in the states of mask `can_exit`."""
    component_count, labels = compute_component_labels(matrix)
    is_open = np.zeros(component_count, bool)
    is_open[labels[can_exit]] = True
    source_labels = np.repeat(labels, matrix.indptr[1:] - matrix.indptr[:-1])
    is_open[source_labels[source_labels != labels.take(matrix.indices)]] = True
    return StrongComponents(labels, is_open)


def find_closed_classes(matrix: sp.csr_array, can_exit: np.ndarray) -> np.ndarray:
    """Return the label of each state's closed class, or -1 for a transient state."""
    # A search or two is several times faster than the decomposition, and usually decides.
    if matrix.nnz > jit.SCIPY_ENTRIES:
        labels, is_target = np.full(len(can_exit), -1, np.int8), can_exit
        if not can_exit.any():  # If all states reach one root, it is in the only class.
            root = int(find_ball(matrix, 0, _ROOT_SEARCH_SIZE).vertices[-1])
            is_target = np.arange(len(labels)) == root
            labels[find_ball(matrix, root, len(labels)).vertices] = 0
        if find_backward_reachable(matrix, is_target).all():
            return labels
    labels, is_open = find_strong_components(matrix, can_exit)
    return np.where(is_open.take(labels), -1, labels)
