"""Backward induction over a fixed number of steps."""

from collections.abc import Callable, Iterable

import numpy as np

from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.rounding import SAFETY_FACTOR

_STAGE = StageDescription("backward induction", "the horizon is finite")

# Receives a step's index, its values, and its policy as rows of that step's model.
type StageCallback = Callable[[int, np.ndarray, np.ndarray], None]


def run_backward_induction(
    models: Iterable[StateActionModel],
    steps: int,
    final_values: np.ndarray,
    monitor: SolveMonitor,
    store_stage: StageCallback | None = None,
    covers_all_stages: bool = False,
) -> Solution:
    """The optimal values at step 0, with a bound that also covers the loss of the policies.

    `models` yields the model of each step, the last first. With `covers_all_stages`, the bound and
    the scale are the largest of any step.
    """
    values, previous_model, remaining = final_values, None, steps
    error, max_error, max_scale = 0.0, 0.0, 0.0
    for model in models:
        if monitor.is_limit_reached:
            break
        if model is not previous_model:
            previous_model, policy = model, model.state_indptr[:-1].copy()
        values, residual = model.apply_bellman_operator(values, policy)
        rounding_error = model.bound_rounding_error(residual.scale + residual.norm)
        error = SAFETY_FACTOR * (model.gamma * error + rounding_error)
        max_error, max_scale = max(max_error, error), max(max_scale, residual.scale)
        remaining -= 1
        monitor.add_iterations()
        if store_stage:
            store_stage(remaining, values, policy)
    scale = compute_max_norm(values)
    if not scale < np.inf:
        raise ModelError("the values are too large for float64; scale the rewards down")
    if covers_all_stages:
        scale, error = max(scale, max_scale), max_error
    return Solution(values, np.inf if remaining else 2 * error, scale, stages=(_STAGE,))
