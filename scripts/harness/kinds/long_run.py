"""Queues and maintenance models for the long-run queries. None of them has an exit."""

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import Workload, build_transition_matrix, find_neighbors


def build_overloaded_queue(n_states: int, rng: Generator) -> Workload:
    """One finite queue, whose arrivals are faster than its service."""
    matrix = build_transition_matrix(find_neighbors(np.ones(n_states, bool)), [0.45, 0.55])
    return Workload(matrix, -np.arange(n_states, dtype=float), 0.9999)


def build_overloaded_tandem(n_states: int, rng: Generator) -> Workload:
    """Two finite queues in series, each slower than its input."""
    lengths = np.ones((round(n_states**0.5),) * 2, bool)
    moves = find_neighbors(lengths, [(1, 0), (-1, 1), (0, -1)])
    rewards = -np.argwhere(lengths).sum(axis=1, dtype=float)
    return Workload(build_transition_matrix(moves, [0.4, 0.32, 0.28]), rewards, 0.9999)


def build_routing(n_states: int, rng: Generator) -> Workload:
    """Control: send each arrival to the faster or to the slower of two queues, at load 0.96."""
    lengths = np.ones((round(n_states**0.5),) * 2, bool)
    moves = find_neighbors(lengths, [(1, 0), (-1, 0), (0, -1), (0, 1), (-1, 0), (0, -1)])
    matrix = build_transition_matrix(moves.reshape(-1, 3), [0.49, 0.31, 0.2], lengths.size)
    costs = np.argwhere(lengths) @ [1.0, 1.5]
    return Workload(matrix, -np.column_stack([costs, costs]), 0.9999)


def build_replacement(n_states: int, rng: Generator) -> Workload:
    """Control: three machines wear at random, and one at a time may be renewed."""
    shape = (round(n_states ** (1 / 3)),) * 3
    wear = np.indices(shape).reshape(3, -1).T
    moves = find_neighbors(np.ones(shape, bool), [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
    renewed = wear[:, None] * (1 - np.eye(4, 3, k=-1, dtype=int))
    successors = moves[np.ravel_multi_index(renewed.reshape(-1, 3).T, shape)]
    matrix = build_transition_matrix(successors, [0.4, 0.3, 0.2, 0.1], len(wear))
    costs = ((renewed / shape[0]) ** 2).sum(axis=2) + np.array([0, 30, 40, 50])
    return Workload(matrix, -costs, 0.9999)
