"""Set up the direct solver that a plan describes, or return None if it exceeds its limits."""

from collections.abc import Callable

import numpy as np

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.interfaces import InnerSolver
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.solvers import gth, lu, multiprecision
from sparse_bellman.linalg.system import LinearSystem

_LU_BYTES_PER_ENTRY = 20  # SuperLU holds a value and an index, and copies its arrays as they grow.


def _build_sparse_lu(plan: SolverPlan, system: LinearSystem) -> InnerSolver | None:
    max_flops, max_entries, _ = plan.limits
    if system.matrix.nnz**2 > 4 * max_flops * system.size:  # No ordering gives a narrower band.
        return None
    cost = lu.estimate_lu_cost(system.matrix, max_flops if max_flops < np.inf else 0.0)
    if cost.flops > max_flops or cost.entries > max_entries:
        return None
    require_memory(_LU_BYTES_PER_ENTRY * cost.entries, "sparse LU", lu.ITERATIVE_ADVICE)
    if cost.entries > MAX_INDEX:
        raise ModelError(f"sparse LU needs about {cost.entries:.0e} entries; {lu.ITERATIVE_ADVICE}")
    return lu.LUSolver(system, lu.factorize_sparse)


FACTORIZATIONS: dict[str, Callable[[SolverPlan, LinearSystem], InnerSolver | None]] = {
    "dense LU": lambda _, system: lu.LUSolver(system, lu.factorize_dense),
    "sparse LU": _build_sparse_lu,
    "GTH": lambda plan, system: gth.build_solver(system, plan.limits),
    "multiprecision GTH": lambda plan, system: multiprecision.build_solver(system, plan.limits),
}
