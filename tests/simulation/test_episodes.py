"""Simulations against the solvers' values and variances."""

from itertools import pairwise, starmap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb
from sparse_bellman.simulation import episodes

OPTIONS = {"start": 0, "episode_count": 20, "max_steps": 50, "seed": 1}


def build_random_mdp(seed, has_costs=False):
    """Rewards depend on the next state, some outcomes terminate, and some pairs are absent."""
    rng = np.random.default_rng(seed)
    table = {
        (state, action): [
            (probability, int(rng.integers(6)), rng.normal(), index == 0)
            for index, probability in enumerate(rng.dirichlet(np.ones(rng.integers(3, 8))))
        ]
        for state in range(6)
        for action in rng.permutation(3)[:2].tolist()
    }
    return sb.MDP.from_function(
        lambda *pair: table.get(pair), range(6), range(3), 0.9, has_costs=has_costs
    )


def assert_mean_is(samples, expected):
    assert abs(samples.mean() - expected) <= 4.5 * samples.std() / np.sqrt(len(samples))


@pytest.mark.parametrize("seed", range(4))
def test_returns_have_the_exact_mean_and_variance(seed):
    mdp = build_random_mdp(seed, has_costs=seed == 3)
    policy = mdp.epsilon_greedy(sb.optimize(mdp).policy, 0.4)
    process = mdp.under(policy)
    value, variance = sb.evaluate(process).values[2], sb.return_variance(process).values[2]
    for arguments in (mdp, policy), (process,):
        result = sb.simulate_episodes(
            *arguments, start=2, episode_count=100_000, max_steps=500, seed=seed
        )
        assert_mean_is(result.returns, value)
        assert_mean_is((result.returns - value) ** 2, variance)


def test_steps_form_trajectories_whatever_the_batch_size(monkeypatch):
    mdp = build_random_mdp(0)
    result = sb.simulate_episodes(mdp, "uniform", **OPTIONS | {"max_steps": 4})
    assert mdp.available[result.states, result.actions].all()
    assert result.truncated.any() and (result.lengths[result.truncated] == 4).all()
    for episode, steps in enumerate(starmap(slice, pairwise(result.episode_indptr))):
        assert_array_equal(result.states[steps], [0, *result.next_states[steps][:-1]])
        assert not result.terminated[steps][:-1].any()
        assert_allclose(result.returns[episode], np.polyval(result.rewards[steps][::-1], 0.9))
    monkeypatch.setattr(episodes, "_STEPS_PER_BATCH", 3)
    repeated = sb.simulate_episodes(mdp, "uniform", **OPTIONS | {"max_steps": 4})
    assert_array_equal(repeated.returns, result.returns)


def test_a_terminal_state_takes_a_step_only_for_its_reward():
    process = sb.RewardProcess([[0, 1], [0, 0]], [1, 0], 0.5)
    assert set(sb.simulate_episodes(process, **OPTIONS).lengths) == {1}
    assert set(sb.simulate_episodes(process.with_rewards([1, 6]), **OPTIONS).returns) == {4}
    assert sb.simulate_episodes(sb.RewardProcess([[1]]), **OPTIONS).returns is None


def test_a_terminated_step_without_a_reward_is_taken():
    process = sb.RewardProcess.from_function(lambda x: [(1, 1 - x, 0, x == 1)], 0)
    result = sb.simulate_episodes(process, **OPTIONS | {"episode_count": 1})
    assert result.next_states.tolist() == [1, 0] and result.terminated.tolist() == [False, True]


def test_starts_follow_their_distribution():
    options = OPTIONS | {"start": [0.25, 0, 0.75], "episode_count": 10_000, "max_steps": 1}
    assert_mean_is(sb.simulate_episodes(sb.RewardProcess(np.eye(3)), **options).states, 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "uniform"}, "omit policy="),
        ({"episode_count": 0}, "episode_count=0"),
        ({"max_steps": 1.5}, "max_steps=1.5"),
        ({"seed": -1}, "seed=-1"),
        ({"max_steps": 10**15}, "decrease episode_count= or max_steps="),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.simulate_episodes(sb.RewardProcess([[1]], 1, 0.5), **OPTIONS | options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_costs", [False, True])
def test_the_environment_is_valid_and_has_the_exact_values(has_costs):
    checker = pytest.importorskip("gymnasium.utils.env_checker")
    mdp = build_random_mdp(1, has_costs)
    environment, optimum = mdp.to_gymnasium(start=0), sb.optimize(mdp)
    checker.check_env(environment)
    returns = np.zeros(1500)
    for episode in range(len(returns)):
        (state, info), discount, terminated = environment.reset(seed=episode), 1.0, False
        while not terminated:
            assert_array_equal(info["action_mask"], mdp.available[state])
            state, reward, terminated, _, info = environment.step(optimum.policy[state])
            returns[episode], discount = returns[episode] + discount * reward, discount * 0.9
    assert_mean_is(returns, -optimum.values[0] if has_costs else optimum.values[0])


def test_the_environment_replaces_an_unavailable_action():
    pytest.importorskip("gymnasium")
    mdp = sb.MDP([[1], [1], [1]], [[-np.inf, 5, 7]], 0.5)
    environment = mdp.to_gymnasium(start=0)
    environment.reset()
    _, reward, _, _, info = environment.step(0)
    assert (reward, info["action"]) == (5, 1)
