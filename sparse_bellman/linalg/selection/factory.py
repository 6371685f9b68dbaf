"""Set up the iterative solver that a plan describes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.graph.coloring import compute_two_coloring
from sparse_bellman.graph.downwind import compute_downwind_ordering
from sparse_bellman.graph.ordering import compute_bfs_ordering
from sparse_bellman.linalg.interfaces import InnerSolver, LinearOperator, Preconditioner
from sparse_bellman.linalg.operators import MatrixOperator
from sparse_bellman.linalg.preconditioners.amg.cycle import AMGPreconditioner
from sparse_bellman.linalg.preconditioners.deflation import DeflatedOperator
from sparse_bellman.linalg.preconditioners.eisenstat import EisenstatOperator
from sparse_bellman.linalg.preconditioners.ilu import factorize_milu
from sparse_bellman.linalg.preconditioners.ilum import MultiEliminationILU
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.solvers import gmres, jacobi, krylov, sor
from sparse_bellman.linalg.solvers.block_gauss_seidel import iter_block_sweeps
from sparse_bellman.linalg.solvers.krylov import IdentityPreconditioner, KrylovMethod, KrylovSolver
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.linalg.transforms.permutation import build_permuted_solver
from sparse_bellman.linalg.transforms.schur import build_reduced_solver

type PreconditionedOperator = tuple[LinearOperator, Preconditioner]


class SolverFactory:
    """Builds one plan. It keeps the ordering, which also serves a system with some other rows."""

    def __init__(self, plan: SolverPlan) -> None:
        self._plan = plan
        self._order: np.ndarray | None = None

    def build_solver(self, system: LinearSystem) -> InnerSolver:
        plan = self._plan
        build: Callable[[LinearSystem], InnerSolver] = partial(_ITERATIONS[plan.algorithm], plan)
        if plan.reduction is not None:
            build = partial(_build_reduced, plan.reduction, build)
        if plan.ordering not in _ORDERINGS:  # SOR applies the multicolor ordering itself.
            return build(system)
        if self._order is None:
            self._order = _ORDERINGS[plan.ordering](system.matrix.off_diagonal)
        return build_permuted_solver(system, self._order, build)


def _build_reduced(reduction: str, build: Callable, system: LinearSystem) -> InnerSolver:
    graph = system.matrix.off_diagonal
    mask = compute_two_coloring(graph) if reduction == "red-black" else np.diff(graph.indptr) == 0
    return build_reduced_solver(system, mask, build)


def _build_series(
    sweeps: jacobi.SweepIterator, plan: SolverPlan, system: LinearSystem
) -> InnerSolver:
    return jacobi.NeumannSeriesSolver(system, sweeps, plan.dtype, plan.is_deflated, plan.stagnation)


def _build_sor(plan: SolverPlan, system: LinearSystem) -> InnerSolver:
    is_multicolor = plan.ordering == "multicolor"
    return sor.SORSolver(system, plan.dtype, is_multicolor, plan.relaxation, plan.stagnation)


def _build_krylov(method: KrylovMethod, plan: SolverPlan, system: LinearSystem) -> InnerSolver:
    operator, preconditioner = _PRECONDITIONERS[plan.preconditioner](plan, system)
    if plan.is_deflated:
        operator = DeflatedOperator(operator, system.matrix)
    return KrylovSolver(method, operator, preconditioner, plan.stagnation)


def _build_gmres(plan: SolverPlan, system: LinearSystem) -> InnerSolver:
    restart = min(plan.restart or 1, system.size)
    require_memory(8.0 * restart * (system.size + restart), "GMRES", "use a smaller restart=")
    return _build_krylov(partial(gmres.run_gmres, restart=restart), plan, system)


def _build_ilu(plan: SolverPlan, system: LinearSystem) -> PreconditionedOperator:
    factors = factorize_milu(
        system,
        plan.dtype,
        plan.relaxation or 0.0,
        plan.is_sequential,
        may_pipeline=plan.ordering is None,
    )
    return EisenstatOperator(factors), IdentityPreconditioner()


def _build_amg(plan: SolverPlan, system: LinearSystem) -> PreconditionedOperator:
    smoother = factorize_milu(system, np.float64)
    preconditioner = AMGPreconditioner(system, smoother, is_symmetric=plan.algorithm == "CG")
    return EisenstatOperator(smoother), preconditioner


_ORDERINGS: dict[str | None, Callable[[sp.csr_array], np.ndarray]] = {
    "reverse": lambda graph: np.arange(graph.shape[0], dtype=np.uint32)[::-1].copy(),
    "breadth-first": compute_bfs_ordering,
    "downwind": compute_downwind_ordering,
}
_ITERATIONS: dict[str, Callable[[SolverPlan, LinearSystem], InnerSolver]] = {
    "Jacobi": partial(_build_series, jacobi.iter_jacobi_sweeps),
    "block Gauss-Seidel": partial(_build_series, iter_block_sweeps),
    "SOR": _build_sor,
    "CG": partial(_build_krylov, krylov.run_cg),
    "BiCGStab": partial(_build_krylov, krylov.run_bicgstab),
    "GMRES": _build_gmres,
}
_PRECONDITIONERS: dict[str | None, Callable[[SolverPlan, LinearSystem], PreconditionedOperator]] = {
    None: lambda _, system: (MatrixOperator(system), IdentityPreconditioner()),
    "MILU": _build_ilu,
    "symmetric Gauss-Seidel": _build_ilu,
    "AMG": _build_amg,
    "ILUM": lambda _, system: (MatrixOperator(system), MultiEliminationILU(system)),
}
