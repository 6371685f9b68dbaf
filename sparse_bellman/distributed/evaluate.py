"""The program of each rank: read its rows, solve collectively, and write its values."""

import sys
import traceback
from pathlib import Path
from typing import Any

from sparse_bellman.backends.cpu.threads import set_threads
from sparse_bellman.backends.resources import get_peak_memory
from sparse_bellman.distributed.collectives import (
    WORLD,
    CollectiveError,
    CollectiveMonitor,
    synchronize_errors,
)
from sparse_bellman.distributed.input import LocalRows, read_local_rows
from sparse_bellman.distributed.output import write_values
from sparse_bellman.distributed.solver import PetscMethod
from sparse_bellman.errors import ModelError, NotConverged
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.names import Names


def evaluate_file(
    path: Path,
    gamma: float | None,
    tolerance: Tolerance,
    max_iter: int | None,
    time_limit: float | None,
    out: Path | None,
) -> dict[str, Any] | None:
    """Return the summary on rank 0, and None on the other ranks. Only rank 0 raises."""
    set_threads(1)  # Every core has a rank.
    try:
        with synchronize_errors():
            if out is not None and out.suffix.lower() != ".npy":
                raise ModelError(f"{out}: ranks write only .npy files; change the name")
            monitor = CollectiveMonitor(max_iter, time_limit)
            rows = read_local_rows(path, gamma)
        result, partition = _solve_rows(rows, tolerance, monitor), rows.partition
        if out is not None:
            write_values(out, result.values, partition.first_state, partition.n_states)
    except CollectiveError, NotConverged:
        if WORLD.rank == 0:
            raise
        return None
    except Exception:  # Only this rank has failed, and the others would block indefinitely.
        traceback.print_exc()
        sys.stderr.flush()
        WORLD.Abort(1)
    summary = {
        "states": partition.n_states,
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": result.error_bound,
        "residual": result.residual,
        "seconds": result.seconds,
        "ranks": WORLD.size,
        "peak_bytes_per_rank": max(WORLD.allgather(get_peak_memory())),
    }
    return summary if WORLD.rank == 0 else None


def _solve_rows(rows: LocalRows, tolerance: Tolerance, monitor: SolveMonitor) -> Result:
    """Return this rank's values within `tolerance`, or raise the same error on every rank."""
    matrix, rewards, partition = rows
    if matrix.shift == 0 and partition.reduce_max(matrix.mean_row_sum) == 0:
        raise CollectiveError("at gamma=1, PETSc needs a terminal state; use a gamma below 1")
    try:
        refinement = IterativeRefinement(LinearSystem(matrix), PetscMethod(partition), partition)
        solution = refinement.solve_system(rewards, tolerance, monitor)
    except ModelError as error:  # The refinement branches only on values that all ranks share.
        raise CollectiveError(str(error)) from None
    try:
        return build_result(Result, solution, tolerance, monitor, Names(len(rewards)))
    except NotConverged as error:
        if matrix.shift != 0 or monitor.is_limit_reached:
            raise
        # Ranks run no graph search, so a closed class at gamma=1 appears only as stagnation.
        advice = "if some states may never terminate, use a gamma below 1"
        raise NotConverged(f"{error}; {advice}", error.result) from None
