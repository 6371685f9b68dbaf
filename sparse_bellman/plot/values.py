"""A heat map of values on a gridworld, with the arrows of a policy."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.plot.axes import add_legend, get_axes
from sparse_bellman.plot.colors import INFINITIES, choose_norm
from sparse_bellman.plot.validation import validate_actions, validate_values
from sparse_bellman.worlds import Cell, GridWorld

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

# The longest side of a grid, in cells, on which each kind of detail is still readable.
MAX_NUMBERED, MAX_ARROWS, MAX_OUTLINED, MAX_PIXELS = 12, 32, 64, 700
SIDE_POINTS = 330  # The rough length of the heat map's longer side.
WALL_COLOR, FORBIDDEN_COLOR, TARGET_COLOR = "#15151a", "#f28e2b", "#e5243b"


def plot_values(
    world: GridWorld,
    values: ArrayLike,
    policy: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    log: bool = False,
    label: str = "value",
    policy_label: str = "policy",
) -> Axes:
    """Draw a heat map with the world's walls, targets and forbidden cells, and return the Axes.

    Args:
        world: The gridworld.
        values: One number per state, such as values or occupancy. Infinities get their own colors.
        policy: An action per state, drawn as arrows; -1 marks an action that is not determined.
        ax: The Axes to draw on, by default those of a new figure.
        log: Color by order of magnitude, on either side of zero.
        label: The label of the color bar.
        policy_label: The legend's label for the arrows.
    """
    numbers = validate_values(values, world.n_states)
    actions = None if policy is None else _build_action_grid(world, policy)
    ax = get_axes(ax, (7, 1.5 + 4.7 * np.clip(world.shape[0] / world.shape[1], 0.3, 1)))
    grid_plot = _GridPlot(ax, world, world.to_grid(numbers))
    grid_plot.draw_heat_map(log, label)
    grid_plot.draw_special_cells()
    if grid_plot.is_numbered:
        grid_plot.draw_numbers()
    if actions is not None:
        grid_plot.draw_policy(actions, policy_label)
    grid_plot.draw_legend()
    return ax


class _GridPlot:
    """The layers of a heat map. Cell (row, column) is centered on x = column, y = row."""

    def __init__(self, ax: Axes, world: GridWorld, values: np.ndarray) -> None:
        self.ax, self.world, self.values = ax, world, values
        self.side = max(world.shape)
        self.is_numbered = self.side <= MAX_NUMBERED
        self.block = -(-self.side // MAX_PIXELS)
        self.legend_entries: dict[str, Any] = {}

    def draw_heat_map(self, log: bool, label: str) -> None:
        from matplotlib import colormaps, colors, ticker

        is_finite = np.isfinite(self.values)
        counts = self._sum_blocks(is_finite)
        with np.errstate(invalid="ignore"):  # A block without finite values is left blank.
            means = self._sum_blocks(np.where(is_finite, self.values, 0)) / counts
        # The darkest end of the palette would look like a wall.
        palette = colors.ListedColormap(colormaps["viridis"](np.linspace(0.12, 1, 256)))
        colormap = palette.with_extremes(bad=WALL_COLOR)
        self.heat_map = self._draw_image(
            means, cmap=colormap, norm=choose_norm(self.values[is_finite], log)
        )
        bar = self.ax.figure.colorbar(self.heat_map, ax=self.ax, pad=0.03, aspect=25)
        bar.set_label(label, parse_math=False)
        for axis in (self.ax.xaxis, self.ax.yaxis):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))
        height, width = self.world.shape
        self.ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
        if self.side > 10 * min(height, width):
            self.ax.set_aspect("auto")

    def draw_special_cells(self) -> None:
        from matplotlib.patches import Patch

        cells = self.world.cells
        if self.world.n_states < cells.size:
            self.legend_entries["wall"] = Patch(color=WALL_COLOR)
            if self.block > 1:
                self._draw_thin_walls(cells == Cell.WALL)
        for name, (infinity, color) in INFINITIES.items():
            self._fill_cells(self.values == infinity, color, name)
        if self.side <= MAX_OUTLINED:
            self._draw_outlines(
                cells == Cell.FORBIDDEN, FORBIDDEN_COLOR, "forbidden", line=(0, (2, 1))
            )
        else:
            self._fill_cells(cells == Cell.FORBIDDEN, FORBIDDEN_COLOR, "forbidden", opacity=0.6)
        if self.is_numbered:
            self._draw_outlines(cells == Cell.TARGET, TARGET_COLOR, "target")
        elif (is_target := cells == Cell.TARGET).sum() > MAX_OUTLINED:
            self._fill_cells(is_target, TARGET_COLOR, "target")
        elif is_target.any():
            rows, columns = np.nonzero(is_target)
            self.legend_entries["target"] = self.ax.scatter(
                columns, rows, 170, marker="*", color=TARGET_COLOR, edgecolors="white", zorder=4
            )

    def draw_numbers(self) -> None:
        rows, columns = np.nonzero(self.world.cells != Cell.WALL)
        size = min(12, SIDE_POINTS / self.side / 4.2)
        for row, column, text_color in zip(
            rows, columns, self._choose_text_colors(rows, columns), strict=True
        ):
            text = _format_compact(self.values[row, column])
            self.ax.text(
                column, row + 0.2, text, color=text_color, size=size, ha="center", va="center"
            )

    def draw_policy(self, actions: np.ndarray, label: str) -> None:
        """Arrows in every cell, or on a large grid in evenly spaced ones."""
        from matplotlib.lines import Line2D

        self.legend_entries[label] = Line2D(
            [], [], color="k", marker=r"$\rightarrow$", ms=12, ls=""
        )
        stride = -(-self.side // MAX_ARROWS)
        rows, columns = _sample_free_cells(self.world.cells != Cell.WALL, stride)
        cell_actions, text_color = actions[rows, columns], self._choose_text_colors(rows, columns)
        is_drawn = np.ones(len(rows), bool)
        if self.world.rules.terminal_targets:
            is_drawn = self.world.cells[rows, columns] != Cell.TARGET
        x, y = columns, rows - (0.15 if self.is_numbered else 0)
        length = 0.36 if self.is_numbered else 0.7
        points = min(length * stride * SIDE_POINTS / self.side, 24)

        steps = np.array([(action.right, -action.down) for action in self.world.rules.actions])
        right, up = steps[cell_actions].T
        is_moving = (cell_actions >= 0) & ((right != 0) | (up != 0))
        if (mask := is_drawn & is_moving).any():
            style: dict[str, Any] = {
                "units": "inches",
                "width": points / 72 / 8,
                "scale": 72 / points,
            }
            style |= {"headwidth": 4, "headlength": 4, "headaxislength": 3.6, "pivot": "middle"}
            directions = (part[mask] / np.hypot(right, up)[mask] for part in (right, up))
            self.ax.quiver(x[mask], y[mask], *directions, color=text_color[mask], zorder=3, **style)
        if (mask := is_drawn & ~is_moving & (cell_actions >= 0)).any():
            self.ax.scatter(
                x[mask], y[mask], points**2 / 3, "none", edgecolors=text_color[mask], zorder=3
            )
        if (mask := is_drawn & (cell_actions < 0)).any():
            self.ax.scatter(
                x[mask], y[mask], points**2 / 2, text_color[mask], marker="$?$", lw=0, zorder=3
            )
            self.legend_entries["action not determined"] = self.ax.scatter(
                [], [], 60, "k", marker="$?$", lw=0
            )

    def draw_legend(self) -> None:
        if entries := self.legend_entries:
            position = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 2}
            style = {"ncols": 3 if len(entries) > 4 else 4, "frameon": False, "fontsize": "small"}
            add_legend(self.ax, list(entries.values()), list(entries), **position, **style)

    def _sum_blocks(self, grid: np.ndarray) -> np.ndarray:
        """Merge cells that would share a pixel, so that walls do not darken the values."""
        for axis in (1, 0):
            grid = np.add.reduceat(grid, np.arange(0, grid.shape[axis], self.block), axis, float)
        return grid

    def _draw_image(self, blocks: np.ndarray, **style: Any) -> AxesImage:
        bottom, right = (count * self.block - 0.5 for count in blocks.shape[:2])
        return self.ax.imshow(blocks, extent=(-0.5, right, bottom, -0.5), **style)

    def _draw_overlay(self, color: str, opacities: np.ndarray) -> None:
        from matplotlib.colors import to_rgb

        rgb = np.broadcast_to(to_rgb(color), (*opacities.shape, 3))
        self._draw_image(np.dstack([rgb, opacities]), aspect=self.ax.get_aspect())

    def _draw_thin_walls(self, is_wall: np.ndarray) -> None:
        """Darken blocks with more wall than is usual, so that a maze keeps its true colors."""
        shares = self._sum_blocks(is_wall) / self.block**2
        self._draw_overlay(WALL_COLOR, np.maximum(shares - np.median(shares), 0))

    def _fill_cells(self, mask: np.ndarray, color: str, name: str, opacity: float = 1.0) -> None:
        from matplotlib.patches import Patch

        if mask.any():
            self._draw_overlay(color, opacity * (self._sum_blocks(mask) > 0))
            self.legend_entries[name] = Patch(color=color)

    def _draw_outlines(self, mask: np.ndarray, color: str, name: str, line: Any = "solid") -> None:
        from matplotlib.collections import PolyCollection
        from matplotlib.patches import Patch

        if mask.any():
            corners = 0.45 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
            squares = np.argwhere(mask)[:, None, ::-1] + corners
            style: dict[str, Any] = {"facecolor": "none", "edgecolor": color, "linestyle": line}
            width = min(3, SIDE_POINTS / self.side / 9)
            self.ax.add_collection(PolyCollection(list(squares), linewidths=width, **style))
            self.legend_entries[name] = Patch(linewidth=2, **style)

    def _choose_text_colors(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Black or white, whichever contrasts more with each cell."""
        values = self.values[rows, columns]
        shades = np.ma.filled(self.heat_map.norm(np.ma.masked_invalid(values)), 1)
        return np.where(shades > 0.5, "black", "white")


