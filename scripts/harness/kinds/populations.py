"""Population processes and interacting particle systems."""

from itertools import permutations

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import (
    Family,
    Workload,
    build_transition_matrix,
    find_neighbors,
    normalize_rates,
)


def build_birth_death(n_states: int, rng: Generator) -> Workload:
    """A population whose birth rate varies at random with its size."""
    births = rng.uniform(0.4, 0.6, n_states)
    matrix = build_transition_matrix(
        find_neighbors(np.ones(n_states, bool)), np.column_stack([1 - births, births])
    )
    return Workload(matrix, rng.random(n_states), 0.9999)


def build_moran(n_states: int, rng: Generator) -> Workload:
    """The generations until one of three alleles is lost from a population."""
    size = round((2 * n_states) ** 0.5)
    free = np.indices((size + 1,) * 2).sum(axis=0) <= size
    counts = np.column_stack([*np.nonzero(free), size - np.argwhere(free).sum(axis=1)])
    swaps, unit = list(permutations(range(3), 2)), np.eye(3, 2, dtype=int)
    rates = np.column_stack([counts[:, a] * counts[:, b] for a, b in swaps]) / size
    rates *= counts.all(axis=1)[:, None]
    moves = find_neighbors(free, [unit[a] - unit[b] for a, b in swaps])
    holding_times = counts.all(axis=1) / np.maximum(rates.sum(axis=1), 1e-300)
    return Workload(build_transition_matrix(moves, normalize_rates(rates)), holding_times, 1.0)


def build_predators(n_states: int, rng: Generator) -> Workload:
    """Predators and their prey breed and die, until one of them is extinct."""
    side = round(n_states**0.5)
    prey, predators = np.indices((side, side)).reshape(2, -1)
    meetings = 3 * prey * predators / side
    rates = np.column_stack([prey * (1 - prey / side), meetings, predators])
    moves = find_neighbors(np.ones((side, side), bool), [(1, 0), (-1, 1), (0, -1)])
    return Workload(
        build_transition_matrix(moves, normalize_rates(rates * (meetings > 0)[:, None])),
        predators / side,
        0.999,
    )


def build_epidemic(n_states: int, rng: Generator) -> Workload:
    """People catch a disease, recover and lose their immunity, until nobody is ill."""
    size = round((2 * n_states) ** 0.5)
    free = np.indices((size + 1,) * 2).sum(axis=0) <= size
    healthy, ill = np.nonzero(free)
    rates = np.column_stack([2.5 * healthy * ill / size, ill, 0.3 * (size - healthy - ill)])
    moves = find_neighbors(free, [(-1, 1), (0, -1), (1, 0)])
    return Workload(
        build_transition_matrix(moves, normalize_rates(rates * (ill > 0)[:, None])),
        -ill / size,
        0.9995,
    )


def build_toggle(n_states: int, rng: Generator) -> Workload:
    """Two genes make proteins that decay, and each protein represses the other gene."""
    free = np.ones((round(n_states**0.5),) * 2, bool)
    levels = np.argwhere(free) / len(free)
    rates = np.empty((len(levels), 4))
    rates[:, ::2], rates[:, 1::2] = levels, 0.05 + 0.8 / (1 + (3 * levels[:, ::-1]) ** 2)
    is_first_ahead = levels[:, 0] > levels[:, 1]
    return Workload(
        build_transition_matrix(find_neighbors(free), normalize_rates(rates)),
        1.0 * is_first_ahead,
        0.9998,
    )


def build_ising(n_states: int, rng: Generator) -> Workload:
    """Glauber dynamics of a ring of spins, with reward |magnetization|: half of the states."""
    sites = np.arange(int(np.log2(n_states)) - 1)
    states = np.arange(2 ** len(sites))[:, None]
    spins = 2 * (states >> sites & 1) - 1
    agreement = spins * (np.roll(spins, 1, axis=1) + np.roll(spins, -1, axis=1))
    flips = 1 / (1 + np.exp(1.2 * agreement)) / len(sites)
    successors = np.hstack([states ^ (1 << sites), states])
    matrix = build_transition_matrix(successors, np.column_stack([flips, 1 - flips.sum(axis=1)]))
    return Workload(matrix, np.abs(spins.mean(axis=1)), 0.999)


def build_exclusion(n_states: int, rng: Generator) -> Workload:
    """Particles enter a lane, hop forward onto free sites, and leave: half of the states."""
    sites = int(np.log2(n_states))
    lanes, flips = np.arange(2**sites)[:, None], np.append(1, 3 << np.arange(sites)) % 2**sites
    is_taken = np.pad(lanes >> np.arange(sites) & 1, ((0, 0), (1, 1)), constant_values=(1, 0))
    can_hop = is_taken[:, :-1] > is_taken[:, 1:]
    rates = can_hop * np.concatenate([[0.6], np.ones(sites - 1), [0.4]])
    return Workload(
        build_transition_matrix(lanes ^ flips, normalize_rates(rates)), 1.0 * is_taken[:, -2], 0.999
    )


EVALUATION: dict[str, Family] = {
    "birth-death-0.9999": build_birth_death,
    "moran-1": build_moran,
    "predators-0.999": build_predators,
    "epidemic-0.9995": build_epidemic,
    "toggle-0.9998": build_toggle,
    "ising-0.999": build_ising,
    "exclusion-0.999": build_exclusion,
}
