"""Policy iteration for the average reward, in blocks of states that share their optimal gain.

For any h, no policy's gain exceeds the largest r + Q h over all pairs, and a policy's gain is at
least the least r + Q h over its own pairs. Puterman, Markov Decision Processes, section 9.5.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import select_rows
from sparse_bellman.backends.cpu.kernels.residuals import DoubleVector
from sparse_bellman.control.average_reward_model import AverageRewardModel
from sparse_bellman.control.solver import OptimalControlSolver
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.evaluation.poisson import (
    PoissonSolution,
    PoissonSolver,
    compute_gain_scale,
    compute_poisson_residual,
)
from sparse_bellman.evaluation.stopped import StoppedChains
from sparse_bellman.evaluation.unichain import (
    Blocks,
    Unichains,
    extract_closed_classes,
)
from sparse_bellman.graph.components import find_closed_classes
from sparse_bellman.graph.reachability import find_backward_reachable
from sparse_bellman.linalg.monitor import Tolerance

# The first policy is optimal for a horizon of this many steps for each state. A myopic one may trap
# the chain in a region, and the next policies could then take exponentially long to leave it.
_HORIZON_PER_STATE, _MIN_HORIZON = 100, 1e5
_INITIAL_RESIDUAL = 1e-4  # As a fraction of the range of the rewards.
_EVALUATION_REDUCTION = 1e-2


class BlockOptimum(NamedTuple):
    """In each block, the gain of `policy` and the optimal gain are both within `bounds`."""

    policy: np.ndarray
    bounds: PoissonSolution
    is_constant: bool = True  # False: some state cannot reach a better class; the bounds are loose.


class GainIteration:
    """Each of the `blocks` of states is closed under all actions."""

    def __init__(self, model: AverageRewardModel, blocks: Blocks, options: SolverOptions) -> None:
        self._model, self._blocks, self._options = model, blocks, options
        self._row_blocks = Blocks(model.jumps.state_indptr[blocks.indptr])
        self._policy, bias = _solve_discounted_model(model, options)
        self._gains, self._bias = np.zeros(len(blocks)), DoubleVector(bias, np.zeros(len(bias)))

    def solve(self) -> BlockOptimum:
        """Iterate until the bounds meet the tolerance, or a policy repeats."""
        monitor = self._options.monitor
        best, accuracy, seen_policies = None, math.inf, set()
        target = 0.0
        while True:
            bounds, residuals = self._improve_policy(margin=target / 4)
            if best is None or bounds.span < best.bounds.span:
                best = BlockOptimum(self._policy.copy(), bounds)
            target = self._compute_target(self._gains)
            monitor.record_checkpoint(best.bounds.span, target)
            if best.bounds.span <= target or not monitor.add_iterations():
                return best
            if accuracy <= target / 8:
                if (fingerprint := hash(self._policy.tobytes())) in seen_policies:
                    return best
                seen_policies.add(fingerprint)
            if (labels := self._make_unichain(residuals)) is None:
                return best._replace(is_constant=False)
            accuracy = min(accuracy / 2, _EVALUATION_REDUCTION * bounds.span)
            if not self._evaluate_policy(labels, accuracy):
                accuracy = 0.0

    def _compute_target(self, gains: np.ndarray) -> float:
        """The states of the best block keep its gain, whatever becomes of the other blocks."""
        scale = compute_gain_scale(gains.max(keepdims=True), self._model.rewards[self._policy])
        return self._options.tolerance.get_target(scale) / 2

    def _improve_policy(self, margin: float) -> tuple[PoissonSolution, np.ndarray]:
        """Return the bounds for the improved policy, and its residuals."""
        model, blocks = self._model, self._blocks
        residuals, errors = compute_poisson_residual(
            model.weights,
            model.jumps.state_indptr,
            model.rates is None,
            model.rewards,
            blocks.expand_values(self._gains),
            self._bias,
        )
        upper = self._row_blocks.reduce_values(np.maximum, residuals + errors)
        greedy, policy = model.jumps.select_best_rows(residuals), self._policy
        is_better = residuals[greedy] - errors[greedy] > residuals[policy] + errors[policy] + margin
        self._policy = policy = np.where(is_better, greedy, policy)
        residuals = residuals[policy]
        lower = blocks.reduce_values(np.minimum, residuals - errors[policy])
        return PoissonSolution(self._gains, self._bias, lower, upper), residuals

    def _make_unichain(self, residuals: np.ndarray) -> np.ndarray | None:
        """Lead each block to its closed class with the largest residual, and label that class.

        A class in which an action was improved has a larger gain than the previous one. Returns
        None if some state cannot reach the class.
        """
        jumps, blocks = self._model.jumps, self._blocks
        matrix = select_rows(jumps.matrix, self._policy)
        labels = find_closed_classes(matrix, np.zeros(jumps.n_states, bool))
        chosen = labels[blocks.find_maxima(np.where(labels >= 0, residuals, -np.inf))]
        is_chosen = labels == blocks.expand_values(chosen)
        if (is_other := (labels >= 0) & ~is_chosen).any():
            is_kept = is_chosen | ~find_backward_reachable(matrix, is_other)
            goal_rows = np.zeros(len(jumps.rewards), bool)
            goal_rows[self._policy[is_kept]] = True
            policy = jumps.graph.compute_attractor_policy(goal_rows, jumps.available)
            if (policy < 0).any():
                return None
            self._policy = policy
        return np.where(is_chosen, blocks.expand_values(np.arange(len(blocks))), -1)

    def _evaluate_policy(self, labels: np.ndarray, accuracy: float) -> bool:
        """Update the gains and the bias, and return whether they attain the accuracy."""
        model, policy, monitor = self._model, self._policy, self._options.monitor
        matrix, distribution = model.build_policy_matrix(policy), np.zeros(len(policy))
        chains = Unichains(matrix.off_diagonal, self._blocks, matrix.is_stochastic)
        states, classes = extract_closed_classes(matrix, labels)

        def compute_target(solution: PoissonSolution) -> float:
            return max(accuracy, self._compute_target(solution.gains) / 8)

        for estimate in classes.iter_distribution_estimates(monitor):
            distribution[states] = estimate
            solver = PoissonSolver(StoppedChains(chains, distribution, self._options))
            try:
                solution = solver.solve_equation(model.rewards[policy], compute_target, self._bias)
            except ModelError:  # The hitting times overflow.
                continue
            self._gains, self._bias = solution.bound_gains()[0], solution.bias
            if solution.span <= compute_target(solution) or monitor.is_limit_reached:
                return True
        return False


def _solve_discounted_model(
    model: AverageRewardModel, options: SolverOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return a first policy and a first bias. No bound depends on them."""
    jumps, time_step = model.jumps, 1.0
    if model.rates is not None:
        exit_rates = model.rates.sum(axis=1)
        time_step = 1 / (1.01 * exit_rates.max() or 1.0)
        self_loops = 1 - time_step * exit_rates, jumps.row_states, np.arange(len(exit_rates) + 1)
        matrix = time_step * model.rates + sp.csr_array(self_loops, shape=model.rates.shape)
        arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        jumps = replace(jumps, matrix=sp.csr_array(arrays, shape=matrix.shape))
    best_rewards = model.rewards[jumps.select_best_rows(model.rewards)]
    least, largest = float(best_rewards.min()), float(best_rewards.max())
    offset = min(max(0.0, least), largest)  # Times the horizon, it would cost digits.
    horizon = max(_MIN_HORIZON, _HORIZON_PER_STATE * jumps.n_states)
    tolerance = Tolerance(1e-9, horizon * _INITIAL_RESIDUAL * (largest - least))
    discounted = replace(jumps, rewards=model.rewards - offset, gamma=1 - 1 / horizon)
    with options.monitor.skip_checkpoints():
        solution = OptimalControlSolver(
            discounted, None, options._replace(tolerance=tolerance)
        ).solve()
    return solution.policy, time_step * solution.values
