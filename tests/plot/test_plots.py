"""Plots, checked by their pixels and by the positions of their artists."""

import io
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose

import sparse_bellman as sb
from sparse_bellman.extras import MissingExtra
from sparse_bellman.plot import plot_convergence, plot_values
from sparse_bellman.plot.values import INFINITIES, WALL_COLOR

INFINITY, MINUS = "\N{INFINITY}", "\N{MINUS SIGN}"


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(figsize=(7, 6))).figure.subplots()


def get_colors_at(ax, *cells):
    """The rendered color at each (row, column)."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = ax.transData.transform(np.array(cells)[:, ::-1]).astype(int).T
    return pixels[y, x]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_arrows(ax):
    """The direction, as (right, up), at each (row, column)."""
    (drawn,) = [artist for artist in ax.collections if isinstance(artist, Quiver)]
    return {
        (round(y), round(x)): (np.sign(right), np.sign(up))
        for x, y, right, up in zip(drawn.X, drawn.Y, drawn.U, drawn.V, strict=True)
    }


def test_a_small_grid_has_a_number_and_an_arrow_in_each_free_cell(ax):
    world = sb.GridWorld.from_text([".#F.", "...T"])
    values = [1.234, -56.78, 0, 901.2, 3e-7, 4e9, np.inf]
    assert plot_values(world, values, [0, 2, -1, 1, 3, 4, 4], ax=ax) is ax
    assert {tuple(np.round(t.get_position())[::-1]): t.get_text() for t in ax.texts} == {
        (0, 0): "1.23",
        (0, 2): f"{MINUS}56.8",
        (0, 3): "0.00",
        (1, 0): "901",
        (1, 1): f"3e{MINUS}7",
        (1, 2): "4e9",
        (1, 3): INFINITY,
    }
    assert get_arrows(ax) == {(0, 0): (0, 1), (0, 2): (0, -1), (1, 0): (1, 0), (1, 1): (-1, 0)}
    assert get_legend_labels(ax) == [
        "wall",
        f"+{INFINITY}",
        "forbidden",
        "target",
        "policy",
        "action not determined",
    ]
    assert ax.yaxis_inverted()


def test_diagonal_arrows_and_none_in_a_terminal_target(ax):
    world = sb.GridWorld.from_text("....T", moves=8, terminal_targets=True)
    plot_values(world, np.zeros(5), world.policy_from_arrows("↗↘↙↖T"), ax=ax)
    assert list(get_arrows(ax).values()) == [(1, 1), (1, -1), (-1, -1), (-1, 1)]


@pytest.mark.parametrize("side", [18, 1002])
def test_each_region_has_the_color_of_its_value(ax, side):
    regions = np.array([[0, 5, 10], [np.nan, np.inf, -np.inf]])
    grid = np.kron(regions, np.ones((side // 2, side // 3)))
    plot_values(sb.GridWorld(np.isnan(grid)), grid[~np.isnan(grid)], ax=ax)
    centers = [(side * y, side * x) for y in (1 / 4, 3 / 4) for x in (1 / 6, 1 / 2, 5 / 6)]
    special = [WALL_COLOR, *(color for _, color in INFINITIES.values())]
    expected = [*ax.images[0].cmap([0.0, 0.5, 1.0])[:, :3], *map(to_rgb, special)]
    assert_allclose(get_colors_at(ax, *centers), expected, atol=0.01)
    assert not ax.texts


def test_a_wall_thinner_than_a_pixel_shows(ax):
    is_wall = np.zeros((1000, 1000), bool)
    is_wall[:, 500] = True
    plot_values(sb.GridWorld(is_wall), np.ones(999_000), ax=ax)
    green = get_colors_at(ax, *[(500, column) for column in range(490, 510)])[:, 1]
    assert green.min() < 0.8 * green.max()


def test_a_million_cells_get_few_arrows_and_each_is_its_own_cells(ax):
    world = sb.GridWorld.generate("obstacles", 1000, moves=4)
    policy = np.random.default_rng(0).integers(4, size=world.n_states)
    plot_values(world, np.zeros(world.n_states), policy, ax=ax)
    assert 500 < len(get_arrows(ax)) <= 1024
    for cell, direction in get_arrows(ax).items():
        assert direction == [(0, 1), (1, 0), (0, -1), (-1, 0)][policy[world.state_at(*cell)]]


def test_a_log_scale_spaces_orders_of_magnitude_evenly(ax):
    plot_values(sb.GridWorld.from_text("...."), [0, 1e-6, 1e-3, 1], ax=ax, log=True)
    assert_allclose(ax.images[0].norm([0, 1e-6, 1e-3, 1]), [0, 0, 0.5, 1])


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values",
    [[0, 0, 0], [np.inf] * 3, [-100, 0, 1e-30], [-1, -1e-5, -np.inf], [-1e300, 1e-300, 1e300]],
    ids=str,
)
def test_extreme_values_are_drawn_in_order_of_size(ax, values, log):
    plot_values(sb.GridWorld.from_text("..."), values, ax=ax, log=log, label="$\\bad{$")
    ax.figure.savefig(io.BytesIO(), dpi=20)
    shades = np.asarray(ax.images[0].norm(sorted(filter(np.isfinite, values)) or [0]))
    assert (np.diff([0, *shades, 1]) >= 0).all()


@pytest.mark.parametrize(
    ("values", "policy", "message"),
    [
        ([1], None, "each of the 2 states"),
        ([1, np.nan], None, "not NaN"),
        ([1, 2], "uniform", "one action for each"),
        ([1, 2], [-1, 5], "has 5 at position 1"),
        ([1, 2], [0, -2], "has -2 at position 1"),
        ([1, 2], [0, 0.5], "integers"),
    ],
)
def test_bad_input(ax, values, policy, message):
    with pytest.raises(sb.ModelError, match=message):
        plot_values(sb.GridWorld.from_text(".."), values, policy, ax=ax)


def make_result(method, *points):
    history = tuple(sb.Checkpoint(i, *point, 1e-8) for i, point in enumerate(points))
    return sb.Result(np.zeros(1), points[-1][1], 0.0, len(points), history, method, "", 1.0)


def test_the_bound_against_time(ax):
    slow, exact = (
        make_result("jacobi", (0, np.inf), (1, 0.1), (2, 1e-9)),
        make_result("direct", (3, 0)),
    )
    assert plot_convergence([slow, exact], ax=ax) is ax
    assert get_legend_labels(ax) == ["jacobi", "direct (exact)", "tolerance"]
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.1], [2, 1e-9]]
    assert 0 < ax.lines[1].get_ydata()[0] < 1e-9
    assert ax.get_yscale() == "log"


def test_names_are_drawn_as_they_are_written(ax):
    names = ["_first", "$\\bad{$"]
    plot_convergence(dict.fromkeys(names, make_result("jacobi", (1, 0.1))), ax=ax)
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert get_legend_labels(ax)[:2] == names


def test_the_lines_of_real_solves_end_at_their_bounds(ax):
    process = sb.GridWorld.generate("rooms", 9).process("uniform", 0.9)
    results = [sb.evaluate(process, method) for method in ("jacobi", "direct")]
    plot_convergence(results, ax=ax)
    assert [line.get_ydata()[-1] for line in ax.lines[:2]] == [r.error_bound for r in results]


def test_no_results_is_an_error():
    with pytest.raises(sb.ModelError, match="no results"):
        plot_convergence([])


def test_without_axes_there_is_a_new_figure():
    pyplot.switch_backend("agg")
    ax = plot_values(sb.GridWorld.from_text(".T"), [0, 1])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(MissingExtra, match="pip install matplotlib"):
        plot_values(sb.GridWorld.from_text(".T"), [0, 1])
