"""Avoided states, costs, terminating transitions and time limits of the queries about targets."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from tests.control import oracles


@pytest.mark.parametrize("minimize", [False, True])
def test_avoided_states_of_random_mdps_and_chains(minimize, both_model_paths):
    rng, targets, avoided = np.random.default_rng(0), np.arange(6) == 0, np.arange(6) == 1
    for _ in range(8):
        table, mdp = oracles.create_random_mdp(rng, [0], shape=(6, 2))
        table[avoided] = 0
        result = sb.reach_probability(mdp, targets, avoid=[0, 1], minimize=minimize)
        attained, *candidates = (
            oracles.compute_reach_probabilities(table[np.arange(6), policy], targets)
            for policy in (result.policy, *oracles.iter_policies(mdp))
        )
        expected = oracles.select_optimum(candidates, minimize)
        oracles.assert_relative_error(result.values, expected, result.error_bound)
        oracles.assert_suboptimality(attained, expected, result.error_bound)
        chain_result = sb.reach_probability(mdp.under(result.policy), targets, avoid=avoided)
        oracles.assert_relative_error(chain_result.values, attained, chain_result.error_bound)


def test_costs_are_minimized_and_probabilities_are_not():
    rows = [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1], *[[0, 0, 0]] * 6]
    mdp = sb.MDP(rows, gamma=1, costs=[[1, 3, 0], [0, 0, 0], [0, 0, 0]])
    result = sb.reward_until(mdp, [1])
    assert result.values == pytest.approx([2, 0, np.inf])
    assert result.policy[0] == 0
    assert sb.reward_until(mdp.under([1, 0, 0]), [1]).values == pytest.approx([3, 0, np.inf])
    assert sb.reach_probability(mdp, [1]).values[0] == 1


def test_terminating_transitions_enter_their_state(both_model_paths):
    """Action 0 of state 0 enters state 1 with or without ending; action 1 may end in state 2."""
    mdp = sb.MDP.from_outcomes(
        states=[0, 0, 0, 0, 0, 1, 2],
        actions=[0, 0, 0, 1, 1, 0, 0],
        next_states=[0, 1, 1, 1, 2, 0, 1],
        probabilities=[0.7, 0.1, 0.2, 0.25, 0.75, 1, 1],
        ends=[False, False, True, True, True, False, False],
        rewards=1,
        gamma=1,
    )
    assert list(sb.reach_probability(mdp, [1]).values) == [1, 1, 1]
    assert sb.reach_probability(mdp, [1], minimize=True).values == pytest.approx([0.25, 1, 1])
    assert sb.reach_probability(mdp.under([1, 0, 0]), [1]).values == pytest.approx([0.25, 1, 1])
    assert sb.reward_until(mdp, [1]).values == pytest.approx([np.inf, 0, 1])
    assert sb.reward_until(mdp, [1], minimize=True).values == pytest.approx([1 / 0.3, 0, 1])
    assert sb.reward_until(mdp.under([0, 0, 0]), [1]).values == pytest.approx([1 / 0.3, 0, 1])


def create_gambler_with_wait(length, wait_period):
    """Waiting cycles through `wait_period` copies of a capital. Capital `length` - 1 earns 1."""
    copies = sp.csr_array(np.roll(np.eye(wait_period), 1, axis=1))
    is_interior = sp.diags_array(np.r_[0.0, np.ones(length - 2), 0.0])
    bet = is_interior @ sp.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(length, length))
    actions = [sp.kron(is_interior, copies, "csr"), sp.kron(bet, copies, "csr")]
    is_won = np.arange(length).repeat(wait_period) == length - 1
    return sb.MDP.from_actions(actions, 1.0 * is_won, 1), is_won


@pytest.mark.parametrize("wait_period", [1, 3])
def test_gambler_with_wait(wait_period):
    mdp, is_won = create_gambler_with_wait(5000, wait_period)
    expected = np.linspace(0, 1, 5000).repeat(wait_period)
    assert sb.reach_probability(mdp, is_won).values == pytest.approx(expected, rel=1e-8)
    assert sb.optimize(mdp).values == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("query", [sb.reach_probability, sb.reward_until])
def test_time_limit_stops_the_graph_analysis(query, minimize):
    mdp, is_won = create_gambler_with_wait(50, 2)
    with pytest.raises(sb.NotConverged, match="time_limit=0 was reached") as raised:
        query(mdp, is_won, minimize=minimize, time_limit=0)
    assert raised.value.result.error_bound == np.inf
