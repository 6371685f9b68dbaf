"""The Markov reward process, whose values solve v = r + gamma P v."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import get_axis, infer_names
from sparse_bellman.models.arrays import get_matrix_shape
from sparse_bellman.models.assembly import RowInputs
from sparse_bellman.models.base import Model, validate_gamma
from sparse_bellman.models.indexing import Naming
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import Objective, Rewards, apply_sign, resolve_objective
from sparse_bellman.models.outcome_lists import OutcomeLists
from sparse_bellman.models.outcomes import OutcomeSource
from sparse_bellman.models.row_sums import RowSumOptions
from sparse_bellman.models.samples import convert_samples
from sparse_bellman.models.selection import select_all_rows
from sparse_bellman.models.states import validate_state_values

if TYPE_CHECKING:
    from sparse_bellman.models.rates import ContinuousProcess


class RewardProcess(Model):
    """A Markov chain with rewards and a discount factor.

    pandas objects are aligned by label, and the row labels of `transitions` become `state_names`.

    Args:
        transitions: P, of shape (S, S): any SciPy sparse type, array, DataFrame or nested list.
            A state with an empty row is terminal: its reward is received once.
        rewards: r, of shape (S,), or (S, k) for k problems at once, or one number for all states.
            With None, queries that need rewards are refused.
        gamma: The discount factor, from 0 to 1. With None, queries that need it are refused.
        transition_rewards: r(s, s'), of shape (S, S), added to `rewards`.
        costs: In place of `rewards`. Values are then costs, and every optimization minimizes.
        transition_costs: In place of `transition_rewards`, likewise.
        missing_ends_episode: Accept rows that sum to less than 1; the rest ends the episode.
        normalize_rows: Divide each row by its sum, as for counts, percentages or rounded numbers.
        exit_probability: Each state's probability of ending the episode, where that is known.
        terminating_transitions: Shape (S, S): the probability of entering a state and ending the
            episode there. It is a part of the exit probability.
        state_names: One name for each state, for look-ups, results and errors.
        labels: Named sets of states, each in a form that `state_mask` takes.
        state_variables: A column of integers for each variable, by which states can be chosen.
        outcomes: The distribution behind `rewards`, for builders that have it.
        copy: False shares the caller's arrays, which must then stay unchanged.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        transition_rewards: Any = None,
        costs: Rewards = None,
        transition_costs: Any = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        exit_probability: ArrayLike | None = None,
        terminating_transitions: Any = None,
        state_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
        outcomes: OutcomeSource = None,
        copy: bool = True,
    ) -> None:
        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        transitions, shape = get_matrix_shape(transitions, "transitions")
        axes = get_axis(transitions, 0), get_axis(transitions, 1), get_axis(objective.values, 0)
        naming = Naming(shape[0], infer_names(state_names, *axes, size=shape[0]), state_variables)
        names = naming.build_state_names(shape[0], copy)
        inputs = RowInputs(
            transitions, objective, exit_probability, terminating_transitions, outcomes
        ).align_rows(names)
        if shape[0] != shape[1]:
            raise ModelError(
                f"transitions has shape {shape}; give a square matrix, or use MDP for one row per "
                "state and action"
            )
        inputs = inputs._replace(objective=_read_state_values(inputs.objective, names, copy))
        options = RowSumOptions(missing_ends_episode, normalize_rows, validate_gamma(gamma))
        self._initialize(inputs, select_all_rows(names), names, options, labels, copy)

    @classmethod
    def from_outcomes(
        cls,
        states: ArrayLike,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        costs: Rewards = None,
        ends: ArrayLike | None = None,
        n_states: int | None = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        state_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Build from parallel lists with one entry per transition.

        Args:
            states: Indices, strings from `state_names`, or tuples of `state_variables`. A state
                that is not listed is terminal, with reward 0.
            next_states: Likewise. A next state may repeat with different rewards.
            probabilities: The probability of each transition.
            rewards: The reward of each transition, or one number for all.
            ends: True where the next state is entered and the episode ends, with no reward after
                that of the transition. The next state may then be -1 or None, for no state.
            n_states: The number of states; by default, 1 + the largest index.

        The other arguments are those of `RewardProcess`.
        """
        objective = resolve_objective(rewards, costs)
        return cls._from_outcome_lists(
            OutcomeLists(states, None, next_states, probabilities, objective, ends),
            Naming(n_states, state_names, state_variables),
            RowSumOptions(missing_ends_episode, normalize_rows, validate_gamma(gamma)),
            labels,
        )

    @classmethod
    def from_samples(
        cls,
        states: ArrayLike,
        next_states: ArrayLike,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        costs: Rewards = None,
        ends: ArrayLike | None = None,
        n_states: int | None = None,
        state_names: Iterable[Any] | None = None,
        variable_names: Sequence[str] | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build the empirical model of logged transitions, whose probabilities are frequencies.

        Args:
            states: Indices, names, or tuples of integers. A state that no sample starts from is
                terminal, with reward 0.
            next_states: Likewise.
            state_names: By default, the names in the order of their appearance.
            variable_names: A name for each position of the tuples; by default x0, x1, ...

        The other arguments are those of `from_outcomes`.
        """
        lists = OutcomeLists(
            states, None, next_states, None, resolve_objective(rewards, costs), ends
        )
        lists, naming = convert_samples(lists, Naming(n_states, state_names), variable_names)
        options = RowSumOptions(normalize_rows=True, gamma=validate_gamma(gamma))
        return cls._from_outcome_lists(lists, naming, options, labels)

    @classmethod
    def from_function(
        cls,
        transition_function: Callable[[Any], Any],
        initial_states: Any,
        gamma: float | None = None,
        variable_names: Sequence[str] | None = None,
        *,
        has_costs: bool = False,
        is_continuous: bool = False,
        discount_rate: float | None = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        labels: Mapping[str, Any] | None = None,
        max_states: int | None = None,
        progress: Callable[[Any], object] | None = None,
    ) -> Self:
        """Like `MDP.from_function`, where `transition_function` takes only the state."""
        from sparse_bellman.builders.function import FunctionOptions, build_from_function

        options = FunctionOptions(
            gamma,
            variable_names,
            has_costs,
            is_continuous,
            discount_rate,
            missing_ends_episode,
            normalize_rows,
            labels,
            max_states,
            progress,
        )
        return build_from_function(cls, transition_function, initial_states, None, options)

    @staticmethod
    def from_rates(
        rates: Any,
        rewards: Rewards = None,
        discount_rate: float = 0.0,
        *,
        transition_rewards: Any = None,
        costs: Rewards = None,
        transition_costs: Any = None,
        state_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
    ) -> ContinuousProcess:
        """Build a continuous-time chain. Every query on it is in units of time.

        Args:
            rates: The rate of each jump, (S, S), or a generator, whose rows sum to 0. A state
                without rates is absorbing, and earns its reward for ever.
            rewards: The reward per unit of time, (S,) or (S, k).
            discount_rate: A reward at time t counts exp(-discount_rate * t) times.
            transition_rewards: The reward of each jump, (S, S), including those of a positive
                diagonal of `rates`.

        The other arguments are those of `RewardProcess`.
        """
        from sparse_bellman.models.rates import ContinuousProcess

        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        return ContinuousProcess(
            rates,
            **objective.get_keywords(),
            state_names=state_names,
            labels=labels,
            state_variables=state_variables,
        ).with_discount_rate(discount_rate)

    @property
    def transitions(self) -> sp.csr_array:
        """P, of shape (S, S)."""
        return self._pairs.transitions

    @property
    def exit_probability(self) -> np.ndarray:
        """Each state's probability of ending the episode."""
        return self._pairs.exit_probability

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.transitions.nnz:,} transitions"
        return f"<RewardProcess: {size}{', costs' * self.has_costs}, gamma {self._gamma}>"

    def _replace_objective(self, objective: Objective) -> Self:
        values = _read_state_values(objective, self.names, copy=True).values
        rewards = apply_sign(values, objective.has_costs)
        process = self.with_pairs(replace(self._pairs, stored_rewards=rewards))
        process.has_costs = objective.has_costs
        return process


def _read_state_values(objective: Objective, names: Names, copy: bool) -> Objective:
    if objective.is_missing:
        return objective
    values = validate_state_values(objective.values, names, objective.keyword, copy)
    return objective._replace(values=values)
