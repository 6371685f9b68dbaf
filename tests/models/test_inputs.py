"""Every way to build a model, against dense NumPy, and every way to get it wrong."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb

CHAIN = np.array([[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]])
CUBE = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))  # As many actions as states.
ROWS = CUBE.reshape(9, 3)
TABLE = np.arange(9.0).reshape(3, 3)
TRANSITION_REWARDS = np.random.default_rng(1).normal(size=(3, 3, 3))
STATES, ACTIONS = np.divmod([4, 0, 8, 2, 1, 7, 3, 6, 5], 3)


def build_raw_csr(data, indices, indptr, index_type=np.int32):
    """A square matrix whose arrays SciPy has neither checked nor converted."""
    matrix = sp.csr_array((len(indptr) - 1,) * 2)
    matrix.data = np.array(data, float)
    matrix.indices, matrix.indptr = np.array(indices, index_type), np.array(indptr, index_type)
    return matrix


def build_noncanonical_csr(index_type):
    """CHAIN with unsorted entries, a duplicate and a stored zero."""
    data, indices = [0.25, 0.5, 0.25, 1, 0, 1, 1], [1, 0, 1, 2, 0, 3, 3]
    return build_raw_csr(data, indices, [0, 3, 5, 6, 7], index_type)


SAME_CHAINS = {
    "array": CHAIN,
    "list": CHAIN.tolist(),
    "fortran": np.asfortranarray(CHAIN),
    "strided": np.repeat(CHAIN, 2, axis=1)[:, ::2],
    "float32": CHAIN.astype(np.float32),
    "big-endian": CHAIN.astype(">f8"),
    "sparse float32": sp.csr_array(CHAIN, dtype=np.float32),
    "noncanonical int32": build_noncanonical_csr(np.int32),
    "noncanonical int64": build_noncanonical_csr(np.int64),
    "noncanonical coo": build_noncanonical_csr(np.int64).tocoo(),
    "noncanonical csc": build_noncanonical_csr(np.int32).tocsc(),
} | {
    f"{layout}_{kind}": getattr(sp, f"{layout}_{kind}")(CHAIN)
    for layout in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
}


@pytest.mark.parametrize("name", SAME_CHAINS)
def test_every_input_becomes_the_same_csr(name):
    before = pickle.dumps(SAME_CHAINS[name])
    matrix = sb.RewardProcess(SAME_CHAINS[name], [-1, 0, 1, 0], 0.9).transitions
    assert (matrix.format, matrix.dtype) == ("csr", np.float64)
    assert matrix.indptr.tolist() == [0, 2, 3, 4, 5]
    assert matrix.indices.tolist() == [0, 1, 2, 3, 3]
    assert matrix.data.tolist() == [0.5, 0.5, 1, 1, 1]
    assert pickle.dumps(SAME_CHAINS[name]) == before


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_the_callers_arrays_are_never_written(copy, index_type):
    matrix, rewards = build_noncanonical_csr(index_type), np.array([1, -np.inf, 0, 0])
    matrix.data[0] += 1e-6
    for array in (matrix.data, matrix.indices, matrix.indptr, rewards):
        array.flags.writeable = False
    tall = sp.csr_array((matrix.data, matrix.indices % 2, matrix.indptr), (4, 2))
    for model in [
        sb.RewardProcess(matrix, 0, 0.9, copy=copy),
        sb.MDP.from_actions([matrix, matrix], 0, 0.9, copy=copy).under("uniform"),
        sb.MDP(tall, rewards.reshape(2, 2), 0.9, copy=copy).under("uniform"),
    ]:
        np.testing.assert_allclose(model.transitions.sum(axis=1), 1, rtol=1e-15)


def test_later_changes_by_the_caller_do_not_reach_the_model():
    matrix, rewards, policy = sp.csr_array(ROWS), TABLE.copy(), np.full((3, 3), 1 / 3)
    mdp = sb.MDP(matrix, rewards, 0.9)
    process = mdp.under(policy)
    matrix.data[:] = matrix.indices[:] = rewards[:] = policy[:] = 0
    np.testing.assert_allclose(mdp.transitions.toarray(), ROWS)
    np.testing.assert_allclose(process.reward_second_moment, (TABLE**2).mean(axis=1))


def test_memory_grows_with_the_nonzeros():
    n_states = 100_000
    step = sp.eye_array(n_states, k=1)
    tracemalloc.start()
    try:
        mdp = sb.MDP.from_actions([step, step], None, 0.9, transition_rewards=[step, 3 * step])
        process = mdp.under(mdp.epsilon_greedy(mdp.greedy_policy(np.zeros(n_states)), 0.5))
        assert process.reward_second_moment[0] == 0.25 * 1 + 0.75 * 9
        assert tracemalloc.get_traced_memory()[1] < 300 * mdp.transitions.nnz
    finally:
        tracemalloc.stop()


def from_cube(order):
    axes = ",".join(["state", "action", "next"][axis] for axis in order)
    return lambda rewards, extra_rewards: sb.MDP.from_dense(
        CUBE.transpose(order),
        rewards,
        0.9,
        axes=axes,
        transition_rewards=None if extra_rewards is None else extra_rewards.transpose(order),
    )


def split_actions(cube):
    return None if cube is None else [sp.coo_array(cube[:, action]) for action in range(3)]


BUILDERS = {
    "rows": lambda rewards, extra_rewards: sb.MDP(
        ROWS,
        rewards,
        0.9,
        transition_rewards=None if extra_rewards is None else extra_rewards.reshape(9, 3),
    ),
    "actions": lambda rewards, extra_rewards: sb.MDP.from_actions(
        split_actions(CUBE), rewards, 0.9, transition_rewards=split_actions(extra_rewards)
    ),
    "state,action,next": from_cube((0, 1, 2)),
    "action,state,next": from_cube((1, 0, 2)),
    "next,state,action": from_cube((2, 0, 1)),
    "pairs": lambda rewards, extra_rewards: sb.MDP.from_pairs(
        STATES,
        ACTIONS,
        CUBE[STATES, ACTIONS],
        np.broadcast_to(np.transpose(rewards), (3, 3)).T[STATES, ACTIONS],
        0.9,
        transition_rewards=None if extra_rewards is None else extra_rewards[STATES, ACTIONS],
    ),
}


@pytest.mark.parametrize(
    "extra_rewards", [None, TRANSITION_REWARDS], ids=["fixed", "per transition"]
)
@pytest.mark.parametrize("rewards", [TABLE, TABLE[1], 2.0], ids=["pair", "state", "constant"])
@pytest.mark.parametrize("builder", BUILDERS)
def test_every_layout_and_every_kind_of_reward(builder, rewards, extra_rewards):
    mdp = BUILDERS[builder](rewards, extra_rewards)
    fixed = np.reshape(rewards, np.shape(rewards) + (1,) * (3 - np.ndim(rewards)))
    total = fixed + (0 if extra_rewards is None else extra_rewards)
    np.testing.assert_allclose(mdp.transitions.toarray(), ROWS)
    np.testing.assert_allclose(mdp.rewards, (CUBE * total).sum(axis=2))
    np.testing.assert_allclose(mdp.reward_second_moment, (CUBE * total**2).sum(axis=2))


def test_the_order_of_axes_is_never_guessed():
    for cube in (CUBE, CUBE.tolist(), split_actions(CUBE)):
        with pytest.raises(sb.ModelError, match="cannot be guessed"):
            sb.MDP(cube, TABLE, 0.9)
    with pytest.raises(TypeError, match="axes"):
        sb.MDP.from_dense(CUBE, TABLE, 0.9)


def test_pairs_that_are_not_listed_are_unavailable():
    mdp = sb.MDP.from_pairs([1, 0, 0], [1, 2, 0], np.eye(3), [5, 6, 7], 0.9)
    assert mdp.rewards.tolist() == [[7, -np.inf, 6], [-np.inf, 5, -np.inf], [0, -np.inf, -np.inf]]
    assert mdp.transitions.toarray()[[4, 2, 0]].tolist() == np.eye(3).tolist()
    assert mdp.terminal.tolist() == [False, False, True]


def test_outcomes_cover_the_available_rows_and_no_others():
    lists = [1, 1], [1, 1], [0, 0], [0.5, 0.5], [1, 3]
    for missing_ends_episode in (False, True):
        mdp = sb.MDP.from_outcomes(*lists, 0.9, missing_ends_episode=missing_ends_episode)
        outcomes = mdp.outcomes()
        assert np.bincount(outcomes.rows, outcomes.probabilities).tolist() == [1, 0, 0, 1]
        assert mdp.reward_second_moment.tolist() == [[0, np.inf], [np.inf, 5]]


def test_other_rewards_or_gamma_leave_the_model_as_it_was():
    process = sb.RewardProcess(CHAIN, 1, 0.9, transition_rewards=np.eye(4))
    other = process.with_rewards([1, 2, 3, 4]).with_gamma(1)
    assert (other.gamma, other.reward_second_moment.tolist()) == (1, [1, 4, 9, 16])
    assert (process.gamma, process.reward_second_moment.tolist()) == (0.9, [2.5, 1, 1, 4])


def replace_entry(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def build_mdp(rows=ROWS, rewards=TABLE, **options):
    return sb.MDP(rows, rewards, 0.9, **options)


TOO_FAR = build_raw_csr([1, 1, 1], [0, 7, 2], [0, 1, 2, 3])
FAULTS = {
    "state 1, action 2 moves to state 0 with probability nan; use": lambda: build_mdp(
        replace_entry(ROWS, ([5, 7], 0), np.nan)
    ),
    "state 'b', action 'x' moves to state 'c' with probability -0.5; use": lambda: build_mdp(
        replace_entry(ROWS, 3, [1, 0.5, -0.5]), state_names="abc", action_names="xyz"
    ),
    "state 0, action 1 sum to inf; make": lambda: build_mdp(replace_entry(ROWS, (1, 0), np.inf)),
    "state 2, action 0 sum to 1.5; make": lambda: build_mdp(replace_entry(ROWS, [6, 8], 0.5)),
    "state 1, action 1 has reward nan; use": lambda: build_mdp(
        rewards=replace_entry(TABLE, (1, 1), np.nan)
    ),
    "state 1, action 0 has reward inf; use": lambda: build_mdp(
        rewards=replace_entry(TABLE, 1, np.inf)
    ),
    "every action of state 2 has reward -inf": lambda: build_mdp(
        rewards=replace_entry(TABLE, 2, -np.inf)
    ),
    "state 0, action 2 has a transition with reward nan; use": lambda: build_mdp(
        transition_rewards=replace_entry(ROWS, 2, np.nan)
    ),
    "rewards has -inf at state 1; use": lambda: sb.RewardProcess(CHAIN, [0, -np.inf, 0, 0], 1),
    "state 1 has a transition with index 7.*0 to 2": lambda: sb.RewardProcess(TOO_FAR, 0, 1),
    "action 0 has a transition with index -1": lambda: build_mdp(
        build_raw_csr([1], [-1], [0, 1]), 0
    ),
    "index 4294967296": lambda: build_mdp(build_raw_csr([1], [2**32], [0, 1], np.int64), 0),
    "state 1, action 1 has a transition with index 7": lambda: sb.MDP.from_actions(
        [np.eye(3), TOO_FAR], 0, 1
    ),
    "state 2, action 1 has a transition with index 7": lambda: sb.MDP.from_pairs(
        [0, 2, 1], [0, 1, 0], TOO_FAR, 0, 1
    ),
    "indptr must increase": lambda: build_mdp(build_raw_csr([1, 1], [0, 1], [0, 3, 2]), 0),
    "give a square matrix": lambda: sb.RewardProcess(ROWS, 0, 1),
    "at least one state": lambda: sb.RewardProcess(np.empty((0, 0)), [], 1),
    "rectangular": lambda: sb.RewardProcess([[1, 0], [1]], 0, 1),
    "real numbers, not complex": lambda: sb.RewardProcess(CHAIN + 0j, 0, 1),
    "real numbers, not <U": lambda: sb.RewardProcess(CHAIN, list("1234"), 1),
    r"rewards has shape \(3,\); give": lambda: sb.RewardProcess(CHAIN, [1, 2, 3], 1),
    r"shape \(8, 3\); give \(S \* A, S\)": lambda: build_mdp(ROWS[:8]),
    "as transition_rewards": lambda: build_mdp(rewards=TRANSITION_REWARDS),
    r"transition_rewards has shape \(3, 3\)": lambda: build_mdp(transition_rewards=TABLE),
    "2 action names for 3": lambda: build_mdp(action_names="xy"),
    "name the order": lambda: sb.MDP.from_dense(CUBE, 0, 1, axes="state,action,state"),
    "does not fit axes": lambda: sb.MDP.from_dense(CUBE[:2], 0, 1, axes="state,action,next"),
    r"\(3, 3\) for action 1": lambda: sb.MDP.from_actions([CHAIN, CUBE[0]], 0, 1),
    "one matrix for each action": lambda: sb.MDP.from_actions([], 0, 1),
    "is a single matrix": lambda: sb.MDP.from_actions(sp.coo_array(CHAIN), 0, 1),
    "state 0, action 1 is listed twice": lambda: sb.MDP.from_pairs([0, 0], [1, 1], np.eye(2), 0, 1),
    "actions has -1 at position 1": lambda: sb.MDP.from_pairs([0, 1], [0, -1], np.eye(2), 0, 1),
    "states has 2 at position 1": lambda: sb.MDP.from_pairs([0, 2], [0, 0], np.eye(2), 0, 1),
    "give one length": lambda: sb.RewardProcess.from_outcomes([0, 0], [0], [1], [1], 1),
    "ends has shape": lambda: sb.RewardProcess.from_outcomes(
        [0, 1], [0, 0], [1, 1], 0, 1, ends=[1]
    ),
    "the limit is": lambda: sb.MDP.from_outcomes([10**6], [10**6], [0], [1], [0], 1).transitions,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    with pytest.raises(sb.ModelError, match=message) as caught:
        FAULTS[message]()
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("gamma", [-0.1, 1.0000001, np.nan, np.inf, "0.9", [0.9]])
def test_gamma_is_from_0_to_1(gamma):
    for build in (sb.RewardProcess, sb.MDP):
        assert [build(CHAIN, 0, end).gamma for end in (0, np.float32(1))] == [0, 1]
        with pytest.raises(sb.ModelError, match=r"gamma is .*from 0 to 1"):
            build(CHAIN, 0, gamma)
