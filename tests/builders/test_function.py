"""from_function against closed forms, and against dense arrays that are filled by hand."""

import pickle
import signal
from collections import namedtuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb
from sparse_bellman.builders import search

SIDE = 30
Point = namedtuple("Point", "x flag")


def list_outcomes(state, action):
    """Has unavailable actions, repeats, zeros, terminal states and both kinds of termination."""
    x, y = state
    if (x + y + action) % 5 == 0 or (x == 7 and y == 7):
        return
    yield 0.5, ((x + action) % SIDE, y), float(action), False
    yield 0.0, (x, -1), 1.0, False
    yield 0.25, (x, (y + 1) % SIDE), -1.0, x == 3
    yield 0.125, (x, (y + 1) % SIDE), 2.0, False
    yield 0.125, (SIDE if x == 5 else x, y), 3.0, x == 5


def list_actions(state):
    return range(state[0] % 3 + 1, 0, -1)


compiled_outcomes, compiled_actions = numba.njit(list_outcomes), numba.njit(list_actions)


@pytest.mark.parametrize(
    ("function", "actions"),
    [
        (list_outcomes, range(4)),
        (list_outcomes, list_actions),
        (compiled_outcomes, range(4)),
        (compiled_outcomes, compiled_actions),
    ],
)
def test_each_pair_has_the_outcomes_of_the_function(function, actions, caplog):
    mdp = sb.MDP.from_function(function, [(1, 1)], actions, 0.9, ["x", "y"])
    assert not caplog.records
    states = list(zip(*(column.tolist() for column in mdp.state_variables.values()), strict=True))
    assert states == sorted(set(states)) and len(states) > 800
    indices, reached = {state: index for index, state in enumerate(states)}, {(1, 1)}
    transitions, moments = np.zeros((len(states), 4, len(states))), np.zeros((3, len(states), 4))
    for index, state in enumerate(states):
        for action in actions if isinstance(actions, range) else list_actions(state):
            outcomes = list_outcomes(state, action) if state[0] < SIDE else []
            for probability, successor, reward, terminated in filter(lambda o: o[0], outcomes):
                reached.add(successor)
                moments[:, index, action] += probability * reward ** np.arange(3)
                if not terminated or mdp.terminal[indices[successor]]:
                    transitions[index, action, indices[successor]] += probability
    assert reached == set(states)
    is_available = moments[0] > 0
    assert_array_equal(mdp.terminal, ~is_available.any(axis=1))
    assert_array_equal(mdp.available[~mdp.terminal], is_available[~mdp.terminal])
    assert_array_equal(mdp.transitions.toarray().reshape(transitions.shape), transitions)
    assert_array_equal(mdp.rewards[is_available], moments[1][is_available])
    assert_allclose(mdp.reward_second_moment[is_available], moments[2][is_available])
    assert_array_equal(mdp.labels["init"], mdp.state_mask((1, 1)))
    assert_array_equal(pickle.loads(pickle.dumps(mdp)).outcomes().rewards, mdp.outcomes().rewards)


def test_integer_states_are_their_own_indices():
    def list_bets(capital):
        if 0 < capital < 10:
            return [(0.4, capital + 1, float(capital == 9)), (0.6, capital - 1, 0.0)]

    process = sb.RewardProcess.from_function(list_bets, 5, 1)
    assert_allclose(sb.evaluate(process).values[:10], (1.5 ** np.arange(10) - 1) / (1.5**10 - 1))
    assert process.state_names is None and process.terminal.sum() == 2


def test_integer_states_with_gaps_are_not_mistaken_for_indices():
    process = sb.RewardProcess.from_function(lambda x: [(1, x % 3 + 1, 0)], [3])
    assert list(process.state_names) == ["1", "2", "3"]
    with pytest.raises(sb.ModelError, match="index of another"):
        process.state_mask([1])


