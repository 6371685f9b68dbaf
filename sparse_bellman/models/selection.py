"""Select the rows of a constructor's arrays that become the model's state-action pairs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_csr, check_count, check_indptr
from sparse_bellman.models.names import Names
from sparse_bellman.models.objective import Objective
from sparse_bellman.models.outcomes import Outcomes, OutcomeSource
from sparse_bellman.models.pairs import PairIndex, build_full_index

NO_ROW = -1


@dataclass(frozen=True)
class RowSelection:
    """Pair i of `index` is row `sources[i]` of the input, which has `source_count` rows.

    `sources` is None where pair i is row i. NO_ROW is the one pair of a state without rows.
    """

    index: PairIndex
    source_count: int
    sources: np.ndarray | None = None

    def take_values(self, values: np.ndarray, default: float) -> np.ndarray:
        """An entry for each pair, from one for each input row."""
        if self.sources is None:
            return values
        taken = values[self.sources] if len(values) else np.empty(len(self.sources))
        taken[self.sources == NO_ROW] = default
        return taken

    def take_matrix(self, matrix: Any) -> Any:
        """A row for each pair. Duplicates and the dtype stay, since they decide what is rounding.

        The result shares the entries of a CSR matrix if only empty rows are added or removed.
        """
        if self.sources is None:
            return matrix
        shape = len(self.sources), matrix.shape[1]
        if sp.issparse(matrix) and matrix.format == "csc":
            matrix = as_csr(matrix, Names(matrix.shape[0]), False).astype(matrix.dtype, copy=False)
        if not sp.issparse(matrix) or matrix.format != "csr":
            entries = sp.coo_array(matrix if sp.issparse(matrix) else _widen_float16(matrix))
            rows = self._find_pairs(entries.row)
            kept = rows >= 0
            return sp.coo_array((entries.data[kept], (rows[kept], entries.col[kept])), shape)
        check_indptr(matrix)
        has_row = self.sources != NO_ROW
        rows = self.sources if has_row.all() else self.sources[has_row]
        indptr = np.zeros(len(self.sources) + 1, matrix.indptr.dtype)
        np.cumsum(self.take_values(np.diff(matrix.indptr), 0), out=indptr[1:])
        if indptr[-1] != matrix.nnz or (rows[1:] < rows[:-1]).any():
            matrix = matrix[rows]
        return sp.csr_array((matrix.data, matrix.indices, indptr), shape)

    def take_outcomes(self, source: Outcomes | Any) -> Outcomes:
        """The outcomes of the pairs, from those of the input rows, or a function for them."""
        outcomes = source() if callable(source) else source
        if self.sources is None:
            return outcomes
        rows = self._find_pairs(outcomes.rows)
        outcomes = replace(outcomes, rows=rows).select(rows >= 0)
        return outcomes.add_exits(1.0 * (self.sources == NO_ROW), len(self.index.state_indptr) - 1)

    def defer_outcomes(self, source: OutcomeSource) -> OutcomeSource:
        """Like `take_outcomes`, when they are first needed."""
        if source is None or self.sources is None:
            return source
        return partial(self.take_outcomes, source)

    def remove_pairs(self, is_kept: np.ndarray, names: Names, objective: Objective) -> RowSelection:
        """Keep the pairs of a mask, of which every state must have one."""
        kept = np.flatnonzero(is_kept)
        state_indptr = np.searchsorted(kept, self.index.state_indptr).astype(np.int32)
        if not (counts := np.diff(state_indptr)).all():
            raise ModelError(
                f"every action of {names.describe_state(int(np.argmin(counts)))} has "
                f"{objective.noun} {objective.unavailable_value:+} or is unavailable; leave one "
                "available (without transitions, if the state is terminal)"
            )
        index = PairIndex(state_indptr, self.index.actions[kept])
        return RowSelection(
            index, self.source_count, kept if self.sources is None else self.sources[kept]
        )

    def _find_pairs(self, rows: np.ndarray) -> np.ndarray:
        """The pair that each of these input rows becomes, or -1."""
        assert self.sources is not None
        pair_of_row = np.full(self.source_count + 1, -1, np.int32)  # NO_ROW writes the last entry.
        pair_of_row[self.sources] = np.arange(len(self.sources), dtype=np.int32)
        return pair_of_row[rows]


def select_all_rows(names: Names) -> RowSelection:
    """Row s * A + a is action a in state s."""
    return RowSelection(build_full_index(names.n_states, names.n_actions or 1), names.n_rows)


def select_listed_rows(states: np.ndarray, actions: np.ndarray, names: Names) -> RowSelection:
    """Row i is `actions[i]` in `states[i]`. An unlisted state gets action 0, and no row."""
    rows = states * np.int64(names.n_actions or 1) + actions
    sources = None
    if not (rows[1:] > rows[:-1]).all():
        rows, sources = sort_rows(rows)
        if (is_repeated := rows[1:] == rows[:-1]).any():
            description = names.describe_row(rows[np.argmax(is_repeated)])
            raise ModelError(f"{description} is listed twice; list it once")
        actions = actions[sources]
    counts, actions = np.bincount(states, minlength=names.n_states), actions.astype(np.int32)
    if not counts.all():
        positions = np.cumsum(counts)[counts == 0]
        sources = np.insert(np.arange(len(rows)) if sources is None else sources, positions, NO_ROW)
        actions, counts = np.insert(actions, positions, 0), np.maximum(counts, 1)
    check_count(len(actions), "state-action pairs")
    state_indptr = np.zeros(names.n_states + 1, np.int32)
    np.cumsum(counts, out=state_indptr[1:])
    return RowSelection(PairIndex(state_indptr, actions), len(rows), sources)


def sort_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nonnegative `rows` in ascending order, and the stable permutation that sorts them."""
    shift = len(rows).bit_length()
    if int(rows.max()).bit_length() + shift > 63:
        order = np.argsort(rows, kind="stable")
        return rows[order], order
    keys = np.left_shift(rows, shift, dtype=np.int64)
    keys |= np.arange(len(rows))
    keys.sort()  # Several times faster than a stable argsort.
    return keys >> shift, keys & ((1 << shift) - 1)


def _widen_float16(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype == np.float16 else np.asarray(array)
