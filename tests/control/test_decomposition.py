"""The solver for strong components against rational arithmetic, closed forms and dense solves."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.backends.cpu import jit
from sparse_bellman.control import decomposition
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.options import create_solver_options
from tests import exact
from tests.control import oracles


def try_decomposition(mdp, rtol, max_iter=None):
    options = create_solver_options("auto", rtol, 0.0, max_iter, None, None)
    model = StateActionModel.from_objective(mdp, minimize=False)
    return decomposition.try_decomposition(model, options), options.monitor


def create_layered_mdp(rng, gamma, n_states=600, n_actions=3):
    """Rows lead forward, to their own state, or rarely a few states back; then indices shuffle."""
    rows = np.arange(n_states * n_actions).repeat(3)
    steps = rng.integers(1, 30, len(rows))
    steps[::3] = rng.choice([-9, -2, 0, 5], len(rows) // 3, p=[0.03, 0.03, 0.3, 0.64])
    successors = np.maximum(rows // n_actions + steps, 0)
    weights = rng.dirichlet([3, 3, 3], len(rows) // 3).ravel()
    indices, is_kept = rng.permutation(n_states), successors < n_states
    rows = indices[rows // n_actions] * n_actions + rows % n_actions
    entries = weights[is_kept], (rows[is_kept], indices[successors[is_kept]])
    matrix = sp.csr_array(entries, shape=(n_states * n_actions, n_states))
    rewards = rng.normal(size=(n_states, n_actions))
    return matrix, rewards, sb.MDP(matrix, rewards, gamma, missing_ends_episode=True)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("rtol", [1e-3, 1e-9])
def test_many_components_with_pauses(gamma, rtol, monkeypatch):
    monkeypatch.setattr(decomposition, "_WORK_PER_CALL", 50)
    matrix, rewards, mdp = create_layered_mdp(np.random.default_rng(0), gamma)
    expected = np.zeros(mdp.n_states)
    for _ in range(1000):
        expected = (rewards + gamma * (matrix @ expected).reshape(rewards.shape)).max(axis=1)
    solution, _ = try_decomposition(mdp, rtol)
    chain = np.eye(mdp.n_states) - gamma * matrix[solution.policy].toarray()
    attained = np.linalg.solve(chain, rewards.ravel()[solution.policy])
    assert np.abs([solution.values - expected, attained - expected]).max() <= solution.error_bound
    assert solution.error_bound <= rtol * np.abs(solution.values).max()


@pytest.mark.parametrize(("gamma", "decades"), [(0.5, 0), (0.999, 9), (1 - 1e-12, 30)])
def test_bound_is_true_in_rational_arithmetic(gamma, decades, monkeypatch):
    monkeypatch.setattr(jit, "INTERPRETED_ENTRIES", 0)
    monkeypatch.setattr(decomposition, "_MAX_DISCOUNTED_SWEEPS", 300)
    rng, solved_count = np.random.default_rng(decades), 0
    for index in range(20):
        table, mdp = oracles.create_random_mdp(rng, [-1.1, 0, 0.7], gamma, decades, shape=(4, 2))
        if (solution := try_decomposition(mdp, [1e-2, 1e-11][index % 2])[0]) is None:
            continue
        attained, *candidates = (
            oracles.compute_rewards_until(
                *oracles.select_chain(table, mdp, policy), gamma, np.arange(4) == 3
            )
            for policy in (mdp.pairs.actions[solution.policy], *oracles.iter_policies(mdp))
        )
        expected = oracles.select_optimum(candidates)
        assert max(exact.compute_errors(solution.values, expected)) <= solution.error_bound
        oracles.assert_suboptimality(attained, expected, solution.error_bound)
        solved_count += 1
    assert solved_count >= 5


def test_cycle_that_is_rarely_left_is_not_mistaken_for_converged():
    """Sweeps change the values of states 0 and 1 by 1e-10, far less than their error."""
    n_states, rate = 2000, 1e-10
    matrix = sp.lil_array(sp.eye_array(n_states, k=1))
    matrix[1, [0, 2]] = 1 - rate, rate
    result = sb.reward_until(sb.MDP(matrix, 1.0 * (np.arange(n_states) > 1), 1), n_states - 1)
    assert result.values[0] == pytest.approx(n_states - 3, abs=result.error_bound)


def test_free_loop_does_not_count_as_reaching_the_target():
    """States 0 and 1 can swap at no cost; each other step along the corridor costs 1."""
    n_states = 2000
    states, successors = np.r_[0, 1, np.arange(1, n_states)], np.r_[1, 0, 2:n_states, n_states - 1]
    matrix = sp.csr_array((np.ones(len(states)), (np.arange(len(states)), successors)))
    actions, costs = 1 * (np.arange(len(states)) == 2), 1.0 * (np.arange(len(states)) > 1)
    mdp = sb.MDP.from_pairs(states, actions, matrix, gamma=1, costs=costs)
    result = sb.reward_until(mdp, n_states - 1)
    expected = n_states - 1 - np.arange(n_states).clip(1)
    assert result.values == pytest.approx(expected, abs=result.error_bound)
    assert result.policy[1] == 1


@pytest.mark.parametrize("max_iter", [0, 1, 3])
def test_max_iter_is_not_exceeded(max_iter):
    *_, mdp = create_layered_mdp(np.random.default_rng(1), 1)
    assert try_decomposition(mdp, 1e-8, max_iter)[1].iterations <= max_iter
