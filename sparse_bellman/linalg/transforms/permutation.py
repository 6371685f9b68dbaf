"""Solve a system after a symmetric permutation."""

from dataclasses import dataclass, replace

import numpy as np

from sparse_bellman.backends.cpu.csr import gather_values, permute_csr
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.interfaces import Correction, InnerSolver, SolverBuilder
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem


@dataclass(frozen=True)
class PermutedSolver(InnerSolver):
    """Unknown k of the inner solver's system is unknown order[k] of this one."""

    inner: InnerSolver
    order: np.ndarray
    inverse_order: np.ndarray

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        permuted = gather_values(residual, self.order)
        values, status = self.inner.solve_correction(permuted, residual_norm, reduction, monitor)
        return Correction(gather_values(values, self.inverse_order), status)


def build_permuted_solver(
    system: LinearSystem, order: np.ndarray, build_inner: SolverBuilder
) -> InnerSolver:
    check_deadline()
    matrix = system.matrix
    row_sums = gather_values(matrix.row_sums, order) if matrix.mean_row_sum else matrix.row_sums
    off_diagonal, inverse_order = permute_csr(matrix.off_diagonal, order)
    permuted = replace(matrix, off_diagonal=off_diagonal, row_sums=row_sums)
    return PermutedSolver(build_inner(system.with_matrix(permuted)), order, inverse_order)
