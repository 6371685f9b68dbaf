"""Values with an error bound: what a solve returns, and what is derived from solves."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import Tolerance


class FailureReason(Enum):
    """Why a tolerance was missed, unless a limit of the `SolveMonitor` explains it."""

    PRECISION = auto()
    STAGNATION = auto()
    UNDERFLOW = auto()


@dataclass(frozen=True)
class Solution:
    """Values and a true bound on their error, whether or not that meets the tolerance.

    Attributes:
        scale: The norm of the values, to which rtol refers.
        max_residual: The max norm of the residual.
        stages: The solvers that ran.
    """

    values: np.ndarray
    error_bound: float
    scale: float
    max_residual: float = 0.0
    stages: tuple[StageDescription, ...] = ()
    failure_reason: FailureReason = FailureReason.PRECISION

    def is_within(self, tolerance: Tolerance) -> bool:
        return self.error_bound <= tolerance.get_target(self.scale) < np.inf

    def with_values(self, values: np.ndarray) -> Self:
        """For values with no larger error: these, clipped to a known range or with exact ones."""
        return replace(self, values=values)


@dataclass(frozen=True)
class LinearSolution(Solution):
    """error_bound is at most inverse_norm * residual_bound + representation_error."""

    residual_bound: float = 0.0
    inverse_norm: float = 0.0
    representation_error: float = 0.0


def derive_solution(
    values: np.ndarray, error_bound: float, scale: float, *sources: Solution
) -> Solution:
    """Values that were computed from `sources`, with a bound that includes their errors."""
    max_residual = max(source.max_residual for source in sources)
    stages = tuple(stage for source in sources for stage in source.stages)
    reason = max((source.failure_reason for source in sources), key=lambda reason: reason.value)
    return Solution(values, error_bound, scale, max_residual, stages, reason)
