"""Breadth-first and topological orders, and colorings, against SciPy and their definitions."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph

from sparse_bellman.bench.families import build_tandem_queues, build_transition_matrix
from sparse_bellman.graph.coloring import MAX_COLORS, compute_greedy_coloring, compute_two_coloring
from sparse_bellman.graph.ordering import compute_bfs_ordering, find_ball
from sparse_bellman.graph.topological import sort_strong_components, sort_topologically


def generate_graph(seed, size=200):
    rng = np.random.default_rng(seed)
    successors = (np.arange(size)[:, None] + rng.integers(-6, 5, (size, 1 + seed % 3))).clip(
        0, size - 1
    )
    order = rng.permutation(size)
    return sp.csr_array(build_transition_matrix(successors, 1.0)[order][:, order])


@pytest.mark.parametrize("seed", range(6))
def test_ball_holds_the_nearest_vertices(seed):
    graph = generate_graph(seed)
    expected = csgraph.shortest_path(graph, unweighted=True, indices=3)
    vertices, distances, _ = find_ball(graph, 3, 20)
    assert (
        distances.tolist()
        == expected[vertices].tolist()
        == sorted(expected[expected < np.inf])[:20]
    )
    assert sorted(compute_bfs_ordering(graph)) == list(range(200))


@pytest.mark.parametrize(("length", "expected"), [(2, 2), (7, 7), (30, 0)])
def test_girth_of_a_lazy_cycle(length, expected):
    vertices = np.arange(length)
    graph = build_transition_matrix(np.column_stack([vertices, (vertices + 1) % length]), 0.5)
    assert find_ball(graph, 0, 20).girth == expected


@pytest.mark.parametrize("seed", range(9))
def test_components_come_successors_first(seed):
    graph = generate_graph(seed)
    order, is_component_end = sort_strong_components(graph, 200)
    count, labels = csgraph.connected_components(graph, connection="strong")
    indices = np.empty(200, int)
    indices[order] = np.cumsum(is_component_end) - is_component_end
    assert len(set(zip(indices, labels, strict=True))) == count == is_component_end.sum()
    sources, targets = graph.nonzero()
    assert (indices[sources] >= indices[targets]).all()
    assert (sort_topologically(graph) is None) == (count < 200)


def test_topological_order_ignores_self_loops():
    rng = np.random.default_rng(0)
    graph = build_transition_matrix(rng.integers(np.arange(200)[:, None] + [1, 1, 1]), 1.0)[::-1][
        :, ::-1
    ]
    indices, (sources, targets) = np.argsort(sort_topologically(graph)), graph.nonzero()
    assert (indices[sources] >= indices[targets]).all()


@pytest.mark.parametrize("degree", [2, 200])
def test_greedy_coloring_is_proper_below_the_last_color(degree):
    graph = build_transition_matrix(np.random.default_rng(0).integers(300, size=(300, degree)), 1.0)
    colors, (sources, targets) = compute_greedy_coloring(graph), graph.nonzero()
    is_checked = (sources != targets) & (colors[sources] < MAX_COLORS - 1)
    assert is_checked.any() and (colors[sources] != colors[targets])[is_checked].all()


def test_two_coloring_follows_parity_where_its_search_is_cut_short(force_large_model_paths):
    """Most states of a block cannot return to its first one. Each event changes the parity."""
    graph = build_tandem_queues(60**3, None, 0.9).transitions
    is_red, (sources, targets) = compute_two_coloring(graph), graph.nonzero()
    assert np.mean((is_red[sources] == is_red[targets]) & (sources != targets)) < 0.03
