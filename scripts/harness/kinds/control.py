"""MDPs from operations research and economics.

Sizes are relative: at a million `n_states`, each has 5 to 30 million transitions.
"""

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import Family, Workload, build_transition_matrix, normalize_rates


def build_random_wide(n_states: int, rng: Generator) -> Workload:
    """The benchmark of mdpsolver: five actions, each with 20 random successors."""
    size = max(3 * n_states // 10, 20)
    probabilities = rng.dirichlet(np.ones(20), 5 * size)
    matrix = build_transition_matrix(rng.integers(size, size=(5 * size, 20)), probabilities, size)
    return Workload(matrix, rng.normal(size=(size, 5)), 0.9)


def build_household(n_states: int, rng: Generator, n_incomes: int = 7) -> Workload:
    """Choose the next of 800 asset levels, among those that assets and income can pay for."""
    level_count, incomes = max(round(0.8 * n_states**0.5), 3), np.arange(n_incomes)
    assets = 40 * np.linspace(0, 1, level_count) ** 2
    income_chain = normalize_rates(np.exp(-((incomes - 0.9 * incomes[:, None] - 0.3) ** 2)))
    level, income, choice = np.indices((level_count, n_incomes, level_count)).reshape(3, -1)
    consumption = 1.03 * assets[level] + np.exp((income - n_incomes // 2) / 4) - assets[choice]
    is_feasible = consumption > 0
    matrix = build_transition_matrix(
        n_incomes * choice[:, None] + incomes,
        income_chain[income] * is_feasible[:, None],
        level_count * n_incomes,
    )
    utility = np.log(consumption, out=np.full(len(level), -np.inf), where=is_feasible)
    return Workload(matrix, utility.reshape(-1, level_count), 0.96)


def build_perishable(n_states: int, rng: Generator, lifetime: int = 5) -> Workload:
    """Order stock that expires after five periods. Demand takes the oldest first."""
    level_count, demands = max(round(11 * (n_states / 1e6) ** (1 / lifetime)), 3), np.arange(16)
    probabilities = normalize_rates(np.exp(-((demands[None] - 4) ** 2) / 10))[0]
    stock = np.indices((level_count,) * lifetime).reshape(lifetime, -1, 1)
    surplus = stock.cumsum(axis=0) - demands
    unsold, shortage = surplus.clip(0, stock), (-surplus[-1]).clip(0)
    costs = (5 * shortage + 7 * unsold[0] + unsold[1:].sum(axis=0)) @ probabilities
    orders = np.arange(level_count)[:, None]
    successors = np.ravel_multi_index((*unsold[1:, :, None], orders), (level_count,) * lifetime)
    matrix = build_transition_matrix(successors.reshape(-1, 16), probabilities, len(costs))
    return Workload(matrix, -costs[:, None] - 3.0 * orders.T, 0.99)


def build_routing(n_states: int, rng: Generator) -> Workload:
    """Send each arrival to one of two queues, or reject it at a cost, near full load."""
    side = max(round(0.7 * n_states**0.5), 3)
    lengths = np.indices((side, side)).reshape(2, -1, 1, 1)
    # By queue, action and event. The events are an arrival, and a departure from either queue.
    changes = np.array([[[1, -1, 0], [0, -1, 0], [0, -1, 0]], [[0, 0, -1], [1, 0, -1], [0, 0, -1]]])
    successors = np.ravel_multi_index(lengths + changes[:, None], (side, side), mode="clip")
    matrix = build_transition_matrix(successors.reshape(-1, 3), [0.49, 0.31, 0.2], side**2)
    holding_costs = (lengths[0] + 1.5 * lengths[1]).reshape(-1, 1)
    return Workload(matrix, -holding_costs - [0, 0, 300], 0.999)


def build_swing_up(n_states: int, rng: Generator, time_step: float = 0.05) -> Workload:
    """Swing a pendulum up with seven torques, interpolating between angles and speeds."""
    side, torques = max(round(0.5 * n_states**0.5), 4), np.linspace(-2, 2, 7)
    angles, speeds = np.linspace(-np.pi, np.pi, side, endpoint=False), np.linspace(-8, 8, side)
    angle, speed = (grid.reshape(-1, 1) for grid in np.meshgrid(angles, speeds, indexing="ij"))
    next_speed = (speed + time_step * (15 * np.sin(angle) + 3 * torques)).clip(-8, 8)
    rows = ((angle + time_step * next_speed + np.pi) * side / (2 * np.pi)).reshape(-1, 1)
    columns = ((next_speed + 8) * (side - 1) / 16).reshape(-1, 1)
    corner_rows = np.floor(rows) + np.array([0, 0, 1, 1])
    corner_columns = np.floor(columns).clip(max=side - 2) + np.array([0, 1, 0, 1])
    weights = (1 - np.abs(corner_rows - rows)) * (1 - np.abs(corner_columns - columns))
    matrix = build_transition_matrix(corner_rows % side * side + corner_columns, weights, side**2)
    return Workload(matrix, -(angle**2) - speed**2 / 10 - torques**2 / 1000, 0.995)


def build_forest(n_states: int, rng: Generator) -> Workload:
    """Let a forest grow, at a small risk of fire, or cut it: twice the states."""
    ages = np.arange(2 * n_states)
    successors, rewards = np.zeros((len(ages), 2, 2), int), np.zeros((len(ages), 2))
    successors[:, 0, 0] = (ages + 1).clip(max=ages[-1])
    rewards[-1, 0], rewards[:, 1] = 4, np.sqrt(ages)
    matrix = build_transition_matrix(successors.reshape(-1, 2), [0.999, 0.001], len(ages))
    return Workload(matrix, rewards, 0.999)


CONTROL: dict[str, Family] = {
    "control-random-wide-0.9": build_random_wide,
    "control-household-0.96": build_household,
    "control-perishable-0.99": build_perishable,
    "control-routing-0.999": build_routing,
    "control-pendulum-0.995": build_swing_up,
    "control-forest-0.999": build_forest,
}
