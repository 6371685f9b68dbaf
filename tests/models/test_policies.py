"""Policies, the processes that they make, and Q-values, against dense NumPy."""

import pickle

import numpy as np
import pytest

import sparse_bellman as sb

RNG = np.random.default_rng(0)
CUBE = RNG.dirichlet(np.ones(5), (5, 3))
CUBE[4] = 0  # A terminal state.
TRANSITION_REWARDS = RNG.normal(size=(5, 3, 5))
FIXED = RNG.normal(size=(5, 3))
AVAILABLE = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 0], [1, 0, 1], [1, 1, 0]], bool)
UNIFORM = AVAILABLE / AVAILABLE.sum(axis=1, keepdims=True)
ACTIONS = [2, 1, 0, 0, 1]
CHOSEN = np.eye(3)[ACTIONS]
MIXED = 0.8 * CHOSEN + 0.2 * UNIFORM


def build_mdp(extra_rewards=None, gamma=0.9):
    rewards = np.where(AVAILABLE, FIXED, -np.inf)
    return sb.MDP.from_dense(
        CUBE, rewards, gamma, axes="state,action,next", transition_rewards=extra_rewards
    )


@pytest.mark.parametrize(
    "extra_rewards", [None, TRANSITION_REWARDS], ids=["fixed", "per transition"]
)
@pytest.mark.parametrize(
    ("policy", "table"),
    [
        (ACTIONS, CHOSEN),
        (np.array(ACTIONS, np.uint8), CHOSEN),
        (CHOSEN, CHOSEN),
        ("uniform", UNIFORM),
        (MIXED, MIXED),
        (MIXED * (1 + 5e-6), MIXED),
    ],
)
def test_the_process_under_a_policy(tmp_path, policy, table, extra_rewards):
    extra = CUBE * 0 if extra_rewards is None else extra_rewards
    means = FIXED + (CUBE * extra).sum(axis=2)
    squares = FIXED**2 + (CUBE * extra * (extra + 2 * FIXED[..., None])).sum(axis=2)
    built = build_mdp(extra_rewards).under(policy)
    sb.save(tmp_path / "process.npz", built)
    sb.save(tmp_path / "mdp.npz", build_mdp(extra_rewards))
    for process in [
        built,
        pickle.loads(pickle.dumps(built)),
        sb.load(tmp_path / "process.npz"),
        sb.load(tmp_path / "mdp.npz").under(policy),
    ]:
        dense = np.einsum("sa,sat->st", table, CUBE)
        np.testing.assert_allclose(process.transitions.toarray(), dense, rtol=1e-14)
        np.testing.assert_allclose(process.rewards, (table * means).sum(axis=1))
        np.testing.assert_allclose(process.reward_second_moment, (table * squares).sum(axis=1))
        assert (process.gamma, process.exit_probability.tolist()) == (0.9, [0, 0, 0, 0, 1])


@pytest.mark.parametrize(("epsilon", "table"), [(0, CHOSEN), (0.2, MIXED), (1, UNIFORM)])
def test_epsilon_spreads_over_available_actions(epsilon, table):
    np.testing.assert_allclose(build_mdp().epsilon_greedy(ACTIONS, epsilon), table)
    with pytest.raises(sb.ModelError, match="epsilon is"):
        build_mdp().epsilon_greedy(ACTIONS, epsilon + 1.1)


def test_q_values_and_the_greedy_policy():
    values = np.array([3, -1, 4, 1, -5])
    q = np.where(AVAILABLE, FIXED + 0.9 * CUBE @ values, -np.inf)
    np.testing.assert_allclose(build_mdp().q_values(values), q)
    assert build_mdp().greedy_policy(values).tolist() == q.argmax(axis=1).tolist()
    with pytest.raises(sb.ModelError, match="values has shape"):
        build_mdp().q_values(values[:4])


