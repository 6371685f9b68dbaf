"""Models of saving, inventory, storage and credit."""

from itertools import product

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.stats import poisson

from sparse_bellman.bench.families import Family, Workload, build_transition_matrix, normalize_rates


def build_inventory(n_states: int, rng: Generator) -> Workload:
    """Stock under Poisson demand, refilled when low: a fifth of the states, rows 50 wide."""
    stock, demand = np.arange(max(n_states // 5, 100)), np.arange(50)
    is_low = stock < 50
    successors = np.where(is_low, stock[-1], stock)[:, None] - demand
    probabilities = poisson.pmf(demand, 20)
    rewards = -stock / len(stock) - 100.0 * is_low
    return Workload(
        build_transition_matrix(successors, probabilities / probabilities.sum()), rewards, 0.999
    )


def build_households(n_states: int, rng: Generator, n_incomes: int = 7) -> Workload:
    """A fixed rule for saving, with wealth split between two points and a persistent income."""
    levels, shocks = max(n_states // n_incomes, 2), np.arange(n_incomes) - n_incomes // 2
    wealth, income = np.indices((levels, n_incomes)).reshape(2, -1)
    moves = np.exp(-((shocks - 0.9 * shocks[:, None]) ** 2))
    moves, earned = (moves / moves.sum(axis=1)[:, None])[income], np.exp(shocks[income] / 3)
    saved = 0.95 * wealth + levels * (earned / 60 - 0.005)
    share, point = np.modf(saved.clip(0, levels - 1.001)[:, None])
    successors = point * n_incomes + np.arange(2 * n_incomes)
    matrix = build_transition_matrix(successors, np.hstack([moves * (1 - share), moves * share]))
    return Workload(matrix, np.log(2 * wealth / levels + earned), 0.96)


def build_two_shocks(n_states: int, rng: Generator) -> Workload:
    """Two mean-reverting shocks, five outcomes each, on a quarter of the states."""
    side = max(round((n_states / 4) ** 0.5), 8)
    points = np.arange(side)

    def build_shock(persistence: float) -> sp.csr_array:
        means = side / 2 + persistence * (points - side / 2)
        outcomes = np.rint(means[:, None] + np.arange(-2, 3) * side / 40).clip(0, side - 1)
        return build_transition_matrix(outcomes, np.array([1, 4, 6, 4, 1]) / 16)

    matrix = sp.kron(build_shock(0.95), build_shock(0.8), format="csr")
    return Workload(matrix, np.exp(np.add.outer(points, points).ravel() / side), 0.98)


def build_two_products(n_states: int, rng: Generator) -> Workload:
    """Two stocks, refilled together when either is low: a third of the states, rows 16 wide."""
    side = max(round((n_states / 3) ** 0.5), 8)
    stocks = np.indices((side, side)).reshape(2, -1)
    is_low = stocks.min(axis=0) < 3
    demands = np.array([a * side + b for a, b in product(range(4), repeat=2)])
    successors = np.where(is_low, side**2 - 1, np.arange(side**2))[:, None] - demands
    probabilities = np.outer([0.2, 0.4, 0.3, 0.1], [0.3, 0.3, 0.2, 0.2]).ravel()
    return Workload(
        build_transition_matrix(successors, probabilities),
        -stocks.sum(axis=0) / side - 50 * is_low,
        0.9995,
    )


def build_battery(n_states: int, rng: Generator, hours: int = 24, skies: int = 3) -> Workload:
    """A battery charges by day and drains by night, under changing weather."""
    levels = max(n_states // hours // skies, 10)
    hour, sky, charge = np.indices((hours, skies, levels)).reshape(3, -1, 1)
    gain = (np.abs(hour - 12) < 6) * (2 + 4 * sky) - 3
    next_point = (hour + 1) % hours, np.arange(skies), (charge + gain).clip(0, levels - 1)
    probabilities = (0.1 + 0.7 * np.eye(skies))[sky.ravel()]
    matrix = build_transition_matrix(
        np.ravel_multi_index(next_point, (hours, skies, levels)), probabilities
    )
    return Workload(matrix, np.sqrt(charge / levels).ravel() - (charge + gain < 0).ravel(), 0.997)


def build_credit(n_states: int, rng: Generator, grades: int = 8) -> Workload:
    """A bond's grade migrates or defaults, while its rate reverts: a third of the states."""
    levels = np.arange(max(n_states // 3 // grades, 3))
    pull = 0.2 * (1 - 2 * levels / len(levels))
    steps = (levels[:, None] + [-1, 0, 1]).clip(0, levels[-1])
    rates = build_transition_matrix(
        steps, np.column_stack([0.3 - pull, 0 * pull + 0.4, 0.3 + pull])
    )
    migration = 0.05 ** np.abs(np.subtract.outer(np.arange(grades), np.arange(grades)))
    migration[-1] = 0
    matrix = sp.kron(rates, sp.csr_array(normalize_rates(migration)), format="csr")
    coupons = np.add.outer(levels / len(levels), np.arange(grades) / 4)
    return Workload(matrix, coupons.ravel(), 0.999)


def build_reservoirs(n_states: int, rng: Generator) -> Workload:
    """Rain fills two lakes, of which the upper feeds the lower: half of the states."""
    side = max(round((n_states / 2) ** 0.5), 8)
    upper, lower = np.indices((side, side)).reshape(2, -1, 1)
    passed, used = 1 + 4 * upper // side, 2 + 5 * lower // side
    rain, more_rain = np.array(list(product((0, 2, 5), (0, 1, 3)))).T
    levels = upper - passed + rain, lower + passed - used + more_rain
    successors = np.ravel_multi_index(levels, (side, side), mode="clip")
    probabilities = np.outer([0.3, 0.4, 0.3], [0.4, 0.4, 0.2]).ravel()
    return Workload(
        build_transition_matrix(successors, probabilities), np.sqrt(passed + used).ravel(), 0.998
    )


def build_savings(n_states: int, rng: Generator, n_incomes: int = 10) -> Workload:
    """Control: consume one of five shares of wealth and income, which drifts up and down."""
    levels, top = max(n_states // n_incomes, 2), 40.0
    wealth, income = np.indices((levels, n_incomes)).reshape(2, -1, 1)
    cash = 1.015 * top * wealth / (levels - 1) + np.exp(income / n_incomes - 0.5)
    consumed = cash * [0.05, 0.1, 0.2, 0.4, 0.8]
    saved = np.minimum(np.rint((cash - consumed) / top * (levels - 1)), levels - 1)
    next_income = np.clip(income + np.array([-1, 0, 1]), 0, n_incomes - 1)
    successors = (saved[:, :, None] * n_incomes + next_income[:, None]).reshape(-1, 3)
    return Workload(
        build_transition_matrix(successors, [0.1, 0.8, 0.1], len(cash)), np.log(consumed), 0.98
    )


EVALUATION: dict[str, Family] = {
    "inventory-0.999": build_inventory,
    "households-0.96": build_households,
    "two-shocks-0.98": build_two_shocks,
    "two-products-0.9995": build_two_products,
    "battery-0.997": build_battery,
    "credit-0.999": build_credit,
    "reservoirs-0.998": build_reservoirs,
}
CONTROL: dict[str, Family] = {
    "control-savings-0.98": build_savings,
}
