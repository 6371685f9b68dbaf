"""Results as DataFrames."""

import numpy as np
import pytest

import sparse_bellman as sb

pytest.importorskip("pandas")


def test_a_grid_result_has_cells_and_action_names():
    world = sb.GridWorld.from_text([".#", ".T"])
    frame = sb.optimize(world.mdp(0.5)).to_dataframe()
    assert frame.to_dict("list") == {
        "state": [0, 1, 2],
        "row": [0, 1, 1],
        "column": [0, 0, 1],
        "values": pytest.approx([1, 2, 2]),
        "policy": ["down", "right", "stay"],
    }


def test_each_result_has_a_column_for_each_array():
    mdp = sb.GridWorld.from_text(".T", moves=4).mdp(0.5)
    results = {
        "values_up values_right values_down values_left": sb.advantages(mdp, "uniform"),
        "values first_better second_better": sb.compare_policies(mdp, "uniform", [1, 1]),
        "values policy": sb.finite_horizon(mdp, 2, keep_stages=True),
        "values": sb.reach_probability(mdp.under("uniform"), "target"),
    }
    for headings, result in results.items():
        assert list(result.to_dataframe()) == ["state", "row", "column", *headings.split()]


def test_no_variable_replaces_another_column():
    variables = {"values": [7, 8], "state": [3, 4]}
    process = sb.RewardProcess(np.eye(2), [1, 2], 0.5, state_names="ab", state_variables=variables)
    assert sb.evaluate(process).to_dataframe().to_dict("list") == {
        "state": ["a", "b"],
        "state_values": [7, 8],
        "state_state": [3, 4],
        "values": pytest.approx([2, 4]),
    }
