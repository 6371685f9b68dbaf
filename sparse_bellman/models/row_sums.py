"""Decide whether a row that does not sum to 1 may be rescaled, or must be refused.

An excess can only be an error of rounding. A deficit can also be a probability of termination,
which changes the values by deficit * gamma / (1 - gamma), and without limit at gamma 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError, RowSumError
from sparse_bellman.models.names import Names

# No larger difference from 1 counts as rounding. Three times 0.33333 is just inside.
FULL_ROW_TOLERANCE = 1.000001e-5
# The error of a probability computed in float64 (by special functions, say), and of a whole row.
FLOAT64_ENTRY_ERROR, _FLOAT64_ROW_ERROR = 1e-13, 1e-10
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_NEGLIGIBLE_EFFECT = 1e-8  # The default rtol.
# A deficit above this fraction of the row's less probable entries competes with them.
_MAX_COMPETING_FRACTION = 1e-3
_NEGATIVE_POWERS = 10.0 ** -np.arange(300)
_BOTH_OPTIONS = (
    "pass missing_ends_episode=True if the rest ends the episode, or normalize_rows=True to "
    "divide each row by its sum"
)


@dataclass(frozen=True)
class RowSumOptions:
    """A constructor's arguments that say how to read row sums."""

    missing_ends_episode: bool = False
    normalize_rows: bool = False
    gamma: float | None = None

    def __post_init__(self) -> None:
        if self.missing_ends_episode and self.normalize_rows:
            raise ModelError(
                "missing_ends_episode=True and normalize_rows=True read a row sum below 1 in "
                "opposite ways; pass one of them"
            )


def remove_negative_rounding(probabilities: np.ndarray, given_dtype: Any) -> np.ndarray:
    """Replace negative rounding errors, such as 1 - 0.8 - 0.2, by 0. The input is not written."""
    if probabilities.min(initial=0.0) >= 0:
        return probabilities
    tolerance = 4 * _FLOAT32_EPSILON if given_dtype == np.float32 else 1e-14
    return np.where((probabilities < 0) & (probabilities >= -tolerance), 0.0, probabilities)


def check_row_sums(
    totals: np.ndarray, entries: Any, exits: Any, names: Names, options: RowSumOptions
) -> float:
    """Refuse the row sums that may not be rescaled to 1.

    Args:
        totals: The sum of each row and its exit probability.
        entries: The matrix as the user gave it, with its dtype and its duplicate entries.
        exits: The exit probability of each row, or 0.

    Returns:
        The largest deficit that was accepted only because `options.gamma` makes it negligible.
    """
    deficits = 1 - totals
    if options.normalize_rows:
        is_refused = ~((totals > 0) & (totals < np.inf))
    else:
        is_refused = np.abs(deficits) > FULL_ROW_TOLERANCE
    if is_refused.any():
        raise _create_error(int(np.argmax(is_refused)), totals, entries, names, options)
    if options.normalize_rows or deficits.max() <= FLOAT64_ENTRY_ERROR:
        return 0.0
    rows, is_competing = _find_unexplained_rows(deficits, entries, exits)
    is_refused = is_competing | (deficits[rows] > _compute_negligible_deficit(options.gamma))
    if is_refused.any():
        raise _create_error(rows[np.argmax(is_refused)], totals, entries, names, options)
    return float(deficits[rows].max(initial=0.0))


def check_ignored_deficit(deficit: float, gamma: float) -> None:
    """Refuse a new gamma at which a deficit that `check_row_sums` accepted is not negligible."""
    if deficit > _compute_negligible_deficit(gamma):
        raise ModelError(
            f"a row of the model summed to 1 - {deficit:.3g}, which matters at gamma={gamma}; "
            f"build the model again, and {_BOTH_OPTIONS}"
        )


def _compute_negligible_deficit(gamma: float | None) -> float:
    return 0.0 if gamma is None else _NEGLIGIBLE_EFFECT * (1 - gamma) / max(gamma, 0.5)


def _list_entries(matrix: Any) -> sp.coo_array:
    return sp.coo_array(matrix if sp.issparse(matrix) else np.asarray(matrix, float))


