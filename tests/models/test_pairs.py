"""Ragged actions, costs and ending transitions, against dense arrays that the tests build."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb

N_STATES, N_ACTIONS = 7, 5


class RaggedModel:
    """Random dense arrays with axes (state, action, next state). State 3 has no action."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        shape = N_STATES, N_ACTIONS, N_STATES
        self.listed = rng.random(shape[:2]) < 0.4
        self.listed[np.arange(N_STATES), rng.integers(N_ACTIONS, size=N_STATES)] = True
        self.listed[0, -1], self.listed[3] = True, False
        self.available = self.listed.copy()
        self.available[3, 0] = True
        weights = rng.random(shape) * (rng.random(shape) < 0.5) + np.eye(N_STATES)[:, None] / 9
        self.listed_p = weights / weights.sum(axis=2, keepdims=True) * self.listed[..., None]
        self.ends = rng.random(shape) < 0.2
        self.moves, self.endings = self.listed_p * ~self.ends, self.listed_p * self.ends
        self.rewards = rng.normal(size=shape)
        self.means = (self.listed_p * self.rewards).sum(axis=2)
        self.second_moments = (self.listed_p * self.rewards**2).sum(axis=2)

    def build_from_outcomes(self, keyword):
        entries = tuple(self.rng.permutation(np.argwhere(self.listed_p)).T)
        values = {keyword: self.rewards[entries]}
        return sb.MDP.from_outcomes(
            *entries, self.listed_p[entries], gamma=0.9, ends=self.ends[entries], **values
        )

    def build_from_pairs(self, keyword):
        pairs = tuple(self.rng.permutation(np.argwhere(self.listed)).T)
        return sb.MDP.from_pairs(
            *pairs,
            sp.csr_array(self.moves[pairs]),
            gamma=0.9,
            exit_probability=self.endings[pairs].sum(axis=1),
            terminating_transitions=self.endings[pairs],
            **{keyword: self.means[pairs]},
        )

    def build_from_rows(self, keyword):
        # The rows of unavailable actions are ignored.
        moves = np.where(self.available[..., None], self.moves, 7.0)
        unavailable_value = np.inf if keyword == "costs" else -np.inf
        return sb.MDP(
            sp.csr_array(moves.reshape(-1, N_STATES)),
            gamma=0.9,
            missing_ends_episode=True,
            terminating_transitions=self.endings.reshape(-1, N_STATES),
            **{keyword: np.where(self.available, self.means, unavailable_value)},
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("keyword", "sign"), [("rewards", 1), ("costs", -1)])
@pytest.mark.parametrize("layout", ["outcomes", "pairs", "rows"])
def test_ragged_models_match_dense_arrays(layout, keyword, sign, seed):
    dense = RaggedModel(seed)
    mdp = pickle.loads(pickle.dumps(getattr(dense, f"build_from_{layout}")(keyword)))
    available, pairs = dense.available, mdp.pairs
    assert (mdp.has_costs, mdp.sign) == (sign < 0, sign)
    assert_array_equal([pairs.states, pairs.actions], np.nonzero(available))
    assert_allclose(pairs.rewards, sign * dense.means[available])
    assert_allclose(pairs.terminating_transitions.toarray(), dense.endings[available])
    assert_array_equal(mdp.available, available)
    assert_allclose(mdp.transitions.toarray(), dense.moves.reshape(-1, N_STATES))
    assert_allclose(mdp.exit_probability, 1 - dense.moves.sum(axis=2).ravel(), atol=1e-15)
    assert_allclose(mdp.rewards, np.where(available, dense.means, -sign * np.inf))

    values = dense.rng.normal(size=N_STATES)
    q_values = np.where(available, dense.means + 0.9 * dense.moves @ values, -sign * np.inf)
    assert_allclose(mdp.q_values(values), q_values)
    greedy = (sign * q_values).argmax(axis=1)
    assert_array_equal(mdp.greedy_policy(values), greedy)

    uniform, chosen = available / available.sum(axis=1)[:, None], np.eye(N_ACTIONS)[greedy]
    mixed = 0.75 * chosen + 0.25 * uniform
    assert_allclose(mdp.epsilon_greedy(greedy, 0.25), mixed)
    for policy, table in (("uniform", uniform), (greedy, chosen), (sp.coo_array(mixed), mixed)):
        process = mdp.under(policy)
        matrix, rewards = np.einsum("sa,sat->st", table, dense.moves), table * dense.means
        expected = np.linalg.solve(np.eye(N_STATES) - 0.9 * matrix, rewards.sum(axis=1))
        assert process.has_costs == mdp.has_costs
        assert_allclose(sb.evaluate(process).values, expected, atol=1e-7)
        endings = np.einsum("sa,sat->st", table, dense.endings)
        assert_allclose(process.pairs.terminating_transitions.toarray(), endings)
        moments = dense.second_moments if layout == "outcomes" else dense.means**2
        assert_allclose(process.reward_second_moment, (table * moments).sum(axis=1))


