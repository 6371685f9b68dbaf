"""Solve a problem at gamma 1: infinite optima from the graph, the others on a quotient."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparse_bellman.control.decomposition import try_decomposition
from sparse_bellman.control.limits import create_unbounded_solution, limit_graph_analysis
from sparse_bellman.control.policy_iteration import ImproperPolicyError, PolicyIterationOptions
from sparse_bellman.control.quotient import EndComponentQuotient, find_zero_reward_components
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.solver import OptimalControlSolver
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.deadline import DeadlineError
from sparse_bellman.models.names import Names


class _InfiniteOptima(NamedTuple):
    values: np.ndarray  # +inf or -inf, and 0 where the optimum is finite.
    policy: np.ndarray  # Attains the infinite values.
    finite_rows: np.ndarray  # A mask of the rows whose Q-value is finite.


def solve_undiscounted(
    model: StateActionModel,
    targets: np.ndarray | None,
    variant: PolicyIterationOptions | None,
    options: SolverOptions,
    names: Names,
    warm_start: np.ndarray | None = None,
) -> ControlSolution:
    """With `targets`, which must be terminal, only policies that almost surely reach one count."""
    graph, allowed, can_exit = model.graph, model.available, model.exit_probability > 0
    try:
        with limit_graph_analysis(options.monitor):
            if targets is not None:
                allowed = allowed & (~can_exit | graph.find_rows_of(targets))
                allowed = graph.find_almost_sure_rows(can_exit, allowed)
            components = find_zero_reward_components(model, allowed)
            final_rows = can_exit | components.rows if targets is None else None
            infinite = _find_infinite_optima(model, allowed, final_rows, names)
    except DeadlineError:
        return create_unbounded_solution(model)
    if not infinite.finite_rows.any():
        options.monitor.record_checkpoint(0.0, options.tolerance.get_target(0.0))
        return ControlSolution(infinite.values, 0.0, 0.0, policy=infinite.policy)
    quotient = EndComponentQuotient(
        model, infinite.finite_rows, components, allows_nontermination=targets is None
    )
    if warm_start is not None:
        indices = quotient.expand_values(np.arange(quotient.model.n_states), -1)
        given, warm_start = warm_start[indices >= 0], np.zeros(quotient.model.n_states)
        warm_start[indices[indices >= 0]] = given
    try:
        solution = solve_finite_optima(quotient.model, variant, options, warm_start)
    except ImproperPolicyError as error:
        is_recurrent = np.zeros(quotient.model.n_states)
        is_recurrent[quotient.model.row_states[error.rows]] = 1
        raise _create_undefined_error(quotient.expand_values(is_recurrent) > 0, names) from None
    policy = quotient.expand_policy(solution.policy)
    return replace(
        solution,
        values=quotient.expand_values(solution.values, infinite.values),
        policy=np.where(policy >= 0, policy, infinite.policy),
    )


def solve_finite_optima(
    model: StateActionModel,
    variant: PolicyIterationOptions | None,
    options: SolverOptions,
    warm_start: np.ndarray | None = None,
) -> ControlSolution:
    """Solve a model that meets the conditions of `OptimalControlSolver`."""
    if variant is None and (solution := try_decomposition(model, options)) is not None:
        return solution
    return OptimalControlSolver(model, variant, options, warm_start).solve()


def _find_infinite_optima(
    model: StateActionModel, allowed: np.ndarray, final_rows: np.ndarray | None, names: Names
) -> _InfiniteOptima:
    """`final_rows` exit or loop without reward; None if `allowed` is almost surely winning."""
    graph, is_positive = model.graph, allowed & (model.rewards > 0)
    can_loop, loop_rows = allowed & (model.exit_probability == 0), np.zeros_like(allowed)
    if (is_positive & can_loop).any():
        loop_rows = graph.find_end_components(can_loop & (model.rewards >= 0)).rows
    positive_loop_rows = loop_rows & is_positive
    if final_rows is not None:
        safe_rows = graph.find_almost_sure_rows(final_rows | positive_loop_rows, allowed)
        is_losing = ~graph.find_states_with(safe_rows)
        if is_losing.any() and is_positive.any():
            # A losing state cannot avoid recurrent negative rewards. Positive ones may offset them.
            offsetting_rows = graph.find_end_components(can_loop).rows & is_positive
            offsetting_rows &= is_losing[model.row_states] | positive_loop_rows
            distances = graph.compute_distances(graph.find_states_with(offsetting_rows), allowed)
            if (is_undefined := is_losing & (distances >= 0)).any():
                raise _create_undefined_error(is_undefined, names)
        allowed = safe_rows
    values = np.where(graph.find_states_with(allowed), 0.0, -np.inf)
    policy = model.select_best_rows(model.rewards)
    if positive_loop_rows.any():
        for rows in (allowed, loop_rows):  # Within a loop, the second attractor stays in it.
            attractor = graph.compute_attractor_policy(positive_loop_rows, rows)
            values[attractor >= 0] = np.inf
            policy = np.where(attractor >= 0, attractor, policy)
    return _InfiniteOptima(values, policy, allowed & graph.find_rows_of(values == 0))


def _create_undefined_error(states: np.ndarray, names: Names) -> ModelError:
    return ModelError(
        f"at gamma 1 the optimum of {names.describe_states(states)} is undefined: they may never "
        "terminate, with rewards of both signs; use a gamma below 1"
    )
