"""The stopping test of the iterative inner solvers."""

import math
from collections import deque
from typing import NamedTuple

from sparse_bellman.linalg.interfaces import SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor

_DIVERGENCE_FACTOR = 1e8
_STEPS_PER_WINDOW = 4  # The window slides in steps.


class StagnationCriterion(NamedTuple):
    """A solver stagnates if it is predicted to need over `max_remaining` more iterations.

    The prediction extrapolates the reduction in the last `window_size` iterations.
    """

    window_size: int
    max_remaining: float


class ConvergenceMonitor:
    """Tests each iteration of one correction for convergence, divergence and stagnation."""

    def __init__(
        self, criterion: StagnationCriterion, target: float, monitor: SolveMonitor
    ) -> None:
        self.status = SolveStatus.COMPLETED
        self._criterion, self.target, self.monitor = criterion, target, monitor
        self._min_norm, self._remaining_in_step = math.inf, 0.0
        self._earlier_norms = deque([math.inf], maxlen=_STEPS_PER_WINDOW)

    def should_continue(self, residual_norm: float, iteration_count: int = 1) -> bool:
        if not self.monitor.add_iterations(iteration_count) or residual_norm <= self.target:
            return False
        self._min_norm = min(self._min_norm, residual_norm)
        is_stagnant = not residual_norm < _DIVERGENCE_FACTOR * self._min_norm
        self._remaining_in_step -= iteration_count
        if self._remaining_in_step <= 0 and not is_stagnant:
            window_size, max_remaining = self._criterion
            reduction = self._min_norm / self._earlier_norms[0]
            is_stagnant = self._min_norm * reduction ** (max_remaining / window_size) > self.target
            self._earlier_norms.append(self._min_norm)
            self._remaining_in_step = window_size / _STEPS_PER_WINDOW
        if is_stagnant:
            self.status = SolveStatus.STAGNATED
        return not is_stagnant
