"""The downwind ordering, against the parents from which a graph was built."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from sparse_bellman.bench.families import build_transition_matrix
from sparse_bellman.graph.downwind import compute_downwind_ordering

N = 600
PARENTS = {
    "random": lambda rng: rng.integers(N, size=N),
    "only cycles": lambda rng: rng.permutation(N),
    "only roots": lambda rng: np.arange(N),
    "star": lambda rng: np.full(N, 7),
    "path": lambda rng: np.minimum(np.arange(N) + 1, N - 1),
    "deep tree": lambda rng: np.maximum(np.arange(N) - rng.integers(1, 6, N), 0),
    "one vertex": lambda rng: np.zeros(1, int),
}


def build_graph(parents, rng):
    """A vertex that is not its own parent also has a light edge to a random one."""
    vertices = np.arange(len(parents))
    others = np.where(parents == vertices, vertices, rng.permutation(vertices))
    return build_transition_matrix(np.column_stack([parents, others]), [0.9, 0.1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", PARENTS)
def test_order_is_a_preorder_that_cuts_each_cycle_once(kind, seed, force_large_model_paths):
    rng = np.random.default_rng(seed)
    parents = PARENTS[kind](rng)
    order, path, root_count = compute_downwind_ordering(build_graph(parents, rng)), [], 0
    assert sorted(order) == list(range(len(parents)))
    for vertex in order.tolist():
        while path and path[-1] != parents[vertex]:
            path.pop()
        root_count += not path
        path.append(vertex)
    assert root_count == connected_components(build_transition_matrix(parents[:, None], 1))[0]
