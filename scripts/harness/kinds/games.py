"""Games, puzzles and chains on permutations."""

from itertools import permutations

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import (
    Family,
    Workload,
    build_transition_matrix,
    find_neighbors,
    normalize_rates,
)


def build_shuffling(n_states: int, rng: Generator) -> Workload:
    """Swap two adjacent cards of at most nine. The reward counts the cards in position."""
    cards = int(np.searchsorted(np.cumprod(np.arange(1, 10)), n_states, "right"))
    decks, digits = np.array(list(permutations(range(cards)))), 10 ** np.arange(cards)[::-1]
    codes = decks @ digits
    swapped = codes[:, None] - np.diff(decks) * np.diff(digits)
    matrix = build_transition_matrix(np.searchsorted(codes, swapped), 1 / (cards - 1))
    return Workload(matrix, 1.0 * (decks == np.arange(cards)).sum(axis=1), 0.999)


def build_puzzle(n_states: int, rng: Generator) -> Workload:
    """Random slides of at most eight tiles, until the top row is sorted."""
    columns = 3 if n_states > 300_000 else 2
    boards = np.array(list(permutations(range(3 * columns))))
    digits, gap = 10 ** np.arange(3 * columns)[::-1], boards.argmax(axis=1)[:, None]
    adjacent = find_neighbors(np.ones((3, columns), bool))[gap[:, 0]]
    change = (boards.max() - np.take_along_axis(boards, adjacent, 1)) * (
        digits[adjacent] - digits[gap]
    )
    successors = np.searchsorted(boards @ digits, (boards @ digits)[:, None] + change)
    is_open = (boards[:, :columns] != np.arange(columns)).any(axis=1)
    return Workload(
        build_transition_matrix(successors, is_open[:, None] * np.full(4, 0.25)), 1.0 * is_open, 1.0
    )


def build_move_to_front(n_states: int, rng: Generator) -> Workload:
    """The cost of searching a list in which each item that is requested moves to the front."""
    count = int(np.searchsorted(np.cumprod(np.arange(1, 13)), n_states, "right"))
    lists, digits = np.array(list(permutations(range(count)))), count ** np.arange(count)[::-1]
    codes = [lists[:, [k, *range(k), *range(k + 1, count)]] @ digits for k in range(count)]
    probabilities = normalize_rates(1 / (1 + lists))
    matrix = build_transition_matrix(np.searchsorted(lists @ digits, codes).T, probabilities)
    return Workload(matrix, probabilities @ np.arange(1, count + 1), 0.999)


def build_rallies(n_states: int, rng: Generator, strokes: int = 6) -> Workload:
    """The probability of winning a long match, in which each point is a rally of strokes."""
    side = max(round((n_states / strokes) ** 0.5), 3)
    ours, theirs, stroke = np.indices((side, side, strokes)).reshape(3, -1, 1)
    coordinates = ours + np.array([1, 0, 0, 0]), theirs + np.array([0, 1, 0, 0])
    following = np.hstack([0 * stroke, 0 * stroke, (stroke + 1) % strokes, (stroke + 3) % strokes])
    successors = np.ravel_multi_index((*coordinates, following), (side, side, strokes), mode="clip")
    probabilities = rng.dirichlet([2, 2, 8, 4], len(stroke)) * (np.maximum(ours, theirs) < side - 1)
    return Workload(
        build_transition_matrix(successors, probabilities), 1.0 * (ours.ravel() == side - 1), 1.0
    )


def build_snakes(n_states: int, rng: Generator) -> Workload:
    """The throws of a die on a long board, where one square in ten has a snake or a ladder."""
    squares = np.arange(n_states)
    offsets = rng.integers(-300, 300, n_states) * (rng.random(n_states) < 0.1)
    landing = np.append((squares + offsets).clip(0, n_states - 1), [n_states - 1] * 6)
    is_live = 1.0 * (squares < n_states - 1)
    probabilities = np.outer(is_live, np.full(6, 1 / 6))
    return Workload(
        build_transition_matrix(landing[squares[:, None] + np.arange(1, 7)], probabilities),
        is_live,
        1.0,
    )


EVALUATION: dict[str, Family] = {
    "shuffling-0.999": build_shuffling,
    "puzzle-1": build_puzzle,
    "move-to-front-0.999": build_move_to_front,
    "rallies-1": build_rallies,
    "snakes-1": build_snakes,
}