def _build_action_grid(world: GridWorld, policy: ArrayLike) -> np.ndarray:
    actions = validate_actions(policy, world.n_states, world.n_actions)
    return world.to_grid(actions.astype(np.int8), np.int8(-1))


def _sample_free_cells(is_free: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The center of each square of `stride` cells, or a free cell beside a center that is not."""
    centers = (np.arange(min(stride, side) // 2, side, stride) for side in is_free.shape)
    lattice = np.reshape(np.meshgrid(*centers, indexing="ij"), (2, -1, 1))
    offsets = np.array([[[0, 0, 1, 1]], [[0, 1, 0, 1]]]) * (stride > 1)
    rows, columns = np.maximum(lattice - offsets, 0)
    options = is_free[rows, columns]
    found = options.any(axis=1), options.argmax(axis=1)[options.any(axis=1)]
    return rows[found], columns[found]


def _format_compact(value: float) -> str:
    """A number in a few characters."""
    if np.isinf(value):
        text = "\N{INFINITY}" if value > 0 else "-\N{INFINITY}"
    elif value == 0 or 0.01 <= abs(value) < 1e5:
        text = f"{value + 0:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
    else:
        text = np.format_float_scientific(value, 0, trim="-", exp_digits=1).replace("+", "")
    return text.replace("-", "\N{MINUS SIGN}")
