"""Mixed-precision iterative refinement: inner solvers propose, and only this loop bounds errors.

Higham, Accuracy and Stability of Numerical Algorithms, chapter 12.
"""

import math

import numpy as np

from sparse_bellman.backends.cpu.kernels.residuals import two_sum
from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.error_bounds import (
    ESTIMATORS,
    Iterate,
    MaxNormEstimator,
    Norm,
    bound_inverse_norm_by_row_sums,
)
from sparse_bellman.linalg.interfaces import (
    Communicator,
    InnerSolver,
    Method,
    SolverStage,
    SolveStatus,
    StageDescription,
)
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.residual import ResidualEvaluator
from sparse_bellman.linalg.sequence import SolverSequence
from sparse_bellman.linalg.solution import FailureReason, LinearSolution
from sparse_bellman.linalg.system import LinearSystem

# Above this bound on the inverse, solving A t = 1 for a better one costs less than it saves.
LARGE_INVERSE_NORM = 1e6

_INVERSE_NORM_TOLERANCE = Tolerance(rtol=0.9, atol=0.0)
_MAX_UNSCALED_RHS = 1e100
_MAX_SLOW_CORRECTIONS = 3  # In a row, each of which fails to halve the residual.


class IterativeRefinement:
    """Solves one system for any right-hand sides, and keeps the set-up of the solver that works."""

    _inverse_norm: float
    _is_inverse_norm_final: bool

    def __init__(
        self, system: LinearSystem, method: Method, communicator: Communicator | None = None
    ) -> None:
        self._method, self._communicator = method, communicator or Communicator()
        self._solvers = SolverSequence(system, method)
        self._stages_used: dict[StageDescription, None] = {}
        self._set_system(system)

    def update_system(self, system: LinearSystem) -> None:
        """Continue with a system of the same size in which some rows have changed.

        The plan and the ordering are kept, and the factors are computed again. If that solver
        stagnates, the method selects anew.
        """
        self._solvers.update_system(system)
        self._set_system(system)

    def solve_system(
        self,
        rhs: np.ndarray,
        tolerance: Tolerance,
        monitor: SolveMonitor,
        initial_values: np.ndarray | None = None,
        norm: Norm = "max",
    ) -> LinearSolution:
        """The best solution found, with its bound in `norm`. It may miss the tolerance."""
        self._stages_used = {}
        estimator, unit = ESTIMATORS[norm](self.evaluator, rhs, self._inverse_norm), 1.0
        if estimator.rhs_norm == 0:
            monitor.record_checkpoint(0.0, tolerance.atol)
            return LinearSolution(np.zeros(len(rhs)), 0.0, 0.0)
        # Overflow and NaN in a correction are expected, and give an infinite bound.
        with np.errstate(all="ignore"):
            is_extreme = not 1 / _MAX_UNSCALED_RHS < estimator.rhs_norm < _MAX_UNSCALED_RHS
            if is_extreme and norm != "relative":
                unit = math.ldexp(0.5, math.frexp(estimator.rhs_norm)[1])  # Scales exactly.
                estimator = ESTIMATORS[norm](self.evaluator, rhs / unit, self._inverse_norm)
                initial_values = None if initial_values is None else initial_values / unit
            state = RefinementState(estimator, initial_values, tolerance, monitor, unit)
            if estimator.inverse_norm > LARGE_INVERSE_NORM and estimator.needs_inverse_norm:
                with monitor.limit_setup():
                    self._apply_certified_solver(state)
                if not state.is_finished:
                    state.update_inverse_norm(self.bound_inverse_norm(monitor))
            self._run_stages(state)
            return state.build_solution(tuple(self._stages_used))

    def bound_inverse_norm(self, monitor: SolveMonitor) -> float:
        """A bound on max(A^-1 1): from the row sums or, where they say too little, from a solve."""
        if self._is_inverse_norm_final:
            return self._inverse_norm
        if self.system.is_transposed:
            untransposed = IterativeRefinement(LinearSystem(self.system.matrix), self._method)
            self._inverse_norm = untransposed.bound_inverse_norm(monitor)
        else:
            ones = np.ones(self.system.size)
            estimator = MaxNormEstimator(self.evaluator, ones, self._inverse_norm)
            with np.errstate(all="ignore"), monitor.skip_checkpoints():
                state = RefinementState(estimator, None, _INVERSE_NORM_TOLERANCE, monitor)
                self._run_stages(state)
            largest = state.best.terms.scale + state.best.error_bound
            self._inverse_norm = min(estimator.inverse_norm, largest)
        self._is_inverse_norm_final = not monitor.is_limit_reached
        return self._inverse_norm

    def _set_system(self, system: LinearSystem) -> None:
        self.system, self.evaluator = system, ResidualEvaluator(system, self._communicator)
        matrix, reduce_max = system.matrix, self._communicator.reduce_max
        has_row_sums = reduce_max(matrix.mean_row_sum) > 0
        min_row_sum = -reduce_max(-float(matrix.row_sums.min())) if has_row_sums else 0.0
        self._inverse_norm = bound_inverse_norm_by_row_sums(
            matrix.shift, matrix.scale, min_row_sum, self.evaluator.max_row_length
        )
        self._is_inverse_norm_final = self._inverse_norm <= LARGE_INVERSE_NORM or not has_row_sums

    def _run_stages(self, state: RefinementState) -> None:
        with state.monitor.limit_setup():
            while not state.is_finished:
                self._apply_certified_solver(state)
                if not state.is_finished and state.can_bound_residuals:
                    state.apply_corrections(self._solvers.get_current()[1])
                if not state.is_finished and not self._solvers.advance_stage():
                    return

    def _apply_certified_solver(self, state: RefinementState) -> None:
        if not state.is_finished:
            stage, solver = self._solvers.get_current()
            self._stages_used[stage.description] = None
            state.apply_certified_solver(stage, solver)


