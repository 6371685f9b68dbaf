"""At gamma 1, the values that the recurrent classes determine."""

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.graph.reachability import find_backward_reachable
from sparse_bellman.models.names import Names


def compute_divergent_values(
    transitions: sp.csr_array, classes: np.ndarray, rewards: np.ndarray, names: Names
) -> np.ndarray:
    """+inf or -inf where a closed class with nonzero rewards is reachable, and 0 elsewhere.

    `classes` labels the closed class of each state, or is -1.
    """
    is_recurrent = classes >= 0
    is_positive, is_negative = is_recurrent & (rewards > 0), is_recurrent & (rewards < 0)
    if len(mixed := np.intersect1d(classes[is_positive], classes[is_negative])):
        raise ModelError(
            f"at gamma 1 the value of {names.describe_states(np.isin(classes, mixed))} is "
            "undefined: "
            "they never terminate, and their rewards have both signs; use a gamma below 1"
        )
    is_positive = find_backward_reachable(transitions, is_positive)
    is_negative = find_backward_reachable(transitions, is_negative)
    if (is_undefined := is_positive & is_negative).any():
        raise ModelError(
            f"at gamma 1 the value of {names.describe_states(is_undefined)} is undefined: they can "
            "reach states of value +inf and of value -inf; use a gamma below 1"
        )
    return np.where(is_positive, np.inf, np.where(is_negative, -np.inf, 0.0))
