"""Reachability in the graph of a Markov chain. Sets of states are boolean masks."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit
from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.backends.cpu.csr import clear_rows
from sparse_bellman.graph.csr import transpose_pattern
from sparse_bellman.graph.reachability_kernels import CLOSED, mark_by_search, mark_by_sweeps


class Prob01(NamedTuple):
    """Masks of the states that reach the targets with probability 0, and with probability 1."""

    is_zero: np.ndarray
    is_one: np.ndarray


def find_forward_reachable(matrix: sp.csr_array, sources: np.ndarray) -> np.ndarray:
    """Return the `sources` and the states that they can reach."""
    if not sources.any():
        return np.zeros_like(sources)
    from scipy.sparse.csgraph import breadth_first_order

    # One extra root state has an edge to each source. The weights are a zero-stride view.
    n_states = matrix.shape[0]
    indices = np.concatenate([matrix.indices, np.flatnonzero(sources)], dtype=np.int32)
    indptr = np.append(matrix.indptr, np.int32(len(indices)))
    weights = np.broadcast_to(1.0, len(indices))
    rooted_graph = sp.csr_array((weights, indices, indptr), shape=(n_states + 1,) * 2)
    return breadth_first_order(rooted_graph, n_states)[1][:n_states] >= 0


def find_backward_reachable(
    matrix: sp.csr_array, targets: np.ndarray, excluded_states: np.ndarray | None = None
) -> np.ndarray:
    """Return the `targets` and the states that can reach one on a path without `excluded_states`.

    A target that is also excluded counts as a target.
    """
    if not targets.any():
        return targets.copy()
    if matrix.nnz <= jit.SCIPY_ENTRIES:
        if excluded_states is not None:
            matrix = clear_rows(matrix, excluded_states)
        return find_forward_reachable(transpose_pattern(matrix), targets)
    csr, is_marked = as_csr_arrays(matrix), targets.copy()
    is_candidate = ~(targets if excluded_states is None else targets | excluded_states)
    if not mark_by_sweeps(csr, is_marked, np.flatnonzero(is_candidate)):
        component_stack = np.empty(len(targets), np.uint32)
        call_stack = np.empty((len(targets), 2), np.uint32)
        mark_by_search(csr, is_marked, ~is_candidate * CLOSED, component_stack, call_stack)
    return is_marked


def compute_prob01(
    matrix: sp.csr_array,
    targets: np.ndarray,
    can_exit: np.ndarray,
    avoided_states: np.ndarray | None = None,
) -> Prob01:
    """Return Prob0 and Prob1 of a chain whose episode can end in the states of `can_exit`.

    Baier and Katoen, Principles of Model Checking, section 10.1.
    """
    is_zero = ~find_backward_reachable(matrix, targets, avoided_states)
    can_fail = is_zero | (can_exit & ~targets)
    return Prob01(is_zero, ~find_backward_reachable(matrix, can_fail, excluded_states=targets))
