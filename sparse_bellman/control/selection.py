"""The variants of policy iteration, and the default among them."""

from dataclasses import replace

import numpy as np

from sparse_bellman.backends.cpu import jit
from sparse_bellman.control.policy_evaluation import SOLVE_OVERHEAD, count_sweeps
from sparse_bellman.control.policy_iteration import PolicyIterationOptions
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.linalg.selection.features import sample_matrix_features
from sparse_bellman.linalg.selection.rules import is_rapidly_mixing

NAMED_METHODS = {
    variant.name: variant
    for variant in (
        PolicyIterationOptions("value-iteration"),
        PolicyIterationOptions("policy-iteration", residual_reduction=0.0),
        PolicyIterationOptions("modified-policy-iteration", evaluation_sweeps=20),
    )
}
_SMALL_MODEL = PolicyIterationOptions(
    "policy-iteration", "the model is small: exact evaluation", residual_reduction=0.0
)
_RAPID_MIXING = PolicyIterationOptions(
    "inexact policy iteration",
    "the myopic policy's chain is rapidly mixing: inexact evaluation",
    residual_reduction=0.05,
    max_improvements=20,
)
_COSTLY_BACKUPS = replace(
    _RAPID_MIXING,
    reason="each state has many transitions: action elimination and inexact evaluation",
)
SLOW_MIXING = PolicyIterationOptions(
    "inexact policy iteration with sweeps",
    "the policies' chains are slowly mixing: Gauss-Seidel value iteration between inexact "
    "evaluations",
    gauss_seidel_sweeps=2,
    residual_reduction=0.05,
)
_UNBOUNDED_HORIZON = PolicyIterationOptions(
    "policy iteration with sweeps",
    "neither gamma nor step costs bound the horizon: Gauss-Seidel value iteration between exact "
    "evaluations",
    gauss_seidel_sweeps=6,
    residual_reduction=0.0,
)


def select_default_variant(
    model: StateActionModel, myopic_policy: np.ndarray, has_horizon_bound: bool
) -> PolicyIterationOptions:
    if model.size <= jit.INTERPRETED_ENTRIES:
        return _SMALL_MODEL
    if not has_horizon_bound:
        return _UNBOUNDED_HORIZON
    if model.has_costly_backups:
        return _COSTLY_BACKUPS
    features = sample_matrix_features(model.build_system(myopic_policy))
    if is_rapidly_mixing(features):
        return _RAPID_MIXING
    # More sweeps save evaluations, which matters where their overhead dominates.
    has_cheap_sweeps = count_sweeps(model, SOLVE_OVERHEAD) > 10
    return replace(SLOW_MIXING, gauss_seidel_sweeps=6) if has_cheap_sweeps else SLOW_MIXING


def count_initial_sweeps(model: StateActionModel, variant: PolicyIterationOptions) -> int:
    """Return the sweeps of value iteration that precede the first evaluation at gamma 1."""
    if variant is _SMALL_MODEL:
        return 0
    return count_sweeps(model, SOLVE_OVERHEAD) + (20 if variant is _RAPID_MIXING else 2)


def should_search_neighbors(model: StateActionModel, variant: PolicyIterationOptions) -> bool:
    """With this many actions, the evaluations that the search may waste cost about one backup."""
    return variant is _COSTLY_BACKUPS and len(model.rewards) >= 64 * model.n_states