def test_any_hashable_states_and_actions_are_named():
    table = {
        ("new", "use"): [(0.5, "new", 2), (0.5, frozenset([1]), 2)],
        (frozenset([1]), "use"): [(1.0, None, 9, True)],
        (frozenset([1]), "repair"): [(1.0, "new", 1)],
    }
    mdp = sb.MDP.from_function(
        lambda *pair: table[pair],
        "new",
        lambda state: [action for source, action in table if source == state],
        0.5,
        has_costs=True,
        labels={"worn": lambda state: state != "new"},
    )
    result = sb.optimize(mdp)
    assert list(mdp.state_names) == ["new", "frozenset({1})"]
    assert list(mdp.action_names[result.policy]) == ["use", "repair"]
    assert_allclose(result.values, [3.6, 2.8])
    assert list(mdp.labels["worn"]) == [False, True]


def test_named_tuples_booleans_and_long_lists_are_compiled(caplog):
    @numba.njit
    def list_jumps(point):
        if point.flag:
            return None
        if point.x == 14:
            return [(0.5, point, 1.0), (0.5, point, np.inf)]
        if point.x == 13:
            raise ValueError("x is 13")
        return [(1 / 512, Point(2**40 + x, True), 1.0) for x in range(512)]

    process = sb.RewardProcess.from_function(list_jumps, Point(-1, False), 0.5)
    assert process.state_variables["x"].tolist() == [-1, *range(2**40, 2**40 + 512)]
    assert_allclose(sb.evaluate(process).values, process.state_mask("flag = 0"))
    with pytest.raises(ValueError, match=r"state Point\(x=13, flag=False\)"):
        sb.RewardProcess.from_function(list_jumps, [Point(0, False), Point(13, False)])
    with pytest.raises(sb.ModelError, match=r"Point\(x=14, flag=False\) .* reward inf"):
        sb.RewardProcess.from_function(list_jumps, [Point(0, False), Point(14, False)])
    assert not caplog.records


def test_a_compiled_function_with_fractional_states_is_not_truncated(caplog):
    function = numba.njit(lambda x: ((1.0, max(x / 2, 0.25), 1.0),))
    process = sb.RewardProcess.from_function(function, 1)
    assert list(process.state_names) == ["1", "0.5", "0.25"]
    assert "runs in Python" in caplog.text


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, 0, 0)], "sum to 0.5"),
        ([(0.0, 0, 0)], "sum to 0"),
        ([(1.5, 0, 0)], "probability 1.5"),
        ([(-0.5, 0, 0), (1, 0, 0)], "probability -0.5"),
        ([(np.nan, 0, 0)], "probability nan"),
        ([(1, 0, np.inf)], "reward inf"),
        ([(1, 0, "2")], "reward '2'"),
        ([("1", 0, 0)], "probability '1'"),
        ([(1, [0], 0)], "not hashable"),
        ([(1, 0)], r"outcome \(1, 0\)"),
        ((1.0, 0, 0), "outcome 1.0"),
        (7, "outcomes 7"),
    ],
)
def test_a_bad_outcome_is_refused_with_its_state_and_action(outcomes, message):
    def list_outcomes(state, action):
        return outcomes if (state, action) == (1, "b") else [(1, 1, 0)]

    with pytest.raises(sb.ModelError, match=f"state 1, action 'b' .*{message}"):
        sb.MDP.from_function(list_outcomes, [0], ["a", "b"], 0.9)


