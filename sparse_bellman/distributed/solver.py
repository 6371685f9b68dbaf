"""PETSc's Krylov methods, as inner solvers of the iterative refinement."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.distributed.collectives import WORLD, PETSc
from sparse_bellman.distributed.partition import RowPartition
from sparse_bellman.linalg.convergence import ConvergenceMonitor, StagnationCriterion
from sparse_bellman.linalg.interfaces import (
    Correction,
    InnerSolver,
    Method,
    SolverStage,
    StageDescription,
)
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.rounding import get_min_reduction

# Beyond this horizon, multigrid saves more iterations than its set-up costs.
_MAX_ILU_HORIZON = 2000


class PetscMethod(Method):
    """Block Jacobi with ILU(0), then algebraic multigrid. PETSC_OPTIONS overrides either."""

    def __init__(self, partition: RowPartition) -> None:
        self._partition = partition

    def iter_stages(self, system: LinearSystem) -> Iterator[SolverStage]:
        matrix = system.matrix
        create_stage = partial(_create_stage, _assemble_matrix(matrix, self._partition))
        total_row_sum = sum(WORLD.allgather(float(matrix.compute_shifted_row_sums().sum())))
        horizon = self._partition.n_states / max(total_row_sum, 1e-290)
        reason = f"the horizon is {horizon:.1e}"
        if horizon <= _MAX_ILU_HORIZON:
            yield create_stage("bcgs", "bjacobi", StagnationCriterion(80, 500), reason)
            reason = "BiCGStab stagnated"
        multigrid = "hypre" if PETSc.Sys.hasExternalPackage("hypre") else "gamg"
        yield create_stage("gmres", multigrid, StagnationCriterion(100, 1200), reason)
        yield create_stage("gmres", "bjacobi", StagnationCriterion(1000, 20_000), "AMG stagnated")


class _KrylovSolver(InnerSolver):
    def __init__(self, ksp: Any, criterion: StagnationCriterion) -> None:
        self._ksp, self._criterion = ksp, criterion
        self._correction, self._rhs = ksp.getOperators()[0].createVecs()

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        np.divide(residual, residual_norm, out=self._rhs.array)
        target = self._rhs.norm() * max(reduction, get_min_reduction(np.float64))
        convergence = ConvergenceMonitor(self._criterion, target, monitor)

        def test_convergence(_ksp: Any, iteration: int, norm: float) -> int:
            should_continue = iteration == 0 or convergence.should_continue(norm)
            reasons = PETSc.KSP.ConvergedReason
            return reasons.ITERATING if should_continue else reasons.CONVERGED_ITS

        self._ksp.setConvergenceTest(test_convergence)
        self._ksp.solve(self._rhs, self._correction)
        return Correction(residual_norm * self._correction.array, convergence.status)


def _create_stage(
    matrix: Any, krylov: str, preconditioner: str, criterion: StagnationCriterion, reason: str
) -> SolverStage:
    """Configure a KSP. PETSc sets up its preconditioner at the first solve."""
    ksp = PETSc.KSP().create()
    ksp.setOperators(matrix)
    ksp.setType(krylov)
    ksp.getPC().setType(preconditioner)
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    ksp.setTolerances(max_it=2**31 - 1)
    ksp.setFromOptions()
    description = StageDescription(f"petsc ({ksp.getType()}, {ksp.getPC().getType()})", reason)
    return SolverStage(description, lambda _: _KrylovSolver(ksp, criterion))


def _assemble_matrix(matrix: MMatrix, partition: RowPartition) -> Any:
    """Assemble I - scale * P, with 1 in place of a zero diagonal entry, which PETSc rejects.

    Such a row is singular, so its residual does not decrease and the solve stagnates.
    """
    weights = matrix.off_diagonal
    identity = np.where(matrix.scale * weights.diagonal() == 1, 2.0, 1.0)
    local = sp.diags_array(identity, shape=weights.shape, format="csr") - matrix.scale * weights
    arrays = local.data, partition.column_states[local.indices], local.indptr
    rows = sp.csr_array(arrays, shape=partition.sizes)
    rows.sort_indices()
    indptr, indices = (x.astype(PETSc.IntType, copy=False) for x in (rows.indptr, rows.indices))
    return PETSc.Mat().createAIJ((partition.sizes,) * 2, csr=(indptr, indices, rows.data))
