"""The input and the output that the readers of all model formats have in common."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.validation import get_pairs
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel

Constants = Mapping[str, int | float | bool | str] | str | None


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `load` that a reader needs."""

    gamma: float | None = None
    discount_rate: float | None = None
    missing_ends_episode: bool = False
    normalize_rows: bool = False
    reward_structure: str | None = None
    constants: Constants = None
    sheet: str | None = None

    def get_discrete_keywords(self) -> dict[str, Any]:
        """The keywords for the constructor of a discrete-time model."""
        return {
            "gamma": self.gamma,
            "missing_ends_episode": self.missing_ends_episode,
            "normalize_rows": self.normalize_rows,
        }


class ReadResult(NamedTuple):
    """A model, and a mask of the states that have no lines and so must be declared terminal."""

    model: RewardProcess | MDP
    undeclared_states: np.ndarray | None = None


def validate_result(
    result: ReadResult, terminal_states: Any, options: ReadOptions
) -> RewardProcess | MDP:
    """Apply the keywords of `load` that are the same for all formats."""
    model = result.model
    _check_terminal_states(model, terminal_states, result.undeclared_states)
    if not isinstance(model, ContinuousModel):
        if options.discount_rate is not None:
            raise ModelError("discount_rate= is for rates, but these are probabilities; use gamma=")
        return model
    if options.gamma is not None:
        raise ModelError("gamma= is for discrete time, but these are rates; use discount_rate=")
    if options.missing_ends_episode or options.normalize_rows:
        name = "normalize_rows" if options.normalize_rows else "missing_ends_episode"
        raise ModelError(f"{name}=True is for probabilities, but these are rates; omit it")
    rate = options.discount_rate
    return model if rate is None else model.with_discount_rate(rate)


def _check_terminal_states(
    model: RewardProcess | MDP, terminal_states: Any, undeclared_states: np.ndarray | None
) -> None:
    """A misspelt name, numbering from 1 and a truncated file all leave states without lines."""
    is_declared = np.zeros(model.n_states, bool)
    is_empty = isinstance(terminal_states, Sized) and len(terminal_states) == 0
    if terminal_states is not None and not is_empty:
        is_declared = model.state_mask(terminal_states, "terminal_states=")
        if (is_conflict := is_declared & _find_active_states(model)).any():
            raise ModelError(
                f"terminal_states= has {model.names.describe_states(is_conflict)}, but the file "
                "lists transitions from there; remove either the lines or the declaration"
            )
    if undeclared_states is not None and (is_missing := undeclared_states & ~is_declared).any():
        raise ModelError(
            f"no line starts from {model.names.describe_states(is_missing)}; check for a misspelt "
            "name, indices that start at 1 instead of 0, and a truncated file, or declare "
            "terminal states with terminal_states="
        )


def _find_active_states(model: RewardProcess | MDP) -> np.ndarray:
    """A mask of the states with transitions, other than self-loops without reward."""
    pairs = get_pairs(model)
    rows = get_entry_rows(pairs.transitions)
    is_active = pairs.transitions.indices != pairs.states[rows]
    if model.has_rewards and not model.is_continuous:
        is_active |= pairs.rewards.reshape(len(pairs), -1).any(axis=1)[rows]
    return np.bincount(pairs.states[rows[is_active]], minlength=model.n_states) > 0
