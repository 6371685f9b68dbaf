"""Where a move leads and its reward: the one definition behind the MDP, chains and paths."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.worlds.rules import Cell, Rules


class Steps(NamedTuple):
    """The results of moves, with one column per state."""

    next_states: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray


class Dynamics:
    """A grid and its rules. The states are the cells that are not walls, row by row.

    The grid is kept inside a border of walls, so that each move is a fixed offset in the
    flattened grid and the edge needs no test of its own.
    """

    def __init__(self, cells: np.ndarray, rules: Rules) -> None:
        self.rules = rules
        self._cells = np.pad(cells.astype(np.uint8, copy=False), 1, constant_values=Cell.WALL)
        is_free = self._cells != Cell.WALL
        self.cell_indices = np.flatnonzero(is_free).astype(np.int32)
        self.n_states = len(self.cell_indices)
        if self.n_states == 0:
            raise ModelError("every cell of the grid is a wall; leave at least one free")
        self._states = np.full(is_free.shape, -1, np.int32)
        self._states[is_free] = np.arange(self.n_states, dtype=np.int32)

        if rules.targets is not None:
            targets = [self.state_at(*target, "the target") for target in rules.targets]
            self._cells[self._cells == Cell.TARGET] = Cell.ORDINARY
            self._cells.flat[self.cell_indices[targets]] = Cell.TARGET
        self.is_target = self._cells[is_free] == Cell.TARGET
        self._cells.flags.writeable = False

        down, right = np.array([(action.down, action.right) for action in rules.actions]).T
        self._vertical, self._horizontal = down * is_free.shape[1], right
        self._cell_rewards = np.zeros(len(Cell))
        cell_rewards = rules.boundary_reward, rules.forbidden_reward, rules.target_reward
        self._cell_rewards[[Cell.WALL, Cell.FORBIDDEN, Cell.TARGET]] = cell_rewards
        self._state_rewards = self._validate_cell_rewards()
        self._wind = self._validate_wind()
        self._index_jumps()

    @property
    def cells(self) -> np.ndarray:
        return self._cells[1:-1, 1:-1]

    @property
    def is_state(self) -> np.ndarray:
        """A mask of the cells that are not walls."""
        return self.cells != Cell.WALL

    def state_at(self, row: int, column: int, description: str = "the cell") -> int:
        height, width = self.cells.shape
        if not (0 <= row < height and 0 <= column < width):
            raise ModelError(
                f"{description} ({row}, {column}) is outside the grid; use rows 0 to {height - 1} "
                f"and columns 0 to {width - 1}"
            )
        if (state := int(self._states[row + 1, column + 1])) < 0:
            cell_index = np.int32((row + 1) * (width + 2) + column + 1)
            near = self.get_position(
                min(int(self.cell_indices.searchsorted(cell_index)), self.n_states - 1)
            )
            raise ModelError(
                f"{description} ({row}, {column}) is a wall; use a free cell, such as {near}"
            )
        return state

    def find_states(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`state_at` for integer arrays of one shape."""
        height, width = self.cells.shape
        states = self._states[rows.clip(-1, height) + 1, columns.clip(-1, width) + 1]
        if states.min(initial=0) < 0:
            self.state_at(rows.flat[states.argmin()], columns.flat[states.argmin()])  # Raises.
        return states

    def get_position(self, state: int) -> tuple[int, int]:
        row, column = divmod(int(self.cell_indices[state]), self._cells.shape[1])
        return row - 1, column - 1

    def is_terminal(self, states: np.ndarray) -> np.ndarray:
        return self.is_target.take(states) & bool(self.rules.terminal_targets)

    def compute_steps(self, states: np.ndarray, moves: np.ndarray) -> Steps:
        """Try `moves`, of shape (K, n) or (K, 1), in n states. Terminal states move like others."""
        origins = self.cell_indices.take(states).astype(np.intp)
        vertical, horizontal = self._vertical.take(moves), self._horizontal.take(moves)
        is_diagonal = vertical * horizontal != 0
        if self._wind is not None:
            wind = self._wind[:, states]
            vertical, remaining_down = _cancel_move(vertical, wind[0])
            horizontal, remaining_right = _cancel_move(horizontal, wind[1])
        destinations = origins + (vertical + horizontal)
        entered = self._cells.take(destinations)
        lengths = np.ones((1, 1))
        if self.rules.moves == 8:
            for corner in (vertical, horizontal):
                np.putmask(entered, self._cells.take(origins + corner) == Cell.WALL, Cell.WALL)
            lengths = 1 + (is_diagonal & (entered != Cell.WALL)) * (np.sqrt(2) - 1)
        next_states = self._states.take(destinations)
        np.copyto(next_states, states, where=entered == Cell.WALL)
        lengths = np.broadcast_to(lengths, destinations.shape)
        rewards = self._cell_rewards.take(entered)
        if self._state_rewards is not None:
            rewards += self._state_rewards.take(next_states) * (entered != Cell.WALL)
        if self._wind is not None:
            next_states = self._apply_wind(next_states, remaining_down, remaining_right)
            is_blocked = entered == Cell.WALL
            is_entering = ~is_blocked | (next_states != states)
            rewards = self._compute_entry_rewards(next_states) * is_entering
            rewards += self.rules.boundary_reward * is_blocked

        if len(self.jump_sources):
            jumps = self.jump_sources.searchsorted(states).clip(max=len(self.jump_sources) - 1)
            jumping = np.flatnonzero(self.jump_sources[jumps] == states)
            next_states[:, jumping] = self._jump_destinations[jumps[jumping]]
            rewards[:, jumping] = self._jump_rewards[jumps[jumping]]
            lengths = lengths.copy()
            lengths[:, jumping] = 1
        if self.rules.step_reward:
            rewards += self.rules.step_reward * lengths
        return Steps(next_states, rewards, lengths)

    def compute_lookahead(
        self, values: np.ndarray, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each action's mean reward and expected next value, of shape (A, stop - start)."""
        states = np.arange(start, stop, dtype=np.int32)
        steps = self.compute_steps(states, np.arange(self.rules.moves)[:, None])
        rewards, next_values = steps.rewards, values.take(steps.next_states)
        if self.rules.slip:
            rewards, next_values = self._slip_matrix @ rewards, self._slip_matrix @ next_values
        terminal = np.flatnonzero(self.is_terminal(states))
        rewards[:, terminal] = next_values[:, terminal] = 0
        return rewards, next_values

    @cached_property
    def _slip_matrix(self) -> sp.csr_array:
        # Sparse, so that a move of probability 0 never multiplies an infinite value.
        return sp.csr_array(self.rules.compute_move_probabilities())

    def _compute_entry_rewards(self, states: np.ndarray) -> np.ndarray:
        rewards = self._cell_rewards.take(self._cells.take(self.cell_indices.take(states)))
        return rewards if self._state_rewards is None else rewards + self._state_rewards[states]

    def _apply_wind(self, states: np.ndarray, down: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Displace `states` one cell at a time, vertically and then horizontally, up to a wall."""
        positions = self.cell_indices.take(states).ravel()
        for distances, stride in (down.ravel(), self._cells.shape[1]), (right.ravel(), 1):
            moving, step_count = np.flatnonzero(distances), 0
            while len(moving):
                destinations = positions[moving] + stride * np.sign(distances[moving])
                is_free = self._cells.take(destinations) != Cell.WALL
                positions[moving[is_free]] = destinations[is_free]
                step_count += 1
                moving = moving[is_free & (np.abs(distances[moving]) > step_count)]
        return self._states.take(positions).reshape(states.shape)

    def _validate_cell_rewards(self) -> np.ndarray | None:
        """The entry of `cell_rewards` for each state. Walls may hold anything, such as NaN."""
        if (rewards := self.rules.cell_rewards) is None:
            return None
        if rewards.shape != self.cells.shape:
            raise ModelError(
                f"cell_rewards has shape {rewards.shape}; give the grid's, {self.cells.shape}"
            )
        rewards = rewards[self.is_state]
        if not np.isfinite(rewards).all():
            state = int(np.isfinite(rewards).argmin())
            raise ModelError(
                f"cell_rewards has {rewards[state]} at the cell {self.get_position(state)}; use "
                "finite numbers"
            )
        return rewards

    def _validate_wind(self) -> np.ndarray | None:
        """The wind's (down, right) in each state, of shape (2, S)."""
        if (wind := self.rules.wind) is None:
            return None
        height, width = self.cells.shape
        if wind.shape not in ((width,), (height, width, 2)):
            raise ModelError(
                f"wind has shape {wind.shape}; give ({width},) for the upward wind of each column, "
                f"or {(height, width, 2)} for (down, right) in each cell"
            )
        components = (-wind, np.int32(0)) if wind.ndim == 1 else (wind[..., 0], wind[..., 1])
        is_state = self.is_state
        return np.stack([np.broadcast_to(part, is_state.shape)[is_state] for part in components])

    def _index_jumps(self) -> None:
        jumps = sorted(self.rules.jumps)
        sources = [self.state_at(*jump.source, "the jump's source") for jump in jumps]
        ends = [self.state_at(*jump.destination, "the jump's destination") for jump in jumps]
        self.jump_sources, self._jump_destinations = np.array([sources, ends], np.int32)
        destination_rewards = self._compute_entry_rewards(self._jump_destinations)
        self._jump_rewards = destination_rewards + [jump.reward for jump in jumps]
        for is_invalid, problem in (
            (np.diff(self.jump_sources) == 0, "has two jumps; keep one"),
            (self.is_terminal(self.jump_sources), "is a terminal target; remove its jump"),
        ):
            if is_invalid.any():
                raise ModelError(f"the cell {jumps[is_invalid.argmax()].source} {problem}")


def _cancel_move(offsets: np.ndarray, wind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What remains of a move and of the wind along one axis, where they oppose each other."""
    is_opposed = np.sign(offsets) * wind < 0
    return offsets * ~is_opposed, wind + np.sign(offsets) * is_opposed
