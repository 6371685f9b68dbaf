"""Pmax, Pmin, Rmax and Rmin against the enumeration of all policies, and closed forms."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from tests import exact
from tests.control import oracles

pytestmark = pytest.mark.parametrize("minimize", [False, True], ids=["max", "min"])


def assert_optimal_probabilities(table, mdp, targets, minimize):
    """Return whether the tolerance was met. The bound must be true in either case."""

    def evaluate_policy(policy):
        return oracles.compute_reach_probabilities(
            oracles.select_chain(table, mdp, policy)[0], targets
        )

    expected = oracles.select_optimum(map(evaluate_policy, oracles.iter_policies(mdp)), minimize)
    try:
        result = sb.reach_probability(mdp, targets, minimize=minimize)
    except sb.NotConverged as error:
        result = error.result
    assert result.history[-1].error_bound == result.error_bound
    if result.error_bound < np.inf:
        oracles.assert_relative_error(result.values, expected, result.error_bound)
    for value, attained, optimum in zip(
        result.values, evaluate_policy(result.policy), expected, strict=True
    ):
        if optimum in (0, 1):
            assert value == attained == optimum
        elif result.error_bound < np.inf and optimum > 1e-290:
            assert abs(attained - optimum) <= Fraction(result.error_bound) * optimum
    return result.error_bound <= 1e-8


@pytest.mark.parametrize("decades", [0, 4, 15, 100])
def test_probabilities_of_random_mdps(minimize, decades, both_model_paths):
    rng = np.random.default_rng(decades)
    for _ in range(20):
        table, mdp = oracles.create_random_mdp(rng, [0], decades=decades, shape=(6, 2))
        is_converged = assert_optimal_probabilities(table, mdp, np.arange(6) == 0, minimize)
        assert is_converged or (both_model_paths == "large" and decades > 4)


@pytest.mark.parametrize(
    ("rewards", "gamma", "decades"),
    [([0, 0, 1, 2.5], 1, 0), ([0, 1], 1, 3), ([-1, -2.5], 1, 0), ([-1, 0, 2], 0.9, 0)],
    ids=str,
)
def test_rewards_of_random_mdps(minimize, rewards, gamma, decades, both_model_paths):
    rng, infinity = np.random.default_rng(1), np.inf if max(rewards) > 0 else -np.inf
    for index in range(12):
        table, mdp = oracles.create_random_mdp(rng, rewards, gamma, decades)
        targets = np.isin(np.arange(5), [0, 4] if index % 2 or infinity < 0 else [0])
        result = sb.reward_until(mdp, targets, minimize=minimize)
        attained, *candidates = (
            oracles.compute_rewards_until(
                *oracles.select_chain(table, mdp, policy), gamma, targets, infinity
            )
            for policy in (result.policy, *oracles.iter_policies(mdp))
        )
        expected = oracles.select_optimum(candidates, minimize)
        exact.assert_error_bound(result, expected)
        oracles.assert_suboptimality(attained, expected, result.error_bound)


@pytest.mark.parametrize("rate", [1e-12, 1e-200])
def test_rarely_left_state(minimize, rate, both_model_paths):
    rows = [[1 - 4 * rate, rate, 3 * rate], [1 - 4 * rate, 3 * rate, rate], *[[0, 0, 0]] * 4]
    result = sb.reach_probability(sb.MDP(rows, None, None), [1], minimize=minimize)
    assert result.values == pytest.approx([0.25 if minimize else 0.75, 1, 0], rel=1e-8)
    assert result.policy[0] == (not minimize)


def test_tiny_probabilities_meet_rtol(minimize):
    """The gambler's ruin at odds of 1 to 7 or of 1 to 3, as the policy selects."""
    length = 300
    is_interior = sp.diags_array(1.0 * (np.arange(length + 1) % length > 0))
    actions = [
        is_interior @ sp.diags_array([1 - p, p], offsets=[-1, 1], shape=(length + 1,) * 2)
        for p in (1 / 4, 1 / 8)
    ]
    result = sb.reach_probability(
        sb.MDP.from_actions(actions, None, None), length, minimize=minimize
    )
    odds = 7 if minimize else 3
    expected = [Fraction(odds**k - 1, odds**length - 1) for k in range(length + 1)]
    oracles.assert_relative_error(result.values, expected, result.error_bound)
    assert (result.policy[1:-1] == minimize).all()


