"""The states of an MDP whose optimal probability of reaching a set is 0 or 1.

`targets` is a mask of states whose rows are empty. `allowed` and `can_exit` are masks of rows.
Baier and Katoen, Principles of Model Checking, section 10.6.1.
"""

import numpy as np

from sparse_bellman.graph.reachability import Prob01
from sparse_bellman.graph.state_action import StateActionGraph


def compute_max_prob01(
    graph: StateActionGraph, targets: np.ndarray, allowed: np.ndarray, can_exit: np.ndarray
) -> tuple[Prob01, np.ndarray]:
    """Return Prob0A and Prob1E, and a policy that attains the probabilities of 1."""
    is_zero = graph.compute_distances(targets, allowed) < 0
    goal_rows = allowed & graph.find_rows_of(targets)
    safe_rows = allowed & ~can_exit & ~graph.find_rows_of(is_zero)
    policy = graph.compute_almost_sure_policy(goal_rows, goal_rows | safe_rows)
    prob01 = Prob01(is_zero, policy >= 0)
    return prob01, np.where(policy >= 0, policy, graph.select_first_rows(allowed))


def compute_min_prob01(
    graph: StateActionGraph, targets: np.ndarray, allowed: np.ndarray, can_exit: np.ndarray
) -> tuple[Prob01, np.ndarray]:
    """Return Prob0E and Prob1A, and a policy whose probability is 0, or below 1, where any's is."""
    nontarget_rows = allowed & ~graph.find_rows_of(targets)
    avoiding_rows = graph.find_invariant_rows(nontarget_rows)
    is_zero = graph.find_states_with(avoiding_rows)
    failing_rows = avoiding_rows | (nontarget_rows & can_exit & ~graph.find_rows_of(is_zero))
    policy = graph.compute_attractor_policy(failing_rows, nontarget_rows)
    prob01 = Prob01(is_zero, policy < 0)
    return prob01, np.where(policy >= 0, policy, graph.select_first_rows(allowed))
