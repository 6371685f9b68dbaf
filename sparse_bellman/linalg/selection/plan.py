"""A solver configuration as a plain, printable value."""

import math
from dataclasses import dataclass

import numpy as np

from sparse_bellman.linalg.convergence import StagnationCriterion
from sparse_bellman.linalg.selection.thresholds import REQUESTED_STAGNATION
from sparse_bellman.linalg.solvers.gth import FactorizationLimits


@dataclass(frozen=True)
class SolverPlan:
    """The names of algorithms, preconditioners, orderings and reductions are keys of the factory.

    Attributes:
        method: The name that results report, such as "ilu".
        reason: Why the plan was selected.
        relaxation: That of SOR, where None is Young's optimum, or that of modified ILU.
        is_deflated: Whether the constant mode is removed.
        is_sequential: Whether the factors span all rows, and not one block for each thread.
        limits: For a factorization, the work and entries above which the plan is skipped.
        is_final: Whether later plans are of no use once this one has been built.
    """

    method: str
    algorithm: str
    reason: str = ""
    preconditioner: str | None = None
    ordering: str | None = None
    reduction: str | None = None
    precision: str = "float64"
    relaxation: float | None = None
    restart: int | None = None
    is_deflated: bool = False
    is_sequential: bool = False
    stagnation: StagnationCriterion = REQUESTED_STAGNATION
    limits: FactorizationLimits = FactorizationLimits(math.inf, math.inf)  # noqa: RUF009
    is_final: bool = False

    @property
    def dtype(self) -> type:
        return np.dtype(self.precision).type

    def __str__(self) -> str:
        solver = self.algorithm if self.restart is None else f"{self.algorithm}({self.restart})"
        parts = [
            solver if self.preconditioner is None else f"{solver} with {self.preconditioner}",
            self.relaxation is not None and f"relaxation {self.relaxation:g}",
            self.is_sequential and "one block",
            self.is_deflated and "rank-one deflation",
            self.ordering and f"{self.ordering} ordering",
            self.reduction and f"{self.reduction} reduction",
            self.precision != "float64" and self.precision,
        ]
        return ", ".join(part for part in parts if part)
