"""Collective operations that make all MPI ranks take the same branches and raise together."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.linalg.monitor import SolveMonitor

_INSTALL = "micromamba install -c conda-forge petsc4py mpi4py"
PETSc = import_extra("petsc4py.PETSc", "petsc", _INSTALL)
MPI = import_extra("mpi4py.MPI", "petsc", _INSTALL)
WORLD = MPI.COMM_WORLD


class CollectiveError(ModelError):
    """An error that every rank raises at the same point."""


@contextmanager
def synchronize_errors() -> Iterator[None]:
    """If the block fails on any rank, raise the lowest such rank's error on all of them."""
    message = None
    try:
        yield
    except (ModelError, OSError, MemoryError) as error:
        message = str(error) or "out of memory; use more machines"
    for failure in filter(None, WORLD.allgather(message)):
        raise CollectiveError(failure)


def reduce_max(number: float) -> float:
    """Return the maximum over all ranks. Unlike MPI.MAX, it propagates NaN."""
    return float(np.max(WORLD.allgather(number)))


class CollectiveMonitor(SolveMonitor):
    """All ranks read one clock, so that they stop at the same iteration."""

    @property
    def seconds(self) -> float:
        return reduce_max(super().seconds)
