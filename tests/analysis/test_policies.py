"""Advantages and comparisons against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import sparse_bellman as sb
from tests import exact
from tests.control import oracles


@pytest.mark.parametrize(("gamma", "decades"), [(0.9, 0), (1 - 1e-9, 12)])
def test_random_mdps(gamma, decades, both_model_paths):
    rng = np.random.default_rng(0)
    for _ in range(8):
        table, mdp = oracles.create_random_mdp(rng, [-1, 0.5, 2], gamma, decades)
        first, *_, second = oracles.iter_policies(mdp)
        left, right = (
            np.array(exact.compute_exact_values(*oracles.select_chain(table, mdp, policy), gamma))
            for policy in (first, second)
        )
        comparison = sb.compare_policies(mdp, first, second)
        assert max(exact.compute_errors(comparison.values, left - right)) <= comparison.error_bound
        assert (left > right)[comparison.first_better].all()
        assert (left < right)[comparison.second_better].all()

        next_values = np.array(exact.to_rational_rows(table.reshape(-1, len(table)))) @ left
        rewards = [Fraction(r) if r > -np.inf else r for r in mdp.rewards.ravel().tolist()]
        expected = rewards + Fraction(gamma) * next_values - left.repeat(mdp.n_actions)
        advantages = sb.advantages(mdp, first)
        assert max(exact.compute_errors(advantages.values, expected)) <= advantages.error_bound
        for result in (comparison, advantages):
            assert result.history[-1].error_bound == result.error_bound


def test_comparison_marks_the_states_where_one_policy_is_better():
    # Staying has reward 1 in state 0 and 2 in state 1, and switching has none.
    mdp = sb.MDP([[1, 0], [0, 1], [0, 1], [1, 0]], [[1, 0], [2, 0]], 0.75)
    comparison = sb.compare_policies(mdp, [0, 0], [1, 0])
    assert comparison.values == pytest.approx([-2, 0], abs=comparison.error_bound)
    assert comparison.second_better.tolist() == [True, False]
    assert not comparison.first_better.any()


def test_with_costs_the_smaller_value_is_better():
    # State 0 can stay at cost 1 or switch at no cost. State 1 can only stay, at cost 2.
    mdp = sb.MDP([[1, 0], [0, 1], [0, 1], [0, 0]], costs=[[1, 0], [2, np.inf]], gamma=0.75)
    comparison = sb.compare_policies(mdp, [0, 0], [1, 0])
    assert comparison.values == pytest.approx([-2, 0], abs=comparison.error_bound)
    assert comparison.first_better.tolist() == [True, False]
    assert not comparison.second_better.any()
    assert sb.advantages(mdp, [0, 0]).values == pytest.approx(np.array([[0, 2], [0, np.inf]]))
