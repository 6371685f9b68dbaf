"""The expected reward until a target, which is infinite at gamma 1 where one may be missed."""

from dataclasses import replace

import numpy as np

from sparse_bellman.analysis.validation import validate_single_column
from sparse_bellman.backends.cpu.csr import clear_rows
from sparse_bellman.control.absorption import (
    redirect_terminations,
)
from sparse_bellman.control.continuous import solve_continuous_values
from sparse_bellman.control.limits import create_unbounded_solution, limit_graph_analysis
from sparse_bellman.control.optimize import solve_optimal_policy
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.control.undiscounted import solve_finite_optima, solve_undiscounted
from sparse_bellman.evaluation.evaluator import ProcessEvaluator, build_bellman_matrix
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.csr import merge_row_groups
from sparse_bellman.graph.deadline import DeadlineError
from sparse_bellman.graph.optimal_prob01 import compute_min_prob01
from sparse_bellman.graph.reachability import compute_prob01, find_backward_reachable
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.base import Model
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel


def solve_rewards_until(
    model: RewardProcess | MDP, targets: np.ndarray, minimize: bool, options: SolverOptions
) -> Solution:
    """Like `reward_until`, for validated arguments. A policy has indices into `model.pairs`."""
    if isinstance(model, ContinuousModel):
        solution = solve_continuous_values(model, _solve_discrete_form, targets, minimize, options)
        return solution.with_values(np.where(targets, 0.0, solution.values))
    if not isinstance(model, MDP):
        return _solve_chain_rewards(model, targets, options)
    pairs = redirect_terminations(model.pairs, targets)
    rewards = pairs.rewards if minimize == model.has_costs else -pairs.rewards
    objective = StateActionModel.from_pairs(pairs, rewards, model.gamma)
    objective = objective.with_terminal_states(targets)
    may_miss = np.zeros_like(targets)
    if model.gamma < 1:
        solution = solve_finite_optima(objective, None, options)
    else:
        solution, may_miss = _solve_undiscounted_mdp(
            objective, targets, minimize, options, model.names
        )
    if minimize:
        solution = solution.with_values(0.0 - solution.values)
    return _assign_infinities(solution, model, targets, may_miss)


def _solve_discrete_form(
    model: RewardProcess | MDP, targets: np.ndarray | None, minimize: bool, options: SolverOptions
) -> Solution:
    if targets is not None:
        return solve_rewards_until(model, targets, minimize, options)
    if isinstance(model, MDP):
        return solve_optimal_policy(model, None, minimize, options)
    validate_single_column(model)
    evaluator = ProcessEvaluator(model, options.method)
    return evaluator.solve_values(model.rewards, options.tolerance, options.monitor)


def _solve_chain_rewards(
    process: RewardProcess, targets: np.ndarray, options: SolverOptions
) -> Solution:
    validate_single_column(process)
    may_miss = np.zeros_like(targets)
    if process.gamma == 1:
        pairs = redirect_terminations(process.pairs, targets)
        may_miss = ~compute_prob01(pairs.transitions, targets, pairs.exit_probability > 0).is_one
    is_fixed = targets | may_miss
    matrix = build_bellman_matrix(process, process.gamma)
    solver = IterativeRefinement(LinearSystem(matrix.with_identity_rows(is_fixed)), options.method)
    rhs = np.where(is_fixed, 0.0, process.rewards)
    solution = solver.solve_system(rhs, options.tolerance, options.monitor)
    solution = solution.with_values(np.where(targets, 0.0, solution.values))
    return _assign_infinities(solution, process, targets, may_miss)


def _solve_undiscounted_mdp(
    model: StateActionModel,
    targets: np.ndarray,
    minimize: bool,
    options: SolverOptions,
    names: Names,
) -> tuple[ControlSolution, np.ndarray]:
    """Return the maximum of `model`, and a mask of the states in which it is infinite."""
    try:
        with limit_graph_analysis(options.monitor):
            prob01, missing_policy = compute_min_prob01(
                model.graph, targets, model.available, model.exit_probability > 0
            )
    except DeadlineError:
        return create_unbounded_solution(model), np.zeros_like(targets)
    if (may_miss := ~prob01.is_one).any():
        # Missing the targets is optimal if its infinity has the sign that is being maximized.
        if model.rewards.min() < 0 or (minimize and model.max_reward == 0):
            solution = solve_undiscounted(model, targets, None, options, names)
            return solution, solution.values == -np.inf
        # No other state can enter these, so making them terminal changes no value.
        model = model.with_terminal_states(may_miss)
    # Every policy is proper, so the first one needs no penalty for not terminating.
    solution = solve_finite_optima(model, None, options, warm_start=np.zeros(model.n_states))
    return replace(solution, policy=np.where(may_miss, missing_policy, solution.policy)), may_miss


def _assign_infinities(
    solution: Solution, model: Model, targets: np.ndarray, may_miss: np.ndarray
) -> Solution:
    """Set the values of the mask `may_miss` to -inf or +inf.

    They are -inf where the rewards that are reachable before a target include a negative one and
    no positive one, or where that holds for the reachable rewards that can recur for ever.
    """
    if not may_miss.any():
        return solution
    is_negative = np.zeros_like(targets)
    pairs = StateActionModel.from_objective(model, minimize=False)
    active_rows = pairs.available & ~targets[pairs.row_states]
    if (active_rows & (pairs.rewards < 0)).any():
        edges = pairs.matrix
        if isinstance(model, MDP):
            edges = merge_row_groups(clear_rows(edges, ~active_rows), pairs.state_indptr)

        def find_reaching_states(rows: np.ndarray) -> np.ndarray:
            return find_backward_reachable(edges, pairs.graph.find_states_with(rows), targets)

        reaches_negative = find_reaching_states(active_rows & (pairs.rewards < 0))
        is_negative = reaches_negative & ~find_reaching_states(active_rows & (pairs.rewards > 0))
        if (may_miss & reaches_negative & ~is_negative).any():
            recurrent_rows = pairs.graph.find_end_components(
                active_rows & (pairs.exit_probability == 0)
            ).rows
            diverges_up = find_reaching_states(recurrent_rows & (pairs.rewards > 0))
            is_negative |= find_reaching_states(recurrent_rows & (pairs.rewards < 0)) & ~diverges_up
    return solution.with_values(
        np.where(may_miss, np.where(is_negative, -np.inf, np.inf), solution.values)
    )
