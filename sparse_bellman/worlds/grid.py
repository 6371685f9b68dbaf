"""The gridworld."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_states
from sparse_bellman.models.arrays import validate_fraction
from sparse_bellman.models.base import validate_gamma
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.policy import Policy, validate_policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.states import build_state_mask
from sparse_bellman.worlds.coordinates import CellCoordinates
from sparse_bellman.worlds.dynamics import Dynamics
from sparse_bellman.worlds.generators import generate_cells
from sparse_bellman.worlds.limits import check_grid_size
from sparse_bellman.worlds.paths import compute_shortest_path_policy
from sparse_bellman.worlds.rows import RowBuilder
from sparse_bellman.worlds.rules import Cell, Rules, validate_position, validate_positions
from sparse_bellman.worlds.text import Text, parse_arrows, parse_cells


class GridWorld:
    """A grid of cells with rules. The states are the cells that are not walls, row by row.

    Args:
        cells: A two-dimensional array of `Cell` codes, or a mask of the walls.
        moves: 4 (up, right, down, left), 5 (and stay) or 8 (and diagonals, which cut no corner).
        slip: The probability that a move veers to the next direction on its left or right.
        step_reward: The reward of every step; times sqrt(2) for a diagonal step that succeeds.
        boundary_reward: Added when a wall or the edge blocks the move. The agent does not move.
        forbidden_reward: Added on entering a forbidden cell, or choosing to stay there.
        target_reward: Added on entering a target, or choosing to stay there.
        terminal_targets: Whether the episode ends in a target.
        targets: (row, column) of each target, instead of the grid's own.
        jumps: (source, destination, reward) for each cell whose actions all lead elsewhere.
        cell_rewards: Shape (height, width); added on entering each cell, or choosing to stay there.
        wind: The cells by which a step is displaced, by the cell that it starts in: shape (width,)
            for upward wind in each column, or (height, width, 2) for (down, right).

    Attributes:
        rules: The validated arguments from `moves` on.
        names, labels: Those of the world's MDP.
    """

    def __init__(
        self,
        cells: ArrayLike,
        *,
        moves: int = Rules.moves,
        slip: float = Rules.slip,
        step_reward: float = Rules.step_reward,
        boundary_reward: float = Rules.boundary_reward,
        forbidden_reward: float = Rules.forbidden_reward,
        target_reward: float = Rules.target_reward,
        terminal_targets: bool = Rules.terminal_targets,
        targets: Iterable[tuple[int, int]] | None = Rules.targets,
        jumps: Iterable[Sequence[Any]] = Rules.jumps,
        cell_rewards: ArrayLike | None = None,
        wind: ArrayLike | None = None,
    ) -> None:
        self.rules = Rules.from_options(
            moves=moves,
            slip=slip,
            step_reward=step_reward,
            boundary_reward=boundary_reward,
            forbidden_reward=forbidden_reward,
            target_reward=target_reward,
            terminal_targets=terminal_targets,
            targets=targets,
            jumps=jumps,
            cell_rewards=cell_rewards,
            wind=wind,
        )
        self.dynamics = Dynamics(_validate_cells(cells), self.rules)
        names = Names.from_user_input(self.n_states, self.n_actions, None, self.action_names)
        self.names = replace(names, grid=self.dynamics, variables=CellCoordinates(self.dynamics))
        self.labels = {"target": self.dynamics.is_target}

    @classmethod
    def from_text(
        cls,
        layout: str | Iterable[str],
        *,
        moves: int = Rules.moves,
        slip: float = Rules.slip,
        step_reward: float = Rules.step_reward,
        boundary_reward: float = Rules.boundary_reward,
        forbidden_reward: float = Rules.forbidden_reward,
        target_reward: float = Rules.target_reward,
        terminal_targets: bool = Rules.terminal_targets,
        targets: Iterable[tuple[int, int]] | None = Rules.targets,
        jumps: Iterable[Sequence[Any]] = Rules.jumps,
        cell_rewards: ArrayLike | None = None,
        wind: ArrayLike | None = None,
    ) -> Self:
        """Build from `layout`: rows of . (ordinary), # (wall), F (forbidden) and T (target).

        The other arguments are those of `GridWorld`.
        """
        return cls(
            parse_cells(Text.from_string(layout, "the layout")),
            moves=moves,
            slip=slip,
            step_reward=step_reward,
            boundary_reward=boundary_reward,
            forbidden_reward=forbidden_reward,
            target_reward=target_reward,
            terminal_targets=terminal_targets,
            targets=targets,
            jumps=jumps,
            cell_rewards=cell_rewards,
            wind=wind,
        )

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        moves: int = Rules.moves,
        slip: float = Rules.slip,
        step_reward: float = Rules.step_reward,
        boundary_reward: float = Rules.boundary_reward,
        forbidden_reward: float = Rules.forbidden_reward,
        target_reward: float = Rules.target_reward,
        terminal_targets: bool = Rules.terminal_targets,
        targets: Iterable[tuple[int, int]] | None = Rules.targets,
        jumps: Iterable[Sequence[Any]] = Rules.jumps,
        cell_rewards: ArrayLike | None = None,
        wind: ArrayLike | None = None,
    ) -> Self:
        """Build from the file at `path`: a layout, or a MovingAI map, which has no targets.

        The other arguments are those of `GridWorld`.
        """
        return cls(
            parse_cells(Text.read(path)),
            moves=moves,
            slip=slip,
            step_reward=step_reward,
            boundary_reward=boundary_reward,
            forbidden_reward=forbidden_reward,
            target_reward=target_reward,
            terminal_targets=terminal_targets,
            targets=targets,
            jumps=jumps,
            cell_rewards=cell_rewards,
            wind=wind,
        )

    @classmethod
    def generate(
        cls,
        kind: str,
        size: int | tuple[int, int],
        seed: int = 0,
        *,
        moves: int = Rules.moves,
        slip: float = Rules.slip,
        step_reward: float = Rules.step_reward,
        boundary_reward: float = Rules.boundary_reward,
        forbidden_reward: float = Rules.forbidden_reward,
        target_reward: float = Rules.target_reward,
        terminal_targets: bool = Rules.terminal_targets,
        targets: Iterable[tuple[int, int]] | None = Rules.targets,
        jumps: Iterable[Sequence[Any]] = Rules.jumps,
        cell_rewards: ArrayLike | None = None,
        wind: ArrayLike | None = None,
    ) -> Self:
        """Generate a connected grid with a target near its centre.

        Args:
            kind: "open", "obstacles", "maze" or "rooms".
            size: The length of a side, or (height, width).
            seed: The seed of the random walls.

        The other arguments are those of `GridWorld`.
        """
        return cls(
            generate_cells(kind, size, seed),
            moves=moves,
            slip=slip,
            step_reward=step_reward,
            boundary_reward=boundary_reward,
            forbidden_reward=forbidden_reward,
            target_reward=target_reward,
            terminal_targets=terminal_targets,
            targets=targets,
            jumps=jumps,
            cell_rewards=cell_rewards,
            wind=wind,
        )

    @property
    def cells(self) -> np.ndarray:
        """The `Cell` code at each (row, column)."""
        return self.dynamics.cells

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def n_states(self) -> int:
        return self.dynamics.n_states

    @property
    def n_actions(self) -> int:
        return len(self.rules.actions)

    @property
    def action_names(self) -> tuple[str, ...]:
        return tuple(action.name for action in self.rules.actions)

    @property
    def arrows(self) -> str:
        """One character for each action."""
        return "".join(action.arrow for action in self.rules.actions)

    @overload
    def state_at(self, row: int, column: int) -> int: ...
    @overload
    def state_at(self, row: ArrayLike, column: ArrayLike) -> np.ndarray: ...
    def state_at(self, row: ArrayLike, column: ArrayLike) -> int | np.ndarray:
        """The index of the state in the cell (`row`, `column`); row 0 is at the top.

        Arrays of rows and columns are broadcast, and give an array of indices.
        """
        if np.ndim(row) or np.ndim(column):
            return self.dynamics.find_states(*validate_positions(row, column))
        return self.dynamics.state_at(*validate_position((row, column), "the cell"))

    def state_mask(self, states: Any, parameter_name: str = "targets") -> np.ndarray:
        """Like the models' `state_mask`, without building a model."""
        return build_state_mask(states, self.names, self.labels, parameter_name)

    def to_grid(self, values: ArrayLike, fill: Any = np.nan) -> np.ndarray:
        """Lay out `values` of shape (S, ...) as (height, width, ...), with `fill` on the walls."""
        values = np.asarray(align_states(values, self.names, "values"))
        if values.shape[:1] != (self.n_states,):
            raise ModelError(
                f"values has shape {values.shape}; give one for each of the {self.n_states} states"
            )
        dtype = np.result_type(values, np.asarray(fill))
        grid = np.full(self.shape + values.shape[1:], fill, dtype)
        grid[self.dynamics.is_state] = values
        return grid

    def mdp(self, gamma: float | None = None) -> MDP:
        """The decision process with the discount factor `gamma`. Every action is available."""
        gamma = validate_gamma(gamma)
        every_action = np.arange(self.n_actions)[None]
        builder = RowBuilder.from_distributions(
            self.dynamics, self.rules.compute_move_probabilities(), every_action
        )
        return builder.build_model(MDP, gamma, self.names, self.labels)

    def process(
        self, policy: Policy, gamma: float | None = None, epsilon: float = 0.0
    ) -> RewardProcess:
        """The reward process of a policy, built without the MDP.

        Args:
            policy: "uniform", "shortest-path", an action per state, or (S, A) probabilities.
            gamma: The discount factor, from 0 to 1.
            epsilon: The probability of taking a uniformly random action instead.
        """
        gamma = validate_gamma(gamma)
        builder = self._create_row_builder(policy, validate_fraction(epsilon, "epsilon"))
        names = replace(self.names, n_actions=None, actions=None)
        return builder.build_model(RewardProcess, gamma, names, self.labels)

    def compute_lookahead(
        self, values: np.ndarray, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each action's reward and P `values`, of shape (A, stop - start), without the MDP."""
        return self.dynamics.compute_lookahead(values, start, stop)

    def shortest_path_policy(self) -> np.ndarray:
        """The action that starts a shortest path to the nearest target, in each state.

        A diagonal is sqrt(2) long and a jump 1. On a target, or where none is in reach, the
        policy stays; without that action it takes the step with the best reward.
        """
        return compute_shortest_path_policy(self.dynamics)

    def policy_from_arrows(self, arrows: str | Iterable[str]) -> np.ndarray:
        """An action per state, from rows of characters in `arrows`, with # on the walls."""
        return parse_arrows(Text.from_string(arrows, "the policy"), self.dynamics)

    def read_policy(self, path: str | os.PathLike[str]) -> np.ndarray:
        """An action per state, from a file of arrows."""
        return parse_arrows(Text.read(path), self.dynamics)

    def __repr__(self) -> str:
        size = f"{self.shape[0]} x {self.shape[1]}, {self.n_states:,} states"
        return f"<GridWorld: {size}, {self.n_actions} actions>"

    def _create_row_builder(self, policy: Policy, epsilon: float) -> RowBuilder:
        probabilities = self.rules.compute_move_probabilities(epsilon)
        if not isinstance(policy, str):
            available = np.ones((self.n_states, self.n_actions), bool)
            is_terminal = self.dynamics.is_target & bool(self.rules.terminal_targets)
            chosen = validate_policy(policy, available, self.names, lambda: is_terminal)
        elif policy == "shortest-path":
            chosen = self.shortest_path_policy()
        elif policy == "uniform":
            any_move = self.rules.compute_move_probabilities(epsilon=1.0)[:1]
            return RowBuilder.from_distributions(self.dynamics, any_move, np.zeros((1, 1), int))
        else:
            raise ModelError(
                f"the policy is {policy!r}; give 'uniform', 'shortest-path', actions or "
                "probabilities"
            )
        if chosen.ndim == 1:
            return RowBuilder.from_distributions(
                self.dynamics, probabilities, chosen.astype(np.uint8)[:, None]
            )
        moves, states = np.arange(self.n_actions)[:, None], np.arange(self.n_states)[:, None]
        return RowBuilder(self.dynamics, moves, probabilities.T @ chosen.T, states)


def _validate_cells(given: ArrayLike) -> np.ndarray:
    try:
        cells = np.asarray(given)
    except ValueError:
        raise ModelError(
            "the rows of cells differ in length; give a two-dimensional array"
        ) from None
    if cells.ndim != 2 or cells.size == 0 or cells.dtype.kind not in "biu":
        raise ModelError(
            f"cells has shape {cells.shape} and type {cells.dtype}; give a two-dimensional array "
            "of Cell codes, or use GridWorld.from_text, GridWorld.read or GridWorld.generate"
        )
    check_grid_size(*cells.shape)
    if cells.min() < 0 or cells.max() >= len(Cell):
        codes = ", ".join(f"{cell} ({cell.name.lower()})" for cell in Cell)
        raise ModelError(f"cells has codes from {cells.min()} to {cells.max()}; use {codes}")
    return cells
