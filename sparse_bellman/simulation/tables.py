"""The tables from which actions and outcomes are sampled."""

import numpy as np

from sparse_bellman.backends.cpu.kernels.sampling import (
    Distributions,
    OutcomeTable,
    accumulate_rows,
)
from sparse_bellman.models.base import Model
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.models.rates import require_discrete_time


def build_distributions(indptr: np.ndarray, probabilities: np.ndarray) -> Distributions:
    """Rows of probabilities with positive sums. `probabilities` is overwritten."""
    accumulate_rows.select_implementation(len(probabilities))(indptr, probabilities)
    return Distributions(indptr.astype(np.int32), probabilities)


def build_outcome_table(model: Model) -> OutcomeTable:
    """The outcomes of each pair, with rewards or costs as the user gave them; 0 without either.

    A step into a terminal state without a reward ends the episode.
    """
    require_discrete_time(model, "a simulation")
    if not model.has_rewards:
        model = model.with_rewards(0.0)
    pairs, outcomes = model.pairs, model.list_pair_outcomes()
    order = np.argsort(outcomes.rows, kind="stable")
    indptr = np.append(0, np.bincount(outcomes.rows, minlength=len(pairs)).cumsum())
    next_states, rewards = outcomes.next_states[order].astype(np.int32), outcomes.rewards[order]
    is_exit = next_states == model.n_states
    # Entry S stands for the end of the episode.
    is_final = np.ones(model.n_states + 1, bool)
    is_final[:-1] = np.logical_and.reduceat(
        is_exit & (rewards == 0), indptr[pairs.state_indptr[:-1]]
    )
    if (entering := pairs.terminating_transitions) is not None:
        is_final[pairs.states[np.diff(entering.indptr) > 0]] = False
    is_terminated = is_final[next_states]
    next_states[is_exit] = _find_exit_states(pairs, outcomes.rows[order[is_exit]])
    distributions = build_distributions(indptr, outcomes.probabilities[order])
    return OutcomeTable(distributions, next_states, rewards, is_terminated)


def _find_exit_states(pairs: Pairs, indices: np.ndarray) -> np.ndarray | int:
    """The state in which each of these pairs ends the episode; -1 unless there is exactly one."""
    if (matrix := pairs.terminating_transitions) is None or matrix.nnz == 0:
        return -1
    entries = matrix.indptr[indices].clip(max=matrix.nnz - 1)
    is_single = np.diff(matrix.indptr)[indices] == 1
    is_certain = np.isclose(matrix.data[entries], pairs.exit_probability[indices], 1e-12, 0)
    return np.where(is_single & is_certain, matrix.indices[entries], -1)
