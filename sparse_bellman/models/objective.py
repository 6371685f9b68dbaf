"""Rewards or costs. A model stores costs negated, so that solvers always maximize."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_table
from sparse_bellman.models.arrays import as_floats
from sparse_bellman.models.names import Names
from sparse_bellman.models.pairs import MissingRewards, PairIndex

Rewards = ArrayLike | MissingRewards | None


class Objective(NamedTuple):
    """The rewards or costs of each row and of each transition, in the sign of the input."""

    values: Any
    transition_values: Any = None
    has_costs: bool = False

    @property
    def noun(self) -> str:
        return "cost" if self.has_costs else "reward"

    @property
    def keyword(self) -> str:
        return f"{self.noun}s"

    @property
    def transition_keyword(self) -> str:
        return f"transition_{self.keyword}"

    @property
    def unavailable_value(self) -> float:
        return np.inf if self.has_costs else -np.inf

    @property
    def is_missing(self) -> bool:
        return isinstance(self.values, MissingRewards)

    def get_keywords(self) -> dict[str, Any]:
        """The arguments that pass this objective to a constructor."""
        return {self.keyword: self.values, self.transition_keyword: self.transition_values}

    def find_available(self, row_names: Names) -> np.ndarray | None:
        """The mask of the finite `values`, one for each row, or None if that is all of them."""
        if self.is_missing or (is_finite := np.isfinite(self.values)).all():
            return None
        if not (is_valid := is_finite | (self.values == self.unavailable_value)).all():
            row = int(np.argmin(is_valid))
            raise ModelError(
                f"{row_names.describe_row(row)} has {self.noun} {self.values[row]}; use a finite "
                f"number, or {self.unavailable_value:+} to mark the action unavailable"
            )
        return is_finite


def resolve_objective(
    rewards: Any, costs: Any, transition_rewards: Any = None, transition_costs: Any = None
) -> Objective:
    """Absent values become 0 beside transition values, and MissingRewards otherwise."""
    has_costs = costs is not None or transition_costs is not None
    if has_costs and not (_is_absent(rewards) and transition_rewards is None):
        raise ModelError(
            "the model has both rewards and costs; give rewards= to maximize, or costs= to "
            "minimize (then pass gamma= by keyword)"
        )
    values, extra = (costs, transition_costs) if has_costs else (rewards, transition_rewards)
    if _is_absent(values):
        values = 0.0 if extra is not None else values or MissingRewards()
    return Objective(values, extra, has_costs)


def apply_sign(values: Any, has_costs: bool) -> Any:
    """Convert between costs and stored rewards, without creating a negative zero."""
    return 0.0 - values if has_costs and not isinstance(values, MissingRewards) else values


def read_pair_values(objective: Objective, index: PairIndex, names: Names, copy: bool) -> Objective:
    """`objective` with a value for each pair, from one number or shape (S,), (S, A) or (L,)."""
    if objective.is_missing:
        return objective
    keyword, shape = objective.keyword, (names.n_states, names.n_actions)
    values = as_floats(align_table(objective.values, names, keyword), keyword, copy)
    if values.shape == ():
        values = np.full(len(index), values)
    elif values.shape == shape:
        is_full = len(index) == names.n_rows
        values = values.ravel() if is_full else values[index.states, index.actions]
    elif values.shape == shape[:1]:
        values = index.repeat_by_state(values)
    elif values.shape != (len(index),):
        raise ModelError(
            f"{keyword} has shape {values.shape}; give {shape} or {shape[:1]}, or pass "
            f"r(s, a, s') as {objective.transition_keyword}"
        )
    return objective._replace(values=values)


def _is_absent(values: Any) -> bool:
    return values is None or isinstance(values, MissingRewards)
