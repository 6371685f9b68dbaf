"""Validate a constructor's rows, and assemble them into the model's pairs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_columns, align_matrix, align_table
from sparse_bellman.models.arrays import as_floats, as_matrix
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import Objective, apply_sign
from sparse_bellman.models.outcomes import Outcomes, OutcomeSource, extract_entries
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.models.row_sums import RowSumOptions
from sparse_bellman.models.selection import RowSelection
from sparse_bellman.models.transitions import (
    validate_terminating_transitions,
    validate_transitions,
)


class RowInputs(NamedTuple):
    """A constructor's arrays, which all have the same rows."""

    transitions: Any
    objective: Objective
    exit_probability: Any = None
    terminating_transitions: Any = None
    outcomes: OutcomeSource = None
    ignored_deficit: float = 0.0

    def align_rows(self, names: Names, is_listed: bool = False) -> RowInputs:
        """Remove pandas labels and check shapes, except for the values of the objective.

        Args:
            is_listed: The rows are a list of pairs, and not all rows s * A + a.
        """
        align = align_columns if is_listed else align_matrix
        transitions = as_matrix(align(self.transitions, names, "transitions"), "transitions")

        def read_matrix(given: Any, parameter_name: str) -> Any:
            if given is None:
                return None
            matrix = as_matrix(align(given, names, parameter_name), parameter_name)
            if matrix.shape != transitions.shape:
                raise ModelError(
                    f"{parameter_name} has shape {matrix.shape}; give the shape of the "
                    f"transitions, {transitions.shape}"
                )
            return matrix

        exits = self.exit_probability
        if exits is not None:
            exits = exits if is_listed else align_table(exits, names, "exit_probability")
            exits = read_row_values(exits, transitions.shape[0], "exit_probability")
        extra = read_matrix(self.objective.transition_values, self.objective.transition_keyword)
        terminating = read_matrix(self.terminating_transitions, "terminating_transitions")
        objective = self.objective._replace(transition_values=extra)
        return RowInputs(transitions, objective, exits, terminating, self.outcomes)


def read_row_values(given: Any, row_count: int, parameter_name: str) -> np.ndarray:
    """A float vector from one number for each row, or one for all. float32 stays float32."""
    is_float32 = getattr(given, "dtype", None) == np.float32
    values = np.asarray(given) if is_float32 else as_floats(given, parameter_name, copy=False)
    if values.ndim and values.size != row_count:
        raise ModelError(
            f"{parameter_name} has {values.size} entries; give {row_count}, one per row"
        )
    return values.ravel() if values.ndim else np.full(row_count, values)


def assemble_pairs(
    inputs: RowInputs, selection: RowSelection, names: Names, options: RowSumOptions, copy: bool
) -> tuple[Pairs, OutcomeSource, float]:
    """The pairs, their outcomes, and the largest row deficit that was ignored.

    The rewards of `inputs` must be finite in the selected rows, and are never copied.
    """
    index, objective, exits = selection.index, inputs.objective, inputs.exit_probability
    row_names = index.select_names(names)
    matrix, exits, ignored_deficit = validate_transitions(
        selection.take_matrix(inputs.transitions),
        row_names,
        options,
        None if exits is None else selection.take_values(exits, 1.0),
        copy,
    )
    terminating = inputs.terminating_transitions
    if terminating is not None:
        _check_terminating_arguments(inputs, options)
        terminating = selection.take_matrix(terminating)
        terminating = validate_terminating_transitions(terminating, exits, row_names, copy)
    values, outcomes = objective.values, None
    if not objective.is_missing:
        values = selection.take_values(values, 0.0)
        outcomes = selection.defer_outcomes(inputs.outcomes)
    if objective.transition_values is not None:
        check_one_column(values)
        extra = extract_entries(selection.take_matrix(objective.transition_values), matrix)
        outcomes = Outcomes.from_rows(matrix, exits, values.ravel(), extra)
        outcomes.check_rewards(row_names, objective.noun)
        weighted = sp.csr_array((matrix.data * extra, matrix.indices, matrix.indptr), matrix.shape)
        values = values + weighted.sum(axis=1).reshape(values.shape)
    rewards = apply_sign(values, objective.has_costs)
    pairs = Pairs(index.state_indptr, index.actions, matrix, exits, rewards, terminating)
    return pairs, outcomes, max(ignored_deficit, inputs.ignored_deficit)


def take_pairs(pairs: Pairs, selection: RowSelection) -> Pairs:
    """A subset of validated pairs."""
    if selection.sources is None:
        return pairs
    rewards, terminating = pairs.stored_rewards, pairs.terminating_transitions
    return replace(
        pairs,
        state_indptr=selection.index.state_indptr,
        actions=selection.index.actions,
        transitions=selection.take_matrix(pairs.transitions),
        exit_probability=pairs.exit_probability[selection.sources],
        stored_rewards=rewards[selection.sources] if isinstance(rewards, np.ndarray) else rewards,
        terminating_transitions=None if terminating is None else selection.take_matrix(terminating),
    )


def check_one_column(rewards: np.ndarray) -> None:
    if rewards.size != len(rewards):
        raise ModelError("this needs one reward per state, but the rewards have columns")


def _check_terminating_arguments(inputs: RowInputs, options: RowSumOptions) -> None:
    if inputs.exit_probability is None and not options.missing_ends_episode:
        raise ModelError(
            "terminating_transitions= is a part of each row's exit probability; pass "
            "exit_probability= or missing_ends_episode=True with it"
        )
    if inputs.objective.transition_values is not None:
        raise ModelError(
            f"{inputs.objective.transition_keyword}= does not cover terminating_transitions=; "
            "list all transitions with from_outcomes, and mark those with ends="
        )
