"""Convert parallel lists with one entry per outcome to a row for each state-action pair."""

from collections.abc import Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_parallel
from sparse_bellman.models.arrays import as_floats, sum_rows
from sparse_bellman.models.assembly import RowInputs
from sparse_bellman.models.indexing import Naming, convert_actions, convert_state_lists
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import Objective
from sparse_bellman.models.outcomes import Outcomes, check_lengths
from sparse_bellman.models.row_sums import RowSumOptions, check_row_sums, remove_negative_rounding
from sparse_bellman.models.selection import RowSelection, select_listed_rows, sort_rows
from sparse_bellman.models.transitions import validate_transitions
from sparse_bellman.rounding import EPSILON


class OutcomeLists(NamedTuple):
    """The arguments of `from_outcomes`. `actions` is None for a reward process."""

    states: Any
    actions: Any
    next_states: Any
    probabilities: Any
    objective: Objective
    ends: Any


class _SortedOutcomes(NamedTuple):
    """The outcomes of positive probability, sorted by their row among the listed pairs."""

    outcomes: Outcomes
    indptr: np.ndarray
    destinations: np.ndarray | None  # The state in which each outcome ends the episode, or -1.


def read_outcome_lists(
    lists: OutcomeLists, naming: Naming, options: RowSumOptions, has_actions: bool
) -> tuple[RowInputs, RowSelection, Names]:
    """A row for each listed pair, in time and memory proportional to the lists."""
    objective = lists.objective
    given, destinations, names = _validate_lists(lists, naming, has_actions)
    listed, pair_rows = _sort_outcomes(given, destinations)
    row_names = names.select_rows(pair_rows)
    listed, is_unavailable = _remove_impossible(listed, row_names, objective)
    dtype = np.float32 if getattr(lists.probabilities, "dtype", None) == np.float32 else np.float64
    inputs = _build_rows(listed, is_unavailable, row_names, options, dtype)
    if objective.is_missing:
        inputs = inputs._replace(objective=objective)
    else:
        means = inputs.objective.values
        means[is_unavailable] = objective.unavailable_value
        inputs = inputs._replace(objective=objective._replace(values=means))
    return inputs, select_listed_rows(*np.divmod(pair_rows, names.n_actions or 1), names), names


def _validate_lists(
    lists: OutcomeLists, naming: Naming, has_actions: bool
) -> tuple[Outcomes, np.ndarray | None, Names]:
    """Outcomes whose rows are s * A + a, the destinations of those that end, and the names."""
    keyword = lists.objective.keyword
    states, actions, next_states, probabilities, rewards, ends = align_parallel(
        states=lists.states,
        actions=lists.actions,
        next_states=lists.next_states,
        probabilities=lists.probabilities,
        **{keyword: 0.0 if lists.objective.is_missing else lists.objective.values},
        ends=lists.ends,
    )
    ends = None if ends is None else _validate_ends(ends, next_states)
    rows, next_states, names = convert_state_lists(states, next_states, naming, ends)
    if has_actions:
        actions, names = convert_actions(actions, len(rows), names, naming)
        row_dtype = np.int32 if names.n_rows <= MAX_INDEX else np.int64
        rows = np.multiply(rows, names.n_actions or 1, dtype=row_dtype)
        rows += actions
    given_dtype = getattr(probabilities, "dtype", None)
    probabilities = as_floats(probabilities, "probabilities", copy=False)
    probabilities = remove_negative_rounding(probabilities, given_dtype)
    rewards = as_floats(rewards, keyword, copy=False)
    rewards = np.broadcast_to(rewards, len(rows)) if rewards.ndim == 0 else rewards
    check_lengths([rows, next_states, probabilities, rewards])
    next_states, destinations = next_states.astype(np.int32), None
    if ends is not None and ends.any():
        destinations = np.where(ends, next_states, -1)
        next_states[ends] = names.n_states
    outcomes = Outcomes(rows, next_states, probabilities, rewards)
    outcomes.check_probabilities(names)
    return outcomes, destinations, names


def _validate_ends(given: Any, next_states: Any) -> np.ndarray:
    ends = np.asarray(given)
    if not isinstance(next_states, Sized) or ends.shape != (len(next_states),):
        raise ModelError(f"ends has shape {ends.shape}; give one for each next state")
    if ends.dtype != bool and not np.isin(as_floats(ends, "ends"), (0, 1)).all():
        raise ModelError("ends has entries other than True and False; give booleans")
    return ends.astype(bool, copy=False)


def _sort_outcomes(
    given: Outcomes, destinations: np.ndarray | None
) -> tuple[_SortedOutcomes, np.ndarray]:
    """Group the outcomes by pair. The second result is the row s * A + a of each pair."""
    rows, order = given.rows, slice(None)
    if (rows[1:] < rows[:-1]).any():
        rows, order = sort_rows(rows)  # type: ignore[assignment]
    is_boundary = np.ones(len(rows) + 1, bool)
    np.not_equal(rows[1:], rows[:-1], out=is_boundary[1:-1])
    boundaries = np.flatnonzero(is_boundary)
    pairs = np.arange(len(boundaries) - 1, dtype=np.int32).repeat(np.diff(boundaries))
    columns = given.next_states, given.probabilities, given.rewards
    outcomes = Outcomes(pairs, *(column[order] for column in columns))
    destinations = None if destinations is None else destinations[order]
    return _SortedOutcomes(outcomes, boundaries.astype(np.int32), destinations), rows[
        boundaries[:-1]
    ]


