"""Terminal states, row sums and the probability that an episode ends."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb


def build_from_outcomes(rows, rewards, gamma, **options):
    entries = sp.coo_array(rows)
    return sb.RewardProcess.from_outcomes(*entries.coords, entries.data, rewards, gamma, **options)


def build_under_policy(rows, rewards, gamma, **options):
    return sb.MDP.from_actions([rows] * 3, rewards, gamma, **options).under("uniform")


BUILDERS = [sb.RewardProcess, build_from_outcomes, build_under_policy]


@pytest.mark.parametrize("build", BUILDERS)
def test_a_state_without_transitions_is_terminal(build):
    process = build([[0, 1], [0, 0]], 0, 1)
    assert process.terminal.tolist() == [False, True]
    assert process.exit_probability.tolist() == [0, 1]


def test_a_stored_zero_is_no_edge():
    process = sb.RewardProcess(sp.csr_array(([1.0, 0.0, 0.0], [0, 1, 0], [0, 2, 3])), [0, 7], 1)
    assert (process.transitions.nnz, process.terminal.tolist()) == (1, [False, True])
    assert process.rewards[1] == 7


def test_an_empty_row_beside_other_actions_is_refused():
    rows = [[0, 1], [0, 0], [0, 0], [0, 0]]
    with pytest.raises(sb.ModelError, match=r"state 0, action 1 has no transitions.*-inf"):
        sb.MDP(rows, [[-1, 0], [2, 3]], 1)
    mdp = sb.MDP(rows, [[-1, -np.inf], [2, 3]], 1)
    assert mdp.under("uniform").rewards.tolist() == [-1, 2.5]
    assert mdp.under("uniform").exit_probability.tolist() == [0, 1]
    with pytest.raises(sb.ModelError, match="state 0, action 1 sum to 0;"):
        sb.MDP.from_outcomes([0, 0], [0, 1], [0, 0], [1, 0], 0, 1)


def test_the_row_of_an_unavailable_action_is_ignored():
    mdp = sb.MDP([[1], [0.3]], [[1, -np.inf]], 1)
    assert mdp.transitions.toarray().tolist() == [[1], [0]]


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("total", [1 - 1e-14, 1 + 1e-12, 1 + 9e-6])
def test_a_row_near_1_is_rescaled(build, total):
    process = build(total * np.array([[0.7, 0.3], [0, 1]]), 0, 1)
    np.testing.assert_allclose(process.transitions.toarray(), [[0.7, 0.3], [0, 1]], rtol=1e-15)
    assert not process.exit_probability.any()


@pytest.mark.parametrize("build", BUILDERS)
def test_other_sums_are_refused(build):
    with pytest.raises(sb.ModelError, match=r"state 1.* sum to 0.99998; .*missing_ends_episode"):
        build(np.diag([1, 0.99998]), 0, 1)
    for missing_ends_episode in (False, True):
        with pytest.raises(sb.ModelError, match=r"state 1.* sum to 1.00002; make them sum to 1"):
            build(np.diag([1, 1.00002]), 0, 1, missing_ends_episode=missing_ends_episode)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("deficit", [0.25, 1e-6, 1e-13])
def test_a_stated_deficit_is_kept_through_policies_and_files(tmp_path, build, deficit):
    rows = np.array([[0.1, 0.9 - deficit], [0.7, 0.3]])
    process = build(rows, 0, 1, missing_ends_episode=True)
    sb.save(tmp_path / "m.npz", process)
    exact = float(1 - sum(map(Fraction, rows[0])))
    for model in (process, sb.load(tmp_path / "m.npz")):
        np.testing.assert_allclose(model.exit_probability, [exact, 0], rtol=1e-14)
        np.testing.assert_allclose(model.transitions.toarray(), rows, rtol=1e-15)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("n_states", [3, 10, 49, 333])
def test_rounding_is_no_deficit(build, n_states):
    process = build(np.full((n_states, n_states), 1 / n_states), 0, 1, missing_ends_episode=True)
    assert not process.exit_probability.any()


@pytest.mark.parametrize("missing_ends_episode", [False, True])
@pytest.mark.parametrize("build", BUILDERS)
def test_float32_rows_are_full(build, missing_ends_episode):
    rows = np.array([[1 / 3] * 3, [0.7, 0.2, 0.1], [0.9, 0.1, 0]], np.float32)
    process = build(rows, 0, 1, missing_ends_episode=missing_ends_episode)
    np.testing.assert_allclose(process.transitions.sum(axis=1), 1, rtol=1e-15)
    assert not process.exit_probability.any()


def test_a_rare_action_that_exits_keeps_its_probability():
    mdp = sb.MDP([[1], [0.5]], 0, 1, missing_ends_episode=True)
    assert mdp.under([[1, 1e-30]]).exit_probability.tolist() == [5e-31]


def test_a_listed_reward_does_not_apply_to_the_missing_probability():
    process = build_from_outcomes([[0.25]], 8, 1, missing_ends_episode=True)
    assert (process.rewards[0], process.reward_second_moment[0]) == (2, 16)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("gamma", [0.9, 0.99999, 1, None])
@pytest.mark.parametrize(
    "row",
    [
        [0.999995, 0, 0],
        [0.5, 0.499999, 0],
        [0.5, 0.5 - 1e-7, 0],
        [0.5, 0.5 - 1e-8, 0],
        [0.9999997, 1e-7, 1e-7],
        [1 - 2e-10, 1e-10, 0],
        [0.333, 0.333, 0.333],
        np.full(3, (1 - 1e-6 * np.pi) / 3),
    ],
    ids=str,
)
def test_a_deficit_that_rounding_cannot_explain_is_refused(build, gamma, row):
    with pytest.raises(sb.ModelError, match=r"missing_ends_episode=True.*normalize_rows=True") as e:
        build(np.array([[1, 0, 0], row, [0, 0, 1]]), 0, gamma)
    assert "state 1" in str(e.value)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("number_format", ["%.6f", "%.6g", "%.9g", "%.12f", "%.17g", "%s"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_printed_digits_explain_a_deficit(build, number_format, dtype):
    rng = np.random.default_rng(0)
    rows = np.zeros((200, 200), dtype)
    rows[:, :4] = rng.dirichlet(np.ones(4), 200)
    printed = np.zeros(rows.shape)
    printed[:, :4] = [[float(number_format % entry) for entry in row[:4]] for row in rows]
    process = build(printed, 0, 1)
    np.testing.assert_allclose(process.transitions.sum(axis=1), 1, rtol=1e-14)
    assert not process.exit_probability.any()


def test_rounded_outcomes_that_share_a_next_state_or_end_the_episode():
    process = sb.RewardProcess.from_outcomes([0] * 3, [0] * 3, [0.333333] * 3, 1, 1, ends=[0, 1, 1])
    np.testing.assert_allclose(process.exit_probability, [2 / 3], rtol=1e-15)


@pytest.mark.parametrize("build", BUILDERS)
def test_a_negligible_deficit_is_checked_again_for_another_gamma(build):
    process = build(np.array([[1 - 1e-10]]), 1, 0.9)
    assert process.with_gamma(0.5).transitions[0, 0] == pytest.approx(1, rel=1e-15)
    with pytest.raises(sb.ModelError, match="matters at gamma=1"):
        process.with_gamma(1)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("scale", [0.999, 4, 100])
def test_normalize_rows(build, scale):
    expected = np.array([[0.25, 0.75], [0, 0]])
    process = build(scale * expected, 0, 1, normalize_rows=True)
    np.testing.assert_allclose(process.transitions.toarray(), expected, rtol=1e-15)
    assert process.exit_probability.tolist() == [0, 1]
    with pytest.raises(sb.ModelError, match="pass one of them"):
        build(expected, 0, 1, normalize_rows=True, missing_ends_episode=True)


@pytest.mark.parametrize("build", BUILDERS)
def test_a_transposed_matrix_is_recognised(build):
    with pytest.raises(sb.ModelError, match="looks transposed"):
        build(np.array([[0.1, 0.9], [0.3, 0.7]]).T, 0, 1)


@pytest.mark.parametrize("build", BUILDERS)
def test_a_negative_rounding_error_is_zero(build):
    process = build(np.array([[0.8, 0.2, 1 - 0.8 - 0.2], [0, 1, 0], [0, 0, 1]]), 0, 1)
    assert process.transitions.indices.tolist() == [0, 1, 1, 2]
