"""Reinforcement learning tasks and games, each under a heuristic policy."""

from math import comb

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from harness.kinds.held_out.state_space import (
    build_event_matrix,
    enumerate_grid,
    enumerate_simplex,
    find_size_parameter,
)
from sparse_bellman.bench.families import Family, Workload, build_transition_matrix

# I, O, T, S, Z, J and L, with a bit mask for each row.
TETROMINOES = [(15,), (3, 3), (7, 2), (6, 3), (3, 6), (7, 1), (7, 4)]
BOARD_WIDTH = 4
FULL_ROW = 2**BOARD_WIDTH - 1


def build_acrobot(n_states: int, rng: Generator) -> Workload:
    """The acrobot with torque along the second joint's velocity, and multilinear interpolation.

    Sutton (1996), "Generalization in Reinforcement Learning: Successful Examples Using Sparse
    Coarse Coding".
    """
    side = round(n_states**0.25)
    lower = -np.pi * np.array([1, 1, 4, 9])
    spacing = -2 * lower / [side, side, side - 1, side - 1]
    points = lower + spacing * enumerate_grid(*(side,) * 4)
    is_live = -np.cos(points[:, 0]) - np.cos(points[:, 0] + points[:, 1]) <= 1
    torque = np.where(points[:, 3] < 0, -1.0, 1.0)
    for _ in range(4):
        points += 0.05 * _compute_acrobot_derivative(points, torque)
        points[:, 2:] = points[:, 2:].clip(lower[2:], -lower[2:])
    cells, fractions = np.divmod((points - lower) / spacing, 1)
    cells, modes = cells.astype(int), ("wrap", "wrap", "clip", "clip")
    corners = enumerate_grid(2, 2, 2, 2)
    successors = [np.ravel_multi_index(tuple((cells + c).T), (side,) * 4, modes) for c in corners]
    weights = [is_live * np.where(c, fractions, 1 - fractions).prod(axis=1) for c in corners]
    matrix = build_transition_matrix(np.column_stack(successors), np.column_stack(weights))
    return Workload(matrix, -1.0 * is_live, 0.99)


def _compute_acrobot_derivative(points: np.ndarray, torque: np.ndarray) -> np.ndarray:
    """Return the time derivative of (angles, velocities), for unit masses, lengths and inertias."""
    angle1, angle2, velocity1, velocity2 = points.T
    cosine, sine = np.cos(angle2), np.sin(angle2)
    d1, d2 = 3.5 + cosine, 1.25 + cosine / 2
    phi2 = 4.9 * np.sin(angle1 + angle2)
    phi1 = 14.7 * np.sin(angle1) + phi2 - sine * velocity2 * (velocity2 / 2 + velocity1)
    acceleration2 = (torque + d2 / d1 * phi1 - sine * velocity1**2 / 2 - phi2) / (1.25 - d2**2 / d1)
    acceleration1 = -(d2 * acceleration2 + phi1) / d1
    return np.column_stack([velocity1, velocity2, acceleration1, acceleration2])


def build_tetris(n_states: int, rng: Generator) -> Workload:
    """Rows cleared on a board of width 4, when each piece lands with its top as low as possible.

    Farias and Van Roy (2006), "Tetris: A Study of Randomized Constraint Sampling". The states are
    all boards without a full row, and one terminal state.
    """
    height = find_size_parameter(lambda size: FULL_ROW**size, n_states)
    rows = enumerate_grid(*(FULL_ROW,) * height)[:, ::-1]
    boards = (rows << BOARD_WIDTH * np.arange(height)).sum(axis=1)
    outcomes = [_drop_piece(boards, height, piece) for piece in TETROMINOES]
    successors, cleared = np.stack(outcomes, axis=2)
    terminal = len(boards)
    matrix = build_transition_matrix(
        successors.clip(0, terminal), 1 / len(TETROMINOES), terminal + 1
    )
    matrix.resize(terminal + 1, terminal + 1)
    return Workload(matrix, np.append(cleared.mean(axis=1), 0), 0.9)