def test_outcomes_have_the_rows_of_the_transitions():
    dense = RaggedModel(0)
    outcomes = dense.build_from_outcomes("costs").outcomes()
    means = outcomes.compute_row_means(outcomes.rewards, N_STATES * N_ACTIONS)
    assert_allclose(means, dense.means.ravel())
    assert set(outcomes.rows) == set(np.flatnonzero(dense.available))


def test_pairs_are_found_by_state_and_action():
    dense = RaggedModel(1)
    pairs = dense.build_from_pairs("rewards").pairs
    expected = np.where(dense.available.ravel(), dense.available.cumsum() - 1, -1)
    found = pairs.find_indices(*np.indices(dense.available.shape).reshape(2, -1))
    assert_array_equal(found, expected)


def test_memory_is_proportional_to_the_pairs():
    n_states = 50_000
    sources = np.arange(n_states - 2).repeat(2)
    targets = sources + np.tile([1, 2], n_states - 2)
    tracemalloc.start()
    mdp = sb.MDP.from_outcomes(sources, targets, targets, np.ones(len(sources)), costs=1, gamma=0.5)
    greedy = mdp.greedy_policy(-np.arange(n_states))
    process = mdp.under(mdp.epsilon_greedy(greedy, 0.5))
    uniform = mdp.with_costs(2 * np.ones(len(mdp.pairs))).under("uniform")
    assert len(mdp.outcomes().rows) == len(mdp.pairs)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 500 * len(sources)
    assert_array_equal(greedy[:-2], np.arange(2, n_states))
    assert process.transitions[[5], 6:8].toarray().tolist() == [[0.25, 0.75]]
    assert uniform.costs[5] == 2
    with pytest.raises(sb.ModelError, match=r"2,500,000,000 rows.*`pairs`"):
        _ = mdp.transitions


def test_a_table_that_cannot_fit_is_refused():
    mdp = sb.MDP.from_outcomes([10**5], [10**9], [0], [1], [0], 0.5)
    with pytest.raises(sb.ModelError, match=r"GB of memory.*`pairs`"):
        mdp.q_values(0)


def test_errors_name_the_pair_in_a_ragged_model():
    states, actions = [2, 0, 2], [40, 7, 3]
    with pytest.raises(sb.ModelError, match=r"state 2, action 40 sum to 0.5") as caught:
        sb.MDP.from_pairs(states, actions, np.eye(3) * [0.5, 1, 1])
    assert caught.value.row == 2 * 41 + 40
    with pytest.raises(sb.ModelError, match="state 0, action 7 has cost -inf"):
        sb.MDP.from_pairs(states, actions, np.eye(3), costs=[0, -np.inf, 0])
    with pytest.raises(sb.ModelError, match="every action of state 0 has cost \\+inf"):
        sb.MDP.from_pairs(states, actions, np.eye(3), costs=[0, np.inf, 0])
    with pytest.raises(sb.ModelError, match="state 2, action 4, which is unavailable"):
        sb.MDP.from_pairs(states, actions, np.eye(3)).under([7, 0, 4])


def test_sorted_pairs_share_their_arrays_only_on_request():
    matrix, rewards = sp.csr_array(np.eye(3)[:2]), np.ones(2)
    for copy in (True, False):
        pairs = sb.MDP.from_pairs([0, 1], [4, 2], matrix, rewards, copy=copy).pairs
        assert np.shares_memory(pairs.transitions.data, matrix.data) != copy


def test_an_infinite_cost_removes_a_pair_from_outcomes_and_from_a_built_model():
    lists = [0, 0, 0, 1], [0, 1, 1, 0], [1, 0, 1, 1], [1, 0.5, 0.5, 1]
    mdp = sb.MDP.from_outcomes(*lists, costs=[np.inf, 1, 3, 0])
    assert mdp.costs.tolist() == [[np.inf, 2], [0, np.inf]]
    with pytest.raises(sb.ModelError, match="state 0, action 1 has a transition with cost inf"):
        sb.MDP.from_outcomes(*lists, costs=[0, np.inf, 3, 0])
    full = sb.MDP.from_outcomes(*lists, 1, ends=[True, False, False, False])
    assert full.rewards.tolist() == [[1, 1], [1, -np.inf]]
    reduced = full.with_costs([[2, np.inf], [3, 4]])
    assert reduced.costs.tolist() == [[2, np.inf], [3, np.inf]]
    assert reduced.pairs.terminating_transitions.toarray().tolist() == [[0, 1], [0, 0]]
    assert not reduced.with_rewards(1).has_costs


