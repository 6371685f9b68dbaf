"""Seeded model families, each representing one structure that real models have.

They are raw arrays, made with NumPy and SciPy alone, so that any solver can be given the same
input and be charged for its own set-up. Grids are boolean arrays that mark the free cells.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy import ndimage
from scipy.sparse.csgraph import breadth_first_order

from sparse_bellman.errors import ModelError

WALL_FRACTION = 0.2
STATES_PER_EXIT = 50_000
RANDOM_SUCCESSORS = 5


class Workload(NamedTuple):
    """P, r and gamma. An empty row is terminal; rewards of shape (S, A) make it an MDP."""

    transitions: sp.csr_array
    rewards: np.ndarray
    gamma: float


Family = Callable[[int, Generator], Workload]


def build_transition_matrix(
    successors: np.ndarray, probabilities: Any, n_states: int | None = None
) -> sp.csr_array:
    """Return the matrix whose row i moves to `successors[i, j]` with `probabilities[i, j]`."""
    n_rows, width = successors.shape
    matrix = sp.csr_array(
        (
            np.full(successors.shape, probabilities, np.float64).ravel(),
            successors.astype(np.int32).ravel(),
            np.arange(0, successors.size + 1, width, dtype=np.int32),
        ),
        shape=(n_rows, n_states or n_rows),
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def normalize_rates(rates: np.ndarray) -> np.ndarray:
    """Return the jump probabilities of each row of `rates`. A row of zeros is terminal."""
    return rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)


def find_neighbors(free: np.ndarray, steps: Any = None) -> np.ndarray:
    """Return the state that each step leads to from each free cell; a blocked step is a self-loop.

    A step changes each coordinate by at most 1. The default is back and forth along each axis.
    """
    if steps is None:
        steps = np.kron(np.eye(free.ndim, dtype=int), [[-1], [1]])
    padded = np.pad(free, 1)
    state_at = np.cumsum(padded, dtype=np.int32) - 1
    cells = np.flatnonzero(padded)[:, None]
    strides = [np.prod(padded.shape[axis + 1 :], dtype=int) for axis in range(free.ndim)]
    reached = cells + np.asarray(steps) @ strides
    return state_at[np.where(padded.ravel()[reached], reached, cells)]


def find_largest_region(free: np.ndarray) -> np.ndarray:
    """Return the largest set of free cells that steps along the axes connect."""
    regions, _ = ndimage.label(free)
    return regions == np.bincount(regions[free]).argmax()


def generate_terrain(n_states: int, rng: Generator, dimensions: int = 2) -> np.ndarray:
    """A connected grid of about `n_states` free cells, with walls scattered at random."""
    side = round((n_states / (1 - WALL_FRACTION)) ** (1 / dimensions))
    return find_largest_region(rng.random((side,) * dimensions) > WALL_FRACTION)


def build_random_walk(moves: np.ndarray, rng: Generator, gamma: float) -> Workload:
    """Diffusion: every move is equally likely, and rewards have both signs."""
    return Workload(
        build_transition_matrix(moves, 1 / moves.shape[1]), rng.uniform(-1, 1, len(moves)), gamma
    )


def build_escape(moves: np.ndarray, rng: Generator) -> Workload:
    """The undiscounted number of steps that a random walk takes to find a rare exit."""
    n_states, n_moves = moves.shape
    exits = rng.choice(n_states, max(n_states // STATES_PER_EXIT, 1), replace=False)
    steps = np.where(np.isin(np.arange(n_states), exits), 0.0, 1.0)
    return Workload(build_transition_matrix(moves, steps[:, None] / n_moves), steps, 1.0)


def build_shortest_path_chain(
    moves: np.ndarray, rng: Generator, gamma: float, slip: float
) -> Workload:
    """Drift: follow a shortest path to a terminal goal; slip at random with probability `slip`."""
    goal, rewards = _sample_goal_and_rewards(len(moves), rng)
    _, predecessors = breadth_first_order(build_transition_matrix(moves, 1.0), goal)
    probabilities = np.where(moves == predecessors[:, None], 1 - slip, 0.0) + slip / moves.shape[1]
    probabilities[goal] = 0
    return Workload(build_transition_matrix(moves, probabilities), rewards, gamma)


def build_navigation_mdp(moves: np.ndarray, rng: Generator, gamma: float, slip: float) -> Workload:
    """Control: a move is replaced by a random one with probability `slip`. The goal absorbs."""
    n_states, n_moves = moves.shape
    goal, rewards = _sample_goal_and_rewards(n_states, rng)
    successors = np.repeat(moves, n_moves, axis=0)
    successors[goal * n_moves : (goal + 1) * n_moves] = goal
    intended = np.arange(len(successors))[:, None] % n_moves == np.arange(n_moves)
    matrix = build_transition_matrix(successors, (1 - slip) * intended + slip / n_moves, n_states)
    return Workload(matrix, np.tile(rewards[:, None], n_moves), gamma)


def build_garnet(
    n_states: int, rng: Generator, gamma: float, n_actions: int | None = None
) -> Workload:
    """Fast mixing without locality: every row has a few successors, drawn at random."""
    shape = n_states * (n_actions or 1), RANDOM_SUCCESSORS
    successors = rng.integers(n_states, size=shape)
    matrix = build_transition_matrix(
        successors, rng.dirichlet(np.ones(RANDOM_SUCCESSORS), shape[0]), n_states
    )
    return Workload(matrix, rng.random((n_states, n_actions) if n_actions else n_states), gamma)


def build_tandem_queues(n_states: int, rng: Generator, gamma: float) -> Workload:
    """Three finite queues in series, uniformised. Each waiting customer costs 1 a step."""
    events = {(1, 0, 0): 0.9, (-1, 1, 0): 1.0, (0, -1, 1): 1.1, (0, 0, -1): 1.0}
    lengths = np.ones((round(n_states ** (1 / 3)),) * 3, bool)
    rates = np.array(list(events.values()))
    matrix = build_transition_matrix(find_neighbors(lengths, list(events)), rates / rates.sum())
    return Workload(matrix, -np.argwhere(lengths).sum(axis=1, dtype=float), gamma)


def create_terrain_family(model: Callable[..., Workload], **settings: float) -> Family:
    """Return the family that puts a grid model on `terrain`."""
    return lambda n_states, rng: model(
        find_neighbors(generate_terrain(n_states, rng)), rng, **settings
    )


def create_permuted_family(family: Family) -> Family:
    """Return `family` with its states permuted at random."""

    def build_permuted(n_states: int, rng: Generator) -> Workload:
        matrix, rewards, gamma = family(n_states, rng)
        permutation = rng.permutation(len(rewards))
        return Workload(
            matrix[permutation][:, permutation].sorted_indices(), rewards[permutation], gamma
        )

    return build_permuted


def _sample_goal_and_rewards(n_states: int, rng: Generator) -> tuple[int, np.ndarray]:
    goal = int(rng.integers(n_states))
    return goal, np.where(np.arange(n_states) == goal, 0.0, -rng.uniform(0.5, 1.5, n_states))


# Each name ends in the family's gamma.
EVALUATION: dict[str, Family] = {
    "walk-0.9": create_terrain_family(build_random_walk, gamma=0.9),
    "walk-0.99": create_terrain_family(build_random_walk, gamma=0.99),
    "walk-0.9999": create_terrain_family(build_random_walk, gamma=0.9999),
    "escape-1": create_terrain_family(build_escape),
    "greedy-0.999": create_terrain_family(build_shortest_path_chain, gamma=0.999, slip=0.0),
    "slippery-0.999": create_terrain_family(build_shortest_path_chain, gamma=0.999, slip=0.2),
    "shuffled-0.999": create_permuted_family(
        create_terrain_family(build_shortest_path_chain, gamma=0.999, slip=0.2)
    ),
    "garnet-0.999": partial(build_garnet, gamma=0.999),
    "tandem-0.999": partial(build_tandem_queues, gamma=0.999),
}
CONTROL: dict[str, Family] = {
    "control-exact-0.999": create_terrain_family(build_navigation_mdp, gamma=0.999, slip=0.0),
    "control-slippery-0.999": create_terrain_family(build_navigation_mdp, gamma=0.999, slip=0.2),
    "control-garnet-0.99": partial(build_garnet, gamma=0.99, n_actions=4),
}
FAMILIES = EVALUATION | CONTROL


def build_workload(name: str, n_states: int = 1_000_000, seed: int = 0) -> Workload:
    """Build a member of the named family with about `n_states` states."""
    if name not in FAMILIES:
        raise ModelError(f"unknown family {name!r}; choose from {', '.join(FAMILIES)}")
    return FAMILIES[name](n_states, np.random.default_rng(seed))
