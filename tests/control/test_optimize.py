"""Optimal values against linear programs and the enumeration of all policies."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

import sparse_bellman as sb
from sparse_bellman.bench import families
from sparse_bellman.control.selection import NAMED_METHODS
from tests import exact
from tests.control import oracles

METHODS = ["auto", *NAMED_METHODS]


def solve_linear_program(mdp):
    """Return the least v with v >= r + gamma P v."""
    rows = mdp.available.ravel()
    identity = sp.kron(sp.eye_array(mdp.n_states), np.ones((mdp.n_actions, 1)), "csr")
    matrix = sp.csr_array(mdp.gamma * mdp.transitions - identity)[rows]
    return linprog(np.ones(mdp.n_states), matrix, -mdp.rewards.ravel()[rows], bounds=(None, None)).x


def assert_optimal_among_all_policies(table, mdp, method="auto"):
    """Return False if the optimum is undefined."""

    def evaluate_policy(policy):
        return exact.compute_exact_values(*oracles.select_chain(table, mdp, policy), mdp.gamma)

    candidates = list(map(evaluate_policy, oracles.iter_policies(mdp)))
    try:
        result = sb.optimize(mdp, method)
    except sb.ModelError:
        assert None in candidates
        return False
    expected = oracles.select_optimum(filter(None, candidates))
    exact.assert_error_bound(result, expected)
    oracles.assert_suboptimality(evaluate_policy(result.policy), expected, result.error_bound)
    assert result.history[-1].error_bound == result.error_bound
    return True


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gamma", [0.0, 0.9, 0.99, 1.0])
@pytest.mark.parametrize("n_states", [30, 400])
def test_values_match_a_linear_program(method, gamma, n_states):
    rng = np.random.default_rng(n_states)
    matrix = families.build_garnet(n_states, rng, gamma, n_actions=3).transitions
    row_sums = 1 - 0.2 * (rng.random(3 * n_states) < 0.3)
    rewards = -rng.random((n_states, 3))
    rewards[:, 1:][rng.random((n_states, 2)) < 0.2] = -np.inf
    mdp = sb.MDP(sp.diags_array(row_sums) @ matrix, rewards, gamma, missing_ends_episode=True)
    result, expected = sb.optimize(mdp, method), solve_linear_program(mdp)
    assert result.error_bound <= 1e-8 * np.abs(result.values).max()
    assert result.values == pytest.approx(expected, abs=1e-6)
    assert sb.evaluate(mdp.under(result.policy)).values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rewards", [[0, 0, -1], [0, 0, 0, 1], [-1, -2], [0, -1, -1, 0.3]], ids=str)
@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_bound_covers_values_and_policy(method, rewards, gamma, both_model_paths):
    rng = np.random.default_rng([7, METHODS.index(method)])
    models = [oracles.create_random_mdp(rng, rewards, gamma) for _ in range(8)]
    assert sum(assert_optimal_among_all_policies(*model, method) for model in models) >= 3


@pytest.mark.parametrize(("gamma", "decades"), [(1 - 1e-9, 0), (1 - 1e-12, 8), (1, 8), (1, 40)])
def test_long_horizons(gamma, decades, both_model_paths):
    rng, rewards = np.random.default_rng(3), [-1, 0.4, 1.3] if gamma < 1 else [0, -1, -3]
    for _ in range(10):
        table, mdp = oracles.create_random_mdp(rng, rewards, gamma, decades)
        try:
            assert assert_optimal_among_all_policies(table, mdp)
        except sb.NotConverged as error:
            assert both_model_paths == "large" and decades
            chains = (oracles.select_chain(table, mdp, p) for p in oracles.iter_policies(mdp))
            expected = oracles.select_optimum(
                exact.compute_exact_values(*chain, gamma) for chain in chains
            )
            assert (
                max(exact.compute_errors(error.result.values, expected)) <= error.result.error_bound
            )


@pytest.mark.parametrize("small_cost", [1e-10, 1e-60])
def test_costs_of_very_different_size(small_cost, both_model_paths):
    mdp = sb.MDP([[0, 0], [0, 0], [1, 0], [0, 1]], [[0, 0], [-3e12, -small_cost]], 1)
    exact.assert_error_bound(sb.optimize(mdp), [0, -3e12])
    rng = np.random.default_rng(5)
    for _ in range(20):
        assert assert_optimal_among_all_policies(
            *oracles.create_random_mdp(rng, [-3e12, -small_cost])
        )


@pytest.mark.parametrize("method", METHODS)
def test_costs_until_a_target_ignore_zero_cost_loops(method):
    # State 0 can loop at no cost, enter the target at cost 5, or risk the absorbing state 2.
    rows = [[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5]] + [[1, 0, 0]] * 3 + [[0, 0, 1]] * 3
    mdp = sb.MDP(rows, [[0, 5, 1], [9, 9, 9], [0, 0, 0]], 1.0)
    result = sb.optimize(mdp, method, minimize=True, targets=[1])
    assert result.values == pytest.approx([5, 0, np.inf])
    assert result.policy[0] == 1


@pytest.mark.parametrize("method", METHODS)
def test_positive_gain_from_rewards_of_both_signs_is_undefined(method):
    rows = [[0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]]
    with pytest.raises(sb.ModelError, match="states 0, 1 is undefined"):
        sb.optimize(sb.MDP(rows, [[2, 0], [-1, 0], [0, 0]], 1.0), method)


@pytest.mark.parametrize("slip", [0.0, 0.2])
@pytest.mark.parametrize("gamma", [0.5, 0.9, 1.0])
def test_policy_reaches_the_only_reward_where_values_underflow(slip, gamma):
    rng = np.random.default_rng(0)
    moves = families.find_neighbors(families.generate_terrain(30_000, rng))
    matrix, costs, _ = families.build_navigation_mdp(moves, rng, gamma, slip)
    is_target, states = costs[:, 0] == 0, np.arange(len(moves))
    rewards = (matrix @ is_target).reshape(costs.shape) * ~is_target[:, None]
    result = sb.optimize(sb.MDP(matrix, rewards, gamma))
    successors = np.where(is_target, states, moves[states, result.policy])
    for _ in range(16):
        successors = successors[successors]
    assert is_target[successors].all()


@pytest.mark.parametrize("name", families.CONTROL)
@pytest.mark.parametrize("is_undiscounted", [False, True])
def test_larger_models_satisfy_the_optimality_equation(name, is_undiscounted):
    mdp = sb.MDP(*families.build_workload(name, 30_000))
    if is_undiscounted:
        mdp = mdp.with_gamma(1.0)
    result = sb.optimize(mdp)
    if np.isinf(result.values).any():
        assert is_undiscounted and "garnet" in name and (result.values == np.inf).all()
        return
    residuals = mdp.q_values(result.values).max(axis=1) - result.values
    assert np.abs(residuals).max() <= result.error_bound
    evaluation = sb.evaluate(mdp.under(result.policy))
    allowed_error = evaluation.error_bound + result.error_bound
    assert np.abs(evaluation.values - result.values).max() <= allowed_error


@pytest.mark.parametrize("method", METHODS)
def test_bound_is_true_at_max_iter(method):
    mdp = sb.MDP(*families.build_workload("control-slippery-0.999", 900))
    with pytest.raises(sb.NotConverged, match="max_iter") as raised:
        sb.optimize(mdp, method, max_iter=3)
    partial = raised.value.result
    assert partial.iterations <= 3
    assert np.abs(partial.values - solve_linear_program(mdp)).max() <= partial.error_bound