def _remove_impossible(
    listed: _SortedOutcomes, row_names: Names, objective: Objective
) -> tuple[_SortedOutcomes, np.ndarray]:
    """Drop the outcomes of probability 0, and those of the pairs in the second result.

    Those are unavailable: all of their rewards are -inf, or all of their costs +inf.
    """
    outcomes, indptr, destinations = listed
    is_kept, is_unavailable = outcomes.probabilities > 0, np.zeros(len(indptr) - 1, bool)
    is_marked = outcomes.rewards == objective.unavailable_value
    if row_names.n_actions is not None and is_marked.any():
        is_unavailable = np.logical_and.reduceat(is_marked, indptr[:-1])
        is_kept &= ~is_unavailable[outcomes.rows]
    if not is_kept.all():
        outcomes, indptr = outcomes.select(is_kept), _count_before(is_kept, indptr)
        destinations = None if destinations is None else destinations[is_kept]
    outcomes.check_rewards(row_names, objective.noun)
    return _SortedOutcomes(outcomes, indptr, destinations), is_unavailable


def _build_rows(
    listed: _SortedOutcomes,
    is_unavailable: np.ndarray,
    row_names: Names,
    options: RowSumOptions,
    dtype: type,
) -> RowInputs:
    """Rows that sum to 1 with their exits. The outcomes are kept where a reward is random."""
    outcomes, indptr, destinations = listed
    n_states, n_rows = row_names.n_states, len(indptr) - 1
    if destinations is None:
        matrix = _sum_entries(listed, outcomes.next_states, None, n_states)
        exits, terminating = np.zeros(n_rows), None
    else:
        is_move = outcomes.next_states < n_states
        matrix = _sum_entries(listed, outcomes.next_states, is_move, n_states)
        terminating = _sum_entries(listed, destinations, destinations >= 0, n_states)
        ending = np.flatnonzero(~is_move)
        exits = 1.0 * np.bincount(outcomes.rows[ending], outcomes.probabilities[ending], n_rows)

    # In `matrix`, duplicates are added up, which would hide their rounding.
    data: np.ndarray = outcomes.probabilities.astype(dtype, copy=False)
    entries = sp.csr_array((data, outcomes.next_states, indptr), shape=(n_rows, n_states + 1))
    missing, ignored_deficit = np.zeros(n_rows), 0.0
    if options.missing_ends_episode and n_rows:
        missing = validate_transitions(entries, row_names, options).exit_probability
        exits += missing
    elif not _has_full_rows(
        totals := sum_rows(matrix.data, matrix.indptr) + exits + is_unavailable
    ):
        ignored_deficit = check_row_sums(totals, entries, 0.0, row_names, options)
        outcomes = replace(outcomes, probabilities=outcomes.probabilities / totals[outcomes.rows])
        for part in (matrix,) if terminating is None else (matrix, terminating):
            part.data /= np.repeat(totals, np.diff(part.indptr))
        exits /= totals

    means, random_outcomes = _compute_mean_rewards(outcomes, indptr, missing, n_states)
    return RowInputs(matrix, Objective(means), exits, terminating, random_outcomes, ignored_deficit)


def _compute_mean_rewards(
    outcomes: Outcomes, indptr: np.ndarray, missing: np.ndarray, n_states: int
) -> tuple[np.ndarray, Outcomes | None]:
    """Each row's mean reward, and all outcomes if any reward is random. `missing` earns 0."""
    rewards, rows = outcomes.rewards, outcomes.rows
    is_random = ((rewards[1:] != rewards[:-1]) & (rows[1:] == rows[:-1])).any()
    if is_random or (missing.any() and rewards[missing[rows] > 0].any()):
        means = sum_rows(outcomes.probabilities * rewards, indptr)
        if missing.any():
            return means, outcomes.add_exits(missing, n_states)
        # These two may still be the caller's arrays.
        return means, replace(
            outcomes, probabilities=outcomes.probabilities.copy(), rewards=rewards.copy()
        )
    means = np.zeros(len(missing))
    means[rows] = rewards
    return means, None


def _sum_entries(
    listed: _SortedOutcomes, columns: np.ndarray, is_kept: np.ndarray | None, n_states: int
) -> sp.csr_array:
    """A new matrix with the total probability of the kept outcomes, by row and column."""
    probabilities, indptr = listed.outcomes.probabilities, listed.indptr
    if is_kept is None:
        arrays = probabilities.copy(), columns.copy(), indptr.copy()
    else:
        arrays = probabilities[is_kept], columns[is_kept], _count_before(is_kept, indptr)
    matrix = sp.csr_array(arrays, shape=(len(indptr) - 1, n_states))
    matrix.sum_duplicates()
    return matrix


def _count_before(mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(mask) + 1, np.int32)
    np.cumsum(mask, out=counts[1:])
    return counts[positions]


def _has_full_rows(totals: np.ndarray) -> bool:
    return max(totals.max(initial=1) - 1, 1 - totals.min(initial=1)) <= 16 * EPSILON
