"""Q-values, and the greedy policy, which at gamma 1 must also terminate."""

from typing import TYPE_CHECKING

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.pairs import Pairs

if TYPE_CHECKING:
    from sparse_bellman.models.mdp import MDP

# Relative tolerances for ties, from rounding up to twice the default rtol. A state uses the
# smallest one that lets it terminate.
_TIE_TOLERANCES = (1e-15, 1e-12, 2e-8)
# The errors of computed values may exceed their Bellman residual by about the horizon.
_ERROR_PER_RESIDUAL = 1000


def compute_q_values(mdp: MDP, values: np.ndarray) -> np.ndarray:
    """Q = r + gamma P v, of shape (L,). Costs are negated in `values` and in the result."""
    if mdp.gamma == 0:
        return mdp.pairs.rewards.copy()
    q_values = mdp.pairs.transitions @ (mdp.gamma * values)
    q_values += mdp.pairs.rewards
    if np.isnan(q_values).any():
        raise ModelError(
            f"the Q-value of {mdp.describe_pair(int(np.argmax(np.isnan(q_values))))} is "
            "undefined: the values of its next states include NaN or both infinities"
        )
    return q_values


def select_greedy_pairs(mdp: MDP, values: np.ndarray, error_bound: float) -> np.ndarray:
    """A pair per state. `error_bound` widens the ties among which termination decides."""
    pairs, q_values = mdp.pairs, compute_q_values(mdp, values)
    if len(pairs) == mdp.names.n_rows:
        rows = pairs.state_indptr[:-1] + q_values.reshape(mdp.n_states, -1).argmax(axis=1)
    else:
        maxima = pairs.repeat_by_state(pairs.reduce_by_state(np.maximum, q_values))
        candidates = np.flatnonzero(q_values == maxima)
        rows = candidates[np.diff(pairs.states[candidates], prepend=-1) > 0]
    if mdp.gamma < 1:
        return rows
    best = q_values[rows]
    is_finite = np.isfinite(values) & np.isfinite(best)
    magnitudes = np.abs(np.where(is_finite, values, 0.0))
    residual = np.abs(best[is_finite] - values[is_finite]).max(initial=0.0)
    noise = min(_ERROR_PER_RESIDUAL * residual, _TIE_TOLERANCES[-1] * magnitudes.max())
    # The size of the terms of the best Q-value, which may cancel.
    scale = np.abs(pairs.rewards[rows]) + (pairs.transitions @ magnitudes)[rows]
    margins = [tolerance * scale for tolerance in _TIE_TOLERANCES]
    margins.append(margins[-1] + max(noise, 2 * error_bound))
    ties = [q_values >= pairs.repeat_by_state(best - margin) for margin in margins]
    return _select_terminating_rows(pairs, rows, ties, magnitudes <= margins[-1])


def _select_terminating_rows(
    pairs: Pairs, rows: np.ndarray, ties: list[np.ndarray], has_zero_value: np.ndarray
) -> np.ndarray:
    """Replace the rows of a policy where it does not terminate and one among the `ties` does.

    Failing that, a state heads for a cycle without rewards among states of value 0, such as a goal
    with a self-loop, which attains its value too.
    """
    from sparse_bellman.graph.state_action import StateActionGraph

    graph = StateActionGraph(pairs.transitions, pairs.state_indptr)
    exits = pairs.exit_probability > 0
    is_idle = ~exits & (pairs.rewards == 0) & has_zero_value[graph.row_states]
    is_chosen = np.zeros(len(exits), bool)
    is_chosen[rows] = True
    is_decided = np.zeros(len(rows), bool)
    for accepts_idle_cycles in (False, True):
        previous = np.empty(0, bool)
        for tied in (is_chosen, *ties):
            if is_decided.all() or np.array_equal(tied, previous):
                continue
            previous = tied
            allowed = tied & ~is_decided[graph.row_states]
            goal_rows = allowed & exits
            if accepts_idle_cycles:
                goal_rows |= graph.find_end_components(allowed & is_idle).rows
            allowed[rows[is_decided]] = goal_rows[rows[is_decided]] = True
            policy = graph.compute_almost_sure_policy(goal_rows, allowed)
            is_decided = policy >= 0
            rows = np.where(is_decided, policy, rows)
    return rows
