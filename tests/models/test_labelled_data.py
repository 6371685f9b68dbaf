"""pandas inputs in shuffled order give the model that plain arrays give in the right order."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparse_bellman as sb

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
CUBE = RNG.dirichlet(np.ones(3), (3, 2))
EXTRA = RNG.normal(size=CUBE.shape)
REWARDS = RNG.normal(size=(3, 2))
ACTIONS = ["wait", "act"]
STATE_LABELS = [["new", "active", "gone"], [2, 0, 1], [1, 2, 3], [0.5, 1.0, 2.0]]


@pytest.fixture(params=STATE_LABELS, ids=str)
def states(request):
    return request.param


def permute_labels(data):
    """Rotate the rows, and reverse the columns."""
    data = data.iloc[np.roll(np.arange(len(data)), 1)]
    return data if data.ndim == 1 else data.iloc[:, ::-1]


def build_frame(values, index, columns):
    return permute_labels(pd.DataFrame(values, index, columns))


def build_series(values, index):
    return permute_labels(pd.Series(values, index))


def build_mdp(states):
    return sb.MDP(CUBE.reshape(6, 3), REWARDS, 0.9, state_names=states, action_names=ACTIONS)


def assert_reference_mdp(mdp, states):
    """Compare by name, so that the order of the states and actions does not matter."""
    order = [list(mdp.state_names).index(str(state)) for state in states]
    actions = [list(mdp.action_names).index(action) for action in ACTIONS]
    cube = mdp.transitions.toarray().reshape(3, 2, 3)
    assert_allclose(cube[np.ix_(order, actions, order)], CUBE)
    assert_allclose(mdp.rewards[np.ix_(order, actions)], REWARDS + (CUBE * EXTRA).sum(axis=2))


def test_reward_process(states):
    matrix, exits = CUBE[:, 0] * [[1], [0.5], [0.25]], [0, 0.5, 0.75]
    process = sb.RewardProcess(
        pd.DataFrame(matrix, states, states).iloc[:, ::-1],
        build_series(REWARDS[:, 0], states),
        0.9,
        transition_rewards=build_frame(EXTRA[:, 0], states, states),
        exit_probability=build_series(exits, states),
        labels={"first": build_series([True, False, False], states)},
    )
    assert list(process.state_names) == list(map(str, states))
    assert_allclose(process.transitions.toarray(), matrix)
    assert_allclose(process.rewards, REWARDS[:, 0] + (matrix * EXTRA[:, 0]).sum(axis=1))
    assert process.labels["first"].tolist() == [True, False, False]
    assert_allclose(process.with_rewards(build_series([1, 2, 3], states)).rewards, [1, 2, 3])
    for start in ([0.2, 0.3, 0.5], [1, 0, 0]):
        assert_allclose(process.build_start_distribution(build_series(start, states)), start)


@pytest.mark.parametrize("swap_levels", [False, True])
def test_mdp_with_a_two_level_index(states, swap_levels):
    pairs = pd.MultiIndex.from_product([states, ACTIONS])
    pairs = pairs.swaplevel() if swap_levels else pairs
    transitions, extra = (build_frame(cube.reshape(6, 3), pairs, states) for cube in (CUBE, EXTRA))
    for rewards in build_frame(REWARDS, states, ACTIONS), pd.Series(REWARDS.ravel(), pairs):
        assert_reference_mdp(sb.MDP(transitions, rewards, transition_rewards=extra), states)


def test_from_actions(states):
    matrices = {
        "act": build_frame(CUBE[:, 1], states, states),
        "wait": pd.DataFrame(CUBE[:, 0], states, states),
    }
    extra = {name: build_frame(EXTRA[:, a], states, states) for a, name in enumerate(ACTIONS)}
    rewards = pd.DataFrame(REWARDS, states, ACTIONS)
    assert_reference_mdp(sb.MDP.from_actions(matrices, rewards, transition_rewards=extra), states)


@pytest.mark.parametrize("states", [STATE_LABELS[0], *STATE_LABELS[2:]], ids=str)
def test_from_pairs(states):
    pairs = pd.MultiIndex.from_product([states, ACTIONS]).to_frame(index=False)
    mdp = sb.MDP.from_pairs(
        pairs[0],
        permute_labels(pairs[1]),
        build_frame(CUBE.reshape(6, 3), None, states),
        build_series(REWARDS.ravel(), None),
        transition_rewards=pd.DataFrame(EXTRA.reshape(6, 3), None, states),
    )
    assert_reference_mdp(mdp, states)


def test_from_outcomes():
    states = STATE_LABELS[0]
    table = pd.MultiIndex.from_product([states, ACTIONS, states]).to_frame(index=False)
    rewards = build_series((REWARDS[..., None] + EXTRA).ravel(), None)
    lists = table[0], table[1], permute_labels(table[2]), pd.Series(CUBE.ravel()), rewards
    assert_reference_mdp(sb.MDP.from_outcomes(*lists, state_names=states[::-1]), states)
    with pytest.raises(sb.ModelError, match="state_names="):
        sb.MDP.from_outcomes(*lists)
    with pytest.raises(sb.ModelError, match="'gone'"):
        sb.MDP.from_outcomes(*lists, state_names=["new", "active", "lost"])


def test_policies_and_values(states):
    mdp, table = build_mdp(states), np.array([[0.1, 0.9], [1, 0], [0.3, 0.7]])
    for actions in [1, 0, 0], ["act", "wait", "wait"]:
        assert mdp.validate_policy(build_series(actions, states)).tolist() == [1, 0, 0]
    assert mdp.validate_policy(["act", "wait", "wait"]).tolist() == [1, 0, 0]
    assert_allclose(mdp.validate_policy(build_frame(table, states, ACTIONS)), table)
    q_values = REWARDS + 0.9 * CUBE @ [5, -3, 1]
    assert_allclose(mdp.q_values(build_series([5, -3, 1], states)), q_values)
    assert_allclose(mdp.greedy_policy(build_series([5, -3, 1], states)), q_values.argmax(axis=1))
    assert_allclose(mdp.with_rewards(build_frame(table, states, ACTIONS)).rewards, table)


def test_numbers_in_a_policy_that_are_action_names():
    mdp = sb.MDP(np.ones((3, 1)), 0, action_names=[1, 2, 3])
    assert mdp.validate_policy(pd.Series([3])).tolist() == [2]
    assert mdp.validate_policy(pd.Series(["2"])).tolist() == [1]
    with pytest.raises(sb.ModelError, match="names of some actions and indices of others"):
        mdp.validate_policy(pd.Series([2]))


def test_integer_labels_are_indices_in_a_model_without_names():
    process = sb.RewardProcess(CUBE[:, 0], pd.Series([30, 10, 20]).sort_values())
    assert (process.state_names, process.rewards.tolist()) == (None, [30, 10, 20])
    matrix = pd.DataFrame(CUBE[:, 0])[[2, 0, 1]]
    assert_allclose(sb.RewardProcess(matrix).transitions.toarray(), CUBE[:, 0])


def test_a_default_index_is_positional(states):
    if states != [2, 0, 1]:
        process = sb.RewardProcess(pd.DataFrame(CUBE[:, 0], columns=states))
        assert_allclose(process.transitions.toarray(), CUBE[:, 0])
    assert build_mdp("abc").validate_policy(pd.Series([1, 0, 0])).tolist() == [1, 0, 0]


def test_tuple_labels_and_sparse_columns():
    states = pd.MultiIndex.from_tuples([(0, 1), (1, 0), (0, 0)])
    matrix = pd.DataFrame(np.eye(3)[[1, 2, 2]], states, states).astype(pd.SparseDtype(float, 0))
    process = sb.RewardProcess(matrix.iloc[:, ::-1], build_series([1, 2, 3], states))
    assert (process.transitions.indices.tolist(), process.rewards.tolist()) == (
        [1, 2, 2],
        [1, 2, 3],
    )
    assert process.state_mask((1, 0)).tolist() == [False, True, False]


def test_gridworlds():
    world = sb.GridWorld.from_text([".#", ".T"])
    policy = pd.Series(["stay", "down", "right"], [2, 0, 1])
    assert world.process(policy).transitions.indices.tolist() == [1, 2, 2]
    values = pd.Series([7, 5, 6], pd.MultiIndex.from_tuples([(1, 1), (0, 0), (1, 0)]))
    assert world.to_grid(values, 0).tolist() == [[5, 0], [6, 7]]


MISMATCHES = {
    "unknown: 'x'; missing: 'c'": lambda: build_mdp("abc").q_values(pd.Series(0, list("abx"))),
    "repeated: 'a'; missing: 'b'": lambda: build_mdp("abc").under(pd.Series(0, list("aac"))),
    "unknown: '0'; missing: '3'": lambda: build_mdp([1, 2, 3]).q_values(pd.Series([1, 2, 3])),
    "unknown: 'a', 'b', 'c'": lambda: build_mdp(None).q_values(pd.Series(0, list("abc"))),
    "missing: 'b'": lambda: build_mdp("abc").state_mask(pd.Series(True, list("ac"))),
    "unknown: 'go'": lambda: build_mdp(None).under(pd.DataFrame(0.5, range(3), ["wait", "go"])),
    "has 'stop'": lambda: build_mdp("abc").under(pd.Series("stop", list("abc"))),
    "repeated: 'a'": lambda: sb.RewardProcess(pd.DataFrame(0.5, list("aa"), list("aa"))),
    "unknown: 'c'": lambda: sb.RewardProcess(pd.DataFrame(0.5, list("ab"), list("ac"))),
    "into one DataFrame": lambda: sb.RewardProcess([pd.Series([0, 1]), pd.Series([0, 1])]),
    "from_actions": lambda: sb.MDP.from_dense([pd.DataFrame([[1]])], axes="action,state,next"),
}


@pytest.mark.parametrize("message", MISMATCHES)
def test_labels_that_do_not_match_are_named(message):
    with pytest.raises(sb.ModelError, match=message):
        MISMATCHES[message]()


def test_pandas_is_not_imported():
    code = (
        "import sys, sparse_bellman as sb; sb.MDP([[1]]).under([0]); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