def test_every_layout_takes_costs():
    cube = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [0, 1]]])  # (action, state, next)
    extra = np.array([[[0, 4], [0, 0]], [[1, 0], [0, 0]]])
    keywords = {"costs": [[1, 2], [0, np.inf]], "transition_costs": extra}
    for mdp in (
        sb.MDP.from_actions(cube, **keywords),
        sb.MDP.from_dense(cube, axes="action,state,next", **keywords),
    ):
        assert mdp.costs.tolist() == [[3, 3], [0, np.inf]]
        assert mdp.reward_second_moment.tolist() == [[13, 9], [0, np.inf]]
    process = sb.RewardProcess(cube[0], costs=[1, 0], transition_costs=extra[0], gamma=1)
    assert_allclose(sb.evaluate(process).values, [6, 0])
    assert not np.signbit(process.costs).any()
    with pytest.raises(sb.ModelError, match="both rewards and costs"):
        sb.RewardProcess(cube[0], 0.9, costs=1)


def test_the_least_cost_policy_terminates_without_discount():
    mdp = sb.MDP.from_outcomes(
        [0, 0, 0], [2, 5, 8], [0, 1, 1], [1, 1, 1], costs=[0, 0, -3], gamma=1
    )
    assert mdp.greedy_policy([-3, 0]).tolist() == [8, 0]


@pytest.mark.parametrize(
    ("next_states", "state_names"),
    [([1, -1], None), ([1, None], None), (["b", None], "ab"), (["b", -1], "ab")],
)
def test_an_episode_may_end_in_no_state(next_states, state_names):
    states = [0, 0] if state_names is None else ["a", "a"]
    process = sb.RewardProcess.from_outcomes(
        states, next_states, [1, 3], ends=[1, 1], normalize_rows=True, state_names=state_names
    )
    assert process.exit_probability.tolist() == [1, 1]
    assert process.pairs.terminating_transitions.toarray().tolist() == [[0, 0.25], [0, 0]]


def test_terminating_transitions_must_fit_in_the_exit_probability():
    with pytest.raises(sb.ModelError, match=r"sum to 0.5, but its exit probability is 0.25"):
        sb.RewardProcess([[0.75]], exit_probability=[0.25], terminating_transitions=[[0.5]])
    with pytest.raises(sb.ModelError, match="pass exit_probability="):
        sb.RewardProcess([[1]], terminating_transitions=[[0.5]])


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.usefixtures("force_large_model_paths")
def test_the_compiled_pass_accepts_only_canonical_rows(copy, monkeypatch):
    monkeypatch.setattr("sparse_bellman.models.transitions._ENTRIES_WORTH_LOADING", 0)

    def build_process(data, indices):
        matrix = sp.csr_array((3, 3))
        matrix.data, matrix.indices = np.array(data), np.array(indices)
        matrix.indptr = np.array([0, 2, 2, 4])
        process = sb.RewardProcess(matrix, copy=copy)
        assert (matrix.data.tolist(), matrix.indices.tolist()) == (data, indices)
        assert not (copy and np.shares_memory(matrix.data, process.transitions.data))
        return process.transitions

    for data, indices, expected in (
        ([0.5, 0.5, 0.25, 0.75], [0, 2, 0, 1], [0.25, 0.75]),
        ([0.5, 0.5, 0.25, 0.75], [0, 2, 1, 0], [0.75, 0.25]),
        ([0.5, 0.5, 0.25, 0.75], [0, 2, 1, 1], [1]),
        ([0.5, 0.5, 0.0, 1.0], [0, 2, 0, 1], [1]),
    ):
        matrix = build_process(data, indices)
        assert matrix.data.tolist() == [0.5, 0.5, *expected]
        assert matrix.indices.dtype == matrix.indptr.dtype == np.int32
    for index in (3, -1, 2**32 + 1):
        with pytest.raises(sb.ModelError, match="out of range"):
            build_process([0.5, 0.5, 0.25, 0.75], [0, 2, 0, index])
    with pytest.raises(sb.ModelError, match="probability nan"):
        build_process([0.5, 0.5, np.nan, 0.75], [0, 2, 0, 1])


def test_a_model_does_not_share_the_lists_of_outcomes():
    lists = [np.array(column) for column in ([0, 0], [0, 1], [0.5, 0.5], [0.0, 2.0])]
    process = sb.RewardProcess.from_outcomes(*lists)
    for column in lists:
        column[:] = 0
    assert process.transitions.toarray().tolist() == [[0.5, 0.5], [0, 0]]
    assert process.reward_second_moment.tolist() == [2, 0]
