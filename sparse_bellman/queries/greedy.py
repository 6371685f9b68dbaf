"""The greedy action in each state, where values with a known error bound determine it."""

import numpy as np

from sparse_bellman.backends.cpu.threads import parallel_for, partition_rows
from sparse_bellman.queries.adapters import Lookahead, ModelAdapter

UNDETERMINED = -1

# Actions whose Q-values differ by less than their error count as tied if the expected next values
# vary by this many times that error. Otherwise the choice among them would follow rounding errors.
TIE_CONTRAST = 1000

_BLOCK_SIZE = 16_384  # States. A block fits in the cache, and no (S, A) array is allocated.


def compute_greedy_actions(
    adapter: ModelAdapter, gamma: float, values: np.ndarray, error_bound: float, minimize: bool
) -> np.ndarray:
    """An action per state, or UNDETERMINED."""
    actions = np.empty(len(values), np.min_scalar_type(-(adapter.names.n_actions or 1)))
    margin = 2 * gamma * error_bound  # Bounds the error of a difference of two Q-values.

    def fill_range(first: int, last: int) -> None:
        for start in range(first, last, _BLOCK_SIZE):
            for group in adapter.iterate_lookaheads(values, start, min(start + _BLOCK_SIZE, last)):
                best, is_determined = _select_actions(group, gamma, margin, minimize)
                if len(ambiguous := np.flatnonzero(~is_determined)):
                    is_identical = adapter.has_identical_actions(group.states[ambiguous])
                    best[ambiguous[~is_identical]] = UNDETERMINED
                actions[group.states] = best

    parallel_for(partition_rows(0, len(values), adapter.pair_count), fill_range)
    return actions


def _select_actions(
    group: Lookahead, gamma: float, margin: float, minimize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Per state, the first action within `margin` of the best, and whether it is determined."""
    # Infinite values give NaN. Comparisons with it fail, and fmax and fmin skip it.
    with np.errstate(invalid="ignore"):
        next_values = gamma * group.next_values
        q_values = (-1 if minimize else 1) * (group.rewards + next_values)
        is_candidate = q_values >= np.fmax.reduce(q_values) - margin
        contrast = np.fmax.reduce(next_values) - np.fmin.reduce(next_values)
        is_tie = contrast >= TIE_CONTRAST * margin
    candidate_counts = is_candidate.sum(axis=0, dtype=np.int32)
    best = is_candidate.argmax(axis=0)
    return group.actions[best, np.arange(len(best))], (candidate_counts == 1) | is_tie
