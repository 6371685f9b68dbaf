"""Gymnasium's tables, against dense solves in which a terminated transition ends the episode."""

from itertools import chain
from typing import override

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparse_bellman as sb

gymnasium = pytest.importorskip("gymnasium")


def solve_uniform_policy(table, gamma):
    """The values, and the probability of terminating in each state, from each state."""
    size = len(table)
    matrix, last_steps, rewards = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for state, rows in table.items():
        for probability, next_state, reward, terminated in chain(*rows.values()):
            (last_steps if terminated else matrix)[state, next_state] += probability / len(rows)
            rewards[state] += probability * reward / len(rows)
    values = np.linalg.solve(np.eye(size) - gamma * matrix, rewards)
    return values, np.linalg.solve(np.eye(size) - matrix, last_steps)


@pytest.mark.parametrize(
    ("name", "state", "optimal", "uniform", "goal"),
    [  # Gymnasium 1.4 at gamma 0.99, by sparse LU; the optimal values agree with QuantEcon.
        ("FrozenLake8x8-v1", 0, 0.4146403618, 0.00109961481037, 63),
        ("Taxi-v4", 328, 9.62206969804, -382.776637856, 0),
        ("CliffWalking-v1", 36, -12.2478977001, -1072.23602668, 47),
    ],
)
def test_values_and_reachability(name, state, optimal, uniform, goal):
    env = gymnasium.make(name)
    mdp = sb.MDP.from_gymnasium(env, 0.99)
    assert (mdp.n_states, mdp.labels["init"][state]) == (env.observation_space.n, True)
    assert sb.optimize(mdp).values[state] == pytest.approx(optimal, rel=1e-7)

    process, initial = mdp.under("uniform"), mdp.labels["init"]
    values, last_states = solve_uniform_policy(env.unwrapped.P, 0.99)
    assert values[state] == pytest.approx(uniform)
    assert_allclose(sb.evaluate(process).values[initial], values[initial], rtol=1e-5)
    reach = sb.reach_probability(process, [goal]).values
    assert_allclose(reach[initial], last_states[initial, goal], rtol=1e-6, atol=1e-12)
    visits = sb.occupancy(process.with_gamma(1), state).values
    assert_allclose(visits[mdp.terminal], last_states[state, mdp.terminal], atol=1e-3)


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"])
def test_a_bare_table_keeps_the_value_of_every_state(name):
    table = gymnasium.make(name).unwrapped.P
    mdp = sb.MDP.from_gymnasium(table, 0.9)
    values, expected = sb.evaluate(mdp.under("uniform")).values, solve_uniform_policy(table, 0.9)[0]
    assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize(("name", "goal"), [("Taxi-v4", 0), ("CliffWalking-v1", 47)])
def test_a_goal_that_keeps_its_actions_is_reached_after_saving(name, goal, tmp_path):
    table = gymnasium.make(name).unwrapped.P
    sb.save(tmp_path / "model.npz", sb.MDP.from_gymnasium(table, 1))
    process, start = sb.load(tmp_path / "model.npz").under("uniform"), 36
    expected = solve_uniform_policy(table, 0.9)[1][start, goal]
    assert expected > 0
    assert not process.terminal[goal]
    assert sb.reach_probability(process, [goal]).values[start] == pytest.approx(expected)


def test_frozen_lake_without_discount():
    mdp = sb.MDP.from_gymnasium(gymnasium.make("FrozenLake8x8-v1"), 1)
    assert sb.finite_horizon(mdp, 100).values[0] == pytest.approx(0.6407192703, rel=1e-9)
    optimal = sb.optimize(mdp).values
    assert optimal[0] == pytest.approx(1, rel=1e-7)
    noise = np.random.default_rng(0).uniform(-1, 1, 64)
    for error in (0, 1e-13, 1e-9):
        policy = mdp.greedy_policy(optimal + error * noise)
        assert_allclose(sb.evaluate(mdp.under(policy)).values, optimal, atol=1e-6)
    policy = mdp.greedy_policy(optimal + 1e-6 * noise, error_bound=1e-6)
    assert_allclose(sb.evaluate(mdp.under(policy)).values, optimal, atol=1e-4)


def test_terminated_belongs_to_the_transition():
    table = {0: {0: [(0.5, 0, 1, False), (0.25, 0, 3, False), (0.25, 0, 8, True)]}}
    mdp = sb.MDP.from_gymnasium(table, 1)
    assert (mdp.transitions[0, 0], mdp.exit_probability[0]) == (0.75, 0.25)
    assert (mdp.rewards[0, 0], mdp.reward_second_moment[0, 0]) == (3.25, 18.75)


def test_a_state_where_only_some_episodes_end_keeps_its_value_and_its_entries():
    table = {0: {0: [(0.5, 1, 1, True), (0.5, 1, 1, False)]}, 1: {0: [(1, 1, 4, True)]}}
    process = sb.MDP.from_gymnasium(table, 1).under("uniform")
    assert_allclose(sb.evaluate(process).values, [3, 4])
    assert process.pairs.terminating_transitions.toarray().tolist() == [[0, 0.5], [0, 1]]


def test_spaces_that_do_not_start_at_zero():
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Discrete(2, start=-1)
    env.action_space = gymnasium.spaces.Discrete(1, start=5)
    env.P = {0: {5: [(1, 0, 0, True)]}, -1: {5: [(1, 0, 7, True)]}}
    mdp = sb.MDP.from_gymnasium(env)
    assert (list(mdp.state_names), list(mdp.action_names)) == (["-1", "0"], ["5"])
    assert mdp.rewards.tolist() == [[7], [0]]


def test_the_outermost_table_wins():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 100 * r)
    env.P = {
        state: {a: [(p, s, 100 * r, end) for p, s, r, end in row] for a, row in rows.items()}
        for state, rows in env.unwrapped.P.items()
    }
    mdp = sb.MDP.from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(env), 0.99)
    assert sb.optimize(mdp).values[0] == pytest.approx(54.2025932)


class StepPenalty(gymnasium.wrappers.TimeLimit):
    @override
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 1, *rest


@pytest.mark.parametrize(
    ("wrapper", "arguments"),
    [
        (gymnasium.wrappers.NormalizeReward, ()),
        (gymnasium.wrappers.ClipReward, (0, 0.5)),
        (gymnasium.wrappers.StickyAction, (0.5,)),
        (gymnasium.wrappers.FlattenObservation, ()),
        (StepPenalty, (10,)),
    ],
)
def test_a_wrapper_that_changes_the_process_is_refused(wrapper, arguments):
    env = gymnasium.Wrapper(wrapper(gymnasium.make("FrozenLake-v1"), *arguments))
    with pytest.raises(sb.ModelError, match=f"{wrapper.__name__}.*env.unwrapped"):
        sb.MDP.from_gymnasium(env, 0.9)
