"""The constructors of an MDP from arrays and lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models import layouts
from sparse_bellman.models.alignment import align_parallel
from sparse_bellman.models.arrays import as_floats
from sparse_bellman.models.assembly import RowInputs, read_row_values
from sparse_bellman.models.base import validate_gamma
from sparse_bellman.models.indexing import Naming
from sparse_bellman.models.mdp_tables import MDPTables
from sparse_bellman.models.objective import Rewards, read_pair_values, resolve_objective
from sparse_bellman.models.outcome_lists import OutcomeLists
from sparse_bellman.models.outcomes import OutcomeSource
from sparse_bellman.models.row_sums import RowSumOptions
from sparse_bellman.models.samples import convert_samples
from sparse_bellman.models.selection import select_all_rows
from sparse_bellman.models.variables import validate_variables


class MDPConstructors(MDPTables):
    """Each constructor converts its layout to rows, and selects those that are available."""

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
        available: ArrayLike | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
        outcomes: OutcomeSource = None,
        copy: bool = True,
    ) -> None:
        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        matrix, names = layouts.read_rows(transitions, objective.values, state_names, action_names)
        names = replace(names, variables=validate_variables(state_variables, names, copy))
        selection = select_all_rows(names)
        objective = read_pair_values(objective, selection.index, names, copy)
        if available is not None and not (mask := layouts.read_available(available, names)).all():
            selection = selection.remove_pairs(mask, names, objective)
        inputs = RowInputs(matrix, objective, exit_probability, terminating_transitions, outcomes)
        options = RowSumOptions(missing_ends_episode, normalize_rows, validate_gamma(gamma))
        self._initialize(inputs.align_rows(names), selection, names, options, labels, copy)

    @classmethod
    def from_actions(
        cls,
        matrices: Sequence[Any] | Mapping[Any, Any],
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        transition_rewards: Any = None,
        costs: Rewards = None,
        transition_costs: Any = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        exit_probability: ArrayLike | None = None,
        available: ArrayLike | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
        copy: bool = True,
    ) -> Self:
        """Build from one matrix per action.

        Args:
            matrices: A list of (S, S) matrices, or a mapping from action names to them.
            transition_rewards: In the same layout.

        The other arguments are those of `MDP`.
        """
        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        matrix, names = layouts.read_actions(matrices, objective.values, state_names, action_names)
        if (extra := objective.transition_values) is not None:
            extra = layouts.join_actions(extra, names, objective.transition_keyword)
        return cls(
            matrix,
            gamma=gamma,
            **objective._replace(transition_values=extra).get_keywords(),
            missing_ends_episode=missing_ends_episode,
            normalize_rows=normalize_rows,
            exit_probability=exit_probability,
            available=available,
            state_names=names.states,
            action_names=names.actions,
            labels=labels,
            state_variables=state_variables,
            copy=copy,
        )

    @classmethod
    def from_dense(
        cls,
        array: ArrayLike,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        axes: str,
        transition_rewards: Any = None,
        costs: Rewards = None,
        transition_costs: Any = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        exit_probability: ArrayLike | None = None,
        available: ArrayLike | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
        copy: bool = True,
    ) -> Self:
        """Build from a three-dimensional array.

        Args:
            array: The transition probabilities.
            rewards: (S, A) or (S,), whatever the order of `axes`.
            axes: The order of the axes, such as "state,action,next" or "action,state,next".
            transition_rewards: With the same axes.

        The other arguments are those of `MDP`.
        """
        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        if (extra := objective.transition_values) is not None:
            extra = layouts.convert_dense(extra, axes, objective.transition_keyword)
        return cls(
            layouts.convert_dense(array, axes, "transitions"),
            gamma=gamma,
            **objective._replace(transition_values=extra).get_keywords(),
            missing_ends_episode=missing_ends_episode,
            normalize_rows=normalize_rows,
            exit_probability=exit_probability,
            available=available,
            state_names=state_names,
            action_names=action_names,
            labels=labels,
            state_variables=state_variables,
            copy=copy,
        )

    @classmethod
    def from_pairs(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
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
        n_actions: int | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
        outcomes: OutcomeSource = None,
        copy: bool = True,
    ) -> Self:
        """Build from L state-action pairs. The others are unavailable, and take no memory.

        Args:
            states: The state of each pair, by index or name. One that is not listed is terminal.
            actions: The action of each pair, by index or name.
            transitions: Shape (L, S), as is `transition_rewards`.
            rewards: Shape (L,), as is `exit_probability`.
            n_actions: The number of actions; by default, 1 + the largest index.
            copy: False shares the arrays, if the pairs are sorted by state and then by action.

        The other arguments are those of `MDP`.
        """
        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        states, actions, transitions, values, extra, exits, terminating = align_parallel(
            states=states,
            actions=actions,
            transitions=transitions,
            **objective.get_keywords(),
            exit_probability=exit_probability,
            terminating_transitions=terminating_transitions,
        )
        naming = Naming(None, state_names, state_variables, n_actions, action_names)
        selection, names = layouts.read_pairs(states, actions, transitions, naming, copy)
        if not objective.is_missing:
            values = as_floats(values, objective.keyword, copy)
            if values.shape not in ((), shape := (selection.source_count,)):
                raise ModelError(
                    f"{objective.keyword} has shape {values.shape}; give one per pair: {shape}"
                )
            values = read_row_values(values, selection.source_count, objective.keyword)
        objective = objective._replace(values=values, transition_values=extra)
        inputs = RowInputs(transitions, objective, exits, terminating, outcomes)
        options = RowSumOptions(missing_ends_episode, normalize_rows, validate_gamma(gamma))
        mdp = cls.__new__(cls)
        mdp._initialize(inputs.align_rows(names, True), selection, names, options, labels, copy)
        return mdp

    @classmethod
    def from_outcomes(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        costs: Rewards = None,
        ends: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Build from parallel lists with one entry per transition.

        Args:
            actions: Indices or names. State-action pairs that are not listed are unavailable.
            n_actions: The number of actions; by default, 1 + the largest index.
            action_names: One name for each action.

        The other arguments are those of `RewardProcess.from_outcomes`.
        """
        objective = resolve_objective(rewards, costs)
        return cls._from_outcome_lists(
            OutcomeLists(states, actions, next_states, probabilities, objective, ends),
            Naming(n_states, state_names, state_variables, n_actions, action_names),
            RowSumOptions(missing_ends_episode, normalize_rows, validate_gamma(gamma)),
            labels,
        )

    @classmethod
    def from_samples(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        next_states: ArrayLike,
        rewards: Rewards = None,
        gamma: float | None = None,
        *,
        costs: Rewards = None,
        ends: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        variable_names: Sequence[str] | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build the empirical model of logged transitions. Pairs never seen are unavailable.

        The arguments are those of `RewardProcess.from_samples` and `MDP.from_outcomes`.
        """
        objective = resolve_objective(rewards, costs)
        lists = OutcomeLists(states, actions, next_states, None, objective, ends)
        naming = Naming(n_states, state_names, None, n_actions, action_names)
        options = RowSumOptions(normalize_rows=True, gamma=validate_gamma(gamma))
        lists, naming = convert_samples(lists, naming, variable_names)
        return cls._from_outcome_lists(lists, naming, options, labels)
