"""One PETSc solver's search, on every rank of mpiexec. Prints each attempt as JSON.

Its interpreter needs NumPy, SciPy, mpi4py and petsc4py.
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI
from petsc4py import PETSc

from harness.tolerance_search import Attempt, search_tolerance
from sparse_bellman.bench.measure import time_call

WORLD = MPI.COMM_WORLD


def solve(system: sp.csr_array, rewards: np.ndarray, job: dict, tolerance: float) -> np.ndarray:
    sizes = system.shape
    matrix = PETSc.Mat().createAIJ((sizes, sizes), csr=(system.indptr, system.indices, system.data))
    rhs = PETSc.Vec().createWithArray(rewards, sizes)
    values = rhs.duplicate()
    krylov = PETSc.KSP().create()
    krylov.setOperators(matrix)
    krylov.setType(job["krylov"])
    krylov.getPC().setType(job["preconditioner"])
    # A residual that first grows, as BiCGStab's does, is not divergence.
    krylov.setTolerances(rtol=min(tolerance, 0.9), atol=0, divtol=1e30, max_it=10**9)
    krylov.solve(rhs, values)
    result = values.array.copy()
    for petsc_object in krylov, values, rhs, matrix:
        petsc_object.destroy()
    return result


def get_local_rows(n_states: int) -> slice:
    return slice(*(n_states * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1)))


def main(directory: Path, job: dict) -> None:
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in directory.glob("*.npy")}
    n_states = len(arrays["expected"])
    rows = get_local_rows(n_states)
    system = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (n_states,) * 2)
    system, rewards, expected = (
        system[rows],
        arrays["rewards"][rows].copy(),
        arrays["expected"][rows],
    )
    scale = WORLD.allreduce(np.abs(expected).max(), MPI.MAX)

    def run_attempt(tolerance: float) -> Attempt:
        WORLD.barrier()
        seconds, values = time_call(lambda: solve(system, rewards, job, tolerance), job["limit"])
        error = np.nan_to_num(np.abs(values - expected).max() / scale, nan=np.inf, posinf=np.inf)
        return Attempt(tolerance, *(WORLD.allreduce(float(x), MPI.MAX) for x in (seconds, error)))

    small = sp.diags_array([-0.4, 1, -0.4], offsets=[-1, 0, 1], shape=(999, 999), format="csr")
    small = small[get_local_rows(999)]
    solve(small, np.ones(small.shape[0]), job, 1e-6)
    for attempt in search_tolerance(run_attempt, job["tolerance"], job["repeats"]):
        if WORLD.rank == 0:
            print(json.dumps(attempt), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
