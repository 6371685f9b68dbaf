"""Queueing networks and reliability models."""

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import (
    Family,
    Workload,
    build_transition_matrix,
    find_neighbors,
    normalize_rates,
)


def build_polling(n_states: int, rng: Generator) -> Workload:
    """One server empties each of two queues in turn."""
    free = np.ones((round((n_states / 2) ** 0.5),) * 2 + (2,), bool)
    first, second, serving = np.argwhere(free).T
    is_idle = np.where(serving, second, first) == 0
    events = [(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
    services = [(serving == queue) & ~is_idle for queue in (0, 1)]
    switches = [(serving == queue) & is_idle for queue in (0, 1)]
    rates = np.column_stack([np.tile([0.4, 0.3], (len(first), 1)), *services, *switches])
    matrix = build_transition_matrix(find_neighbors(free, events), normalize_rates(rates))
    return Workload(matrix, -1.0 * (first + second), 0.999)


def build_retrials(n_states: int, rng: Generator, servers: int = 99) -> Workload:
    """Callers who find every server busy wait in an orbit, and try again."""
    free = np.ones((max(n_states // (servers + 1), 2), servers + 1), bool)
    orbit, busy = np.argwhere(free).T
    is_full, arrivals = busy == servers, 0.95 * servers
    rates = np.column_stack([arrivals * ~is_full, arrivals * is_full, busy, orbit / 50 * ~is_full])
    moves = find_neighbors(free, [(0, 1), (1, 0), (0, -1), (-1, 1)])
    return Workload(build_transition_matrix(moves, normalize_rates(rates)), -orbit / 100.0, 0.999)


def build_loss_network(n_states: int, rng: Generator) -> Workload:
    """Three classes of calls share a link, and are lost when it is full."""
    capacity = round((6 * n_states) ** (1 / 3))
    free = np.indices((capacity + 1,) * 3).sum(axis=0) <= capacity
    calls = np.argwhere(free)
    rates = np.empty((len(calls), 6))
    rates[:, ::2], rates[:, 1::2] = calls * [1, 0.5, 2], capacity * np.array([0.3, 0.2, 0.5])
    return Workload(
        build_transition_matrix(find_neighbors(free), normalize_rates(rates)),
        calls @ [1.0, 3.0, 0.5],
        0.999,
    )


def build_shortest_queue(n_states: int, rng: Generator) -> Workload:
    """Each customer joins the shortest of three queues."""
    free = np.ones((round(n_states ** (1 / 3)),) * 3, bool)
    lengths = np.argwhere(free)
    rates = np.empty((len(lengths), 6))
    rates[:, ::2], rates[:, 1::2] = [1.2, 1, 0.8], 2.85 * np.eye(3)[lengths.argmin(axis=1)]
    return Workload(
        build_transition_matrix(find_neighbors(free), normalize_rates(rates)),
        -1.0 * lengths.sum(axis=1),
        0.998,
    )


def build_batches(n_states: int, rng: Generator) -> Workload:
    """Two queues in series, whose jobs arrive in batches of up to six: half of the states."""
    side = max(round((n_states / 2) ** 0.5), 8)
    first, second = np.indices((side, side)).reshape(2, -1, 1)
    changes = np.array([(size, 0) for size in range(1, 7)] + [(-1, 1), (0, -1)]).T
    lengths = first + changes[0], second + changes[1]
    rates = np.array([0.08] * 6 + [1.8, 1.9]) * (np.minimum(*lengths) >= 0)
    matrix = build_transition_matrix(
        np.ravel_multi_index(lengths, (side, side), mode="clip"), normalize_rates(rates)
    )
    return Workload(matrix, -1.0 * (first + second).ravel(), 0.999)


def build_stations(n_states: int, rng: Generator) -> Workload:
    """Bicycles arrive at three stations, are ridden from each to the next, or leave the town."""
    free = np.ones((max(round(n_states ** (1 / 3)), 2),) * 3, bool)
    parked, units = np.argwhere(free), np.eye(3, dtype=int)
    events = np.vstack([units, -units, np.roll(units, 1, axis=1) - units])
    rates = np.hstack([np.tile([3.0, 5.0, 7.0], (len(parked), 1)), parked / 10, parked / 4])
    shortages = 1.0 * (parked < len(free) / 3).sum(axis=1)
    return Workload(
        build_transition_matrix(find_neighbors(free, events), normalize_rates(rates)),
        -shortages,
        0.998,
    )


def build_reliability(n_states: int, rng: Generator) -> Workload:
    """The time until seven components are down at once. Most states are terminal."""
    components = np.arange(int(np.log2(n_states)) - 1)
    states = np.arange(2 ** len(components))[:, None]
    is_down = states >> components & 1
    rates = np.where(is_down, 1.0, 0.05 * rng.uniform(0.5, 2, len(components)))
    holding_times = (is_down.sum(axis=1) < min(7, len(components))) / rates.sum(axis=1)
    return Workload(
        build_transition_matrix(states ^ (1 << components), rates * holding_times[:, None]),
        holding_times,
        1.0,
    )


def build_wear(n_states: int, rng: Generator, machines: int = 3) -> Workload:
    """Three machines wear at random, and each is renewed when it is worn out."""
    shape = (round(n_states ** (1 / machines)),) * machines
    ages = np.indices(shape).reshape(machines, -1, 1)
    steps = np.indices((2,) * machines).reshape(machines, 1, -1)
    successors = np.ravel_multi_index(tuple(ages + steps), shape, mode="wrap")
    advance_rate = 0.2 + 0.6 * ages / shape[0]
    probabilities = np.where(steps, advance_rate, 1 - advance_rate).prod(axis=0)
    return Workload(
        build_transition_matrix(successors, probabilities),
        -(ages[..., 0] ** 2).sum(axis=0) / 100,
        0.995,
    )


def build_automata(n_states: int, rng: Generator, phases: int = 10) -> Workload:
    """Small machines take turns at random, and each goes on or now and then starts again."""
    count = max(round(np.log(n_states) / np.log(phases)), 1)
    states, units = np.arange(phases**count)[:, None], phases ** np.arange(count)
    phase = states // units % phases
    advanced, restart = states + ((phase + 1) % phases - phase) * units, states - phase * units
    advance_rate = rng.uniform(0.2, 2, (count, phases))[np.arange(count), phase]
    rates = np.hstack([advance_rate, 0.5 * (phase % 4 == 3)])
    matrix = build_transition_matrix(np.hstack([advanced, restart]), normalize_rates(rates))
    return Workload(matrix, 1.0 * (phase == phases - 1).sum(axis=1), 0.999)


EVALUATION: dict[str, Family] = {
    "polling-0.999": build_polling,
    "retrials-0.999": build_retrials,
    "loss-network-0.999": build_loss_network,
    "shortest-queue-0.998": build_shortest_queue,
    "batches-0.999": build_batches,
    "stations-0.998": build_stations,
    "reliability-1": build_reliability,
    "wear-0.995": build_wear,
    "automata-0.999": build_automata,
}
