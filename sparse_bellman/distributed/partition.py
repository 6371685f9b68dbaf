"""The distribution of a system's rows over the MPI ranks, and the exchange of ghost values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sparse_bellman.distributed.collectives import PETSc, reduce_max
from sparse_bellman.linalg.interfaces import Communicator


@dataclass(frozen=True, eq=False)
class RowPartition(Communicator):
    """This rank's `row_count` consecutive rows, of `n_states` in all.

    `column_states` holds the state of each local column: first the rank's own states, then the
    ghosts, which are their successors on other ranks.
    """

    row_count: int
    n_states: int
    column_states: np.ndarray

    @property
    def first_state(self) -> int:
        return int(self.column_states[0])

    @property
    def sizes(self) -> tuple[int, int]:
        """The local and the global size, as PETSc takes them."""
        return self.row_count, self.n_states

    def reduce_max(self, value: float) -> float:
        return reduce_max(value)

    def exchange_ghost_values(self, x: np.ndarray) -> np.ndarray:
        self._ghosted_vector.array[:] = x
        self._ghosted_vector.ghostUpdate()
        with self._ghosted_vector.localForm() as local_form:
            return local_form.array.copy()

    @cached_property
    def _ghosted_vector(self) -> Any:
        ghosts = self.column_states[self.row_count :].astype(PETSc.IntType)
        return PETSc.Vec().createGhost(ghosts, self.sizes)
