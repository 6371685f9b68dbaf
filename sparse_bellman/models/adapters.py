"""MDPs from the arrays of QuantEcon and pymdptoolbox, neither of which is imported here."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import align_states, is_labelled
from sparse_bellman.models.arrays import as_floats
from sparse_bellman.models.layouts import join_actions, read_actions
from sparse_bellman.models.names import Names

if TYPE_CHECKING:
    from sparse_bellman.models.mdp_constructors import MDPConstructors


def from_quantecon[M: MDPConstructors](cls: type[M], problem: Any, normalize_rows: bool) -> M:
    """Read a DiscreteDP: R (S, A) and Q (S, A, S), or both with a row per state-action pair."""
    if not all(hasattr(problem, name) for name in ("R", "Q", "beta", "s_indices", "a_indices")):
        raise ModelError(f"give a quantecon.markov.DiscreteDP, not {type(problem).__name__}")
    arguments = problem.Q, problem.R, problem.beta
    if problem.s_indices is None:
        return cls.from_dense(*arguments, axes="state,action,next", normalize_rows=normalize_rows)
    pairs = problem.s_indices, problem.a_indices
    return cls.from_pairs(*pairs, *arguments, normalize_rows=normalize_rows)


def from_mdptoolbox[M: MDPConstructors](
    cls: type[M], transitions: Any, rewards: Any, gamma: float, normalize_rows: bool
) -> M:
    """Read one (S, S) matrix per action, with rewards in any of pymdptoolbox's layouts."""
    matrix, names = read_actions(transitions, rewards, None, None)
    transition_rewards = None
    if sp.issparse(rewards):
        rewards = as_floats(rewards, "rewards")
    elif np.iterable(rewards) and not is_labelled(rewards):
        item_ndim = np.ndim(next(iter(rewards), 0))
        if item_ndim == 2:
            rewards, transition_rewards = None, join_actions(rewards, names, "rewards")
        elif item_ndim == 1 and getattr(rewards, "ndim", 1) == 1:
            rewards = _convert_reward_vectors(list(rewards), names)
    return cls(
        matrix,
        rewards,
        gamma,
        transition_rewards=transition_rewards,
        normalize_rows=normalize_rows,
        state_names=names.states,
        action_names=names.actions,
    )


def _convert_reward_vectors(vectors: list[Any], names: Names) -> np.ndarray:
    """An (S, A) table from one vector per action, or from the nested rows of such a table."""
    if len(vectors) != names.n_actions:
        return as_floats(align_states(vectors, names, "rewards"), "rewards")
    table = as_floats([align_states(vector, names, "rewards") for vector in vectors], "rewards")
    is_nested_list = isinstance(vectors[0], list | tuple)
    if is_nested_list and names.n_states == names.n_actions and not np.array_equal(table, table.T):
        raise ModelError(
            "rewards is a nested list, and there are as many states as actions; give an (S, A) "
            "NumPy array, or a tuple with one NumPy vector per action"
        )
    return table.T
