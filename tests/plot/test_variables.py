"""Heat maps over two state variables."""

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.plot import plot_over_variables
from tests.cli.runner import read_error, read_stdout

figure_module = pytest.importorskip("matplotlib.figure")

VARIABLES = {"stock": [10, 10, 30, 40], "day": [-1, -1, 0, 0], "key": [0, 1, 0, 0]}
VALUES = [1.0, 3.0, 5.0, np.inf]


def draw_model(*arguments, **options):
    matrices = {"wait": np.eye(4), "order": np.eye(4)}
    mdp = sb.MDP(
        np.repeat(np.eye(4), 2, axis=0), 0.0, action_names=matrices, state_variables=VARIABLES
    )
    ax = figure_module.Figure().add_subplot()
    return plot_over_variables(mdp, VALUES, *arguments, ax=ax, **options)


@pytest.mark.parametrize(
    ("options", "shared_cell"), [({}, 2), ({"aggregate": "sum"}, 4), ({"states": [1, 2, 3]}, 3)]
)
def test_each_cell_combines_its_states(options, shared_cell):
    values, infinities = draw_model("stock", "day", **options).images
    assert values.get_array().tolist() == [[shared_cell, None, None, None], [None, None, 5, None]]
    assert np.argwhere(~infinities.get_array().mask).tolist() == [[1, 3]]
    assert list(values.get_extent()) == [5, 45, -1.5, 0.5]


def test_actions_are_written_where_a_cell_has_one():
    texts = draw_model("stock", "day", [0, 1, 1, -1]).texts
    assert {text.get_position(): text.get_text() for text in texts} == {
        (30, 0): "order",
        (40, 0): "?",
    }


def test_an_unknown_variable_is_refused():
    with pytest.raises(sb.ModelError, match=r"'week' is no state variable.*'stock'"):
        draw_model("stock", "week")


def test_the_command_line_plots_over_variables(tmp_path):
    arguments = "grid", "--size", 3, "--axes", "row,column"
    assert "--plot" in read_error(*arguments)
    read_stdout(*arguments, "--plot", tmp_path / "v.svg", "--plot-states", "target")
    assert "column" in (tmp_path / "v.svg").read_text()
