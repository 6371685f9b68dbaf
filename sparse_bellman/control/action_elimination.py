"""Temporary elimination of actions: a backup skips those that cannot have become the best.

Hastings and van Nunen, The action elimination algorithm for Markov decision processes, 1977.
"""

import numpy as np

from sparse_bellman.backends.cpu.kernels import bellman
from sparse_bellman.control.state_action_model import BellmanResidual, StateActionModel
from sparse_bellman.linalg.residual import compute_max_norm


class ActionElimination:
    """Applies the Bellman operator, and keeps an upper bound on each Q-value between calls.

    When the values change by d, no Q-value rises by more than gamma * max(d). The sum of these
    increases is the drift, which includes the rounding errors of the Q-values and of the bounds.
    """

    def __init__(self, model: StateActionModel) -> None:
        self._model, self._values, self._scale = model, np.zeros(model.n_states), 0.0
        self._bounds = bellman.QValueBounds(model.rewards.copy(), 0.0)

    def apply_bellman_operator(
        self, values: np.ndarray, policy: np.ndarray, margin: float
    ) -> tuple[np.ndarray, BellmanResidual]:
        """Return the same as the model's method of this name."""
        model, (offsets, drift), scale = self._model, self._bounds, compute_max_norm(values)
        max_increase = float((values - self._values).max())
        drift += model.gamma * (max(max_increase, 0.0) if model.has_exits else max_increase)
        drift += 4 * model.bound_rounding_error(scale + self._scale + abs(drift))
        self._bounds = bellman.QValueBounds(offsets, drift)
        self._values, self._scale, out = values.copy(), scale, np.empty(model.n_states)
        maxima = model.run_kernel(
            bellman.apply_eliminating_backup,
            *(model.arrays, self._bounds, float(margin), values, out, policy),
        )
        return out, BellmanResidual.from_maxima(maxima)
