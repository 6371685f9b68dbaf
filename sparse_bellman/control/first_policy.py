"""The start of policy iteration at gamma 1, where a proper policy can have an exponential horizon.

Value iteration starts from a penalty for not having terminated, so that its greedy policy
terminates soon. Each evaluation of that policy is a trial with limited work, and the sweeps between
two trials double. So the start is never much slower than value iteration alone.
"""

import math
from collections.abc import Iterator

import numpy as np

from sparse_bellman.control.policy_evaluation import FIRST_RESIDUAL, SOLVE_OVERHEAD, count_sweeps
from sparse_bellman.control.policy_iteration import PolicyIteration, ThresholdFunction
from sparse_bellman.control.state_action_model import BellmanResidual
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.selection.rules import select_direct_plans
from sparse_bellman.linalg.system import LinearSystem

_MIN_BATCH_SIZE, _MIN_RETRY_SWEEPS, _FIRST_TRIAL_ITERATIONS = 4, 32, 60
# A whole run of policy iteration costs about these sweeps, and the overhead of these solves.
_TYPICAL_SWEEPS, _TYPICAL_SOLVES = 150, 20
# After a failed trial, sweeps continue if they converge within this multiple of those so far.
_MAX_SWEEP_GROWTH = 10


class _LowFillElimination(Method):
    """Elimination if its fill is low, which makes policy iteration cheap; otherwise sweeps."""

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        plans = select_direct_plans(system.size, system.matrix.nnz)
        yield from (plan for plan in plans if plan.method == "elimination")
        yield SolverPlan("jacobi", "Jacobi")


class FirstPolicySearch:
    """Replaces the attractor policy of `iteration` by a proper one that has approximate values."""

    def __init__(self, iteration: PolicyIteration, compute_threshold: ThresholdFunction) -> None:
        self._iteration, self._compute_threshold = iteration, compute_threshold
        self._model, self._monitor = iteration.model, iteration.options.monitor
        self._attractor, self._sweep_count = iteration.policy.copy(), 0
        self._penalty = min(10.0 * self._model.n_states * self._model.reward_norm, 1e300)

    def find_policy(self, min_sweeps: int, warm_start: np.ndarray | None) -> None:
        iteration = self._iteration
        if warm_start is None:
            iteration.values = np.full(self._model.n_states, -self._penalty)
        else:
            iteration.values, self._penalty = warm_start, math.inf
            min_sweeps = max(min_sweeps, _MIN_BATCH_SIZE)
        if not self._search_policy(min_sweeps):
            iteration.prefer_jacobi_solver(4 * self._sweep_count)
        iteration.restore_proper_policy()

    def _search_policy(self, min_sweeps: int) -> bool:
        """Return True once a policy is evaluated, or False if value iteration ends first."""
        iteration, max_iter = self._iteration, _FIRST_TRIAL_ITERATIONS
        while self._sweep_count < min_sweeps:
            if self._apply_batch():
                return False
        if self._are_sweeps_promising() and self._try_policy(_LowFillElimination(), max_iter=2):
            return True
        while self._are_sweeps_promising():
            if self._apply_batch():
                return False
        while not self._try_policy(iteration.options.method, max_iter):
            previous_policy, max_iter = iteration.policy.copy(), 2 * max_iter
            if self._apply_sweeps(max(self._sweep_count, _MIN_RETRY_SWEEPS), _MAX_SWEEP_GROWTH):
                return False
            is_stable = np.array_equal(previous_policy, iteration.policy)
            if is_stable or self._sweep_count > 2 * self._model.n_states + _MIN_RETRY_SWEEPS:
                # The long horizon is the model's own.
                iteration.values[iteration.values < -self._penalty / 2] = 0.0
                iteration.restore_proper_policy()
                iteration.evaluate_policy(FIRST_RESIDUAL * self._model.reward_norm)
                break
        return True

    def _are_sweeps_promising(self) -> bool:
        """The fraction of the penalty that is gone predicts the sweeps that all of it needs."""
        if not 0 < self._penalty < math.inf:
            return False
        max_sweeps = _TYPICAL_SWEEPS + count_sweeps(self._model, _TYPICAL_SOLVES * SOLVE_OVERHEAD)
        progress = 1 + float(np.mean(self._iteration.values / self._penalty))
        return 0 < self._sweep_count < min(progress, 1) * max_sweeps

    def _try_policy(self, method: Method, max_iter: int) -> bool:
        """Try to evaluate the greedy policy, mixed with the attractor where penalties remain."""
        iteration, greedy_policy = self._iteration, self._iteration.policy
        is_penalized = iteration.values < -self._penalty / 2
        iteration.policy = np.where(is_penalized, self._attractor, greedy_policy)
        iteration.restore_proper_policy()
        start = np.where(is_penalized, 0.0, iteration.values)
        if not (is_evaluated := iteration.try_evaluation(start, method, max_iter)):
            iteration.policy = greedy_policy
        return is_evaluated

    def _apply_batch(self) -> bool:
        return self._apply_sweeps(max(_MIN_BATCH_SIZE, self._sweep_count // 16 * 2))

    def _apply_sweeps(self, min_count: int, max_growth: int = 1) -> bool:
        """Return whether value iteration has ended: by convergence, or at a limit."""
        iteration, first_iteration = self._iteration, self._monitor.iterations
        scale = float(np.abs(iteration.values).max())
        max_span = self._compute_threshold(BellmanResidual(math.inf, math.inf, scale)) / 4
        is_converged = iteration.run_value_iteration(min_count, max_growth * min_count, max_span)
        self._sweep_count += self._monitor.iterations - first_iteration
        return is_converged or self._monitor.is_limit_reached
