"""Rewards and wind by cell, and the coordinates of states."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb

WIND = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
STEP_COSTS = {"step_reward": -1, "boundary_reward": 0, "target_reward": 0}


def build_windy_world(moves):
    """Sutton and Barto, example 6.5."""
    rules = {"targets": [(3, 7)], "terminal_targets": True, **STEP_COSTS}
    return sb.GridWorld.generate("open", (7, 10), moves=moves, wind=WIND, **rules)


def test_wind_adds_to_the_move_and_stops_at_the_edge():
    world = build_windy_world(5)
    successors = world.mdp(1).transitions.toarray().argmax(axis=1).reshape(7, 10, 5)
    steps = enumerate([(-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)])
    for row, column, (action, (down, right)) in itertools.product(range(7), range(10), steps):
        expected = np.clip(row + down - WIND[column], 0, 6), np.clip(column + right, 0, 9)
        assert (row, column) == (3, 7) or successors[row, column, action] == expected @ np.r_[10, 1]


def test_the_windy_gridworld_takes_the_published_15_steps():
    world = build_windy_world(4)
    assert sb.optimize(world.mdp(1)).values[world.state_at(3, 0)] == pytest.approx(-15)


@pytest.mark.parametrize("moves", [4, 5, 8])
def test_shortest_paths_in_wind_are_optimal(moves):
    world = build_windy_world(moves)
    values = sb.evaluate(world.process("shortest-path", 1)).values
    assert_allclose(values, sb.optimize(world.mdp(1)).values, atol=1e-6)


def test_wind_stops_at_a_wall_and_the_final_cell_is_rewarded():
    wind = np.zeros((1, 6, 2), int)
    wind[0, 0] = 0, 4
    world = sb.GridWorld.from_text("...#..", wind=wind, cell_rewards=[[1, 10, 100, np.nan, 0, 0]])
    mdp = world.mdp(0.5)
    assert_array_equal(mdp.transitions[:5].indices, [2] * 5)
    assert_array_equal(mdp.rewards[0], [99, 100, 99, 100, 100])


def test_cell_rewards_add_to_the_other_rewards():
    rules = {"cell_rewards": [[2, 30, 400]], "jumps": [((0, 2), (0, 0), 0.5)]}
    rewards = sb.GridWorld.from_text(".T.", **rules).mdp(0.9).rewards
    assert_array_equal(rewards, [[-1, 31, -1, -1, 2], [-1, 400, -1, 2, 31], [2.5] * 5])


def test_state_at_inverts_the_state_variables():
    world = sb.GridWorld.generate("maze", (5, 7))
    for model in world.mdp(0.9), world.process("uniform", 0.9):
        rows, columns = model.state_variables["row"], model.state_variables["column"]
        assert_array_equal([rows, columns], np.nonzero(world.cells != 1))
        assert_array_equal(world.state_at(rows, columns), range(world.n_states))
    assert world.state_at([[0], [2]], [0, 2, 4]).shape == (2, 3)


@pytest.mark.parametrize(
    ("row", "column", "message"),
    [
        ([0, 0], [0, 1], r"\(0, 1\) is a wall"),
        ([0, -3], 0, r"\(-3, 0\) is outside"),
        (0, [9], r"\(0, 9\) is outside"),
        ([0.0], [0], "give integers"),
        ([0, 1], [0, 0, 0], "give one shape"),
    ],
)
def test_invalid_cells_in_arrays_are_refused(row, column, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.from_text([".#", ".."]).state_at(row, column)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"wind": [1, 2]}, r"wind has shape \(2,\); give \(3,\)"),
        ({"wind": [0, 0.5, 0]}, "wind has 0.5"),
        ({"cell_rewards": [1, 2, 3]}, r"give the grid's, \(1, 3\)"),
        ({"cell_rewards": [[1, np.inf, 3]]}, r"inf at the cell \(0, 1\)"),
    ],
)
def test_invalid_rules_are_refused(rules, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.from_text("...", **rules)
