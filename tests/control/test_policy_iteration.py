"""Action elimination, extrapolation, warm starts, and the first policy at gamma 1."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.bench import families
from sparse_bellman.control.action_elimination import ActionElimination
from sparse_bellman.control.selection import NAMED_METHODS
from sparse_bellman.control.state_action_model import StateActionModel
from tests import exact
from tests.control import oracles
from tests.control.test_optimize import solve_linear_program


def create_wide_mdp(rng, gamma, max_exit_probability, shape=(40, 12)):
    matrix = families.build_garnet(shape[0], rng, gamma, shape[1]).transitions
    row_sums = 1 - max_exit_probability * rng.uniform(0.1, 1, matrix.shape[0])
    rewards = -rng.random(shape)
    rewards[:, 1:][rng.random((shape[0], shape[1] - 1)) < 0.1] = -np.inf
    return sb.MDP(sp.diags_array(row_sums) @ matrix, rewards, gamma, missing_ends_episode=True)


def create_risky_shortcut(size, rng, cost):
    """Step toward state 0, or jump three states with probability 0.1 and else restart."""
    ranks = rng.permutation(size)
    states = np.argsort(ranks)
    steps, jumps = states[np.maximum(ranks - 1, 0)], states[np.maximum(ranks - 3, 0)]
    successors = np.column_stack([steps, steps, jumps, np.full(size, states[-1])]).reshape(-1, 2)
    probabilities = np.repeat(ranks > 0, 2)[:, None] * np.array([0.1, 0.9])
    matrix = families.build_transition_matrix(successors, probabilities, size)
    return sb.MDP(matrix, np.where(ranks > 0, -cost, 1.0), 1.0), 1 - cost * ranks


@pytest.mark.parametrize("max_exit_probability", [0, 0.5])
def test_elimination_changes_no_backup(max_exit_probability):
    rng = np.random.default_rng(0)
    mdp = create_wide_mdp(rng, 0.9, max_exit_probability)
    model = StateActionModel.from_objective(mdp, minimize=False)
    elimination, policy = ActionElimination(model), model.state_indptr[:-1].copy()
    values = np.zeros(mdp.n_states)
    for _ in range(200):
        values = values + 10 ** rng.uniform(-3, 0.5) * (
            rng.normal(size=len(values)) / 5 + rng.normal()
        )
        backup, residual = elimination.apply_bellman_operator(values, policy, 0.0)
        expected = mdp.q_values(values)
        assert backup == pytest.approx(expected.max(axis=1), abs=1e-13)
        assert (mdp.get_actions(policy) == expected.argmax(axis=1)).all()
        assert residual.max_increase == (backup - values).max()


@pytest.mark.parametrize("method", ["auto", *NAMED_METHODS])
@pytest.mark.parametrize(("gamma", "max_exit_probability"), [(0.99, 0), (0.95, 0.1), (1, 0.1)])
@pytest.mark.parametrize("rtol", [1e-2, 1e-8])
def test_bound_is_true_with_many_actions(method, gamma, max_exit_probability, rtol):
    mdp = create_wide_mdp(np.random.default_rng(1), gamma, max_exit_probability)
    result, expected = sb.optimize(mdp, method, rtol=rtol), solve_linear_program(mdp)
    policy_values = sb.evaluate(mdp.under(result.policy), rtol=1e-13).values
    for values in result.values, policy_values:
        assert np.abs(values - expected).max() <= result.error_bound + 1e-11


def test_hundreds_of_ordered_actions():
    # Eat a cake of 200 slices, with the square root of the slices eaten as the reward.
    amounts = np.arange(200)
    eaten = amounts[:, None] - amounts
    rewards = np.where(eaten >= 0, np.sqrt(eaten.clip(0)), -np.inf)
    matrix = families.build_transition_matrix(np.tile(amounts, 200)[:, None], 1.0, 200)
    expected = np.zeros(200)
    for amount in amounts:
        expected[amount] = (rewards[amount] + 0.95 * expected).max()
    result = sb.optimize(sb.MDP(matrix, rewards, 0.95))
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-13


def test_many_actions_and_a_distant_reward():
    size, gamma = 600, 0.999
    steps = np.tile(np.arange(-29, 2), size)[:, None]
    successors = (np.arange(size).repeat(31)[:, None] + steps).clip(0, size - 1)
    matrix = families.build_transition_matrix(successors, 1.0, size)
    result = sb.optimize(sb.MDP(matrix, 1.0 * (np.arange(size) == size - 1), gamma))
    expected = gamma ** np.arange(size)[::-1] / (1 - gamma)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-9


@pytest.mark.parametrize("size", [60, 700])
@pytest.mark.parametrize("method", ["auto", "policy-iteration"])
@pytest.mark.parametrize("cost", [1.0, 0.0])
def test_proper_policies_with_exponential_horizons(size, method, cost):
    mdp, expected = create_risky_shortcut(size, np.random.default_rng(0), cost)
    result = sb.optimize(mdp, method, time_limit=60)
    assert np.abs(result.values - expected).max() <= result.error_bound


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("magnitude", [1, 1e200])
def test_any_warm_start_gives_a_true_bound(gamma, magnitude, both_model_paths):
    rng = np.random.default_rng(2)
    for _ in range(6):
        table, mdp = oracles.create_random_mdp(rng, [0, -1, -2.5], gamma)
        chains = (oracles.select_chain(table, mdp, p) for p in oracles.iter_policies(mdp))
        expected = oracles.select_optimum(exact.compute_exact_values(*c, gamma) for c in chains)
        result = sb.optimize(mdp, warm_start=magnitude * rng.normal(size=mdp.n_states))
        exact.assert_error_bound(result, expected)
        exact.assert_error_bound(sb.optimize(mdp, warm_start=result), expected)


@pytest.mark.parametrize("gamma", [0.999, 1.0])
def test_an_earlier_result_saves_iterations_with_costs(gamma):
    matrix, rewards, _ = families.build_workload("control-slippery-0.999", 900)
    mdp = sb.MDP(matrix, costs=-rewards, gamma=gamma)
    first = sb.optimize(mdp, "value-iteration")
    second = sb.optimize(mdp, "value-iteration", warm_start=first)
    assert second.iterations < first.iterations / 10
    expected = -solve_linear_program(sb.MDP(matrix, rewards, 0.999)) if gamma < 1 else first.values
    assert second.values == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("warm_start", [[0, 0, 0], [0, np.nan], np.zeros((2, 2))])
def test_an_invalid_warm_start_is_refused(warm_start):
    with pytest.raises(sb.ModelError, match="warm_start"):
        sb.optimize(sb.MDP(np.eye(2).repeat(2, axis=0), [1, 2], 0.5), warm_start=warm_start)


def test_ending_the_episode_in_a_target_reaches_it():
    mdp = sb.MDP.from_outcomes(
        [0, 0], [0, 1], [1, 1], [1, 1], costs=[2, 5], ends=[True, False], gamma=1
    )
    assert sb.optimize(mdp, targets=[1]).values == pytest.approx([2, 0])
