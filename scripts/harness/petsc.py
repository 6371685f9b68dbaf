"""PETSc as a peer: on all cores, through mpiexec and an interpreter of its own."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import sparse_bellman
from harness.comparison import Problem
from harness.tolerance_search import Attempt
from sparse_bellman.bench.measure import DONE, FAILED, TIMED_OUT

KRYLOV = {"BiCGStab": "bcgs", "GMRES": "gmres"}
PRECONDITIONERS = {" + ILU": "bjacobi", " + BoomerAMG": "hypre", "": "none"}

_ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(
        str(Path(file).parents[1]) for file in (__file__, sparse_bellman.__file__)
    ),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # The ranks share memory; looking for networks would add a second to every launch.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,ofi,uct,openib",
    # Every core has a rank already, and threads would oversubscribe it.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class PetscPeer:
    command: tuple[str, ...]
    krylov: str
    preconditioner: str
    first_tolerance: float = 1e-3
    needs_discount: bool = False

    def run_attempts(
        self, problem: Problem, tolerance: float, time_limit: float, repeats: int
    ) -> tuple[list[Attempt], str, str | None]:
        job = {"krylov": self.krylov, "preconditioner": self.preconditioner}
        job |= {"tolerance": tolerance, "limit": time_limit, "repeats": repeats}
        command = [*self.command, "-m", "harness.petsc_ranks", problem.saved.name, json.dumps(job)]
        completed = subprocess.run(
            command,
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        lines = [line for line in completed.stdout.splitlines() if line.startswith("[")]
        attempts = [Attempt(*json.loads(line)) for line in lines]
        if completed.returncode in (
            signal.SIGALRM,
            128 + signal.SIGALRM,
        ):  # MPICH's code, Open MPI's.
            return attempts, TIMED_OUT, None
        return (
            (attempts, FAILED, completed.stderr[:600])
            if completed.returncode
            else (attempts, DONE, None)
        )


def create_petsc_peers(python: Path, mpiexec: Path | None, ranks: int) -> dict[str, PetscPeer]:
    command = str(mpiexec or python.with_name("mpiexec")), "-n", str(ranks), str(python)
    return {
        f"PETSc {name}{suffix}": PetscPeer(command, krylov, preconditioner)
        for name, krylov in KRYLOV.items()
        for suffix, preconditioner in PRECONDITIONERS.items()
    }
