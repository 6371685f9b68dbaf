"""Manufacturing, inventory and scheduling models from operations research."""

from math import comb

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from harness.kinds.held_out.state_space import (
    build_event_matrix,
    enumerate_grid,
    enumerate_simplex,
    find_size_parameter,
    uniformize_rates,
)
from sparse_bellman.bench.families import Family, Workload, build_transition_matrix, find_neighbors


def build_kanban(n_states: int, rng: Generator) -> Workload:
    """The throughput of four kanban cells with rework, a fork and a join, uniformized.

    Ciardo and Tilgner (1996), "On the Use of Kronecker Operators for the Solution of Generalized
    Stochastic Petri Nets". For finer sizes, the outer cells may have one more card than the inner.
    """
    size = find_size_parameter(
        lambda size: (
            comb((size + 1) // 2 + 3, 3) ** 2
            * sum(comb(parts + 2, 2) ** 2 for parts in range(size // 2 + 1))
        ),
        n_states,
    )
    outer_cards, inner_cards = (size + 1) // 2, size // 2
    outer, inner = enumerate_simplex(3, outer_cards), enumerate_simplex(6, 2 * inner_cards)
    inner = inner[inner[:, :3].sum(axis=1) == inner[:, 3:].sum(axis=1)]
    first, middle, last = enumerate_grid(len(outer), len(inner), len(outer)).T
    states = np.hstack([outer[first], inner[middle], outer[last]])
    has_card = states.reshape(-1, 4, 3).sum(axis=2) < [outer_cards, *[inner_cards] * 2, outer_cards]
    machine, rework, output = np.eye(12, dtype=np.int32).reshape(4, 3, 12).swapaxes(0, 1)
    changes = [
        (machine[0], 1.0 * has_card[:, 0]),
        (machine[1] + machine[2] - output[0], 0.4 * has_card[:, 1]),
        (machine[3] - output[1] - output[2], 0.5 * has_card[:, 3]),
        (-output[3], 0.9),
    ]
    for cell, rate in enumerate([1.2, 1.4, 1.3, 1.1]):
        changes.append((rework[cell] - machine[cell], 0.3 * rate))
        changes.append((output[cell] - machine[cell], 0.7 * rate))
        changes.append((machine[cell] - rework[cell], 0.3))
    events = (
        (states + change, rate * (states[:, change < 0] > 0).all(axis=1))
        for change, rate in changes
    )
    matrix = uniformize_rates(build_event_matrix(states, events))
    return Workload(matrix, 1.0 * has_card[:, 0], 0.999)


def build_lost_sales(n_states: int, rng: Generator, lead_time: int = 5) -> Workload:
    """A base-stock policy with Poisson demand, holding cost 1 and lost-sales penalty 9.

    Zipkin (2008), "Old and New Methods for Lost-Sales Inventory Systems". A state is the stock and
    the outstanding orders. The base stock is 1.2 times the mean demand of `lead_time` + 1 periods.
    """
    base_stock = find_size_parameter(lambda size: comb(size + lead_time, lead_time), n_states)
    mean_demand = base_stock / (1.2 * (lead_time + 1))
    states = enumerate_simplex(lead_time, base_stock)
    demands = np.arange(base_stock + 1)
    masses = np.exp(demands * np.log(mean_demand) - mean_demand - gammaln(demands + 1))
    # sales[stock, units] is the probability that min(demand, stock) == units.
    sales = np.tril(np.tile(masses, (len(masses), 1)), -1)
    sales += np.diag((1 - sales.sum(axis=1)).clip(0))
    stock, unit = states[:, 0], np.eye(lead_time, dtype=np.int32)[0]
    shifted = np.column_stack(
        [stock + states[:, 1], states[:, 2:], base_stock - states.sum(axis=1)]
    )
    events = ((shifted - units * unit, sales[stock, units]) for units in demands)
    mean_sales = (sales @ demands)[stock]
    costs = stock - mean_sales + 9 * (mean_demand - mean_sales)
    return Workload(build_event_matrix(states, events), -costs, 0.995)


def build_multiclass_network(n_states: int, rng: Generator) -> Workload:
    """Two routes cross two servers in opposite directions; each serves its longer queue.

    De Farias and Van Roy (2003), "The Linear Programming Approach to Approximate Dynamic
    Programming": the four-queue network, with finite buffers.
    """
    free = np.ones((round(n_states**0.25),) * 4, bool)
    lengths, units = np.argwhere(free), np.eye(4, dtype=int)
    events = [units[0], units[2], units[1] - units[0], -units[1], units[3] - units[2], -units[3]]
    # Queues 0 and 3 share a server, as do 1 and 2. A tie splits the server's capacity.
    shares = (1 + np.sign(lengths - lengths[:, ::-1])) / 2
    rates = np.hstack([np.full((len(lengths), 2), 0.08), shares * [0.12, 0.12, 0.28, 0.28]])
    matrix = uniformize_rates(build_transition_matrix(find_neighbors(free, events), rates))
    return Workload(matrix, -1.0 * lengths.sum(axis=1), 0.99)


EVALUATION: dict[str, Family] = {
    "kanban-0.999": build_kanban,
    "lost-sales-0.995": build_lost_sales,
    "multiclass-0.99": build_multiclass_network,
}
