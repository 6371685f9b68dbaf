"""Dependability, distributed protocols and communication networks."""

import numpy as np
from numpy.random import Generator

from harness.kinds.held_out.state_space import build_event_matrix, enumerate_grid, uniformize_rates
from sparse_bellman.bench.families import Family, Workload, build_transition_matrix, find_neighbors


def build_workstation_cluster(n_states: int, rng: Generator) -> Workload:
    """Two groups of workstations, two switches and a backbone share a repair unit, uniformized.

    Haverkort, Hermanns and Katoen (2000), "On the Use of Model Checking Techniques for
    Dependability Evaluation". The reward is the fraction of workstations that are operational.
    """
    group_size = max(round((n_states / 36) ** 0.5) - 1, 1)
    totals = np.array([group_size, group_size, 1, 1, 1])
    failure_rates = 1 / np.array([500, 500, 5000, 4000, 4000])
    repair_rates = [2, 2, 0.125, 0.25, 0.25]
    # The last variable is 0 if the repair unit is idle, or 1 + the index of the type in repair.
    states = enumerate_grid(*(totals + 1), 6)
    states = states[((states[:, 5:] != np.arange(1, 6)) | (states[:, :5] < totals)).all(axis=1)]
    units, in_repair, events = np.eye(6, dtype=np.int32), states[:, 5], []
    for index, total in enumerate(totals):
        operational, assignment = states[:, index], (index + 1) * units[5]
        events += [
            (states - units[index], failure_rates[index] * operational),
            (states + assignment, 10.0 * ((in_repair == 0) & (operational < total))),
            (states + units[index] - assignment, repair_rates[index] * (in_repair == index + 1)),
        ]
    matrix = uniformize_rates(build_event_matrix(states, events))
    return Workload(matrix, states[:, :2].mean(axis=1) / group_size, 0.9999)


def build_self_stabilization(n_states: int, rng: Generator) -> Workload:
    """The steps until one token remains on a ring, where a random token moves and may merge.

    Israeli and Jalfon (1990), "Token Management Schemes and Random Walks Yield Self-Stabilizing
    Mutual Exclusion". State i has the tokens in the bit mask i + 1.
    """
    n_processes = round(np.log2(n_states))
    masks = np.arange(1, 2**n_processes, dtype=np.int32)[:, None]
    bits = 1 << np.arange(n_processes, dtype=np.int32)
    has_token = masks & bits != 0
    token_count = has_token.sum(axis=1, keepdims=True)
    successors = np.hstack([(masks & ~bits | np.roll(bits, shift)) - 1 for shift in (-1, 1)])
    probabilities = np.tile(has_token, 2) * ((token_count > 1) / (2 * token_count))
    matrix = build_transition_matrix(successors, probabilities)
    return Workload(matrix, 1.0 * (token_count[:, 0] > 1), 1.0)


def build_information_age(n_states: int, rng: Generator, n_clients: int = 4) -> Workload:
    """The total age of information under max-weight scheduling over unreliable channels.

    Kadota, Sinha, Uysal-Biyikoglu, Singh and Modiano (2018), "Scheduling Policies for Minimizing
    Age of Information in Broadcast Wireless Networks". Ages are truncated.
    """
    max_age = round(n_states ** (1 / n_clients))
    states = enumerate_grid(*(max_age,) * n_clients)
    ages, reliability = states + 1, np.arange(1, n_clients + 1) / n_clients
    client = (reliability * ages * (ages + 2)).argmax(axis=1)
    aged = ages.clip(0, max_age - 1)
    delivered = aged * (np.arange(n_clients) != client[:, None])
    events = [(delivered, reliability[client]), (aged, 1 - reliability[client])]
    return Workload(build_event_matrix(states, events), -1.0 * ages.sum(axis=1), 0.999)


def build_multiplexer(n_states: int, rng: Generator) -> Workload:
    """On-off sources fill a buffer at load 6/7, uniformized. The cost is the buffer's occupancy.

    Anick, Mitra and Sondhi (1982), "Stochastic Theory of a Data-Handling System with Multiple
    Sources". The fluid is discretized in units of a tenth of the mean burst.
    """
    n_sources = round(n_states ** (1 / 3))
    free = np.ones((n_states // (n_sources + 1), n_sources + 1), bool)
    level, active = np.argwhere(free).T
    drift = 10 * (active - n_sources / 3)
    rates = np.column_stack([(-drift).clip(0), drift.clip(0), active, 0.4 * (n_sources - active)])
    matrix = uniformize_rates(build_transition_matrix(find_neighbors(free), rates))
    return Workload(matrix, -level / len(free), 0.9999)


EVALUATION: dict[str, Family] = {
    "workstations-0.9999": build_workstation_cluster,
    "self-stabilization-1": build_self_stabilization,
    "information-age-0.999": build_information_age,
    "multiplexer-0.9999": build_multiplexer,
}
