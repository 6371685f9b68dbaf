"""The cell types, actions and rules of a gridworld."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_floats, validate_fraction


class Cell(IntEnum):
    """The type of a cell."""

    ORDINARY = 0
    WALL = 1
    FORBIDDEN = 2
    TARGET = 3


class Action(NamedTuple):
    """A move by some rows down and some columns right."""

    name: str
    arrow: str
    down: int
    right: int


class Jump(NamedTuple):
    """Every action in the cell `source` leads to `destination`; both are (row, column)."""

    source: tuple[int, int]
    destination: tuple[int, int]
    reward: float = 0.0


STRAIGHT = (
    Action("up", "^", -1, 0),
    Action("right", ">", 0, 1),
    Action("down", "v", 1, 0),
    Action("left", "<", 0, -1),
)
DIAGONAL = (
    Action("up-right", "↗", -1, 1),
    Action("down-right", "↘", 1, 1),
    Action("down-left", "↙", 1, -1),
    Action("up-left", "↖", -1, -1),
)
STAY = Action("stay", "o", 0, 0)
ACTIONS = {4: STRAIGHT, 5: (*STRAIGHT, STAY), 8: STRAIGHT + DIAGONAL}


@dataclass(frozen=True)
class Rules:
    """The moves and rewards of a gridworld; `GridWorld` describes each field.

    The defaults are those of S. Zhao, "Mathematical Foundations of Reinforcement Learning".
    """

    moves: int = 5
    slip: float = 0.0
    step_reward: float = 0.0
    boundary_reward: float = -1.0
    forbidden_reward: float = -1.0
    target_reward: float = 1.0
    terminal_targets: bool = False
    targets: Sequence[tuple[int, int]] | None = None
    jumps: Sequence[Jump] = ()
    cell_rewards: np.ndarray | None = None
    wind: np.ndarray | None = None

    @classmethod
    def from_options(cls, **given: Any) -> Rules:
        """Validate rules that are given by name."""
        known = [field.name for field in fields(cls)]
        if unknown := sorted(given.keys() - known):
            raise ModelError(f"there is no rule {unknown[0]!r}; use {', '.join(known)}")
        rules = vars(cls(**given))
        if rules["moves"] not in tuple(ACTIONS):
            raise ModelError(f"moves is {rules['moves']!r}; use 4, 5 (with stay) or 8")
        if rules["terminal_targets"] not in (True, False):
            raise ModelError(f"terminal_targets is {rules['terminal_targets']!r}; use a boolean")
        rules["slip"] = validate_fraction(rules["slip"], "slip")
        rules |= {
            name: _validate_reward(rules[name], name) for name in known if name.endswith("_reward")
        }
        if rules["targets"] is not None:
            listed = _validate_list(rules["targets"], "targets")
            rules["targets"] = tuple(validate_position(target, "a target") for target in listed)
        rules["jumps"] = tuple(map(_validate_jump, _validate_list(rules["jumps"], "jumps")))
        if rules["cell_rewards"] is not None:
            rules["cell_rewards"] = as_floats(rules["cell_rewards"], "cell_rewards", copy=True)
        if rules["wind"] is not None:
            rules["wind"] = _validate_wind(rules["wind"])
        return cls(**rules)

    @property
    def actions(self) -> tuple[Action, ...]:
        return ACTIONS[self.moves]

    def compute_move_probabilities(self, epsilon: float = 0.0) -> np.ndarray:
        """Entry [a, m] is the probability that choosing action a makes the agent try move m."""
        steps = np.array([(action.down, action.right) for action in self.actions])
        # The next directions are 45 degrees away with diagonals, and 90 degrees without.
        if self.moves == 8:
            is_adjacent = np.abs(steps[:, None] - steps).sum(axis=2) == 1
        else:
            is_adjacent = np.abs(steps[:, None] - steps).min(axis=2) == 1
        probabilities = np.diag(1 - self.slip * is_adjacent.any(axis=1)) + is_adjacent * (
            self.slip / 2
        )
        # Slip is symmetric, so a uniformly random action is a uniformly random move.
        return (1 - epsilon) * probabilities + epsilon / self.moves


def _validate_reward(value: Any, parameter_name: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ModelError(f"{parameter_name} is {value!r}; use a finite number")
    return float(value)


def _validate_list(values: Any, parameter_name: str) -> list[Any]:
    if not np.iterable(values):
        raise ModelError(f"{parameter_name} is {values!r}; give a list")
    return list(values)


def validate_position(value: Any, parameter_name: str) -> tuple[int, int]:
    match list(value) if np.iterable(value) else None:
        case [Integral() as row, Integral() as column]:
            return int(row), int(column)
    raise ModelError(f"{parameter_name} is {value!r}; give (row, column), two integers")


def validate_positions(rows: Any, columns: Any) -> Sequence[np.ndarray]:
    """Arrays of rows and columns, broadcast to one shape."""
    arrays = np.asarray(rows), np.asarray(columns)
    if any(array.size and array.dtype.kind not in "iu" for array in arrays):
        raise ModelError(
            f"row and column have types {arrays[0].dtype} and {arrays[1].dtype}; give integers"
        )
    try:
        return np.broadcast_arrays(*(array.astype(np.intp, copy=False) for array in arrays))
    except ValueError:
        raise ModelError(
            f"row and column have shapes {arrays[0].shape} and {arrays[1].shape}; give one shape"
        ) from None


def _validate_wind(given: Any) -> np.ndarray:
    wind = as_floats(given, "wind")
    if not (is_valid := (wind == np.round(wind)) & (np.abs(wind) < 2**31)).all():
        raise ModelError(f"wind has {wind[~is_valid][0]:g}; use integers, which count cells")
    return wind.astype(np.int32)


def _validate_jump(value: Any) -> Jump:
    match value:
        case [source, destination, *reward] if len(reward) <= 1:
            return Jump(
                validate_position(source, "a jump's source"),
                validate_position(destination, "a jump's destination"),
                *(_validate_reward(number, "a jump's reward") for number in reward),
            )
    raise ModelError(f"a jump is {value!r}; give ((row, column), (row, column), reward)")
