"""Finite horizons against dense backward induction."""

import numpy as np
import pytest

import sparse_bellman as sb
from tests import exact, transients
from tests.control import oracles


@pytest.mark.parametrize("minimize", [False, True])
def test_stages_match_dense_backward_induction(minimize, both_model_paths):
    rng = np.random.default_rng(1)
    table, mdp = oracles.create_random_mdp(rng, np.linspace(-1, 1, 50), 0.9, shape=(6, 3))
    stages = [np.arange(6.0)]
    for _ in range(7):
        q_values = np.where(mdp.available, mdp.rewards + 0.9 * table @ stages[0], np.nan)
        stages.insert(0, (np.nanmin if minimize else np.nanmax)(q_values, axis=1))
    options = {"final_values": stages[-1], "minimize": minimize}
    result = sb.finite_horizon(mdp, 7, keep_stages=True, **options)
    assert result.stage_values == pytest.approx(np.array(stages), abs=result.error_bound)
    assert q_values[np.arange(6), result.policy] == pytest.approx(stages[0])
    assert (result.stage_policies[0] == result.policy).all()
    assert sb.finite_horizon(mdp, 7, **options).stage_values is None


def test_reward_process_has_no_policy():
    result = sb.finite_horizon(sb.RewardProcess([[1]], [1], 0.5), 3)
    assert (result.values[0], result.policy) == (1.75, None)


def test_final_values_are_aligned_by_label():
    pandas = pytest.importorskip("pandas")
    process = sb.RewardProcess(np.eye(2), 0, 1, state_names=["a", "b"])
    result = sb.finite_horizon(process, 1, final_values=pandas.Series({"b": 2, "a": 1}))
    assert result.values.tolist() == [1, 2]


@pytest.mark.parametrize("keyword", ["rewards", "costs"])
def test_a_sequence_of_mdps_with_other_available_actions(keyword):
    rng, sign = np.random.default_rng(2), -1 if keyword == "costs" else 1
    models, stages, policies = [], [np.zeros(5)], []
    for gamma in 0.5, 1, 0.9, 0.8:
        table, mdp = oracles.create_random_mdp(rng, rng.normal(size=99), gamma, shape=(5, 3))
        q_values = mdp.rewards + gamma * table @ stages[0]
        stages.insert(0, q_values.max(axis=1))
        policies.insert(0, q_values.argmax(axis=1))
        models.insert(0, sb.MDP(table.reshape(-1, 5), gamma=gamma, **{keyword: sign * mdp.rewards}))
    result = sb.finite_horizon(models, keep_stages=True)
    assert result.stage_values == pytest.approx(sign * np.array(stages), abs=result.error_bound)
    assert (result.stage_policies == policies).all()
    assert (result.policy == policies[0]).all()


def test_each_column_of_rewards_has_its_own_values_and_bound():
    rewards = np.array([[1, 1e9], [0, 2e9]])
    process = sb.RewardProcess([[0, 1], [1, 0]], rewards, 0.5)
    result = sb.finite_horizon(process, 2, final_values=[4, 8], keep_stages=True)
    assert result.values.tolist() == [[2, 2e9 + 1], [2.5, 2.5e9 + 2]]
    assert (result.stage_values[0] == result.values).all()
    assert result.error_bound[0] < 1e-12 < result.error_bound[1]


@pytest.mark.parametrize("decades", [1, 10])
def test_rewards_accumulate_over_a_time(decades):
    rng = np.random.default_rng(3)
    for shape in exact.SHAPES:
        rates = transients.generate_rates(rng, shape, decades)
        rewards, final_values = rng.normal(size=(2, len(rates)))
        time, discount_rate = 10 ** rng.uniform(-1, decades / 2), rng.choice([0, 0.1])
        power, integral = transients.compute_exponential(rates, time, rewards, discount_rate)
        process = sb.RewardProcess.from_rates(rates, costs=rewards, discount_rate=discount_rate)
        result = sb.finite_horizon(process, time=time, final_values=final_values)
        expected = integral + power @ transients.convert_to_fractions(final_values)
        exact.assert_error_bound(result, expected)


def test_a_final_value_keeps_its_digits_when_it_decays():
    process = sb.RewardProcess.from_rates([[0, 30], [1, 0]], 0, discount_rate=0.5)
    result = sb.finite_horizon(process, time=120, final_values=1)
    assert abs(result.values - np.exp(-60)).max() <= result.error_bound < 1e-8 * np.exp(-60)


@pytest.mark.parametrize("time", [10, 1e7])
def test_an_overflow_is_refused(time):
    with pytest.raises(sb.ModelError, match="too large for float64"):
        sb.finite_horizon(sb.RewardProcess.from_rates([[0, 1], [1, 0]], 1e308), time=time)
