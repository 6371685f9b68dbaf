"""The solution of an optimization."""

from dataclasses import dataclass, field

import numpy as np

from sparse_bellman.linalg.solution import Solution


@dataclass(frozen=True)
class ControlSolution(Solution):
    """`error_bound` also bounds the suboptimality of `policy`, which has a row for each state."""

    policy: np.ndarray = field(kw_only=True)
