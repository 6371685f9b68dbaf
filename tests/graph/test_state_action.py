"""Qualitative MDP analysis against the enumeration of policies and of sets of rows."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit
from sparse_bellman.graph import state_action
from sparse_bellman.graph.state_action import StateActionGraph
from tests.graph.test_reachability import compute_closure

STATE_INDPTR = np.array([0, 2, 3, 6, 8, 9], np.int32)
N_ROWS, N_STATES = 9, 5


@pytest.fixture(autouse=True, params=[0, jit.INTERPRETED_ENTRIES], ids=["compiled", "interpreted"])
def select_implementation(request, monkeypatch):
    monkeypatch.setattr(jit, "INTERPRETED_ENTRIES", request.param)


def generate_graphs():
    rng = np.random.default_rng(0)
    for _ in range(40):
        adjacency = rng.random((N_ROWS, N_STATES)) < 0.1
        adjacency[np.arange(N_ROWS), rng.integers(N_STATES, size=N_ROWS)] = True
        matrix = sp.csr_array(adjacency / adjacency.sum(axis=1, keepdims=True))
        yield rng, adjacency, StateActionGraph(matrix, STATE_INDPTR)


def find_winning_states(adjacency, policy, goal_rows, allowed):
    """Return the states from which `policy` can take a goal row, and those where it surely does."""
    is_valid = (policy >= 0) & allowed[policy]
    closure = compute_closure(adjacency[policy] & is_valid[:, None])
    can_win = closure[:, is_valid & goal_rows[policy]].any(axis=1)
    return can_win, ~closure[:, ~can_win].any(axis=1)


def test_attractor_policies_win_wherever_any_policy_does():
    policies = np.array(
        list(product(*map(range, STATE_INDPTR[:-1], STATE_INDPTR[1:], strict=True)))
    )
    for rng, adjacency, graph in generate_graphs():
        allowed = rng.random(N_ROWS) < 0.9
        objective = allowed & (rng.random(N_ROWS) < 0.2), allowed
        expected = np.any([find_winning_states(adjacency, p, *objective) for p in policies], axis=0)
        methods = graph.compute_attractor_policy, graph.compute_almost_sure_policy
        for index, compute_policy in enumerate(methods):
            policy = compute_policy(*objective)
            assert ((policy >= 0) == expected[index]).all()
            assert (
                find_winning_states(adjacency, policy, *objective)[index] == (policy >= 0)
            ).all()


def test_end_components_are_the_union_of_all_closed_connected_sets_of_rows():
    for _, adjacency, graph in generate_graphs():
        membership = graph.row_states == np.arange(N_STATES)[:, None]
        expected = np.zeros(N_ROWS, bool)
        for rows in map(np.array, product([False, True], repeat=N_ROWS)):
            states = membership @ rows
            if not adjacency[rows][:, ~states].any():
                closure = compute_closure((membership & rows) @ adjacency)
                expected |= rows & closure[states][:, states].all()
        rows, labels = graph.find_end_components(np.ones(N_ROWS, bool))
        assert (rows == expected).all()
        closure = compute_closure((membership & rows) @ adjacency)
        assert ((labels[:, None] == labels) == closure).all()


def test_local_searches_agree_with_the_plain_fixed_points(monkeypatch):
    """On a path whose rows have near successors, removals cascade over many rounds."""
    rng, n_states = np.random.default_rng(0), 60
    for _ in range(15):
        rows = np.arange(3 * n_states).repeat(rng.integers(1, 4, 3 * n_states))
        successors = (rows // 3 + rng.integers(-1, 2, len(rows))).clip(0, n_states - 1)
        matrix = sp.csr_array((np.ones(len(rows)), (rows, successors)), (3 * n_states, n_states))
        graph = StateActionGraph(matrix, np.arange(0, 3 * n_states + 1, 3, dtype=np.int32))
        allowed, goal_rows = rng.random((2, 3 * n_states)) < [[0.9], [0.02]]
        results = []
        for round_count in (np.inf, 0):
            monkeypatch.setattr(state_action, "_ROUNDS_WITHOUT_LOCAL_SEARCH", round_count)
            almost_sure_rows = graph.find_almost_sure_rows(goal_rows, allowed)
            results.append([almost_sure_rows, graph.find_end_components(allowed).rows])
        assert np.array_equal(*results)
