"""Random walks on regular, random and social graphs."""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.spatial import KDTree

from sparse_bellman.bench.families import Family, Workload, build_transition_matrix


def build_cycle(n_states: int, rng: Generator) -> Workload:
    """One ring, along which each step moves on by one state or two."""
    successors = (np.arange(n_states)[:, None] + [1, 2]) % n_states
    return Workload(
        build_transition_matrix(successors, [0.9, 0.1]), rng.uniform(-1, 1, n_states), 0.9999
    )


def build_periodic(n_states: int, rng: Generator, period: int = 24) -> Workload:
    """Layers in a ring: each state leads to three random states of the next layer."""
    width = max(n_states // period, 1)
    layer = np.arange(width * period) // width
    successors = (layer[:, None] + 1) % period * width + rng.integers(width, size=(len(layer), 3))
    rewards = np.sin(2 * np.pi * layer / period) + rng.random(len(layer))
    return Workload(build_transition_matrix(successors, 1 / 3), rewards, 0.999)


def build_power_law(n_states: int, rng: Generator) -> Workload:
    """A walk on links whose counts, both out of a state and into it, have heavy tails."""
    degrees = np.minimum(rng.zipf(2.0, n_states) + 1, 1000)
    ranks = (n_states * rng.random(degrees.sum()) ** 3).astype(int)
    links = build_transition_matrix(rng.permutation(n_states)[ranks, None], 1.0, n_states)
    sources = build_transition_matrix(
        np.repeat(np.arange(n_states), degrees)[:, None], 1.0, n_states
    )
    matrix = ((sources.T @ links) / degrees[:, None]).tocsr().sorted_indices()
    return Workload(matrix, rng.random(n_states), 0.99)


def build_clusters(n_states: int, rng: Generator, size: int = 250) -> Workload:
    """Clusters that mix fast inside, and are left once in a thousand steps."""
    cluster = np.arange(max(n_states // size, 2) * size) // size
    inside = cluster[:, None] * size + rng.integers(size, size=(len(cluster), 4))
    successors = np.column_stack([inside, rng.integers(len(cluster), size=len(cluster))])
    rewards = rng.normal(size=cluster[-1] + 1)[cluster] + rng.random(len(cluster))
    return Workload(build_transition_matrix(successors, [0.999 / 4] * 4 + [0.001]), rewards, 0.9999)


def build_band(n_states: int, rng: Generator) -> Workload:
    """Random steps of up to seven positions along a line, with a third of the states."""
    states = np.arange(max(n_states // 3, 20))
    successors = (states[:, None] + np.arange(-7, 8)).clip(0, states[-1])
    probabilities = rng.dirichlet([2] * 15, len(states))
    return Workload(
        build_transition_matrix(successors, probabilities), rng.random(len(states)), 0.9999
    )


def build_tree(n_states: int, rng: Generator) -> Workload:
    """A walk on a binary tree, as likely up as down."""
    states = np.arange(n_states)
    successors = np.column_stack([(states - 1) // 2, 2 * states + 1, 2 * states + 2])
    matrix = build_transition_matrix(successors.clip(0, n_states - 1), [0.5, 0.25, 0.25])
    return Workload(matrix, rng.random(n_states), 0.9999)


def build_small_world(n_states: int, rng: Generator) -> Workload:
    """A ring with one link in fifty rewired."""
    successors = (np.arange(n_states)[:, None] + [-2, -1, 1, 2]) % n_states
    is_rewired = rng.random(successors.shape) < 0.02
    successors[is_rewired] = rng.integers(n_states, size=is_rewired.sum())
    return Workload(build_transition_matrix(successors, 0.25), rng.random(n_states), 0.9999)


def build_hypercube(n_states: int, rng: Generator) -> Workload:
    """Flip a random bit."""
    bits = np.arange(int(np.log2(n_states)))
    successors = np.arange(2 ** len(bits))[:, None] ^ (1 << bits)
    return Workload(
        build_transition_matrix(successors, 1 / len(bits)), rng.random(len(successors)), 0.999
    )


def build_single_exit(n_states: int, rng: Generator) -> Workload:
    """A garnet that runs, undiscounted, until it hits state 0."""
    is_live = np.arange(n_states) > 0
    probabilities = rng.dirichlet([1] * 5, n_states) * is_live[:, None]
    matrix = build_transition_matrix(
        rng.integers(n_states, size=probabilities.shape), probabilities
    )
    return Workload(matrix, is_live * rng.random(n_states), 1.0)


def build_web(n_states: int, rng: Generator) -> Workload:
    """Eight links a page: most to nearby pages, the others to popular ones."""
    shape = n_states, 8
    nearby = (np.arange(n_states)[:, None] + rng.integers(-100, 100, shape)) % n_states
    links = np.where(rng.random(shape) < 0.8, nearby, n_states * rng.random(shape) ** 4)
    return Workload(build_transition_matrix(links, 1 / 8), rng.random(n_states), 0.85)


def build_bipartite(n_states: int, rng: Generator) -> Workload:
    """From a user to one of five items, and from there to one of five users."""
    users, items = n_states - n_states // 10, n_states // 10
    liked = users + items * rng.random((users, 5)) ** 2
    successors = np.vstack([liked, rng.integers(users, size=(items, 5))])
    return Workload(build_transition_matrix(successors, 0.2), rng.random(n_states), 0.995)


def build_attachment(n_states: int, rng: Generator) -> Workload:
    """A walk on a graph in which each node has joined two older ones, the oldest most often."""
    nodes = np.arange(n_states)[:, None]
    links = build_transition_matrix(nodes * rng.random((n_states, 2)) ** 2, 1.0)
    links = links + links.T
    matrix = sp.csr_array(sp.diags_array(1 / links.sum(axis=1)) @ links).sorted_indices()
    return Workload(matrix, rng.random(n_states), 0.999)


def build_detours(n_states: int, rng: Generator) -> Workload:
    """Two random successors, one of them rare."""
    matrix = build_transition_matrix(rng.integers(n_states, size=(n_states, 2)), [0.95, 0.05])
    return Workload(matrix, rng.random(n_states), 0.999)


def build_geometric(n_states: int, rng: Generator) -> Workload:
    """A walk among random points in a square, each linked to its five nearest."""
    points = rng.random((n_states, 2))
    links = build_transition_matrix(KDTree(points).query(points, 6)[1][:, 1:], 1.0)
    links = links.maximum(links.T)
    matrix = sp.csr_array(sp.diags_array(1 / links.sum(axis=1)) @ links).sorted_indices()
    return Workload(matrix, rng.normal(size=n_states), 0.9999)


def build_communities(n_states: int, rng: Generator, count: int = 200) -> Workload:
    """Friendships, nine in ten of them within a community; people are numbered at random."""
    people = np.repeat(np.arange(n_states), 3)
    friends = rng.integers(n_states, size=len(people))
    same_community = (friends - friends % count + people % count) % n_states
    friends = np.where(rng.random(len(people)) < 0.9, same_community, friends)
    links = sp.csr_array((np.ones(len(people)), (people, friends)), shape=(n_states,) * 2)
    links = links + links.T
    matrix = sp.csr_array(sp.diags_array(1 / links.sum(axis=1)) @ links).sorted_indices()
    return Workload(matrix, rng.normal(size=count)[np.arange(n_states) % count], 0.99)


def build_trigrams(n_states: int, rng: Generator) -> Workload:
    """Each three words are followed by one of six, common words more often."""
    words = round(n_states ** (1 / 3))
    contexts = np.arange(words**3)
    following = (words * rng.random((len(contexts), 6)) ** 3).astype(int)
    successors = (contexts % words**2 * words)[:, None] + following
    probabilities = rng.dirichlet([0.5] * 6, len(contexts))
    return Workload(
        build_transition_matrix(successors, probabilities), np.log(1.0 + contexts % words), 0.99
    )


EVALUATION: dict[str, Family] = {
    "cycle-0.9999": build_cycle,
    "periodic-0.999": build_periodic,
    "power-law-0.99": build_power_law,
    "clusters-0.9999": build_clusters,
    "band-0.9999": build_band,
    "tree-0.9999": build_tree,
    "small-world-0.9999": build_small_world,
    "hypercube-0.999": build_hypercube,
    "single-exit-1": build_single_exit,
    "web-0.85": build_web,
    "bipartite-0.995": build_bipartite,
    "attachment-0.999": build_attachment,
    "detours-0.999": build_detours,
    "geometric-0.9999": build_geometric,
    "communities-0.99": build_communities,
    "trigrams-0.99": build_trigrams,
}