def _list_placements(piece: tuple[int, ...]) -> list[tuple[int, int]]:
    """Return (row count, bit mask at row 0) for each rotation and column of `piece`."""
    cells = np.array(piece)[:, None] >> np.arange(max(piece).bit_length()) & 1
    placements = set()
    for rotated in (np.rot90(cells, turns) for turns in range(4)):
        mask = int((1 << np.argwhere(rotated) @ [BOARD_WIDTH, 1]).sum())
        shifts = range(BOARD_WIDTH - rotated.shape[1] + 1)
        placements |= {(len(rotated), mask << shift) for shift in shifts}
    return sorted(placements)


def _drop_piece(boards: np.ndarray, height: int, piece: tuple[int, ...]) -> np.ndarray:
    """Return (successor indices, rows cleared). An index >= len(boards) means game over."""
    best_top, best_board = np.full(len(boards), height + 5), boards
    for row_count, mask in _list_placements(piece):
        level = np.zeros_like(boards)
        for row in range(height):
            level[boards & (mask << BOARD_WIDTH * row) != 0] = row + 1
        is_lower = level + row_count < best_top
        best_top = np.where(is_lower, level + row_count, best_top)
        best_board = np.where(is_lower, boards | mask << BOARD_WIDTH * level, best_board)
    successors, cleared = np.zeros((2, len(boards)), int)
    for row in reversed(range(height + 4)):
        cells = best_board >> BOARD_WIDTH * row & FULL_ROW
        successors = np.where(cells == FULL_ROW, successors, successors * FULL_ROW + cells)
        cleared += cells == FULL_ROW
    return np.array([successors, cleared])


def build_bandit(n_states: int, rng: Generator) -> Workload:
    """Expected successes of a two-armed Bernoulli trial that picks the higher posterior mean.

    Villar, Bowden and Wason (2015), "Multi-armed Bandit Models for the Optimal Design of Clinical
    Trials: Benefits and Challenges". A state counts each arm's successes and failures.
    """
    horizon = find_size_parameter(lambda size: comb(size + 4, 4), n_states)
    states = enumerate_simplex(4, horizon)
    means = (states[:, ::2] + 1) / (states[:, ::2] + states[:, 1::2] + 2)
    policy = (1 + np.sign(means - means[:, ::-1])) / 2 * (states.sum(axis=1) < horizon)[:, None]
    probabilities = np.stack([policy * means, policy * (1 - means)], axis=2).reshape(-1, 4)
    events = [(states + unit, probabilities @ unit) for unit in np.eye(4, dtype=int)]
    return Workload(build_event_matrix(states, events), (policy * means).sum(axis=1), 1.0)


def build_pig(n_states: int, rng: Generator, threshold: int = 20) -> Workload:
    """The probability that player 0 wins Pig when both hold at a turn total of `threshold`.

    Neller and Presser (2004), "Optimal Play of the Dice Game Pig". The goal score is scaled.
    """
    goal = find_size_parameter(
        lambda size: 2 * size * sum(range(max(size - threshold, 0) + 1, size + 1)), n_states
    )
    states = enumerate_grid(2, goal, goal, threshold)
    states = states[states[:, 1] + states[:, 3] < goal]
    player, score, opponent_score, turn_total = states.T
    events = []
    for face in range(1, 7):
        total = (turn_total + face) * (face > 1)
        held = np.column_stack([1 - player, opponent_score, score + total, 0 * total])
        ends_turn, wins = (total >= threshold) | (face == 1), score + total >= goal
        events.append(
            (np.where(ends_turn[:, None], held, states + np.array([0, 0, 0, face])), ~wins / 6)
        )
    # The remaining probability of each row is a win, which leads to one terminal state.
    win_probability = sum(1 / 6 - probability for _, probability in events)
    matrix = sp.hstack(
        [build_event_matrix(states, events), sp.csr_array(win_probability[:, None])], format="csr"
    )
    matrix.resize(len(states) + 1, len(states) + 1)
    return Workload(matrix, np.append(win_probability * (player == 0), 0), 1.0)


EVALUATION: dict[str, Family] = {
    "acrobot-0.99": build_acrobot,
    "tetris-0.9": build_tetris,
    "bandit-1": build_bandit,
    "pig-1": build_pig,
}
