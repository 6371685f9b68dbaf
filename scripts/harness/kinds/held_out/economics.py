"""Models from macroeconomics, labour economics and industrial organization."""

from math import comb

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from harness.kinds.held_out.state_space import (
    build_event_matrix,
    enumerate_grid,
    enumerate_simplex,
    find_size_parameter,
)
from sparse_bellman.bench.families import Family, Workload, build_transition_matrix, normalize_rates

PRODUCTIVITY_LEVELS = np.array([0.9792, 0.9896, 1.0, 1.0106, 1.0212])
PRODUCTIVITY_TRANSITIONS = (
    np.diag([0.9727, 0.9806, 0.9837, 0.9806, 0.9727])
    + np.diag([0.0273, 0.0153, 0.0082, 0.0041], 1)
    + np.diag([0.0041, 0.0082, 0.0153, 0.0273], -1)
)


def build_growth(n_states: int, rng: Generator) -> Workload:
    """Stochastic growth with log utility, under the optimal saving rule rounded to the grid.

    Aruoba and Fernandez-Villaverde (2015), "A Comparison of Programming Languages in
    Macroeconomics".
    """
    alpha, beta, n_levels = 1 / 3, 0.95, len(PRODUCTIVITY_LEVELS)
    capital = np.linspace(0.5, 1.5, n_states // n_levels) * (alpha * beta) ** (1 / (1 - alpha))
    index, level = enumerate_grid(len(capital), n_levels).T
    output = PRODUCTIVITY_LEVELS[level] * capital[index] ** alpha
    next_index = np.searchsorted(capital, alpha * beta * output)
    matrix = build_transition_matrix(
        next_index[:, None] * n_levels + np.arange(n_levels),
        normalize_rates(PRODUCTIVITY_TRANSITIONS)[level],
    )
    return Workload(matrix, (1 - beta) * np.log(output - capital[next_index]), beta)


def build_careers(n_states: int, rng: Generator, max_schooling: int = 10) -> Workload:
    """Choose between two occupations, school and home, by a logit in the current rewards.

    Keane and Wolpin (1994), "The Solution and Estimation of Discrete Choice Dynamic Programming
    Models by Simulation and Interpolation: Monte Carlo Evidence". The horizon is scaled.
    """
    horizon = find_size_parameter(
        lambda size: 2 * (comb(size + 4, 4) - comb(max(size + 3 - max_schooling, 0), 4)), n_states
    )
    years = enumerate_simplex(3, horizon)
    years = years[years[:, 0] <= max_schooling]
    period, row, was_in_school = enumerate_grid(horizon + 1, len(years), 2).T
    is_feasible = years.sum(axis=1)[row] <= period
    states = np.column_stack([period, years[row], was_in_school])[is_feasible]
    period, schooling, first, second, was_in_school = states.T
    log_wages = [
        9.21 + 0.038 * (10 + schooling) + 0.033 * first - 0.0005 * first**2,
        8.48
        + 0.07 * (10 + schooling)
        + (0.022 * first - 0.0005 * first**2)
        + (0.067 * second - 0.001 * second**2),
    ]
    rewards = np.column_stack(
        [-4000.0 * (1 - was_in_school), *np.exp(log_wages), np.full(len(states), 17750.0)]
    )
    logits = rewards / 4000
    logits[schooling == max_schooling, 0] = -np.inf
    policy = softmax(logits, axis=1)
    changes = np.array([(1, 1, 0, 0, 1), (1, 0, 1, 0, 0), (1, 0, 0, 1, 0), (1, 0, 0, 0, 0)])
    events = (
        (states * [1, 1, 1, 1, 0] + change, probability * (period < horizon))
        for change, probability in zip(changes, policy.T, strict=True)
    )
    return Workload(build_event_matrix(states, events), (policy * rewards).sum(axis=1), 0.95)


def build_quality_ladder(n_states: int, rng: Generator, n_firms: int = 3) -> Workload:
    """Firm 0's profit when firms invest in quality, and a common shock lowers every quality.

    Pakes and McGuire (1994), "Computing Markov-Perfect Nash Equilibria: Numerical Implications of
    a Dynamic Differentiated Product Model". Markups are fixed, and there is no entry or exit.
    """
    n_levels = round(n_states ** (1 / n_firms))
    states = enumerate_grid(*(n_levels,) * n_firms)
    attraction = np.exp(12 * states / (n_levels - 1) - 6)
    shares = attraction / (1 + attraction.sum(axis=1, keepdims=True))
    # Investment is proportional to the derivative of the market share in the firm's quality.
    investment = 5 * shares * (1 - shares)
    success = 3 * investment / (1 + 3 * investment)
    events = (
        (
            (states + outcome - shock).clip(0, n_levels - 1),
            probability * np.where(outcome, success, 1 - success).prod(axis=1),
        )
        for outcome in enumerate_grid(*(2,) * n_firms)
        for shock, probability in enumerate([0.3, 0.7])
    )
    return Workload(build_event_matrix(states, events), 5 * shares[:, 0] - investment[:, 0], 0.925)


EVALUATION: dict[str, Family] = {
    "growth-0.95": build_growth,
    "careers-0.95": build_careers,
    "quality-ladder-0.925": build_quality_ladder,
}