class RefinementState:
    """The iterates for one right-hand side, which has been divided by `unit`."""

    def __init__(
        self,
        estimator: MaxNormEstimator,
        initial_values: np.ndarray | None,
        tolerance: Tolerance,
        monitor: SolveMonitor,
        unit: float = 1.0,
    ) -> None:
        self._estimator, self.monitor, self._unit = estimator, monitor, unit
        self._tolerance = Tolerance(tolerance.rtol, min(tolerance.atol / unit, 1e300))
        self._certified_stage: SolverStage | None = None
        self._has_overflow = False
        self.best = self._latest = estimator.create_iterate(initial_values)
        self._accept_iterate(self._latest)

    @property
    def is_finished(self) -> bool:
        return self._is_converged or self.monitor.is_limit_reached or self._is_at_precision_limit

    @property
    def can_bound_residuals(self) -> bool:
        return self._estimator.inverse_norm < math.inf or not self._estimator.needs_inverse_norm

    def update_inverse_norm(self, inverse_norm: float) -> None:
        estimator, latest = self._estimator, self._latest
        if inverse_norm < estimator.inverse_norm:
            estimator.inverse_norm = inverse_norm
            if latest.residual.max_solution:
                self._accept_iterate(estimator.create_iterate(latest.values, latest.values_low))

    def apply_certified_solver(self, stage: SolverStage, solver: InnerSolver) -> None:
        """Where residuals are amplified too much, try an a priori bound, once for each stage."""
        if self._estimator.inverse_norm > LARGE_INVERSE_NORM and stage is not self._certified_stage:
            self._certified_stage = stage
            if solution := solver.solve_with_bound(self._estimator.rhs, self.monitor):
                self._has_overflow = solution.has_overflow
                self._accept_iterate(self._estimator.create_certified_iterate(solution))

    def apply_corrections(self, solver: InnerSolver) -> None:
        """Refine until the solve is finished or `solver` stagnates."""
        estimator, status = self._estimator, SolveStatus.COMPLETED
        min_norm, slow_count, restart_point = math.inf, 0, self._latest
        while not self.is_finished:
            latest = self._latest
            values, values_low, terms = latest.values, latest.values_low, latest.terms
            if values_low is None and terms.residual_norm <= 2 * terms.rounding_error:
                self._accept_iterate(estimator.create_iterate(values, np.zeros_like(values)))
                min_norm = math.inf
                continue
            if not terms.residual_norm > terms.rounding_error:
                break
            residual, norm, reduction = estimator.compute_correction_target(latest, self._tolerance)
            slow_count = 0 if norm < min_norm / 2 else slow_count + 1
            if norm < min_norm:
                min_norm, restart_point = norm, latest
            is_stagnant = status is SolveStatus.STAGNATED or slow_count == _MAX_SLOW_CORRECTIONS
            if is_stagnant or not 0 < norm < math.inf:
                break
            correction, status = solver.solve_correction(
                residual, norm, min(reduction, 0.5) / 2, self.monitor
            )
            if values_low is None:
                values = np.add(correction, values, out=correction)
            else:
                values, values_low = two_sum(values, values_low + correction)
            self._accept_iterate(estimator.create_iterate(values, values_low))
        self._latest = restart_point

    def build_solution(self, stages: tuple[StageDescription, ...]) -> LinearSolution:
        best, unit = self.best, self._unit
        if self._has_overflow or best.terms.scale * unit == math.inf:
            raise ModelError("the values are too large for float64; scale the input down")
        failure_reason = FailureReason.PRECISION if self.is_finished else FailureReason.STAGNATION
        if unit < 1 and self._is_converged:
            failure_reason = FailureReason.UNDERFLOW
        return LinearSolution(
            best.values if unit == 1 and best.values.flags.writeable else best.values * unit,
            self._error_bound,
            best.terms.scale * unit,
            best.residual.max_residual * unit,
            stages,
            failure_reason,
            residual_bound=(best.terms.residual_norm + best.terms.rounding_error) * unit,
            inverse_norm=best.terms.amplification,
            representation_error=best.representation_error * unit,
        )

    @property
    def _error_bound(self) -> float:
        """In the caller's units, in which the values may underflow."""
        return self.best.error_bound * self._unit + 2 * math.ulp(0.0) * (self._unit < 1)

    @property
    def _target(self) -> float:
        return self._tolerance.get_target(self.best.terms.scale)

    @property
    def _is_converged(self) -> bool:
        return self.best.error_bound <= self._target < math.inf

    @property
    def _is_at_precision_limit(self) -> bool:
        return self._target < self.best.representation_error >= self.best.error_bound / 2

    def _accept_iterate(self, iterate: Iterate) -> None:
        self._latest = iterate
        self.best = min(self.best, iterate, key=lambda x: (x.error_bound, x.terms.residual_norm))
        self.monitor.record_checkpoint(self._error_bound, self._target * self._unit)
