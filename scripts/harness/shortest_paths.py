"""Seeded random shortest-path MDPs at gamma 1, in which every state can reach the goal, state 0."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import Workload, build_transition_matrix

type Shape = tuple[int, int, int]  # States, actions, and successors of each action.


def sample_uniform(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """No locality."""
    return rng.integers(len(states), size=shape)


def sample_band(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """Steps of limited length in both directions."""
    width = max(len(states) // rng.choice([10, 100, 1000]), 3)
    return states + rng.integers(-width, width + 1, shape)


def sample_restarts(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """Short safe steps, and long steps that may restart, so that many horizons are exponential."""
    width = max(len(states) // rng.choice([30, 300]), 1)
    successors = states - rng.integers(1, 3 * width + 1, shape)
    successors[:, 0] = (states - rng.integers(1, width + 1, shape))[:, 0]
    successors[:, 1:, -1] = len(states) - 1
    return successors


def sample_lattice(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """Neighbors in two or three dimensions."""
    dimensions = rng.integers(2, 4)
    strides = round(len(states) ** (1 / dimensions)) ** np.arange(dimensions)
    return states + rng.choice(np.append(strides, -strides), shape)


def sample_layers(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """Acyclic, but for a few edges to anywhere."""
    successors = states - rng.integers(1, len(states) // rng.choice([5, 50]), shape)
    is_random = rng.random(shape) < rng.choice([0, 0.02, 0.2])
    return np.where(is_random, sample_uniform(states, shape, rng), successors)


def sample_clusters(states: np.ndarray, shape: Shape, rng: Generator) -> np.ndarray:
    """Each state takes its successors from one of the other structures."""
    samplers = sample_uniform, sample_band, sample_restarts, sample_lattice
    choices = (states * rng.integers(4, 40) // len(states)) % len(samplers)
    return np.choose(choices, [sampler(states, shape, rng) for sampler in samplers])


STRUCTURES: dict[str, Callable[[np.ndarray, Shape, Generator], np.ndarray]] = {
    "uniform": sample_uniform,
    "band": sample_band,
    "restarts": sample_restarts,
    "lattice": sample_lattice,
    "layers": sample_layers,
    "clusters": sample_clusters,
}


def build_shortest_path_mdp(structure: str, n_states: int, rng: Generator) -> Workload:
    """Costs are equal, uniform, spread over four decades, or partly 0. Half are shuffled."""
    shape = n_states, int(rng.integers(2, 6)), int(rng.integers(2, 5))
    states = np.arange(n_states)[:, None, None]
    successors = STRUCTURES[structure](states, shape, rng).clip(0, n_states - 1)
    # The first action mostly moves toward the goal, so that its horizon is not exponential.
    steps = np.maximum(np.abs(successors - states), 1)[:, 0, 0]
    successors[:, 0, 0] = np.maximum(states.ravel() - steps, 0)
    probabilities = rng.dirichlet(np.full(shape[2], rng.choice([0.3, 1, 5])), shape[:2])
    probabilities[:, 0] = 0.4 * probabilities[:, 0] + 0.6 * (np.arange(shape[2]) == 0)
    uniform = rng.random(shape[:2])
    costs = [np.ones(shape[:2]), uniform, 1e4**uniform, uniform * (uniform > 0.2)][rng.integers(4)]
    probabilities[0] = costs[0] = 0
    order = rng.permutation(n_states) if rng.random() < 0.5 else np.arange(n_states)
    matrix = build_transition_matrix(
        np.argsort(order)[successors[order]].reshape(-1, shape[2]),
        probabilities[order].reshape(-1, shape[2]),
        n_states,
    )
    return Workload(matrix, -costs[order], 1.0)
