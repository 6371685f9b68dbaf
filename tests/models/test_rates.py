"""Continuous-time models: their input, and their values against rational arithmetic."""

import pickle
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from tests import exact, transients
from tests.control.conftest import both_model_paths  # noqa: F401
from tests.control.oracles import assert_suboptimality, select_optimum

RATES = np.array([[0, 2.0, 1.0], [0.5, 0, 0], [0, 0, 0]])


def compute_exact_values(rates, rewards, discount_rate):
    """Without discounting, the last state is absorbing and earns nothing."""
    rows, step_rewards = transients.convert_to_rational_chain(rates, rewards, discount_rate)
    rows[-1] *= discount_rate > 0
    return exact.solve_rational(rows, step_rewards, 1)


def generate_absorbing_rates(rng, shape, decades):
    rates = 10 ** (decades * (rng.random(shape) - 0.5)) * (rng.random(shape) < 0.6)
    rates[..., -1] = 10 ** (decades * (rng.random(shape[:-1]) - 0.5))
    rates[..., -1, :] = 0
    return rates * (1 - np.eye(shape[-1]))


@pytest.mark.parametrize(
    "given", [RATES - np.diag(RATES.sum(axis=1)), RATES + np.eye(3), sp.coo_array(RATES)]
)
def test_a_generator_and_self_jumps_give_the_same_rates(given):
    process = pickle.loads(pickle.dumps(sb.RewardProcess.from_rates(given)))
    assert process.is_continuous
    assert (process.rates.toarray() == RATES).all()


def test_transition_rewards_accrue_for_each_jump():
    jump_rewards = np.array([[10, 1, 2], [4, np.nan, 0], [0, 0, 0]])
    rates = RATES + np.diag([3, -0.5, 0])
    process = sb.RewardProcess.from_rates(rates, [1, 1, 0], transition_rewards=jump_rewards)
    assert process.rewards.tolist() == [35, 3, 0]


def test_every_layout_of_an_mdp_gives_the_same_model():
    rows = np.stack([RATES, 2 * RATES], axis=1).reshape(6, 3)
    costs = np.array([[1, 2], [3, np.inf], [0, np.inf]])
    listed = {"states": [1, 0, 0], "actions": [0, 1, 0], "costs": [3, 2, 1]}
    for mdp in (
        sb.MDP.from_rates(rows, costs=costs),
        sb.MDP.from_rates(rows.tolist(), costs=costs),
        sb.MDP.from_rates([RATES, 2 * RATES - np.diag([6, 1, 0])], costs=costs),
        sb.MDP.from_rates({"slow": RATES, "fast": sp.csr_array(2 * RATES)}, costs=costs),
        sb.MDP.from_rates(rows[[2, 1, 0]], **listed),
    ):
        assert (mdp.rates.toarray() == rows[[0, 1, 2, 4]]).all()
        assert (mdp.costs == costs).all()
        process = mdp.with_discount_rate(0.25).under([[0.5, 0.5], [1, 0], [1, 0]])
        assert process.rates.toarray()[0].tolist() == [0, 3, 1.5]
        assert (process.costs[0], process.discount_rate) == (1.5, 0.25)