def _find_unexplained_rows(
    deficits: np.ndarray, entries: Any, exits: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose deficit is not rounding, and whether it competes with a rare transition."""
    is_float32 = entries.dtype == np.float32
    if is_float32 and deficits.max() <= 1.5 * _FLOAT32_EPSILON:
        return np.empty(0, int), np.empty(0, bool)
    listed = _list_entries(entries)
    exit_rows = np.flatnonzero(exits)
    rows = np.append(listed.row, exit_rows)
    values = np.append(listed.data, np.broadcast_to(exits, deficits.shape)[exit_rows])
    kept = np.flatnonzero((deficits > FLOAT64_ENTRY_ERROR)[rows] & (values > 1e-290))
    kept = kept[np.argsort(rows[kept], kind="stable")]
    starts = np.flatnonzero(np.diff(rows[kept], prepend=-1))
    rows, values = rows[kept[starts]], values[kept].astype(float)
    deficits, lengths = deficits[rows], np.diff(starts, append=len(values))

    minor_mass = np.add.reduceat(values, starts) - np.maximum.reduceat(values, starts)
    is_competing = (lengths > 1) & (deficits > _MAX_COMPETING_FRACTION * minor_mass)
    rounding = np.minimum(lengths * FLOAT64_ENTRY_ERROR, _FLOAT64_ROW_ERROR)
    float32_rounding = (lengths + 2) * (_FLOAT32_EPSILON / 2)
    if is_float32:
        rounding = float32_rounding
    elif (deficits > rounding).any():
        by_digits, by_decimals, were_float32 = _bound_printing_errors(values, starts, lengths)
        # An error of exactly half a unit in every entry is no plausible rounding.
        rounding += 0.999 * np.where(is_competing, by_digits, np.maximum(by_digits, by_decimals))
        rounding += float32_rounding * (were_float32 & (lengths > 1))
    is_unexplained = deficits > rounding
    return rows[is_unexplained], is_competing[is_unexplained]


def _bound_printing_errors(
    values: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Bound each row's error if it was printed with fixed significant digits, or fixed decimals.

    The third result says whether the values are float32 numbers, as far as their digits show.
    """
    magnitudes = _NEGATIVE_POWERS[np.ceil(-np.log10(values)).astype(int)]
    mantissas = np.rint(values / magnitudes * 1e13).astype(np.int64)
    digits = np.full(len(values), 14, np.int8)
    for count in (8, 4, 2, 1):  # Count the trailing zeros by bisection.
        quotients = mantissas // 10**count
        is_divisible = quotients * 10**count == mantissas
        np.copyto(mantissas, quotients, where=is_divisible)
        digits -= np.int8(count) * is_divisible
    half_units = 5 * magnitudes * _NEGATIVE_POWERS[digits]
    row_units = _NEGATIVE_POWERS[np.maximum.reduceat(digits, starts)]
    by_digits = 5 * np.add.reduceat(magnitudes, starts) * row_units
    by_decimals = lengths * np.minimum.reduceat(half_units, starts)
    # Any number of up to 7 digits passes for a float32, so it is no evidence.
    were_float32 = (
        digits.max() > 7 and (abs(values - values.astype(np.float32)) <= half_units).all()
    )
    return by_digits, by_decimals, bool(were_float32)


def _create_error(
    row: int, totals: np.ndarray, entries: Any, names: Names, options: RowSumOptions
) -> ModelError:
    total = totals[row]
    if total == 0 or not np.isfinite(total):
        advice = "make them sum to 1"
    elif abs(total - 1) > FULL_ROW_TOLERANCE and _is_transposed(entries, names):
        advice = (
            "the columns sum to 1, so the matrix looks transposed: entry [i, j] must be the "
            "probability of moving from state i to state j"
        )
    elif total < 1:
        advice = _BOTH_OPTIONS
    else:
        advice = "make them sum to 1, or pass normalize_rows=True to divide each row by its sum"
    digits = 10 if abs(total - 1) > 1e-9 else 15
    message = f"the probabilities of {names.describe_row(row)} sum to {total:.{digits}g}; {advice}"
    return RowSumError(message, int(names.get_model_rows(row)))


def _is_transposed(entries: Any, names: Names) -> bool:
    """Whether, for each action, every column that has entries sums to 1."""
    listed = _list_entries(entries)
    n_actions = names.n_actions or 1
    actions = names.get_model_rows(listed.row) % n_actions
    columns = np.unique(listed.col * np.int64(n_actions) + actions, return_inverse=True)[1]
    sums = np.bincount(columns, listed.data)
    return bool(sums.any() and (np.abs(sums[sums != 0] - 1) <= FULL_ROW_TOLERANCE).all())
