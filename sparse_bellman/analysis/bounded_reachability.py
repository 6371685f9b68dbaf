"""The probability of reaching a set of states within a number of steps, or a time.

It is the total reward of the other states, each of which earns its probability, or its rate, of
entering the targets.
"""

from dataclasses import replace
from itertools import repeat

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import select_rows
from sparse_bellman.control.backward_induction import run_backward_induction
from sparse_bellman.control.horizon import Horizon, validate_horizon
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.evaluator import build_transition_matrix
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.reachability import find_backward_reachable
from sparse_bellman.linalg.powers.action import apply_exponential, apply_power
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.base import Model
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import require_discrete_time
from sparse_bellman.rounding import bound_row_sum_error


def solve_bounded_reachability(
    model: Model,
    targets: np.ndarray,
    avoid: np.ndarray | None,
    steps: int | None,
    time: float | None,
    minimize: bool,
    options: SolverOptions,
) -> Solution:
    """The probabilities of a target before any state of `avoid`; for an MDP, the optimal ones.

    The bound is in the max norm, and the scale is the largest probability outside the targets.
    """
    horizon = validate_horizon(model, steps, time)
    is_stopped = targets if avoid is None else targets | avoid
    if isinstance(model, RewardProcess):
        solution = _solve_chain(model, targets, is_stopped, horizon, options)
    else:
        require_discrete_time(model, "reach_probability with time= for an MDP")
        solution = _solve_mdp(model, targets, is_stopped, horizon.steps, minimize, options)
    target = options.tolerance.get_target(solution.scale)
    options.monitor.record_checkpoint(solution.error_bound, target)
    return solution.with_values(np.where(targets, 1.0, solution.values.clip(0.0, 1.0)))


def _sum_entering_weights(model: Model, weights: sp.csr_array, targets: np.ndarray) -> np.ndarray:
    """Each row's probability or rate of entering the targets, whether or not the episode ends."""
    sums = weights @ targets.astype(float)
    if not model.is_continuous and model.pairs.terminating_transitions is not None:
        sums += model.pairs.terminating_transitions @ targets.astype(float)
    return sums


def _solve_chain(
    process: RewardProcess,
    targets: np.ndarray,
    is_stopped: np.ndarray,
    horizon: Horizon,
    options: SolverOptions,
) -> Solution:
    matrix, values = build_transition_matrix(process), np.zeros(len(targets))
    weights = matrix.off_diagonal
    entering = _sum_entering_weights(process, weights, targets) * ~is_stopped
    is_active = find_backward_reachable(weights, entering > 0, is_stopped)
    if not len(states := np.flatnonzero(is_active)):
        return Solution(values, 0.0, 0.0)
    rows = select_rows(weights, states)
    leaving = matrix.row_sums[states] + rows @ (~is_active).astype(float)
    system = LinearSystem(replace(matrix, off_diagonal=rows[:, states], row_sums=leaving))
    arguments = options.tolerance.scale_by(0.9), options.monitor, True
    if horizon.time is None:
        solution = apply_power(system, entering[states], horizon.steps, *arguments)
    else:
        solution = apply_exponential(
            system, entering[states], horizon.time, options.method, *arguments
        )
    values[states] = solution.values
    # A path enters the targets once and leaves once, so each rounded sum counts only once.
    sum_error = 2 * bound_row_sum_error(matrix.max_row_length)
    bound = solution.error_bound + sum_error * (solution.scale + solution.error_bound)
    return replace(solution, values=values, error_bound=bound)


def _solve_mdp(
    mdp: Model,
    targets: np.ndarray,
    is_stopped: np.ndarray,
    steps: int,
    minimize: bool,
    options: SolverOptions,
) -> Solution:
    pairs, sign = mdp.pairs, -1.0 if minimize else 1.0
    rewards = sign * _sum_entering_weights(mdp, pairs.transitions, targets)
    model = StateActionModel.from_pairs(pairs, rewards, 1.0).with_terminal_states(is_stopped)
    final_values = np.zeros(len(targets))
    solution = run_backward_induction(repeat(model, steps), steps, final_values, options.monitor)
    return solution.with_values(sign * solution.values + 0.0)
