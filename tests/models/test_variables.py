"""State variables, expressions over them, and empirical models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb

X, Y = np.indices((4, 3)).reshape(2, -1) - [[1], [0]]
DONE, AGREE = X == 2, Y > 0


@pytest.fixture(scope="module")
def model():
    variables = {"x": X.astype(np.int8), "y": Y.astype(np.uint8), "flag": Y == 1}
    labels = {"done": "x = 2", "agree": AGREE, "a&b": [0], "out-of-stock": [1], "not yet": [2]}
    return sb.MDP(np.eye(12), state_variables=variables, labels=labels).under("uniform")


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("done & !agree", DONE & ~AGREE),
        ("!done | agree & flag", ~DONE | (Y == 1)),
        ("!(done || agree)", ~DONE & ~AGREE),
        ("(x = -1) | (y >= 2 & x != 1)", (X == -1) | ((Y >= 2) & (X != 1))),
        ("!x == 0", X != 0),
        ("y - 2*x < x * -1 + 1", Y - 2 * X < 1 - X),
        ("100 * x > 150", DONE),
        ("y > -1 & y < 1000", Y >= 0),
        ("flag", Y == 1),
        ("flag = false & true", Y != 1),
        ("a&b", np.arange(12) == 0),
        ('"a&b" | out-of-stock | not yet', np.arange(12) < 3),
        (["done", "y = 0", 1], DONE | (Y == 0) | (np.arange(12) == 1)),
        ((-1, 1, True), np.arange(12) == 1),
        ("(-1, 1, 1)", np.arange(12) == 1),
        (["-1,1,1", (0, 0, 0)], np.isin(np.arange(12), [1, 3])),
        (np.array([[-1, 1, 1], [0, 0, 0]]), np.isin(np.arange(12), [1, 3])),
        ({"x": [0, 2], "y": 1}, np.isin(X, [0, 2]) & (Y == 1)),
    ],
)
def test_sets_of_states(model, states, expected):
    assert_array_equal(model.state_mask(states), expected)
    assert_allclose(model.build_start_distribution(states), expected / expected.sum())


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ("done &", "ends where a label"),
        ("(done", "closing parenthesis"),
        ("0 < x < 2", "has '<' where &"),
        ("done & finished", "'finished' is no label"),
        ("z = 1", "'z', which is no integer or state variable"),
        ("x < 1.5", "'1.5', which is no integer"),
        ("x & done", "values other than 0 and 1"),
        ("__import__('os').getpid()", "is no label"),
        ("999999999999999999 * 99 * x > 0", "overflow"),
        pytest.param("(" * 200 + "done" + ")" * 200, "nested over 100", id="parentheses"),
        pytest.param("!" * 5000 + "done", "nested over 100", id="negations"),
        pytest.param("done|" * 5000, "over 10,000 characters", id="length"),
        ((9, 9, 0), r"\(9, 9, 0\), but no single state"),
        ((1, 2), r"an integer for each of \(x, y, flag\)"),
        ({"z": 1}, "no state variable"),
    ],
)
def test_an_invalid_set_is_refused(model, states, message):
    with pytest.raises(sb.ModelError, match=message):
        model.state_mask(states)


def test_tuples_name_states_in_lists_and_errors():
    variables = {"x": [2**62, -(2**62), 5], "y": [-(2**62), 2**62, 5]}
    first, second, third = zip(*variables.values(), strict=True)
    lists = [third, first], [second, third]
    process = sb.RewardProcess.from_outcomes(*lists, [1, 1], state_variables=variables)
    assert process.transitions.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]
    with pytest.raises(sb.ModelError, match=r"state \(x=5, y=5\) sum to 0.5"):
        sb.RewardProcess.from_outcomes(*lists, [0.5, 1], state_variables=variables)
    with pytest.raises(sb.ModelError, match="one integer for each of the 2 states"):
        sb.RewardProcess(np.eye(2), state_variables={"x": [0.5, 1]})


def test_a_series_is_aligned_by_the_variables():
    pd = pytest.importorskip("pandas")
    process = sb.RewardProcess(np.eye(3), state_variables={"x": [0, 0, 1], "y": [0, 1, 0]})
    index = pd.MultiIndex.from_tuples([(1, 0), (0, 0), (0, 1)], names=["x", "y"])
    assert process.with_rewards(pd.Series([3, 1, 2], index)).rewards.tolist() == [1, 2, 3]


def test_samples_give_frequencies_and_mean_rewards():
    rng = np.random.default_rng(0)
    states, actions, next_states = (rng.integers(limit, size=50_000) for limit in (4, 3, 5))
    actions[states == 1] = 2
    costs, counts, totals = rng.random(50_000), np.zeros((5, 3, 5)), np.zeros((5, 3))
    np.add.at(counts, (states, actions, next_states), 1)
    np.add.at(totals, (states, actions), costs)
    mdp = sb.MDP.from_samples(states, actions, next_states, costs=costs)
    visits = counts.sum(axis=2)
    assert_array_equal(mdp.available[:4], visits[:4] > 0)
    assert mdp.terminal.tolist() == [False] * 4 + [True]
    frequencies = counts / np.maximum(visits, 1)[..., None]
    assert_allclose(mdp.transitions.toarray(), frequencies.reshape(15, 5), rtol=1e-15)
    assert_allclose(mdp.costs[visits > 0], totals[visits > 0] / visits[visits > 0], rtol=1e-12)


def test_samples_infer_names_and_variables():
    named = sb.RewardProcess.from_samples(list("bba"), ["a", None, "c"], [1, 3, 0], ends=[0, 1, 0])
    assert (list(named.state_names), named.rewards.tolist()) == (["b", "a", "c"], [2, 0, 0])
    assert named.exit_probability.tolist() == [0.5, 0, 1]
    mdp = sb.MDP.from_samples(
        [(5, 1), (2, 7)], ["up", "down"], [(2, 7), (2, -1)], variable_names=["row", "level"]
    )
    assert [column.tolist() for column in mdp.state_variables.values()] == [[2, 2, 5], [-1, 7, 1]]
    assert mdp.state_mask("level = 7").tolist() == [False, True, False]
    assert mdp.under(["up", "down", "up"]).transitions.indices.tolist() == [0, 1]


def test_samples_from_dataframes():
    pd = pytest.importorskip("pandas")
    log = pd.DataFrame({"s": ["a", "b"], "sp": ["b", None], "done": [False, True]})
    assert sb.RewardProcess.from_samples(log.s, log.sp, ends=log.done).n_states == 2
    with pytest.raises(sb.ModelError, match="next_states has nan"):
        sb.RewardProcess.from_samples(log.s, log.sp)
    states = pd.DataFrame({"x": [0, 1], "y": [5, 5]})
    process = sb.RewardProcess.from_samples(states, pd.DataFrame({"y": [5, 5], "x": [1, 0]}))
    assert list(process.state_variables) == ["x", "y"]
    assert process.transitions.indices.tolist() == [1, 0]
