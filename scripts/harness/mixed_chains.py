"""Seeded chains that join parts of different structure, with weights over many decades."""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.spatial import KDTree

from sparse_bellman.bench.families import Workload, find_neighbors

type Edges = tuple[np.ndarray, np.ndarray]

GAMMAS = 0.9, 0.99, 0.999, 0.9999, 1 - 1e-5, 1 - 1e-6
DECADES = 0, 1, 2, 4, 8


def list_edges(successors: np.ndarray) -> Edges:
    return np.arange(len(successors)).repeat(successors.shape[1]), successors.ravel()


def generate_grid(size: int, rng: Generator) -> Edges:
    dimensions = rng.choice([2, 2, 3])
    return list_edges(find_neighbors(np.ones([int(size ** (1 / dimensions))] * dimensions, bool)))


def generate_expander(size: int, rng: Generator) -> Edges:
    return list_edges(rng.integers(size, size=(size, rng.integers(2, 6))))


def generate_ring(size: int, rng: Generator) -> Edges:
    steps = [[1], [1, -1], [1, 2, -1]][rng.integers(3)]
    return list_edges((np.arange(size)[:, None] + steps) % size)


def generate_tree(size: int, rng: Generator) -> Edges:
    children = np.arange(1, size)
    parents = rng.integers(children) if rng.random() < 0.5 else (children - 1) // 2
    return np.r_[children, parents], np.r_[parents, children]


def generate_hubs(size: int, rng: Generator) -> Edges:
    states = np.arange(size)
    hubs = rng.integers(rng.choice([1, 5, 50]), size=size)
    return np.r_[states, hubs, states], np.r_[hubs, states, (states + 1) % size]


def generate_layers(size: int, rng: Generator) -> Edges:
    width = min(int(rng.choice([10, 100, 1000])), size)
    next_layers = np.arange(size)[:, None] // width * width + width
    return list_edges((next_layers + rng.integers(width, size=(size, 3))) % size)


def generate_blocks(size: int, rng: Generator) -> Edges:
    """Random blocks, each with a few edges that leave it."""
    width = min(int(rng.choice([20, 200, 2000])), size)
    inside = np.arange(size)[:, None] // width * width + rng.integers(width, size=(size, 4))
    sources, targets = list_edges(inside % size)
    bridges = rng.integers(size, size=(2, 2 * size // width))
    return np.r_[sources, bridges[0]], np.r_[targets, bridges[1]]


PARTS = {
    "grid": generate_grid,
    "expander": generate_expander,
    "ring": generate_ring,
    "tree": generate_tree,
    "hubs": generate_hubs,
    "layers": generate_layers,
    "blocks": generate_blocks,
}


def generate_mixed_chain(seed: int, max_states: int = 200_000) -> tuple[str, Workload]:
    """A description and a chain of one to four parts, with at least a tenth of `max_states`."""
    rng = np.random.default_rng(seed)
    if seed % 20 == 19:
        return generate_neighbor_chain(int(max_states * 10 ** -rng.random()), rng)
    names = rng.choice(list(PARTS), rng.integers(1, 5))
    shares = rng.dirichlet(np.full(len(names), 3)) * max_states * 10 ** -rng.random()
    blocks, decades = [], rng.choice(DECADES)
    for name, share in zip(names, shares, strict=True):
        sources, targets = PARTS[name](int(share) + 8, rng)
        weights, size = 10 ** (-decades * rng.random(len(sources))), sources.max() + 1
        blocks.append(sp.coo_array((weights, (sources, targets)), shape=(size, size)))
    graph = sp.block_diag(blocks, format="csr")
    size, link_count = graph.shape[0], rng.choice([4, 40, 400]) * (len(names) - 1)
    link_weights = 10 ** (-decades * rng.random(link_count))
    graph += sp.csr_array((link_weights, rng.integers(size, size=(2, link_count))), graph.shape)
    if is_shuffled := rng.random() < 0.5:
        order = rng.permutation(size)
        graph = graph[order][:, order]
    description = f"{'+'.join(names)}, {decades} decades{', shuffled' * is_shuffled}"
    return description, build_chain(graph, rng)


def generate_neighbor_chain(size: int, rng: Generator) -> tuple[str, Workload]:
    """Cells near a sheet move to their nearest neighbors, by a softmax along a velocity field."""
    points = rng.random((size, 3)) * [1, 1, 0.02]
    neighbors = KDTree(points).query(points, 11)[1][:, 1:]
    velocities = np.cos(9 * points[:, [1, 0, 2]]) + 0.5 * rng.normal(size=points.shape)
    steps = points[neighbors] - points[:, None]
    cosines = np.einsum("ijk,ik->ij", steps, velocities) / np.linalg.norm(steps, axis=2)
    sharpness = rng.choice([2, 8])
    weights = np.exp(sharpness * cosines / np.linalg.norm(velocities, axis=1, keepdims=True))
    graph = sp.csr_array((weights.ravel(), list_edges(neighbors)), shape=(size, size))
    return f"nearest neighbors, sharpness {sharpness}", build_chain(graph, rng)


def build_chain(graph: sp.csr_array, rng: Generator) -> Workload:
    transitions = sp.csr_array(sp.diags_array(1 / graph.sum(axis=1)) @ graph)
    transitions.sum_duplicates()
    return Workload(transitions, rng.random(graph.shape[0]), float(rng.choice(GAMMAS)))
