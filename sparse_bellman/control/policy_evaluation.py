"""Evaluate a sequence of similar policies, each by sweeps if they converge soon, else by a solver.

Work is counted in matrix entries visited, not in seconds, so that results are reproducible.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.backends.cpu.kernels import bellman
from sparse_bellman.control.state_action_model import BellmanResidual, StateActionModel
from sparse_bellman.evaluation.methods import Auto, Method
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.linalg.convergence import StagnationCriterion
from sparse_bellman.linalg.error_bounds import Norm
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem, MMatrix

FIRST_RESIDUAL = 1e-3  # Of the largest |reward|: the accuracy for the first policy.
SWEEP_OVERHEAD = 2e4  # The work of calling a kernel.
SOLVE_OVERHEAD = 1e7  # The work of selecting a linear solver, or of a small factorization.
# The work of a linear solver's set-up, and of each iteration, in sweeps of the policy's chain.
_SETUP_SWEEPS, _ITERATION_SWEEPS = 40, 2
_COSTLY_METHODS = {"direct": (1500, 20), "multilevel": (300, 10)}
_MIN_TRIAL_SWEEPS = 4
_MAX_FAILED_TRIALS = 2  # In a row. After them, sweeps are tried for every fourth policy only.
# A solver keeps its plan and ordering until this fraction of the states has changed its action.
# A downwind ordering for another policy soon costs more iterations than a new one.
_MAX_CHANGED_FRACTION = 3e-4
_MAX_UNCOPIED_FRACTION = 0.15  # Of the rows of a policy, which sweeps may read from the model.
_MAX_TRIAL_HORIZON = 1e8
_MAX_WINDOWS = 5


def count_sweeps(model: StateActionModel, work: float) -> int:
    """Return the number of sweeps of value iteration that cost `work`."""
    return int(work / (model.size + SWEEP_OVERHEAD))


def predict_span(spans: list[float], sweep_count: float) -> float:
    """Predict the span after `sweep_count` sweeps, from the second half of the positive `spans`."""
    window_size = len(spans) // 2
    if not window_size or sweep_count <= len(spans):
        return spans[-1]
    reduction = min(spans[-1] / spans[-1 - window_size], 1.0)
    return spans[-1] * reduction ** ((sweep_count - len(spans)) / window_size)


@dataclass(frozen=True)
class JacobiFirst(Method):
    """Jacobi sweeps while a few times `window_size` of them should suffice, and then `Auto`."""

    window_size: int
    is_requested = False

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        stagnation = StagnationCriterion(self.window_size, _MAX_WINDOWS * self.window_size)
        yield SolverPlan("jacobi", "Jacobi", "value iteration converged", stagnation=stagnation)
        yield from Auto().iter_plans(system)


@dataclass(frozen=True, eq=False)
class PolicyChain:
    """The Markov chain of one policy."""

    policy: np.ndarray
    matrix: sp.csr_array
    exit_probability: np.ndarray
    rewards: np.ndarray

    @cached_property
    def arrays(self) -> bellman.ChainArrays:
        return bellman.ChainArrays(self.policy, *as_csr_arrays(self.matrix), self.rewards)

    @cached_property
    def size(self) -> int:
        return self.matrix.nnz + len(self.rewards)

    def build_system(self, gamma: float) -> LinearSystem:
        return LinearSystem(MMatrix.from_substochastic(self.matrix, self.exit_probability, gamma))


class PolicyEvaluator:
    """Keeps a recent chain and its solver. `work` is that of the last evaluation."""

    def __init__(self, model: StateActionModel, options: SolverOptions) -> None:
        self._model, self._method, self._monitor = model, options.method, options.monitor
        self._chain: PolicyChain | None = None
        self._solver: IterativeRefinement | None = None
        self._planned_policy: np.ndarray | None = None  # For which `_solver` selected its plan.
        self._failed_trials, self.work = 0, 0.0

    def get_chain(self, policy: np.ndarray, max_changed_fraction: float = 0.0) -> PolicyChain:
        """Return the chain of `policy`, or the last one if few enough states differ."""
        if self._chain is None or np.mean(self._chain.policy != policy) > max_changed_fraction:
            model, self._chain = self._model, None  # Frees its memory for the next.
            self._chain = PolicyChain(
                policy.copy(),
                *model.select_policy_transitions(policy),
                model.get_policy_rewards(policy),
            )
        return self._chain

    def iter_sweeps(
        self, policy: np.ndarray, values: np.ndarray
    ) -> Iterator[tuple[np.ndarray, BellmanResidual]]:
        """Yield the result of each Jacobi sweep and its input's residual, up to the limits."""
        model, chain = self._model, self.get_chain(policy, _MAX_UNCOPIED_FRACTION)
        ranges, self.work = threads.partition_rows(0, len(values), chain.size), 0.0
        while not self._monitor.is_limit_reached:
            kernel, out = (
                model.select_implementation(bellman.apply_policy_backup),
                np.empty(len(values)),
            )
            maxima = threads.parallel_for(
                ranges, kernel, model.arrays, chain.arrays, policy, values, out
            )
            self._monitor.add_iterations()
            values, self.work = out, self.work + chain.size + SWEEP_OVERHEAD
            yield values, BellmanResidual.from_maxima(maxima)

    def try_sweeps(
        self, policy: np.ndarray, values: np.ndarray, max_residual: float
    ) -> tuple[np.ndarray, bool]:
        """Sweep while the rate of convergence predicts less work than a linear solve.

        Returns the values, and whether their residual is within `max_residual`.
        """
        model = self._model
        spans: list[float] = []
        if self._method.is_requested or model.size <= jit.INTERPRETED_ENTRIES:
            return values, False
        self._failed_trials += 1
        if self._failed_trials > _MAX_FAILED_TRIALS and self._failed_trials % 4:
            return values, False
        start = values
        for values, residual in self.iter_sweeps(policy, start):
            spans.append(model.measure_span(residual))
            if spans[-1] <= max_residual:
                self._failed_trials = 0
                return model.extrapolate_values(values, residual), True
            max_sweeps = _SETUP_SWEEPS + SOLVE_OVERHEAD * len(spans) / self.work
            is_promising = predict_span(spans, max_sweeps + len(spans) / 2) <= max_residual
            if len(spans) >= _MIN_TRIAL_SWEEPS and not is_promising:
                break
        return values, False

    def solve_equation(
        self, policy: np.ndarray, values: np.ndarray, tolerance: Tolerance, norm: Norm
    ) -> Solution:
        monitor, first_iteration = self._monitor, self._monitor.iterations
        chain = self.get_chain(policy)
        with monitor.skip_checkpoints():
            solution = self._get_solver(chain).solve_system(
                chain.rewards, tolerance, monitor, values, norm
            )
        self._record_work(chain, solution, monitor.iterations - first_iteration)
        return solution

    def try_short_horizon(
        self, policy: np.ndarray, values: np.ndarray, method: Method, max_iter: int
    ) -> np.ndarray | None:
        """At gamma 1, return approximate values, or None if the policy's horizon is too long.

        A slight discount keeps the system well-posed, even if that horizon is exponential.
        """
        chain = self.get_chain(policy)
        solver = IterativeRefinement(chain.build_system(1 - 1 / _MAX_TRIAL_HORIZON), method)
        max_residual = FIRST_RESIDUAL * self._model.reward_norm

        def solve_system(rhs: np.ndarray, start: np.ndarray | None, atol: float) -> Solution | None:
            monitor, tolerance = self._create_trial_monitor(max_iter), Tolerance(0, atol)
            solution = solver.solve_system(rhs, tolerance, monitor, start, "residual")
            self._monitor.add_iterations(monitor.iterations)
            self._record_work(chain, solution, monitor.iterations)
            return solution if solution.is_within(tolerance) else None

        if (solution := solve_system(chain.rewards, values, max_residual)) is None:
            return None
        # If every step has a cost, the values bound the steps. Otherwise they are solved for.
        min_cost = -chain.rewards.max(where=chain.exit_probability < 1, initial=-np.inf)
        if min_cost > 2 * max_residual and solution.scale < min_cost * _MAX_TRIAL_HORIZON / 4:
            return solution.values
        steps = solve_system(np.ones(len(values)), None, 0.25)
        return solution.values if steps and steps.scale < _MAX_TRIAL_HORIZON / 4 else None

    def _record_work(self, chain: PolicyChain, solution: Solution, iteration_count: int) -> None:
        setup_sweeps, iteration_sweeps = max(
            (_COSTLY_METHODS[s.method] for s in solution.stages if s.method in _COSTLY_METHODS),
            default=(_SETUP_SWEEPS, _ITERATION_SWEEPS),
        )
        if iteration_count:
            sweep_count = setup_sweeps + iteration_sweeps * iteration_count
            self.work = SOLVE_OVERHEAD + sweep_count * chain.size

    def _create_trial_monitor(self, max_iter: int) -> SolveMonitor:
        monitor = self._monitor
        return SolveMonitor(
            min(monitor.remaining_iterations, max_iter),
            max(monitor.time_limit - monitor.seconds, 0),
            lambda _: monitor.add_iterations(0),  # Reports the progress.
        )

    def _get_solver(self, chain: PolicyChain) -> IterativeRefinement:
        if self._solver is None or self._solver.system.matrix.off_diagonal is not chain.matrix:
            system = chain.build_system(self._model.gamma)
            changed_fraction = np.mean(self._planned_policy != chain.policy)
            if self._solver is not None and changed_fraction <= _MAX_CHANGED_FRACTION:
                self._solver.update_system(system)
            else:
                self._solver = IterativeRefinement(system, self._method)
                self._planned_policy = chain.policy
        return self._solver
