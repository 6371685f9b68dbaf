"""The base class of reward processes and MDPs: rows of transitions, each with a reward."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import validate_fraction
from sparse_bellman.models.assembly import RowInputs, assemble_pairs, check_one_column
from sparse_bellman.models.indexing import Naming
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import Objective, Rewards, apply_sign, resolve_objective
from sparse_bellman.models.outcome_lists import OutcomeLists, read_outcome_lists
from sparse_bellman.models.outcomes import Outcomes, OutcomeSource
from sparse_bellman.models.pairs import MissingRewards as MissingRewards
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.models.row_sums import RowSumOptions, check_ignored_deficit
from sparse_bellman.models.selection import RowSelection
from sparse_bellman.models.states import (
    build_start_distribution,
    build_state_mask,
    validate_state_values,
)

_CACHED_ATTRIBUTES = "rewards", "available", "transitions", "exit_probability"


class Model:
    """A validated model. Treat its arrays as read-only.

    With `has_costs`, only `pairs.rewards` is negated: `rewards`, `outcomes()`, values and Q-values
    are costs, and every optimization minimizes.
    """

    is_continuous = False

    names: Names
    labels: dict[str, np.ndarray]
    has_costs: bool
    _pairs: Pairs
    _gamma: float | None
    _outcomes: OutcomeSource  # Their rows are indices of pairs.
    # The largest row deficit that was rescaled only because gamma made it negligible.
    _ignored_deficit: float = 0.0

    @classmethod
    def from_dataframe(
        cls,
        dataframe: Any,
        gamma: float | None = None,
        *,
        discount_rate: float | None = None,
        terminal_states: Any = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
    ) -> Self:
        """Build from a pandas DataFrame with a row for each transition or sample.

        Args:
            dataframe: It has the columns of a CSV table, such as state, action (for an MDP),
                next_state, probability and reward. Named levels of its index count as columns.

        The other arguments are those of `load`.
        """
        from sparse_bellman.formats.dataframes import read_dataframe

        return read_dataframe(
            cls,
            dataframe,
            gamma,
            discount_rate,
            terminal_states,
            missing_ends_episode,
            normalize_rows,
        )

    @property
    def pairs(self) -> Pairs:
        """The state-action pairs that exist, with their transitions and rewards."""
        return self._pairs

    @property
    def n_states(self) -> int:
        return self.names.n_states

    @property
    def state_names(self) -> np.ndarray | None:
        return self.names.states

    @property
    def state_variables(self) -> Mapping[str, np.ndarray]:
        """An integer column of shape (S,) for each state variable; empty if there are none."""
        return self.names.variables

    @property
    def has_rewards(self) -> bool:
        """Whether the model has rewards or costs."""
        return not isinstance(self._pairs.stored_rewards, MissingRewards)

    @property
    def sign(self) -> float:
        """The factor between values and what solvers maximize: -1 for costs, and otherwise 1."""
        return -1.0 if self.has_costs else 1.0

    @cached_property
    def rewards(self) -> np.ndarray:
        """The mean reward of a step, or its mean cost. Raises ModelError if there is neither."""
        return self._arrange_rewards(self._pairs.rewards)

    @property
    def costs(self) -> np.ndarray:
        """The mean cost of a step. Raises ModelError unless the model was built with costs."""
        if not self.has_costs:
            raise ModelError("the model has no costs; build it with costs=, or read its rewards")
        return self.rewards

    @property
    def has_gamma(self) -> bool:
        return self._gamma is not None

    @property
    def gamma(self) -> float:
        """The discount factor. Raises ModelError if the model has none."""
        if self._gamma is None:
            raise ModelError(
                "this query needs a discount factor, but the model has none; give gamma= "
                "(1 for no discounting)"
            )
        return self._gamma

    @property
    def terminal(self) -> np.ndarray:
        """A mask of the states that have no transitions."""
        return np.diff(self._pairs.transitions.indptr[self._pairs.state_indptr]) == 0

    @property
    def has_random_rewards(self) -> bool:
        """Whether `outcomes()` may say more than the mean rewards do."""
        return self._outcomes is not None

    @property
    def reward_second_moment(self) -> np.ndarray:
        """E[reward^2] of one step, in the shape of `rewards`."""
        if not self.has_random_rewards:
            return self.rewards**2
        outcomes = self.list_pair_outcomes()
        moments = outcomes.compute_row_means(outcomes.rewards**2, len(self._pairs))
        return np.abs(self._arrange_rewards(moments)).reshape(self.rewards.shape)

    def outcomes(self) -> Outcomes:
        """The joint distribution of reward and next state in each row s * A + a."""
        outcomes = self.list_pair_outcomes()
        if len(self._pairs) == self.names.n_rows:
            return outcomes
        rows = self._pairs.compute_rows(self.names.n_actions or 1)
        return replace(outcomes, rows=rows[outcomes.rows])

    def list_pair_outcomes(self) -> Outcomes:
        """Like `outcomes`, with the indices of `pairs` as rows."""
        if self._outcomes is not None:
            return self._outcomes() if callable(self._outcomes) else self._outcomes
        check_one_column(rewards := apply_sign(self._pairs.rewards, self.has_costs))
        pairs = self._pairs
        return Outcomes.from_rows(pairs.transitions, pairs.exit_probability, rewards.ravel())

    def describe_pair(self, pair: int) -> str:
        """The state and the action at index `pair` of `pairs`, for an error message."""
        return self._pairs.select_names(self.names).describe_row(pair)

    def with_rewards(self, rewards: Rewards) -> Self:
        """The same model with other `rewards`, to be maximized. The transitions are shared.

        A process takes shape (S,) or (S, k). An MDP takes (S,), (S, A) or one for each of its
        `pairs`, and its unavailable actions stay so.
        """
        return self._replace_objective(resolve_objective(rewards, None))

    def with_costs(self, costs: Rewards) -> Self:
        """Like `with_rewards`, with `costs` to be minimized."""
        return self._replace_objective(resolve_objective(None, costs))

    def with_pairs(self, pairs: Pairs) -> Self:
        """The same states and actions with other `pairs`, which are not validated.

        The rewards of the result are not random.
        """
        model = copy.copy(self)
        model._pairs, model._outcomes = pairs, None
        for name in _CACHED_ATTRIBUTES:
            vars(model).pop(name, None)
        return model

    def with_gamma(self, gamma: float | None) -> Self:
        """The same model with the discount factor `gamma`, from 0 to 1. The arrays are shared."""
        model = copy.copy(self)
        model._gamma = validate_gamma(gamma)
        if model._gamma is not None:
            check_ignored_deficit(self._ignored_deficit, model._gamma)
        return model

    def state_mask(self, states: Any, parameter_name: str = "targets") -> np.ndarray:
        """Convert a set of states to a new boolean mask of shape (S,).

        Args:
            states: A mask (booleans, or a 0 or 1 for each state); a mapping from state variables
                to their values; or one or several of: an index, the name of a state or label, a
                tuple of the state variables, a (row, column) cell of a gridworld, one of these as
                text, or an expression such as "finished & !agree" or "x + y >= 4". Input that has
                two readings is refused.
            parameter_name: The name of `states` in error messages.
        """
        return build_state_mask(states, self.names, self.labels, parameter_name)

    def validate_state_values(
        self, given: Any, parameter_name: str, *, copy: bool = True, allow_infinite: bool = False
    ) -> np.ndarray:
        """Convert numbers per state to a float64 array of shape (S,) or (S, k).

        Args:
            given: One number for all states, an array, or a pandas object to align by label.
            parameter_name: The name of `given` in error messages.
            copy: False may return the caller's own array.
            allow_infinite: Skip the check that all numbers are finite.
        """
        return validate_state_values(given, self.names, parameter_name, copy, allow_infinite)

    def build_start_distribution(self, start: Any) -> np.ndarray:
        """Convert `start` to probabilities of shape (S,) that sum to 1.

        Args:
            start: Probabilities (floats), "uniform", or a set of equally probable states in any
                form that `state_mask` takes.
        """
        return build_start_distribution(start, self.names, self.labels)

    def _arrange_rewards(self, stored_rewards: np.ndarray) -> np.ndarray:
        """Numbers like `pairs.rewards`, in the shape and the sign of `rewards`."""
        return apply_sign(stored_rewards, self.has_costs)

    def _replace_objective(self, objective: Objective) -> Self:
        raise NotImplementedError

    def _initialize(
        self,
        inputs: RowInputs,
        selection: RowSelection,
        names: Names,
        options: RowSumOptions,
        labels: Mapping[str, Any] | None,
        copy: bool,
    ) -> None:
        """What every constructor ends in. Rows with an infinite reward become unavailable."""
        objective = inputs.objective
        if names.n_actions is not None and not objective.is_missing:
            values = selection.take_values(objective.values, 0.0)
            row_names = selection.index.select_names(names)
            if (mask := objective._replace(values=values).find_available(row_names)) is not None:
                selection = selection.remove_pairs(mask, names, objective)
        self.names, self.has_costs, self._gamma = names, objective.has_costs, options.gamma
        self._pairs, self._outcomes, self._ignored_deficit = self._assemble_pairs(
            inputs, selection, options, copy
        )
        if inputs.exit_probability is None and not options.missing_ends_episode:
            self._check_empty_rows(objective)
        self.labels = {
            name: build_state_mask(states, names, {}, f"label {name!r}")
            for name, states in (labels or {}).items()
        }

    def _assemble_pairs(
        self, inputs: RowInputs, selection: RowSelection, options: RowSumOptions, copy: bool
    ) -> tuple[Pairs, OutcomeSource, float]:
        return assemble_pairs(inputs, selection, self.names, options, copy)

    @classmethod
    def _from_outcome_lists(
        cls,
        lists: OutcomeLists,
        naming: Naming,
        options: RowSumOptions,
        labels: Mapping[str, Any] | None,
    ) -> Self:
        model = cls.__new__(cls)
        rows = read_outcome_lists(lists, naming, options, hasattr(cls, "n_actions"))
        model._initialize(*rows, RowSumOptions(gamma=options.gamma), labels, copy=False)
        return model

    def _check_empty_rows(self, objective: Objective) -> None:
        if len(self._pairs) == self.n_states or not self._pairs.exit_probability.any():
            return
        empty = np.flatnonzero(self._pairs.exit_probability)
        is_terminal = self.terminal[np.searchsorted(self._pairs.state_indptr, empty, "right") - 1]
        if not is_terminal.all():
            marker = f"a {objective.noun} of {objective.unavailable_value:+}"
            raise ModelError(
                f"{self.describe_pair(empty[np.argmin(is_terminal)])} has no transitions, but the "
                "state's other actions do; give it transitions, or "
                f"{marker if self.has_rewards else 'False in the mask `available`'} to mark it "
                "unavailable"
            )


def validate_gamma(gamma: Any) -> float | None:
    return None if gamma is None else validate_fraction(gamma, "gamma")
