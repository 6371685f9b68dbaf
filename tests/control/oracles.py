"""Seeded random MDPs, and exact results for each of their deterministic policies."""

from itertools import product

import numpy as np

import sparse_bellman as sb
from tests import exact


def create_random_mdp(rng, reward_choices, gamma=1.0, decades=0, shape=(5, 2)):
    """Return a table (S, A, S) and its MDP, whose last state is terminal.

    Few successors and few distinct rewards make ties and end components common.
    """
    n_states, n_actions = shape
    table = np.zeros((n_states, n_actions, n_states))
    for state, action in product(range(n_states - 1), range(n_actions)):
        successors = rng.choice(n_states, rng.integers(1, 4), replace=False)
        weights = rng.uniform(0.5, 1, len(successors)) / 10 ** (
            decades * rng.random(len(successors))
        )
        table[state, action, successors] = weights / weights.sum()
    rewards = rng.choice(reward_choices, shape).astype(float)
    rewards[:, 1:][rng.random((n_states, n_actions - 1)) < 0.1] = -np.inf
    rewards[-1] = 0
    return table, sb.MDP(table.reshape(-1, n_states), rewards, gamma)


def iter_policies(mdp):
    for actions in product(*map(np.flatnonzero, mdp.available[:-1])):
        yield [*actions, 0]


def select_chain(table, mdp, policy):
    """Return the transitions and the rewards of a policy."""
    states = np.arange(len(table))
    return table[states, policy], mdp.rewards[states, policy]


def clear_rows(rows, is_cleared):
    return [[p * (not flag) for p in row] for row, flag in zip(rows, is_cleared, strict=True)]


def compute_reach_probabilities(transitions, targets):
    is_zero = ~exact.compute_reachability(transitions)[:, targets].any(axis=1)
    rows = clear_rows(exact.to_rational_rows(transitions), is_zero | targets)
    return exact.solve_rational(rows, targets * 1.0, 1)


def compute_rewards_until(transitions, rewards, gamma, targets, infinity=np.inf):
    probabilities = compute_reach_probabilities(transitions, targets)
    may_miss = np.array([gamma == 1 and probability < 1 for probability in probabilities])
    rows = clear_rows(exact.to_rational_rows(transitions), may_miss | targets)
    values = exact.solve_rational(rows, rewards * ~targets, gamma)
    return [infinity if flag else value for flag, value in zip(may_miss, values, strict=True)]


def select_optimum(candidates, minimize=False):
    return list(map(min if minimize else max, zip(*candidates, strict=True)))


def assert_relative_error(values, expected, bound):
    for error, probability in zip(exact.compute_errors(values, expected), expected, strict=True):
        assert error <= bound * probability or 0 < probability < 1e-290


def assert_suboptimality(policy_values, expected, bound):
    for value, optimum in zip(policy_values, expected, strict=True):
        assert value == optimum or abs(optimum - value) <= bound
