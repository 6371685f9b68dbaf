"""Reachability and components against the transitive closure."""

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit
from sparse_bellman.graph.components import find_closed_classes, find_strong_components
from sparse_bellman.graph.reachability import (
    compute_prob01,
    find_backward_reachable,
    find_forward_reachable,
)

N_STATES = 120


@pytest.fixture(autouse=True, params=[0, jit.SCIPY_ENTRIES], ids=["kernels", "scipy"])
def select_search(request, monkeypatch):
    monkeypatch.setattr(jit, "SCIPY_ENTRIES", request.param)


def generate_graphs():
    """Yield shuffled graphs with short edges, on which sweeps alone do not finish."""
    for seed in range(30):
        rng = np.random.default_rng(seed)
        states = np.arange(N_STATES)[:, None]
        offsets = rng.integers(-6, 5, (N_STATES, 1 + seed % 3)) if seed % 5 else 1
        adjacency = np.zeros((N_STATES, N_STATES), bool)
        adjacency[states, (states + offsets).clip(0, N_STATES - 1)] = True
        order = rng.permutation(N_STATES)
        adjacency = adjacency[order][:, order]
        yield rng, adjacency, sp.csr_array(adjacency / adjacency.sum(axis=1, keepdims=True))


def compute_closure(adjacency):
    closure = adjacency | np.eye(len(adjacency), dtype=bool)
    for state in range(len(closure)):
        closure |= np.outer(closure[:, state], closure[state])
    return closure


def test_reachable_states_match_the_transitive_closure():
    for rng, adjacency, matrix in generate_graphs():
        states, excluded = rng.random(N_STATES) < 0.02, rng.random(N_STATES) < 0.1
        closure = compute_closure(adjacency)
        assert (find_forward_reachable(matrix, states) == closure[states].any(axis=0)).all()
        assert (find_backward_reachable(matrix, states) == closure[:, states].any(axis=1)).all()
        expected = compute_closure(adjacency & ~excluded[:, None])[:, states].any(axis=1)
        assert (find_backward_reachable(matrix, states, excluded) == expected).all()


def test_components_match_the_transitive_closure():
    for rng, adjacency, matrix in generate_graphs():
        can_exit, closure = rng.random(N_STATES) < 0.1, compute_closure(adjacency)
        is_closed = (closure <= closure.T).all(axis=1) & ~closure[:, can_exit].any(axis=1)
        labels, is_open = find_strong_components(matrix, can_exit)
        assert ((labels[:, None] == labels) == (closure & closure.T)).all()
        assert (is_open[labels] != is_closed).all()
        assert (find_closed_classes(matrix, can_exit) == np.where(is_closed, labels, -1)).all()


@pytest.mark.parametrize("exit_fraction", [0, 0.1])
def test_closed_classes_match_the_transitive_closure(exit_fraction):
    for rng, adjacency, matrix in generate_graphs():
        can_exit, closure = rng.random(N_STATES) < exit_fraction, compute_closure(adjacency)
        is_closed = (closure <= closure.T).all(axis=1) & ~closure[:, can_exit].any(axis=1)
        labels = find_closed_classes(matrix, can_exit)
        assert ((labels >= 0) == is_closed).all()
        assert ((labels[:, None] == labels) == closure)[is_closed].all()


def test_prob01_of_a_chain_with_an_exit_and_an_absorbing_state():
    rows = [
        [0, 1, 0, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 0.5, 0, 0, 0],
        [0.5, 0, 0.5, 0, 0],
    ]
    states = np.arange(5)
    is_zero, is_one = compute_prob01(sp.csr_array(rows), states == 1, can_exit=states == 3)
    assert (states[is_zero].tolist(), states[is_one].tolist()) == ([2], [0, 1])
