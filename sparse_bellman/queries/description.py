"""The size and structure of a model."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.graph.components import find_strong_components
from sparse_bellman.graph.csr import merge_row_groups
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel


def get_discrete_model(model: RewardProcess | MDP) -> RewardProcess | MDP:
    """A discrete-time model with the same state-action pairs."""
    return model.jump_model if isinstance(model, ContinuousModel) else model


def count_transitions(model: RewardProcess | MDP) -> int:
    return int((model.rates if isinstance(model, ContinuousModel) else model.pairs.transitions).nnz)


def describe_structure(model: RewardProcess | MDP) -> dict[str, Any]:
    """Components are strongly connected, under any actions. A closed one is never left."""
    pairs = get_discrete_model(model).pairs
    matrix = model.rates if isinstance(model, ContinuousModel) else pairs.transitions
    # Merging the actions copies the matrix, so leave out its probabilities.
    pattern = np.broadcast_to(True, matrix.nnz), matrix.indices, matrix.indptr
    graph = merge_row_groups(sp.csr_array(pattern, matrix.shape), pairs.state_indptr)
    can_exit = pairs.reduce_by_state(np.logical_or, pairs.exit_probability > 0)
    component, is_open = find_strong_components(graph, can_exit)

    arrays = [matrix.data, matrix.indices, matrix.indptr, pairs.exit_probability]
    low = high = None
    if model.has_rewards:
        rewards = model.reward_rates if isinstance(model, ContinuousModel) else pairs.rewards
        arrays.append(rewards)
        low, high = float(rewards.min()), float(rewards.max())
        if model.has_costs:
            low, high = 0 - high, 0 - low
    quantity = "cost" if model.has_costs else "reward"
    return {
        "kind": "MDP" if isinstance(model, MDP) else "reward process",
        "units": "time" if model.is_continuous else None,
        "states": model.n_states,
        "actions": model.names.n_actions,
        "state_action_pairs": len(pairs) if isinstance(model, MDP) else None,
        "transitions": count_transitions(model),
        "terminal_states": int(model.terminal.sum()),
        "components": len(is_open),
        "largest_component": int(np.bincount(component).max()),
        "closed_components": int((~is_open).sum()),
        f"min_{quantity}": low,
        f"max_{quantity}": high,
        "memory_bytes": sum(array.nbytes for array in arrays),
        "labels": {name: int(mask.sum()) for name, mask in model.labels.items()},
        "variables": {
            name: [int(column.min()), int(column.max())]
            for name, column in model.state_variables.items()
        },
    }