def test_tied_actions_with_an_exponential_horizon(minimize):
    """All policies leave a corridor through its last state, one of them after 9^100 steps."""
    n_states, states = 103, np.arange(100)
    table = np.zeros((n_states, 2, n_states))
    for action, probability in enumerate((0.1, 0.9)):
        table[states, action, states + 1] = probability
        table[states, action, np.maximum(states - 1, 0)] = 1 - probability
    table[100, :, 101:] = [[0.3, 0.7], [0.6, 0.4]]
    mdp = sb.MDP(table.reshape(-1, n_states), None, None)
    result = sb.reach_probability(mdp, 101, minimize=minimize)
    assert result.values[:101] == pytest.approx(0.3 if minimize else 0.6, rel=result.error_bound)


def test_slippery_grid_satisfies_the_optimality_equation(minimize):
    """Values within 1e-13 of 1, or below 1e-290, form large sets of tied actions."""
    side, slip = 60, 4e-4 if minimize else 0.1
    rows, columns = np.indices((side, side)).reshape(2, -1, 1)
    neighbors = np.add(rows, [0, 0, -1, 1]).clip(0, side - 1) * side
    neighbors += np.add(columns, [-1, 1, 0, 0]).clip(0, side - 1)
    is_active = np.random.default_rng(0).random(side * side) > (0.05 if minimize else 0.01)
    indices = np.arange(side * side).repeat(4), neighbors.ravel()
    weights = (1 - slip) * np.eye(4) + slip / 4
    actions = [sp.csr_array((np.outer(is_active, row).ravel(), indices)) for row in weights]
    result = sb.reach_probability(sb.MDP.from_actions(actions, None, None), 0, minimize=minimize)
    expected = (np.min if minimize else np.max)([matrix @ result.values for matrix in actions], 0)
    assert result.values[1:] == pytest.approx(expected[1:], rel=2 * result.error_bound, abs=1e-290)


def test_rewards_of_both_signs_count_only_policies_that_reach_the_targets(minimize):
    rows = [[0, 1, 0], [0, 1, 0], [0, 0, 1], *[[0, 0, 0]] * 6]
    mdp = sb.MDP(rows, [[-1, 2, 0], [0, 0, 0], [0, 0, 0]], 1)
    result = sb.reward_until(mdp, [1], minimize=minimize)
    assert result.values == pytest.approx([-1 if minimize else 2, 0, np.inf])


def test_bound_is_true_at_max_iter(minimize):
    _, mdp = oracles.create_random_mdp(np.random.default_rng(0), [0], shape=(200, 2))
    targets = [0, 1, 2]
    expected = sb.reach_probability(mdp, targets, minimize=minimize).values
    for max_iter in (0, 1, 5, 20):
        try:
            result = sb.reach_probability(mdp, targets, minimize=minimize, max_iter=max_iter)
        except sb.NotConverged as error:
            result = error.result
        assert result.iterations <= max_iter
        is_positive = expected > 0
        errors = np.abs(result.values - expected)[is_positive] / expected[is_positive]
        assert errors.max() <= result.error_bound + 1e-8


def test_rewards_with_a_shortcut_of_exponential_horizon(minimize):
    """Every policy is proper. A step costs 1; a jump of three succeeds rarely, or restarts."""
    n_states, states = 200, np.arange(1, 200)
    table = np.zeros((n_states, 2, n_states))
    table[states, 0, np.maximum(states - 3, 0)] = 0.1
    table[states, 0, -1] += 0.9
    table[states, 1, states - 1] = 1
    sign = 1 if minimize else -1
    mdp = sb.MDP(table.reshape(-1, n_states), sign * np.ones(n_states), 1)
    result = sb.reward_until(mdp, 0, minimize=minimize)
    assert result.values == pytest.approx(sign * np.arange(n_states), abs=result.error_bound)
