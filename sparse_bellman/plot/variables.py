"""A heat map of values over two state variables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models.base import Model
from sparse_bellman.plot.axes import add_legend, get_axes
from sparse_bellman.plot.colors import INFINITIES, choose_norm
from sparse_bellman.plot.validation import validate_actions, validate_values
from sparse_bellman.worlds import GridWorld

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The longest side, in cells, with an action in each cell, and without merging cells.
MAX_LABELLED, MAX_CELLS = 32, 700
_SIDE_POINTS = 330  # The rough length of a side of the heat map.
_MAX_ACTION_LENGTH = 8


def plot_over_variables(
    model: Model | GridWorld,
    values: ArrayLike,
    x: str,
    y: str,
    policy: ArrayLike | None = None,
    *,
    states: Any = None,
    aggregate: Literal["mean", "sum"] = "mean",
    ax: Axes | None = None,
    log: bool = False,
    label: str = "value",
    policy_label: str = "policy",
) -> Axes:
    """Draw a heat map with two state variables as its axes, and return the Axes.

    Args:
        model: A model that has state variables.
        values: One number per state. Infinities get their own colors.
        x: The variable on the horizontal axis.
        y: The variable on the vertical axis. One that is called "row" increases downward.
        policy: An action per state, written in each cell of a small plot; -1 if not determined.
        states: The states to draw, in any form that `state_mask` takes; by default all.
        aggregate: How to combine the states that share a cell. "sum" gives a marginal distribution.
        ax: The Axes to draw on, by default those of a new figure.
        log: Color by order of magnitude, on either side of zero.
        label: The label of the color bar.
        policy_label: The title that says what the actions are.
    """
    names = model.names
    columns = get_axis_columns(names.variables, (x, y))
    numbers = validate_values(values, names.n_states)
    if aggregate not in ("mean", "sum"):
        raise ModelError(f"aggregate={aggregate!r} is unknown; use 'mean' or 'sum'")
    if policy is not None:
        policy = validate_actions(policy, names.n_states, names.n_actions or 0)
    mask = np.ones(len(numbers), bool) if states is None else model.state_mask(states, "states")
    if not mask.any():
        raise ModelError("the set of states to plot is empty; choose at least one")

    heat_map = _HeatMap(get_axes(ax, (7, 5.5)), *(column[mask] for column in columns))
    if heat_map.counts.max() > 1:
        label = f"{label} ({aggregate} over the states in a cell)"
    heat_map.draw_values(numbers[mask], aggregate, log, label)
    if policy is not None and max(heat_map.shape) <= MAX_LABELLED:
        heat_map.draw_actions(policy[mask], names.actions, policy_label)
    heat_map.ax.set_xlabel(x, parse_math=False)
    heat_map.ax.set_ylabel(y, parse_math=False)
    heat_map.ax.yaxis.set_inverted(y == "row")
    return heat_map.ax


def get_axis_columns(variables: Mapping[str, np.ndarray], axes: Sequence[str]) -> list[np.ndarray]:
    for name in axes:
        if name not in variables:
            known = ", ".join(map(repr, variables)) or "none"
            raise ModelError(f"the axis {name!r} is no state variable; the model has {known}")
    return [variables[name] for name in axes]


class _HeatMap:
    """The cells of the states. `cells` holds the flat index of each, in an array of `shape`."""

    def __init__(self, ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
        (columns, self.x_edges), (rows, self.y_edges) = _assign_bins(x), _assign_bins(y)
        self.ax, self.shape = ax, (len(self.y_edges) - 1, len(self.x_edges) - 1)
        self.cells = np.ravel_multi_index((rows, columns), self.shape)
        self.counts = self._sum_cells(None)

    def draw_values(self, values: np.ndarray, aggregate: str, log: bool, label: str) -> None:
        from matplotlib import colors, patches, ticker

        is_finite = np.isfinite(values)
        counts, totals = self._sum_cells(is_finite), self._sum_cells(np.where(is_finite, values, 0))
        grid = np.ma.masked_where(counts == 0, totals)
        if aggregate == "mean":
            grid /= np.maximum(counts, 1)
        self.image = self._draw_image(grid, norm=choose_norm(grid.compressed(), log))
        self.shades = self.image.norm(grid).filled(1)
        bar = self.ax.figure.colorbar(self.image, ax=self.ax, pad=0.03, aspect=25)
        bar.set_label(label, parse_math=False)
        entries = {}
        for name, (infinity, color) in INFINITIES.items():
            if (is_infinite := self._sum_cells(values == infinity) > 0).any():
                overlay = np.ma.masked_where(~is_infinite, is_infinite)
                self._draw_image(overlay, cmap=colors.ListedColormap([color]))
                entries[name] = patches.Patch(color=color)
        if entries:
            add_legend(self.ax, list(entries.values()), list(entries))
        for axis in (self.ax.xaxis, self.ax.yaxis):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))

    def draw_actions(self, actions: np.ndarray, names: np.ndarray | None, title: str) -> None:
        """A cell whose states have different actions gets no text."""
        actions = actions.astype(np.int64)
        cell_actions = np.zeros(self.counts.size, np.int64)
        cell_actions[self.cells] = actions
        is_uniform = (self._sum_cells(actions != cell_actions[self.cells]) == 0) & (self.counts > 0)
        texts = [
            "?" if action < 0 else str(action if names is None else names[action])
            for action in cell_actions[is_uniform.ravel()]
        ]
        length = min(max(map(len, texts), default=1), _MAX_ACTION_LENGTH)
        size = min(11, 0.7 * _SIDE_POINTS / max(self.shape[0], 0.55 * length * self.shape[1]))
        for (row, column), text in zip(np.argwhere(is_uniform), texts, strict=True):
            self.ax.text(
                self.x_edges[column : column + 2].mean(),
                self.y_edges[row : row + 2].mean(),
                text[:length],
                color="black" if self.shades[row, column] > 0.5 else "white",
                size=size,
                ha="center",
                va="center",
                parse_math=False,
            )
        self.ax.set_title(f"in each cell: {title}", size="medium", parse_math=False)

    def _sum_cells(self, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.cells, weights, self.shape[0] * self.shape[1]).reshape(self.shape)

    def _draw_image(self, grid: np.ndarray, **style: Any) -> Any:
        extent = self.x_edges[0], self.x_edges[-1], self.y_edges[0], self.y_edges[-1]
        return self.ax.imshow(
            grid, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **style
        )


def _assign_bins(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each entry, and the edges of at most MAX_CELLS bins of equal width."""
    offsets = column.astype(np.int64) - (low := int(column.min()))
    spacing = int(np.gcd.reduce(offsets)) or 1  # A variable may count in tens.
    width = spacing * -(-(int(offsets.max()) // spacing + 1) // MAX_CELLS)
    bins = offsets // width
    return bins, low - spacing / 2 + width * np.arange(bins.max() + 2)