def test_an_exception_of_the_function_keeps_its_type_and_names_the_pair():
    with pytest.raises(ZeroDivisionError, match="state 2, action 0"):
        sb.MDP.from_function(lambda x, a: [(1, x + 1, 1 / (2 - x))], 0, range(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial_states": []}, "initial_states is empty"),
        ({"initial_states": [[0, 0]]}, "not hashable"),
        ({"actions": 2}, "give a sequence"),
        ({"actions": None}, "give a sequence"),
        ({"actions": [1, 1]}, "only once"),
        ({"actions": lambda state: [1, 1]}, "listed twice"),
        ({"variable_names": ["x", "y"]}, "has 2 names"),
        ({"discount_rate": 0.1}, "is_continuous=True"),
        ({"gamma": 0.9, "is_continuous": True}, "use discount_rate="),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    defaults = {"initial_states": [0], "actions": [0]}
    with pytest.raises(sb.ModelError, match=message):
        sb.MDP.from_function(lambda state, action: [(1, 0, 0)], **defaults | arguments)


@pytest.mark.parametrize(
    ("option", "expected"), [("normalize_rows", 5), ("missing_ends_episode", 1.25 / 0.875)]
)
def test_rows_that_do_not_sum_to_1(option, expected):
    outcomes = [(0.125, 0, 2), (0.25, None, 4, True)]
    process = sb.RewardProcess.from_function(lambda _: outcomes, 0, 1, **{option: True})
    assert_allclose(sb.evaluate(process).values, [expected])


def test_a_negative_rounding_error_leads_nowhere():
    process = sb.RewardProcess.from_function(lambda x: [(1, x, 0), (1 - 0.8 - 0.2, x + 1, 0)], 0)
    assert process.n_states == 1


def count_up(state):
    return ((1.0, (state[0] + 1,), 0.0),)


@pytest.mark.parametrize("function", [count_up, numba.njit(count_up)])
def test_an_unbounded_search_is_refused_or_interrupted(function, monkeypatch):
    reports = []
    with pytest.raises(sb.ModelError, match=r"max_states=100 states, and reached state \(\d+,\)"):
        sb.RewardProcess.from_function(function, (0,), max_states=100, progress=reports.append)
    assert reports[-1].explored_count == reports[-1].state_count - 1 > 10

    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        sb.RewardProcess.from_function(function, (0,), max_states=10**7)
    signal.signal(signal.SIGALRM, handler)

    monkeypatch.setattr(search, "get_memory_limit", lambda: 1e6)
    with pytest.raises(sb.ModelError, match="bound each state variable"):
        sb.RewardProcess.from_function(function, (0,), max_states=10**6)


def test_a_terminal_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(search, "_QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    sb.RewardProcess.from_function(lambda x: [(1, min(x + 1, 9), 0)], 0)
    assert capsys.readouterr().err.startswith("\rexplored 1 of 2 states found")


def test_rates_have_jump_costs_and_absorbing_states():
    def list_jumps(count):
        return [(2.0 * count, count - 1, 3.0, count == 1), (1.0, count, count)]

    options = {"is_continuous": True, "has_costs": True}
    process = sb.RewardProcess.from_function(list_jumps, 4, **options)
    assert_allclose(sb.evaluate(process).values, 3.5 * np.arange(5))
    with pytest.raises(sb.ModelError, match="a simulation needs a discrete-time model"):
        sb.simulate_episodes(process, start=4, episode_count=1, max_steps=1, seed=0)
    with pytest.raises(sb.ModelError, match="state 0 has a terminated outcome"):
        sb.RewardProcess.from_function(lambda _: [(5, 0, 1, True)], 0, **options)


def test_a_saved_model_keeps_its_variables_and_random_rewards(tmp_path):
    mdp = sb.MDP.from_function(list_outcomes, [(1, 1)], range(4), 0.9, ["x", "y"])
    sb.save(tmp_path / "model.npz", mdp)
    expected, actual = (
        sb.return_variance(model.under("uniform"))
        for model in (mdp, sb.load(tmp_path / "model.npz"))
    )
    assert_allclose(actual.values, expected.values, rtol=1e-6)
    assert_array_equal(actual.state_variables["y"], expected.state_variables["y"])


@pytest.mark.parametrize("weight", [1, 7])
def test_a_terminal_state_accepts_a_constant_policy(weight):
    def list_steps(x, step):
        return [(weight, max(x + step, 0), -1, x + step == 3)]

    mdp = sb.MDP.from_function(list_steps, 0, [-1, 1], 1, normalize_rows=True)
    assert_allclose(sb.evaluate(mdp.under([1] * 4)).values, [-3, -2, -1, 0])