def test_infinite_values():
    infinite_values = [-np.inf, 0, 0, 0, 0]
    assert build_mdp().greedy_policy(infinite_values)[:4].tolist() == [0, 1, 0, 0]
    assert (build_mdp().q_values([np.inf, 0, 0, 0, 0])[:4] == np.inf).tolist() == AVAILABLE[
        :4
    ].tolist()
    assert build_mdp(gamma=0).q_values(infinite_values).tolist() == build_mdp().rewards.tolist()
    with pytest.raises(sb.ModelError, match="state 0, action 0 is undefined"):
        build_mdp().q_values([np.inf, -np.inf, 0, 0, 0])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("greedy", "give 'uniform'"),
        ([0, 1], r"shape \(2,\)"),
        (UNIFORM.T, r"shape \(3, 5\)"),
        ([0, 3, 9, 0, 0], "action 3 in state 1; .*0 to 2"),
        ([0, -1, 0, 0, 0], "action -1 in state 1"),
        ([0, 1.5, 0, 0, 0], "action 1.5 in state 1"),
        ([0, np.nan, 0, 0, 0], "action nan in state 1"),
        ([0, 0, 0, 0, 0], "state 1, action 0, which is unavailable"),
        (np.full((5, 3), 1 / 3), "state 1, action 0, which is unavailable"),
        (2 * CHOSEN - UNIFORM, "probability -0.33+ at state 0, action 0"),
        (UNIFORM * np.nan, "probability nan at state 0, action 0"),
        (UNIFORM * [[1], [1], [0.9], [0], [1]], "in state 2 sum to 0.9; make"),
    ],
)
def test_a_wrong_policy_is_named(policy, message):
    with pytest.raises(sb.ModelError, match=message):
        build_mdp().under(policy)


def test_a_policy_row_may_be_zero_where_the_choice_has_no_effect():
    rows, policy = [[0, 1], [0, 1], [0, 0], [0, 0]], [[0.8, 1 - 0.8], [0, 1 - 0.8 - 0.2]]
    assert sb.MDP(rows, [[1, 1], [3, 3]]).under(policy).rewards.tolist() == [1, 3]
    with pytest.raises(sb.ModelError, match="state 1 sum to 0"):
        sb.MDP(rows, [[1, 1], [3, 4]]).under(policy)
    world = sb.GridWorld.from_text(".T", moves=4, terminal_targets=True)
    assert world.process([[0, 1, 0, 0], [0, 0, 0, 0]]).rewards.tolist() == [1, 0]


@pytest.mark.parametrize("goal_row", [[0, 0, 0], [0, 0, 1]], ids=["terminal", "absorbing"])
def test_the_greedy_policy_terminates_at_gamma_1(goal_row):
    stay, advance = [[1, 0, 0], [0, 1, 0], goal_row], [[0, 1, 0], [0, 0, 1], goal_row]
    mdp = sb.MDP.from_actions([stay, advance], [[0, 0], [0, 1], [0, 0]], 1)
    for values in [1, 1, 0], [1 + 1e-15, 1, 0], [1 + 1e-9, 1 + 1e-10, 0]:
        assert mdp.greedy_policy(values).tolist() == [1, 1, 0]


def test_the_greedy_policy_accepts_no_loss_in_order_to_terminate():
    rows = [[1, 0, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1], [0, 0, 0], [0, 0, 0]]
    mdp = sb.MDP(rows, [[0, -1], [1e12, 0], [0, 0]], 1)
    assert mdp.greedy_policy([0, 1e12, 0]).tolist() == [0, 0, 0]


def test_a_model_without_rewards_or_gamma():
    mdp = sb.MDP.from_pairs([0, 0, 1], [0, 1, 1], [[1, 0], [0, 1], [0, 1]])
    assert mdp.available.tolist() == [[True, True], [False, True]]
    for model in mdp, mdp.under("uniform"):
        assert (model.has_rewards, model.has_gamma) == (False, False)
        with pytest.raises(sb.ModelError, match="needs rewards"):
            model.with_gamma(0.5).rewards.sum()
        with pytest.raises(sb.ModelError, match="gamma="):
            float(model.with_rewards(1).gamma)
    q_values = mdp.with_rewards([1, 2]).with_gamma(0.5).q_values([0, 2])
    assert q_values.tolist() == [[1, 2], [-np.inf, 3]]
