"""The interfaces through which operators, preconditioners and solvers are composed."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from sparse_bellman.backends.cpu.threads import RowRange
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem


class SolveStatus(Enum):
    COMPLETED = auto()  # The solver reached its target, a limit or a breakdown; call it again.
    STAGNATED = auto()  # It converges too slowly or diverges; replace it.


class Correction(NamedTuple):
    values: np.ndarray  # A new float64 array, which the caller may overwrite.
    status: SolveStatus


class CertifiedSolution(NamedTuple):
    """A solution with |error| <= relative_error * magnitudes + u, entry by entry.

    `absolute_error` bounds the max norm of u or, for a transposed system, its 1-norm.
    """

    values: np.ndarray
    magnitudes: np.ndarray
    relative_error: float
    absolute_error: float
    has_overflow: bool = False  # Whether the solution is known to exceed the range of float64.


class InnerSolver(Protocol):
    """An approximate solver, set up for one system. Its accuracy never affects the error bound."""

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        """Solve A d = residual, aiming at a max-norm residual of `reduction * residual_norm`."""
        ...

    def solve_with_bound(self, rhs: np.ndarray, monitor: SolveMonitor) -> CertifiedSolution | None:
        """Solve A x = rhs with an a priori error bound, if the algorithm has one."""
        return None


type SolverBuilder = Callable[[LinearSystem], InnerSolver]

# Called as task(start, stop) on each thread's range of rows.
type RowTask = Callable[[int, int], Any]


class LinearOperator(Protocol):
    """The matrix B of a system B y = c that is equivalent to A x = b.

    Its vectors come from `allocate_vectors`: they have `dtype`, and a trailing 0 that padded
    matrix entries read. If A is symmetric, B is self-adjoint in the inner product of `weights`.
    """

    size: int
    dtype: Any
    row_ranges: list[RowRange]
    weights: np.ndarray

    def apply_matrix(
        self, y: np.ndarray, out: np.ndarray, before: RowTask | None, after: RowTask | None
    ) -> list[Any]:
        """Write out = B y, and return the results of `after`.

        `before` may update y and `after` may read `out`, each in its own rows. Fusing them with
        the product saves two synchronizations of the threads.
        """
        ...

    def transform_rhs(self, rhs: np.ndarray, divisor: float, out: np.ndarray) -> float:
        """Write out = c for b = rhs / divisor, and return max|c|."""
        ...

    def recover_solution(self, y: np.ndarray, factor: float) -> np.ndarray:
        """Return factor * x as a new float64 array."""
        ...


class Preconditioner(Protocol):
    def apply_inverse(self, residual: np.ndarray) -> np.ndarray:
        """Approximate B^-1 residual, linearly. The next call may overwrite the result."""
        ...


class StageDescription(NamedTuple):
    method: str
    reason: str
    is_requested: bool = False  # Whether the user chose it, and the default method did not.


class SolverStage(NamedTuple):
    """A solver that is not set up yet. `build` returns None where it does not apply."""

    description: StageDescription
    build: Callable[[LinearSystem], InnerSolver | None]
    is_final: bool = False  # Whether the later stages are of no use once this one has been built.


class Method(Protocol):
    def iter_stages(self, system: LinearSystem) -> Iterator[SolverStage]:
        """The solvers to try, each after the one before it has stagnated."""
        ...


class Communicator:
    """Connects the processes that each hold some rows of a system. This one is for one process."""

    def reduce_max(self, value: float) -> float:
        """The maximum over all processes, or NaN if any value is NaN."""
        return value

    def exchange_ghost_values(self, x: np.ndarray) -> np.ndarray:
        """From one value for each local row, one for each local column."""
        return x
