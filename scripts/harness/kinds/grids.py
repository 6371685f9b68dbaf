"""Random walks and navigation policies on grids."""

from itertools import product

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from sparse_bellman.bench.families import (
    Family,
    Workload,
    build_random_walk,
    build_shortest_path_chain,
    build_transition_matrix,
    find_largest_region,
    find_neighbors,
    generate_terrain,
    normalize_rates,
)


def build_cube_walk(n_states: int, rng: Generator) -> Workload:
    """A uniform random walk on a three-dimensional grid with walls."""
    moves = find_neighbors(generate_terrain(n_states, rng, dimensions=3))
    return build_random_walk(moves, rng, gamma=0.999)


def build_cube_slippery(n_states: int, rng: Generator) -> Workload:
    """A noisy shortest-path policy on a three-dimensional grid with walls."""
    moves = find_neighbors(generate_terrain(n_states, rng, dimensions=3))
    return build_shortest_path_chain(moves, rng, gamma=1.0, slip=0.3)


def build_eight_moves(n_states: int, rng: Generator) -> Workload:
    """A noisy shortest-path policy with diagonal moves."""
    steps = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
    return build_shortest_path_chain(
        find_neighbors(generate_terrain(n_states, rng), steps), rng, gamma=0.999, slip=0.3
    )


