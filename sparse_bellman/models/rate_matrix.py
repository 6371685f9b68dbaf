"""Validate a matrix of rates or a generator, and scale rates to probabilities without rounding."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.backends.cpu.row_sums import subtract_row_sums
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_csr
from sparse_bellman.models.assembly import RowInputs, check_one_column
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import apply_sign
from sparse_bellman.models.outcomes import Outcomes, extract_entries
from sparse_bellman.models.pairs import PairIndex, Pairs
from sparse_bellman.models.selection import RowSelection

MAX_RATE = 1e100
# With a smaller ratio to the largest rate, or to 1, a probability could underflow.
_MIN_RATE_RATIO = 1e-290
# A larger difference, for each entry, between a diagonal and its row could be a rate of its own.
_GENERATOR_TOLERANCE = 1e-13
_MAX_JUMP_PROBABILITY = 0.875


def assemble_rate_pairs(inputs: RowInputs, selection: RowSelection, names: Names) -> Pairs:
    """Pairs whose `transitions` are the rates to other states, with rewards per unit of time."""
    index, objective = selection.index, inputs.objective
    row_names = index.select_names(names)
    matrix = as_csr(selection.take_matrix(inputs.transitions), row_names, copy=True)
    matrix.sum_duplicates()
    rows = get_entry_rows(matrix)
    is_diagonal = matrix.indices == index.states[rows]
    _remove_generator_diagonal(matrix, rows, is_diagonal, inputs.transitions.dtype, row_names)
    values = objective.values
    if not objective.is_missing:
        values = selection.take_values(values, 0.0)
    if objective.transition_values is not None:
        check_one_column(values)
        extra = extract_entries(selection.take_matrix(objective.transition_values), matrix)
        jumps = Outcomes(rows, matrix.indices, matrix.data, extra).select(matrix.data > 0)
        jumps.check_rewards(row_names, objective.noun)
        sums = np.bincount(jumps.rows, jumps.probabilities * jumps.rewards, len(index))
        values = values + sums.reshape(values.shape)
    matrix.data[is_diagonal] = 0
    matrix.eliminate_zeros()
    rewards = apply_sign(values, objective.has_costs)
    return Pairs(index.state_indptr, index.actions, matrix, np.zeros(len(index)), rewards)


def convert_to_steps(pairs: Pairs, discount_rate: float) -> tuple[Pairs, np.ndarray]:
    """The pairs of a discrete model with the same values at gamma 1, and each row's step rate.

    Each row is uniformized at a power of 2, so only its self-loop is rounded. Discounting becomes
    the probability of ending the episode.
    """
    rates, rewards = pairs.transitions, pairs.stored_rewards
    totals = rates.sum(axis=1) + discount_rate
    step_rates = np.ldexp(1.0, np.frexp(totals / _MAX_JUMP_PROBABILITY)[1])
    data = rates.data / np.repeat(step_rates, np.diff(rates.indptr))
    jumps = sp.csr_array((data, rates.indices, rates.indptr), shape=rates.shape)
    exits = discount_rate / step_rates
    matrix = jumps + _build_self_loops(subtract_row_sums(1.0, jumps, exits), pairs)
    if isinstance(rewards, np.ndarray):
        rewards = np.ascontiguousarray((rewards.T / step_rates).T)
    converted = replace(pairs, transitions=matrix, exit_probability=exits, stored_rewards=rewards)
    return converted, step_rates


def _build_self_loops(probabilities: np.ndarray, index: PairIndex) -> sp.csr_array:
    arrays = probabilities, index.states, np.arange(len(index) + 1, dtype=np.int32)
    return sp.csr_array(arrays, shape=(len(index), len(index.state_indptr) - 1))


def _remove_generator_diagonal(
    matrix: sp.csr_array, rows: np.ndarray, is_diagonal: np.ndarray, dtype: Any, names: Names
) -> None:
    """Check every entry, and overwrite the negative ones of the diagonal with 0."""
    rates = matrix.data
    is_total = is_diagonal & (rates < 0)
    stated_totals, rates[is_total] = -rates[is_total], 0.0
    smallest = _MIN_RATE_RATIO * rates.max(where=rates <= MAX_RATE, initial=1.0)
    if not (is_valid := (rates == 0) | ((rates >= smallest) & (rates <= MAX_RATE))).all():
        entry = np.argmin(is_valid)
        raise ModelError(
            f"{names.describe_row(rows[entry])} moves to "
            f"{names.describe_state(matrix.indices[entry])} at rate {rates[entry]}; use 0, or a "
            f"number from {smallest:.0e} to {MAX_RATE:.0e}"
        )
    rows = rows[is_total]
    totals, lengths = matrix.sum(axis=1)[rows], np.diff(matrix.indptr)[rows]
    tolerance = max(_GENERATOR_TOLERANCE, np.finfo(dtype).eps if dtype.kind == "f" else 0.0)
    if not (is_valid := abs(stated_totals - totals) <= tolerance * lengths * totals).all():
        first = np.argmin(is_valid)
        raise ModelError(
            f"the rates of {names.describe_row(rows[first])} sum to {totals[first]:.15g}, but its "
            f"diagonal entry is {-stated_totals[first]:.15g}; entry [i, j] must be the rate from "
            "state i to state j. Set the diagonal to 0 if it is only rounded, or lead the missing "
            "rate to an absorbing state"
        )
