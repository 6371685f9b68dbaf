"""Sets of states and start distributions: read as meant, or refused."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb


def build_process(n_states=4, **options):
    return sb.RewardProcess(sp.eye_array(n_states), **options)


def find_states(model, states):
    return np.flatnonzero(model.state_mask(states)).tolist()


@pytest.mark.parametrize(
    "states",
    [
        *([1, 3], {1, 3}, range(1, 4, 2), np.array([3, 1], np.uint8), (1, 3, 3)),
        *([False, True, False, True], [0, 1, 0, 1], np.array([0.0, 1, 0, 1]), (0, 1, 0, 1)),
        *("odd", ["b", "d"], ("b", "d"), np.array(["b", "d"]), {"odd", "b"}, ["b", 3], ["1", "3"]),
    ],
)
def test_spellings_of_one_set(states):
    process = build_process(state_names="abcd", labels={"odd": [1, 3], "d": [3]})
    assert find_states(process, states) == [1, 3]


@pytest.mark.parametrize(
    ("options", "states", "message"),
    [
        ({}, "e", "'e' is no label or state"),
        ({}, [4], "has 4"),
        ({}, 10**30, "no index"),
        ({}, [True], "mask of shape"),
        ({}, [0, 0, 1], "mask of shape"),
        ({}, (1, 3), r"looks like a \(row, column\) cell"),
        ({}, [[1, 3]], "no label or state"),
        ({"n_states": 2}, [0, 1], "a mask or two states"),
        ({"state_names": [1, 2, 3, 4]}, 2, "name of the state at index 1"),
        ({"state_names": [1, 2, 3, 4]}, [0, 3], "name of the state at index 2"),
        ({"state_names": [1.0, 2.0, 3.0, 4.0]}, 2, "name of the state at index 1"),
        ({"state_names": [1, 2, 3, 4]}, "0", "no label or state"),
        ({"state_names": "abcd", "labels": {"a": [1]}}, "a", "both a label and the name"),
    ],
)
def test_ambiguous_or_unknown_states_are_refused(options, states, message):
    with pytest.raises(sb.ModelError, match=message):
        build_process(**options).state_mask(states)


@pytest.mark.parametrize(
    ("names", "states", "expected"),
    [
        ([1, 2, 3, 4], "2", [1]),
        ([1, 2, 3, 4], [2, 4], [1, 3]),
        ([10, 20, 30, 40], 20, [1]),
        ([10, 20, 30, 40], 2, [2]),
        ([0, 1, 3, 2], 1, [1]),
        ([-1, 0, 1, 2], -1, [0]),
    ],
)
def test_integers_with_one_reading(names, states, expected):
    assert find_states(build_process(state_names=names), states) == expected


def test_many_names_at_once():
    names = [f"s{index}" for index in range(100_000)]
    process = build_process(len(names), state_names=names)
    assert find_states(process, names[::2]) == list(range(0, len(names), 2))


def test_cells_of_a_gridworld():
    world = sb.GridWorld.from_text([".#.", "..T"])
    for model in world, world.mdp(), world.process("uniform"), world.mdp().under("uniform"):
        for cell in (1, 0), [(1, 0)], "1,0", np.array([[1, 0]]), np.arange(6).reshape(2, 3) == 3:
            assert find_states(model, cell) == [2]
        assert find_states(model, [(0, 2), "target", 0]) == [0, 1, 4]
        with pytest.raises(sb.ModelError, match="is a wall"):
            model.state_mask((0, 1))
    assert world.mdp().build_start_distribution((1, 0)).tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("uniform", [0.25] * 4),
        (2, [0, 0, 1, 0]),
        ([0, 0, 1, 0], [0, 0, 1, 0]),
        ([0, 1, 1, 0], [0, 0.5, 0.5, 0]),
        (["b", "c"], [0, 0.5, 0.5, 0]),
        ([0.8, 0.2, 1 - 0.8 - 0.2, 0], [0.8, 0.2, 0, 0]),
        ([0.333333, 0.333333, 0.333333, 0], [1 / 3, 1 / 3, 1 / 3, 0]),
    ],
)
def test_start_distributions(start, expected):
    distribution = build_process(state_names="abcd").build_start_distribution(start)
    np.testing.assert_allclose(distribution, expected)


@pytest.mark.parametrize(
    "start", [[], [0.5, 0.4, 0, 0], [1.5, -0.5, 0, 0], [3, 1, 0, 0], [0.5, 0.5]]
)
def test_invalid_start_distributions(start):
    with pytest.raises(sb.ModelError, match="start"):
        build_process().build_start_distribution(start)
