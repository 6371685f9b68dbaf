"""Seeded grids of any size. In each, all free cells are connected."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.worlds.limits import check_grid_size
from sparse_bellman.worlds.rules import Cell

Shape = tuple[int, int]

CELLS_PER_OBSTACLE = 5
ROOM_SPACING = 16


def generate_cells(kind: str, size: Any, seed: Any) -> np.ndarray:
    """A grid with one target: the first free cell from the centre on."""
    if kind not in GENERATORS:
        raise ModelError(f"there is no kind of grid {kind!r}; use {', '.join(GENERATORS)}")
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise ModelError(f"the seed is {seed!r}; use an integer from 0")
    height, width = shape = _validate_shape(size)
    is_wall = GENERATORS[kind](shape, np.random.default_rng(int(seed)))
    centre = height // 2 * width + width // 2
    target = (centre + np.roll(is_wall, -centre).argmin()) % is_wall.size
    cells = is_wall * np.uint8(Cell.WALL)
    cells.flat[target] = Cell.TARGET
    return cells


def _validate_shape(size: Any) -> Shape:
    sides = list(size) if np.iterable(size) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) >= 1 for side in sides):
        raise ModelError(f"the size is {size!r}; give an integer from 1, or (height, width)")
    height, width = map(int, sides)
    check_grid_size(height, width)
    return height, width


def _generate_open(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return np.zeros(shape, bool)


def _generate_obstacles(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Scattered walls. Free cells that they cut off from the largest region become walls too."""
    from scipy import ndimage

    is_free = rng.integers(CELLS_PER_OBSTACLE, size=shape, dtype=np.uint8) > 0
    is_free[shape[0] // 2, shape[1] // 2] = True
    regions, _ = ndimage.label(is_free)
    return regions != 1 + np.bincount(regions.ravel())[1:].argmax()


def _generate_maze(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """A perfect maze: a random spanning tree joins the cells with even row and column."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    is_wall = np.ones(shape, bool)
    junctions = is_wall[::2, ::2]
    junctions[:] = False
    nodes = np.arange(junctions.size, dtype=np.int32).reshape(junctions.shape)
    starts = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    ends = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    graph = sp.csr_array((1 + rng.random(len(starts)), (starts, ends)), shape=(nodes.size,) * 2)
    passages = minimum_spanning_tree(graph, overwrite=True).nonzero()
    # Junction (i, j) is the cell (2i, 2j), so the sum of two is the cell between them.
    rows, columns = np.divmod(passages, junctions.shape[-1])
    is_wall[rows.sum(axis=0), columns.sum(axis=0)] = False
    return is_wall


def _generate_rooms(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Square rooms with a door in each shared wall. Small grids have four rooms."""
    spacing = int(np.clip(min(shape) // 2 + 1, 2, ROOM_SPACING))
    row_walls, column_walls = (np.arange(spacing - 1, side - 1, spacing) for side in shape)
    is_wall = np.zeros(shape, bool)
    is_wall[row_walls] = is_wall[:, column_walls] = True
    for grid, walls, across in (
        (is_wall, row_walls, column_walls),
        (is_wall.T, column_walls, row_walls),
    ):
        starts, stops = np.append(0, across + 1), np.append(across, grid.shape[1])
        grid[walls[:, None], rng.integers(starts, stops, (len(walls), len(starts)))] = False
    return is_wall


# Each returns a mask of the walls.
GENERATORS: dict[str, Callable[[Shape, np.random.Generator], np.ndarray]] = {
    "open": _generate_open,
    "obstacles": _generate_obstacles,
    "maze": _generate_maze,
    "rooms": _generate_rooms,
}