def build_ladder(n_states: int, rng: Generator) -> Workload:
    """A noisy shortest-path policy on a strip of eight columns."""
    moves = find_neighbors(np.ones((max(n_states // 8, 1), 8), bool))
    return build_shortest_path_chain(moves, rng, gamma=1.0, slip=0.5)


def build_wind(n_states: int, rng: Generator) -> Workload:
    """A walk on an open grid, in a wind that circles its centre."""
    free = np.ones((round(n_states**0.5),) * 2, bool)
    row, column = (np.argwhere(free) / len(free) - 0.5).T
    probabilities = (1 + 1.8 * np.column_stack([-column, column, row, -row])) / 4
    return Workload(
        build_transition_matrix(find_neighbors(free), probabilities), rng.random(free.size), 0.999
    )


def build_lone_reward(n_states: int, rng: Generator) -> Workload:
    """A walk with a reward in one state only."""
    walk = build_random_walk(find_neighbors(generate_terrain(n_states, rng)), rng, 0.999)
    return walk._replace(rewards=1.0 * (walk.rewards == walk.rewards.max()))


def build_torus(n_states: int, rng: Generator) -> Workload:
    """Down or right, without termination."""
    states = np.arange(round(n_states**0.5) ** 2).reshape(round(n_states**0.5), -1)
    successors = np.column_stack([np.roll(states, -1, axis).ravel() for axis in (0, 1)])
    return Workload(build_transition_matrix(successors, 0.5), rng.random(states.size), 0.9999)


def build_anisotropic(n_states: int, rng: Generator) -> Workload:
    """A walk that changes column once in a hundred steps."""
    moves = find_neighbors(np.ones((round(n_states**0.5),) * 2, bool))
    return Workload(
        build_transition_matrix(moves, [0.495, 0.495, 0.005, 0.005]), rng.random(len(moves)), 0.9999
    )


def build_restarts(n_states: int, rng: Generator) -> Workload:
    """A walk that returns to its first state once in a thousand steps."""
    moves = find_neighbors(generate_terrain(n_states, rng))
    matrix = build_transition_matrix(
        np.column_stack([moves, 0 * moves[:, 0]]), [0.999 / 4] * 4 + [0.001]
    )
    return Workload(matrix, rng.random(len(moves)), 0.99999)


def build_ruin(n_states: int, rng: Generator) -> Workload:
    """The probability that a walk on an open grid leaves it by the first row."""
    side = round(n_states**0.5)
    row, column = np.indices((side, side)).reshape(2, -1)
    is_inside = (row % (side - 1) > 0) & (column % (side - 1) > 0)
    probabilities = np.outer(is_inside, [0.249, 0.251, 0.25, 0.25])
    matrix = build_transition_matrix(find_neighbors(np.ones((side, side), bool)), probabilities)
    return Workload(matrix, 1.0 * (row == 0), 1.0)


def build_rooms(n_states: int, rng: Generator) -> Workload:
    """A policy that favours random directions, in rooms whose walls have one gap each."""
    side = round(n_states**0.5)
    row, column = np.indices((side, side))
    free = ((row % 50 > 0) | (column % 50 == 25)) & ((column % 50 > 0) | (row % 50 == 25))
    moves = find_neighbors(free)
    probabilities = rng.dirichlet([8] * 4, len(moves))
    return Workload(
        build_transition_matrix(moves, probabilities), 1.0 * (rng.random(len(moves)) < 1e-3), 0.9999
    )


def build_knight(n_states: int, rng: Generator) -> Workload:
    """A knight moves at random on a board with walls, and stays where it cannot land."""
    free = generate_terrain(n_states, rng)
    states = np.pad(
        np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1), 2, constant_values=-1
    )
    offsets = [(a, b) for a, b in product((-2, -1, 1, 2), repeat=2) if abs(a) != abs(b)]
    rows, columns = np.nonzero(states >= 0)
    moves = np.column_stack([states[rows + a, columns + b] for a, b in offsets])
    moves = np.where(moves < 0, np.arange(len(moves))[:, None], moves)
    return Workload(build_transition_matrix(moves, 1 / 8), rng.normal(size=len(moves)), 0.995)


def build_percolation(n_states: int, rng: Generator) -> Workload:
    """A walk on a grid with so many walls that it is near the percolation threshold."""
    side = round((n_states / 0.55) ** 0.5)
    moves = find_neighbors(find_largest_region(rng.random((side, side)) < 0.62))
    return Workload(build_transition_matrix(moves, 0.25), rng.random(len(moves)) ** 8, 0.99995)


def build_courier(n_states: int, rng: Generator, stops: int = 4) -> Workload:
    """Navigate to each of four stops in turn, on slippery ground, without termination."""
    moves = find_neighbors(generate_terrain(n_states // stops, rng))
    legs = [build_shortest_path_chain(moves, rng, 1.0, 0.15).transitions for _ in range(stops)]
    arrivals = [1.0 * (np.diff(leg.indptr) == 0) for leg in legs]
    blocks = [[None] * stops for _ in range(stops)]
    for stop in range(stops):
        blocks[stop][stop] = legs[stop]
        blocks[stop][(stop + 1) % stops] = sp.diags_array(arrivals[stop])
    matrix = sp.block_array(blocks, format="csr")
    matrix.eliminate_zeros()
    return Workload(matrix, 100 * np.concatenate(arrivals) - 1, 0.999)


def build_conductances(n_states: int, rng: Generator) -> Workload:
    """Heat spreads through a plate whose links differ a hundredfold, from scattered sources."""
    side = round(n_states**0.5)
    ends = find_neighbors(np.ones((side, side), bool), [(0, 1), (1, 0)])
    links = build_transition_matrix(ends, 10 ** rng.uniform(-2, 0, ends.shape) / 8)
    links = links + links.T
    matrix = sp.csr_array(links + sp.diags_array(1 - links.sum(axis=1))).sorted_indices()
    return Workload(matrix, 1.0 * (rng.random(side**2) < 0.01), 0.99)


def build_hexagons(n_states: int, rng: Generator) -> Workload:
    """A forager walks on hexagonal tiles that wrap around, and food lies in patches."""
    side = round(n_states**0.5)
    row, column = np.indices((side, side)).reshape(2, -1, 1)
    coordinates = row + np.array([-1, -1, 0, 0, 1, 1]), column + np.array([0, 1, -1, 1, -1, 0])
    food = np.maximum(np.sin(row / 9) * np.cos(column / 13), 0).ravel()
    return Workload(
        build_transition_matrix(np.ravel_multi_index(coordinates, (side, side), "wrap"), 1 / 6),
        food,
        0.97,
    )


def build_pursuit(n_states: int, rng: Generator) -> Workload:
    """The steps until a cat, which often closes in, meets a mouse that moves at random."""
    free = np.ones((max(round(n_states**0.25), 2),) * 4, bool)
    coordinates = np.argwhere(free)
    gaps = coordinates[:, 2:] - coordinates[:, :2]
    rates = np.ones((len(coordinates), 8))
    rates[:, 0:4:2], rates[:, 1:4:2] = 0.7 + (gaps < 0), 0.7 + (gaps > 0)
    is_apart = gaps.any(axis=1)
    return Workload(
        build_transition_matrix(find_neighbors(free), normalize_rates(rates * is_apart[:, None])),
        1.0 * is_apart,
        1.0,
    )


def build_cliffs(n_states: int, rng: Generator) -> Workload:
    """Navigate to a goal on slippery ground, where a fall leads back to the start."""
    walk = build_shortest_path_chain(
        find_neighbors(generate_terrain(n_states, rng)), rng, 1.0, 0.1
    ).transitions
    falls = (rng.random(walk.shape[0]) < 1e-3) * (np.diff(walk.indptr) > 0) / 2
    back = build_transition_matrix(np.zeros((len(falls), 1)), falls[:, None])
    return Workload(sp.csr_array(sp.diags_array(1 - falls) @ walk + back), -1 - 100 * falls, 0.9995)


def build_sailing(n_states: int, rng: Generator, winds: int = 8) -> Workload:
    """A boat tacks toward a corner, while the wind veers and backs."""
    side = max(round((n_states / winds) ** 0.5), 3)
    row, column, wind = np.indices((side, side, winds)).reshape(3, -1)
    goes_down = np.where(np.maximum(row, column) < side - 1, wind % 4 < 2, row < side - 1)
    at_sea = np.minimum(row, column) < side - 1
    cell = (row * side + column + np.where(goes_down, side, 1)) * at_sea
    successors = cell[:, None] * winds + (wind[:, None] + [-1, 0, 1]) % winds
    matrix = build_transition_matrix(successors, np.outer(at_sea, [0.3, 0.4, 0.3]))
    return Workload(matrix, -(1.0 + wind % 3) * at_sea, 1.0)


EVALUATION: dict[str, Family] = {
    "cube-walk-0.999": build_cube_walk,
    "cube-slippery-1": build_cube_slippery,
    "eight-moves-0.999": build_eight_moves,
    "ladder-1": build_ladder,
    "wind-0.999": build_wind,
    "lone-reward-0.999": build_lone_reward,
    "torus-0.9999": build_torus,
    "anisotropic-0.9999": build_anisotropic,
    "restarts-0.99999": build_restarts,
    "ruin-1": build_ruin,
    "rooms-0.9999": build_rooms,
    "knight-0.995": build_knight,
    "percolation-0.99995": build_percolation,
    "courier-0.999": build_courier,
    "conductances-0.99": build_conductances,
    "hexagons-0.97": build_hexagons,
    "pursuit-1": build_pursuit,
    "cliffs-0.9995": build_cliffs,
    "sailing-1": build_sailing,
}