@pytest.mark.parametrize(
    "rates, options, message",
    [
        ([[0, -1], [1, 0]], {}, "state 0 moves to state 1 at rate -1"),
        ([[0, 1], [np.nan, 0]], {}, "state 1 moves to state 0 at rate nan"),
        ([[0, np.inf], [1, 0]], {}, "at rate inf"),
        ([[-1, 2], [1, -2]], {}, "sum to 2, but its diagonal entry is -1"),
        ([[-1e5 - 1e-5, 1e5], [1, -1]], {}, "lead the missing rate"),
        (RATES, {"discount_rate": -1}, "discount_rate=-1 is invalid"),
    ],
)
def test_invalid_rates_are_refused(rates, options, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.RewardProcess.from_rates(rates, **options)


@pytest.mark.parametrize(
    "query, message",
    [
        (lambda mdp: sb.return_variance(mdp.under("uniform")), "return_variance"),
        (lambda mdp: next(sb.iterates(mdp.under("uniform"))), "iterates"),
        (lambda mdp: sb.advantages(mdp, "uniform"), "advantages"),
        (lambda mdp: sb.finite_horizon(mdp, time=1), "finite_horizon for an MDP"),
        (lambda mdp: sb.reach_probability(mdp, 2, time=1), "reach_probability with time="),
        (lambda mdp: mdp.greedy_policy([0, 0, 0]), "greedy policy"),
        (lambda mdp: mdp.with_gamma(0.9), "discount_rate="),
        (lambda mdp: mdp.transitions, "transitions"),
        (lambda mdp: mdp.under("uniform").pairs, "pairs"),
        (lambda mdp: mdp.outcomes(), "outcomes"),
    ],
)
def test_a_query_for_steps_is_refused_by_name(query, message):
    with pytest.raises(sb.ModelError, match=message):
        query(sb.MDP.from_rates([RATES, RATES], 1))


def test_an_absorbing_state_earns_its_reward_for_ever():
    process = sb.RewardProcess.from_rates(RATES, [0, 0, 3])
    assert (sb.evaluate(process).values == np.inf).all()
    assert sb.evaluate(process.with_discount_rate(0.5)).values[2] == pytest.approx(6)


@pytest.mark.parametrize("discount_rate", [0, 1e-6, 3.0])
def test_values_over_ten_decades(discount_rate, both_model_paths):  # noqa: F811
    rng = np.random.default_rng(0)
    for kind in exact.REWARDS:
        rates, targets = generate_absorbing_rates(rng, (6, 6), 10), np.arange(6) >= 4
        rewards = exact.generate_rewards(rng, kind, 6) * (np.arange(6) < 5)
        process = sb.RewardProcess.from_rates(rates, rewards, discount_rate)
        expected = compute_exact_values(rates, rewards, discount_rate)
        exact.assert_error_bound(sb.evaluate(process, rtol=1e-11), expected, 1e-11)
        rates[4, :-1] = 0
        expected = compute_exact_values(rates, rewards * ~targets, discount_rate)
        exact.assert_error_bound(sb.reward_until(process, targets), expected)


@pytest.mark.parametrize("discount_rate, keyword", list(product([0, 1e-4], ["rewards", "costs"])))
def test_optimal_values_over_ten_decades(discount_rate, keyword):
    rng = np.random.default_rng(1)
    for lowest in (-1, 0) * 3:
        rates = generate_absorbing_rates(rng, (2, 4, 4), 10)
        rewards = rng.uniform(lowest, 1, (4, 2)) * (np.arange(4) < 3)[:, None]
        mdp = sb.MDP.from_rates(list(rates), discount_rate=discount_rate, **{keyword: rewards})
        values = {
            policy: compute_exact_values(
                rates[policy, range(4)], rewards[range(4), policy], discount_rate
            )
            for policy in product(range(2), repeat=4)
        }
        expected = select_optimum(values.values(), minimize=keyword == "costs")
        for result in sb.optimize(mdp), sb.reward_until(mdp, 3):
            exact.assert_error_bound(result, expected)
            assert_suboptimality(values[tuple(result.policy)], expected, result.error_bound)


def test_reach_probabilities_over_ten_decades():
    rng, targets = np.random.default_rng(2), np.arange(4) == 2
    for _ in range(4):
        rates = generate_absorbing_rates(rng, (2, 4, 4), 10)
        expected = select_optimum(
            transients.compute_reach_probabilities(rates[policy, range(4)], targets)
            for policy in product(range(2), repeat=4)
        )
        result = sb.reach_probability(sb.MDP.from_rates(list(rates)), targets)
        for error, value in zip(
            exact.compute_errors(result.values, expected), expected, strict=True
        ):
            assert error <= result.error_bound * value
