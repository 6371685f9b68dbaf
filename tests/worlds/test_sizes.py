"""Generated grids, from one cell up to the limits."""

import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import sparse_bellman as sb
from sparse_bellman.backends import resources
from sparse_bellman.worlds import GENERATORS, Cell, rows

SHAPES = [*itertools.product(range(1, 8), repeat=2), (1, 50), (33, 32), (48, 101)]


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_generated_grid_is_connected_and_has_one_target(kind):
    for seed, shape in enumerate(SHAPES):
        cells = sb.GridWorld.generate(kind, shape, seed).cells
        assert cells.shape == shape
        assert ndimage.label(cells != Cell.WALL)[1] == 1
        assert (cells == Cell.TARGET).sum() == 1


@pytest.mark.parametrize("kind", ["obstacles", "maze", "rooms"])
def test_the_seed_decides_the_walls(kind):
    first, again, other = (sb.GridWorld.generate(kind, 40, seed).cells for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_maze_has_no_loops():
    free = sb.GridWorld.generate("maze", (41, 30)).cells != Cell.WALL
    passages = (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum()
    assert passages == free.sum() - 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cave", 5), "no kind of grid 'cave'"),
        (("open", 0), "the size is 0"),
        (("open", 2.5), "the size is 2.5"),
        (("open", (1, 2, 3)), "the size is"),
        (("open", 5, -1), "the seed is -1"),
    ],
)
def test_bad_generator_arguments(arguments, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.generate(*arguments)


@pytest.fixture
def peak_bytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def test_too_many_cells_are_refused_before_allocation(peak_bytes, monkeypatch):
    monkeypatch.setattr(resources, "get_memory_limit", lambda: 16e9)
    for size in (46_341, np.int32(65_536), (1, 2**31 // 3), 10**30):
        with pytest.raises(sb.ModelError, match="the limit is 2,147,483,647"):
            sb.GridWorld.generate("maze", size)
    with pytest.raises(sb.ModelError, match="the limit is"):
        sb.GridWorld(np.broadcast_to(0, (50_000, 50_000)))
    with pytest.raises(sb.ModelError, match=r"20,000 x 20,000 grid needs about 22\.4 GB"):
        sb.GridWorld.generate("open", 20_000)
    assert peak_bytes() < 1e6


@pytest.mark.parametrize(
    "build",
    [
        lambda world: world.mdp(0.9),
        lambda world: world.process("uniform", 0.9),
        lambda world: world.shortest_path_policy(),
    ],
)
@pytest.mark.parametrize(
    ("n_states", "message"), [(2**29, "the limit is 2,147,483,647"), (4 * 10**8, "GB of memory")]
)
def test_too_many_transitions_are_refused_before_allocation(
    build, n_states, message, peak_bytes, monkeypatch
):
    monkeypatch.setattr(resources, "get_memory_limit", lambda: 16e9)
    world = sb.GridWorld.generate("open", 2, moves=4)
    world.dynamics.n_states = n_states  # A real grid of this size takes gigabytes.
    with pytest.raises(sb.ModelError, match=message):
        build(world)
    assert peak_bytes() < 1e6


def test_a_million_state_chain_needs_little_memory_beyond_its_matrix(peak_bytes, monkeypatch):
    monkeypatch.setattr(rows.threads, "get_threads", lambda: 2)
    matrix = sb.GridWorld.generate("open", 1000).process("uniform", 0.99).transitions
    # Each cell reaches itself and, along each of the 2 * 999,000 shared sides, a neighbour.
    assert matrix.nnz == 10**6 + 4 * 999_000
    # The count includes an array of zeros that is only read, and so takes no memory.
    assert peak_bytes() < 2.2 * (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes)


def test_building_imports_neither_numba_nor_matplotlib():
    code = """
import sys, sparse_bellman as sb
world = sb.GridWorld.generate("obstacles", 400)
world.process("uniform", 0.9), world.process("shortest-path", 0.9, 0.1), world.mdp(0.9)
print(sorted({"numba", "matplotlib"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
