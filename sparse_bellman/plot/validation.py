"""Validate the values and the policy of a heat map."""

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_floats
from sparse_bellman.models.names import validate_indices


def validate_values(values: ArrayLike, n_states: int) -> np.ndarray:
    numbers = as_floats(values, "values", copy=False)
    if numbers.shape != (n_states,) or np.isnan(numbers).any():
        raise ModelError(
            f"values must be one number, not NaN, for each of the {n_states} states; "
            f"it has shape {numbers.shape}"
        )
    return numbers


def validate_actions(policy: ArrayLike, n_states: int, n_actions: int) -> np.ndarray:
    actions = np.asarray(policy)
    if actions.shape != (n_states,):
        raise ModelError(
            f"the policy has shape {actions.shape}; give one action for each of the "
            f"{n_states} states, or -1 where it is not determined"
        )
    validate_indices(np.where(actions == -1, False, actions), n_actions, "the policy")
    return actions
