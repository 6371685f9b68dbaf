"""Preconditioned Krylov methods. `KrylovSolver` composes one with an operator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import allocate_vectors
from sparse_bellman.backends.cpu.kernels import vectors
from sparse_bellman.backends.cpu.kernels.vectors import KrylovVectors
from sparse_bellman.linalg.convergence import ConvergenceMonitor, StagnationCriterion
from sparse_bellman.linalg.interfaces import Correction, InnerSolver, LinearOperator, Preconditioner
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.rounding import get_min_reduction

# Returns an approximate solution y of B y = r, and may overwrite r.
type KrylovMethod = Callable[
    [LinearOperator, Preconditioner, np.ndarray, ConvergenceMonitor], np.ndarray
]


class IdentityPreconditioner(Preconditioner):
    def apply_inverse(self, residual: np.ndarray) -> np.ndarray:
        return residual


@dataclass(frozen=True)
class KrylovSolver(InnerSolver):
    """Its vectors exist only while it iterates, which keeps the peak of memory low."""

    method: KrylovMethod
    operator: LinearOperator
    preconditioner: Preconditioner
    criterion: StagnationCriterion

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        operator = self.operator
        (rhs,) = allocate_vectors(1, operator.size, operator.dtype)
        rhs_norm = operator.transform_rhs(residual, residual_norm, rhs)
        target = rhs_norm * max(reduction, get_min_reduction(operator.dtype))
        convergence = ConvergenceMonitor(self.criterion, target, monitor)
        y = self.method(operator, self.preconditioner, rhs, convergence)
        return Correction(operator.recover_solution(y, residual_norm), convergence.status)


def run_cg(
    operator: LinearOperator,
    preconditioner: Preconditioner,
    r: np.ndarray,
    convergence: ConvergenceMonitor,
) -> np.ndarray:
    """Conjugate gradients (Hestenes and Stiefel 1952), in the inner product of the operator."""
    row_ranges, dtype, weights = operator.row_ranges, operator.dtype, operator.weights
    x, p, v = allocate_vectors(3, operator.size, dtype)
    x[:] = p[:] = 0
    work, z, previous_rho, rho = KrylovVectors(x, r, p, v), r, 0.0, 0.0

    def update_direction(start: int, stop: int) -> None:
        vectors.axpby(start, stop, dtype(1), z, dtype(_compute_ratio(rho, previous_rho)), p)

    def compute_curvature(start: int, stop: int) -> float:
        return vectors.compute_weighted_dot(start, stop, v, p, weights)

    while True:
        z = preconditioner.apply_inverse(r)
        if z is not r or not rho:
            rho = sum(threads.parallel_for(row_ranges, vectors.compute_weighted_dot, r, z, weights))
        curvature = sum(operator.apply_matrix(p, v, update_direction, compute_curvature))
        alpha = _compute_ratio(rho, curvature)
        results = threads.parallel_for(
            row_ranges, vectors.update_cg_vectors, dtype(alpha), work, weights
        )
        norms, squares = zip(*results, strict=True)
        previous_rho, rho = rho, sum(squares)
        if not convergence.should_continue(max(norms)) or not alpha > 0:
            return x


def run_bicgstab(
    operator: LinearOperator,
    preconditioner: Preconditioner,
    r: np.ndarray,
    convergence: ConvergenceMonitor,
) -> np.ndarray:
    """Right-preconditioned BiCGStab (van der Vorst 1992). Each product counts as an iteration.

    The iterate is accumulated before the preconditioner, which saves two vectors. A breakdown
    ends the correction, and iterative refinement restarts it.
    """
    row_ranges, dtype = operator.row_ranges, operator.dtype
    x, p, v, t = allocate_vectors(4, operator.size, dtype)
    work, shadow = KrylovVectors(x, r, p, v), np.empty(operator.size, np.float32)

    def apply_operator(y: np.ndarray, out: np.ndarray, other: np.ndarray) -> list[float]:
        """Write out = B M^-1 y, and return out.out, out.other and out.shadow."""

        def compute_dots(start: int, stop: int) -> tuple[float, float, float]:
            return vectors.compute_dot_products(start, stop, out, other, shadow)

        results = operator.apply_matrix(preconditioner.apply_inverse(y), out, None, compute_dots)
        return [sum(partial_sums) for partial_sums in zip(*results, strict=True)]

    rho = sum(threads.parallel_for(row_ranges, vectors.initialize_bicgstab, work, shadow))
    while True:
        alpha = _compute_ratio(rho, apply_operator(p, v, v)[2])
        results = threads.parallel_for(
            row_ranges, vectors.update_bicgstab_residual, dtype(alpha), r, v, shadow
        )
        norms, half_step_rhos = zip(*results, strict=True)
        if not convergence.should_continue(max(norms)) or not alpha:
            threads.parallel_for(row_ranges, vectors.axpby, dtype(alpha), p, dtype(1), x)
            break
        t_dot_t, t_dot_r, t_dot_shadow = apply_operator(r, t, r)
        omega = _compute_ratio(t_dot_r, t_dot_t)
        previous_rho, rho = rho, sum(half_step_rhos) - omega * t_dot_shadow
        beta = _compute_ratio(rho * alpha, previous_rho * omega)
        steps = map(dtype, (alpha, omega, beta))
        maxima = threads.parallel_for(row_ranges, vectors.update_bicgstab_vectors, *steps, work, t)
        if not convergence.should_continue(max(maxima)) or not omega:
            break
    return preconditioner.apply_inverse(x)


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0
