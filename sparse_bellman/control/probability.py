"""Probabilities of reaching a set of states, with a componentwise relative error bound.

The graph gives the probabilities 0 and 1. In an MDP, each other optimum lies between the
probability of a policy and a verified bound on all policies.
"""

import math
from dataclasses import replace

import numpy as np

from sparse_bellman.control.absorption import (
    restrict_to_uncertain_states,
    solve_success_probabilities,
)
from sparse_bellman.control.decomposition import try_decomposition
from sparse_bellman.control.limits import create_unbounded_solution, limit_graph_analysis
from sparse_bellman.control.quotient import EndComponentQuotient, find_zero_reward_components
from sparse_bellman.control.rational import refine_exactly
from sparse_bellman.control.relative_solver import generate_candidates
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.deadline import DeadlineError
from sparse_bellman.graph.optimal_prob01 import compute_max_prob01, compute_min_prob01
from sparse_bellman.linalg.error_bounds import MIN_RELATIVE_VALUE
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

_STAGE = StageDescription(
    "policy iteration with sweeps",
    "probabilities need a relative bound: componentwise evaluation and a verified supersolution",
)


def solve_optimal_probabilities(
    pairs: Pairs,
    targets: np.ndarray,
    avoided_states: np.ndarray | None,
    minimize: bool,
    options: SolverOptions,
) -> ControlSolution:
    """Return Pmax or Pmin of reaching `targets` first. The tolerance must have atol=0."""
    model = StateActionModel.from_pairs(pairs, np.zeros(len(pairs)), 1.0)
    model = model.with_terminal_states(
        targets if avoided_states is None else targets | avoided_states
    )
    try:
        return _solve_model(model, targets, minimize, options)
    except DeadlineError:
        return create_unbounded_solution(model)


def _solve_model(
    model: StateActionModel, targets: np.ndarray, minimize: bool, options: SolverOptions
) -> ControlSolution:
    compute_prob01 = compute_min_prob01 if minimize else compute_max_prob01
    with limit_graph_analysis(options.monitor):
        prob01, policy = compute_prob01(
            model.graph, targets, model.available, model.exit_probability > 0
        )
    probabilities, is_uncertain = prob01.is_one.astype(float), ~(prob01.is_zero | prob01.is_one)
    if not is_uncertain.any():
        options.monitor.record_checkpoint(0.0, options.tolerance.rtol)
        return ControlSolution(probabilities, 0.0, 1.0, policy=policy)
    row_counts = np.diff(model.state_indptr)
    rows = np.flatnonzero(model.graph.find_rows_of(is_uncertain)).astype(np.int32)
    matrix, exit_probability = restrict_to_uncertain_states(
        model.matrix, model.exit_probability, rows, prob01
    )
    rewards = np.append(np.zeros(len(rows) + 1), -1.0 if minimize else 1.0)
    state_indptr = np.cumsum(np.r_[0, row_counts[is_uncertain], 1, 1], dtype=np.int32)
    uncertain_model = StateActionModel(matrix, exit_probability, rewards, 1.0, state_indptr)
    solution = _solve_uncertain_states(uncertain_model, minimize, options)
    probabilities[is_uncertain] = np.abs(solution.values[:-2]).clip(max=1.0)
    policy[is_uncertain] = rows[solution.policy[:-2]]
    return replace(solution, values=probabilities, policy=policy)


def _solve_uncertain_states(
    model: StateActionModel, minimize: bool, options: SolverOptions
) -> ControlSolution:
    """The last state is success, with a reward of 1 to maximize or of -1 to minimize."""
    if (solution := try_decomposition(model, options, is_relative=True)) is not None:
        return solution
    # For Pmin, the states of an end component have probability 0, and are not in the model.
    can_loop = np.zeros_like(model.available) if minimize else model.available
    with limit_graph_analysis(options.monitor):
        components = find_zero_reward_components(model, can_loop)
    quotient = EndComponentQuotient(model, model.available, components)
    if components.rows.any():
        solution = try_decomposition(quotient.model, options, is_relative=True)
    if solution is not None:
        solution = solution.with_values(quotient.expand_values(solution.values))
    else:
        solution = _run_policy_iteration(model, quotient, options)
    return replace(solution, policy=quotient.expand_policy(solution.policy))


def _run_policy_iteration(
    model: StateActionModel, quotient: EndComponentQuotient, options: SolverOptions
) -> ControlSolution:
    """Return values for the states of `model`, and a policy for those of its `quotient`."""
    _, tolerance, monitor = options
    evaluation_options = options._replace(tolerance=tolerance.scale_by(1 / 8))
    best = None
    for policy, estimate, upper_bounds in generate_candidates(
        quotient.model, _compute_initial_policy(quotient.model), options
    ):
        # The evaluation uses the model's own entries, so that its bound needs no rounding term.
        transitions = model.select_policy_transitions(quotient.expand_policy(policy))
        with monitor.skip_checkpoints():
            evaluation = solve_success_probabilities(
                *transitions, evaluation_options, np.abs(quotient.expand_values(estimate))
            )
        values = model.rewards[-1] * evaluation.values
        bound = _bound_relative_error(
            values, evaluation.error_bound, quotient.expand_values(upper_bounds)
        )
        if best is None or bound <= best.error_bound:
            best = ControlSolution(
                values, bound, 1.0, evaluation.max_residual, (_STAGE,), policy=policy
            )
        monitor.record_checkpoint(best.error_bound, tolerance.rtol)
        if best.is_within(tolerance) or monitor.is_limit_reached:
            break
    assert best is not None
    if (exact := refine_exactly(quotient.model, best, options, is_relative=True)) is not best:
        best = exact.with_values(quotient.expand_values(exact.values))
    return best


def _compute_initial_policy(model: StateActionModel) -> np.ndarray:
    """Return the attractor of success, or of failure if success has a negative reward."""
    goal_rows = (model.exit_probability > 0) & (model.rewards == model.max_reward)
    attractor = model.graph.compute_attractor_policy(goal_rows, model.available)
    return np.where(attractor >= 0, attractor, model.state_indptr[:-1])


def _bound_relative_error(
    values: np.ndarray, evaluation_error: float, upper_bounds: np.ndarray
) -> float:
    """Bound the relative error of both `values` and the policy's exact values."""
    if not (evaluation_error < 1 and upper_bounds.max() < math.inf):
        return math.inf
    # Where both ends are below MIN_RELATIVE_VALUE, the bound does not apply.
    is_covered = np.maximum(np.abs(values), np.abs(upper_bounds)) > MIN_RELATIVE_VALUE / 2
    lower_probabilities = np.maximum(values, -upper_bounds).clip(min=MIN_RELATIVE_VALUE / 2)
    gap = ((upper_bounds - values) / lower_probabilities).max(where=is_covered, initial=0.0)
    return SAFETY_FACTOR * float(gap + evaluation_error + EPSILON) / (1 - evaluation_error)
