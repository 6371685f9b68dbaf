"""The policy that takes the shortest path to the nearest target."""

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import check_count
from sparse_bellman.worlds.dynamics import Dynamics
from sparse_bellman.worlds.limits import check_memory
from sparse_bellman.worlds.rows import MOVES_PER_CHUNK, convert_ell_to_csr
from sparse_bellman.worlds.rules import STAY

BYTES_PER_MOVE = 44  # The table of moves, its graph, the reverse graph and the search.


def compute_shortest_path_policy(dynamics: Dynamics) -> np.ndarray:
    """An action per state. Distance alone counts: rewards and slip are ignored."""
    if not dynamics.is_target.any():
        raise ModelError(
            "a shortest path needs a target, but the grid has none; name one as (row, column) in "
            "targets, or put a T in the layout"
        )
    next_states, lengths = _build_move_table(dynamics)
    successors = _search_from_targets(next_states, lengths, dynamics)
    actions = np.full(dynamics.n_states, -1)
    for action in reversed(range(len(next_states))):
        np.putmask(actions, next_states[action] == successors, action)
    idle = np.flatnonzero((actions < 0) | dynamics.is_target).astype(np.int32)
    actions[idle] = _select_idle_actions(dynamics, idle)
    return actions


def _build_move_table(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """The next state and the length of each move that may leave its cell, of shape (moves, S)."""
    rules = dynamics.rules
    may_leave = [action != STAY or rules.wind is not None for action in rules.actions]
    moves = np.flatnonzero(may_leave)[:, None]
    size = len(moves) * dynamics.n_states
    check_count(size, "moves to search")
    check_memory(size * BYTES_PER_MOVE, f"a shortest path through {dynamics.n_states:,} cells")
    next_states = np.empty((len(moves), dynamics.n_states), np.int32)
    lengths = np.empty(next_states.shape)

    def fill_rows(start: int, stop: int) -> None:
        chunk = MOVES_PER_CHUNK // len(moves)
        for first in range(start, stop, chunk):
            last = min(first + chunk, stop)
            steps = dynamics.compute_steps(np.arange(first, last, dtype=np.int32), moves)
            next_states[:, first:last], lengths[:, first:last] = steps.next_states, steps.lengths

    threads.parallel_for(threads.partition_rows(0, dynamics.n_states, size), fill_rows)
    return next_states, lengths


def _search_from_targets(
    next_states: np.ndarray, lengths: np.ndarray, dynamics: Dynamics
) -> np.ndarray:
    """The state after each on a shortest path; negative where there is none."""
    from scipy.sparse import csgraph

    # All targets lead on to one extra node, so that a single search finds the nearest.
    goal = dynamics.n_states
    next_states[:, dynamics.is_target], lengths[:, dynamics.is_target] = goal, 1
    forward = convert_ell_to_csr(lengths, next_states, goal + 1)
    forward.resize(goal + 1, goal + 1)
    backward = forward.T.tocsr()
    del forward
    if dynamics.rules.moves == 8:
        return csgraph.dijkstra(backward, indices=goal, return_predecessors=True)[1][:goal]
    return csgraph.breadth_first_order(backward, goal)[1][:goal]


def _select_idle_actions(dynamics: Dynamics, states: np.ndarray) -> np.ndarray | int:
    """Where there is no path to follow: stay, or without that action the largest reward."""
    actions = dynamics.rules.actions
    if STAY in actions:
        return actions.index(STAY)
    return dynamics.compute_steps(states, np.arange(len(actions))[:, None]).rewards.argmax(axis=0)
