"""Policies: an action per state, a table of probabilities, or "uniform"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError, RowSumError
from sparse_bellman.models.alignment import align_table, find_indices, is_labelled, require_indices
from sparse_bellman.models.arrays import as_csr, as_floats
from sparse_bellman.models.names import Names
from sparse_bellman.models.pairs import PairIndex, Pairs, build_full_index
from sparse_bellman.models.row_sums import (
    FULL_ROW_TOLERANCE,
    RowSumOptions,
    remove_negative_rounding,
)
from sparse_bellman.models.transitions import validate_terminating_transitions, validate_transitions
from sparse_bellman.rounding import EPSILON

type Policy = ArrayLike | sp.sparray | str
StateFinder = Callable[[], np.ndarray] | None


@dataclass(frozen=True, eq=False)
class DeterministicPolicy:
    """State s takes the pair `chosen_pairs[s]` of `index`."""

    index: PairIndex
    chosen_pairs: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        probabilities = np.zeros(len(self.index))
        probabilities[self.chosen_pairs] = 1
        return probabilities

    def reduce_rows(self, array: Any) -> Any:
        """A vector or CSR matrix with a row for each state, from one with a row for each pair."""
        return array[self.chosen_pairs]


@dataclass(frozen=True, eq=False)
class StochasticPolicy:
    """Each pair of `index` is taken, in its state, with its entry of `probabilities`."""

    index: PairIndex
    probabilities: np.ndarray

    def reduce_rows(self, array: Any) -> Any:
        """A vector or CSR matrix with a row for each state, from one with a row for each pair."""
        product = self._weights @ array
        if sp.issparse(product):
            product.sort_indices()
        return product

    @cached_property
    def _weights(self) -> sp.csr_array:
        columns = np.arange(len(self.index), dtype=np.int32)
        return build_sparse_table(self.probabilities, columns, self.index, len(columns))


def read_policy(
    policy: Policy, index: PairIndex, names: Names, find_choiceless_states: StateFinder = None
) -> DeterministicPolicy | StochasticPolicy:
    """Validate `policy`, in time and memory proportional to the pairs and to the input.

    A row of probabilities may be all zeros in the mask that `find_choiceless_states` returns.
    """
    if isinstance(policy, str):
        if policy != "uniform":
            raise ModelError(f"the policy is {policy!r}; give 'uniform', actions or probabilities")
        return StochasticPolicy(index, index.repeat_by_state(1 / np.diff(index.state_indptr)))
    shape = names.n_states, names.n_actions
    given = aligned = align_table(policy, names, "the policy")
    if not sp.issparse(given) or given.shape == shape[:1]:
        given = as_floats(_convert_action_names(aligned, names, is_labelled(policy)), "the policy")
    if given.shape == shape[:1]:
        return DeterministicPolicy(index, _find_chosen_pairs(given, index, names))
    if given.shape != shape:
        raise ModelError(
            f"the policy has shape {given.shape}; give an action per state, {shape[:1]}, "
            f"or probabilities, {shape}"
        )
    probabilities = _extract_probabilities(given, getattr(aligned, "dtype", None), index, names)
    return StochasticPolicy(
        index, _normalize_probabilities(probabilities, index, names, find_choiceless_states)
    )


def validate_policy(
    policy: Policy, available: np.ndarray, names: Names, find_choiceless_states: StateFinder = None
) -> np.ndarray:
    """Actions (S,) or probabilities (S, A), where every action in `available` is True."""
    index = build_full_index(*available.shape)
    valid = read_policy(policy, index, names, find_choiceless_states)
    if isinstance(valid, DeterministicPolicy):
        return valid.chosen_pairs - index.state_indptr[:-1]
    return valid.probabilities.reshape(available.shape)


def apply_policy(
    policy: DeterministicPolicy | StochasticPolicy, pairs: Pairs, process_names: Names
) -> Pairs:
    """The one pair of each state in the reward process of `policy`."""
    matrix, exits = map(policy.reduce_rows, (pairs.transitions, pairs.exit_probability))
    if isinstance(policy, StochasticPolicy):  # The mixed rows have rounding errors of their own.
        matrix, exits, _ = validate_transitions(matrix, process_names, RowSumOptions(), exits)
    else:
        matrix = as_csr(matrix, process_names, copy=False)
    rewards, terminating = pairs.stored_rewards, pairs.terminating_transitions
    if isinstance(rewards, np.ndarray):
        rewards = policy.reduce_rows(rewards)
    if terminating is not None:
        terminating = policy.reduce_rows(terminating)
        terminating = validate_terminating_transitions(terminating, exits, process_names, False)
    index = build_full_index(process_names.n_states, 1)
    return Pairs(index.state_indptr, index.actions, matrix, exits, rewards, terminating)


def build_sparse_table(
    probabilities: np.ndarray, columns: np.ndarray, index: PairIndex, column_count: int
) -> sp.csr_array:
    """A row for each state, with the positive `probabilities` of its pairs in their `columns`."""
    shape = len(index.state_indptr) - 1, column_count
    table = sp.csr_array((probabilities, columns, index.state_indptr), shape, copy=True)
    table.eliminate_zeros()
    return table


def _convert_action_names(policy: Any, names: Names, is_series: bool) -> Any:
    """Replace names by indices. Numbers are indices, but in a Series they may be names as well."""
    is_vector = isinstance(policy, list | tuple) or getattr(policy, "ndim", 0) == 1
    if not is_vector or sp.issparse(policy) or len(policy) != names.n_states:
        return policy
    n_actions = names.n_actions or 1
    if isinstance(policy[0], str) or getattr(policy, "dtype", None) == np.dtype(object):
        return require_indices(list(policy), names.actions, n_actions, "the policy", "action")
    if is_series and names.actions is not None:
        indices = find_indices(policy, names.actions, n_actions)
        if indices.min() >= 0 and (indices != policy).any():
            if np.isin(policy, np.arange(n_actions)).all():
                raise ModelError(
                    "the numbers in the policy are names of some actions and indices of others; "
                    "give names as strings (.astype(str)), or indices as an array"
                )
            return indices
    return policy


def _find_chosen_pairs(given: np.ndarray, index: PairIndex, names: Names) -> np.ndarray:
    n_actions = names.n_actions or 1
    is_valid = (given >= 0) & (given < n_actions) & (given == np.floor(given))
    if not is_valid.all():
        state = int(np.argmin(is_valid))
        raise ModelError(
            f"the policy takes action {given[state]:g} in {names.describe_state(state)}; use "
            f"integers from 0 to {n_actions - 1}"
        )
    actions = given.astype(np.int64)
    if len(index) == names.n_rows:
        return index.state_indptr[:-1] + actions
    return _require_pairs(np.arange(names.n_states), actions, index, names)


def _extract_probabilities(table: Any, dtype: Any, index: PairIndex, names: Names) -> np.ndarray:
    """The entry of a dense or sparse (S, A) table for each pair. All others must be 0."""
    is_full = not sp.issparse(table) and len(index) == names.n_rows
    if is_full:
        values = table.ravel()
    else:
        entries = as_csr(table, Names(names.n_states), copy=False).tocoo()
        values = entries.data
        names = names.select_rows(entries.row * np.int64(table.shape[1]) + entries.col)
    values = remove_negative_rounding(values, dtype)
    if not values.min(initial=0.0) >= 0:
        entry = int(np.argmin(values >= 0))
        raise ModelError(
            f"the policy has probability {values[entry]} at {names.describe_row(entry)}; use 0 to 1"
        )
    if is_full:
        return values
    states, actions, values = (part[values > 0] for part in (*entries.coords, values))
    pairs = _require_pairs(states, actions, index, names.select_rows(None))
    return np.bincount(pairs, values, len(index)).astype(float, copy=False)


def _normalize_probabilities(
    probabilities: np.ndarray, index: PairIndex, names: Names, find_choiceless_states: StateFinder
) -> np.ndarray:
    if len(index) == names.n_rows:  # Several times faster on short rows.
        sums = np.einsum("sa->s", probabilities.reshape(names.n_states, -1))
    else:
        sums = index.reduce_by_state(np.add, probabilities)
    if find_choiceless_states is not None and not sums.all():
        states = np.flatnonzero((sums == 0) & find_choiceless_states())
        probabilities[index.state_indptr[states]] = sums[states] = 1
    errors = np.abs(sums - 1)
    if errors.max() > FULL_ROW_TOLERANCE:
        state = int(np.argmax(errors > FULL_ROW_TOLERANCE))
        raise RowSumError(
            f"the policy's probabilities in {names.describe_state(state)} sum to "
            f"{sums[state]:.10g}; make them sum to 1",
            state,
        )
    return probabilities / index.repeat_by_state(sums) if errors.max() > EPSILON else probabilities


def _require_pairs(
    states: np.ndarray, actions: np.ndarray, index: PairIndex, names: Names
) -> np.ndarray:
    pairs = index.find_indices(states, actions)
    if (pairs < 0).any():
        first = np.argmax(pairs < 0)
        row = int(states[first]) * (names.n_actions or 1) + int(actions[first])
        raise ModelError(
            f"the policy takes {names.describe_row(row)}, which is unavailable; choose another"
        )
    return pairs
