"""The textbook iterates v_k, from v_0 = 0."""

import numpy as np

from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess


def compute_trace(
    model: RewardProcess | MDP, count: int, minimize: bool, targets: np.ndarray | None
) -> np.ndarray:
    """v_0 to v_`count` as columns, where v_k+1 is the best r + gamma P v_k over a state's actions.

    The states of the mask `targets` keep the value 0.
    """
    pairs = model.pairs
    rewards = model.sign * pairs.rewards
    select_best = np.minimum if minimize else np.maximum
    iterates = np.zeros((count + 1, model.n_states))
    for step in range(count):
        q_values = rewards + model.gamma * (pairs.transitions @ iterates[step])
        iterates[step + 1] = pairs.reduce_by_state(select_best, q_values)
        if targets is not None:
            iterates[step + 1, targets] = 0
    return iterates.T
