"""The tolerance of a solve, its limits on iterations and time, and its history."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from sparse_bellman.errors import ModelError
from sparse_bellman.graph.deadline import DeadlineError, limit_duration

_PROGRESS_SECONDS = 0.1


class Checkpoint(NamedTuple):
    """The state of a solve: its last error bound, and the largest that the tolerance allows."""

    iterations: int
    seconds: float
    error_bound: float
    goal: float


type ProgressCallback = Callable[[Checkpoint], object]


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float

    def __post_init__(self) -> None:
        _validate_nonnegative(self.rtol, "rtol")
        _validate_nonnegative(self.atol, "atol")

    def get_target(self, scale: float) -> float:
        """The largest error bound allowed for values of magnitude `scale`."""
        return max(self.atol, self.rtol * scale)

    def scale_by(self, factor: float) -> Tolerance:
        return Tolerance(factor * self.rtol, factor * self.atol)


class SolveMonitor:
    """Counts iterations and time against their limits, keeps the history, and reports progress."""

    def __init__(
        self,
        max_iter: float | None = None,
        time_limit: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.max_iter = _validate_limit(max_iter, "max_iter")
        self.time_limit = _validate_limit(time_limit, "time_limit")
        self.iterations = 0
        self.history: list[Checkpoint] = []
        self._progress, self._is_recording = progress, True
        self._start_time = self._last_report_time = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @property
    def remaining_iterations(self) -> float:
        return self.max_iter - self.iterations

    @property
    def is_limit_reached(self) -> bool:
        return self.remaining_iterations < 1 or self.seconds >= self.time_limit

    @property
    def is_checkpoint_due(self) -> bool:
        """Whether a loop of very many iterations should record this one: at geometric intervals."""
        return len(self.history) < 50 or self.iterations > 1.02 * self.history[-1].iterations

    def add_iterations(self, count: int = 1) -> bool:
        """Count completed iterations, and return whether the limits allow another."""
        self.iterations += count
        if self._progress and time.perf_counter() > self._last_report_time + _PROGRESS_SECONDS:
            error_bound, goal = self.history[-1][2:] if self.history else (math.inf, 0.0)
            self._report_progress(Checkpoint(self.iterations, self.seconds, error_bound, goal))
        return not self.is_limit_reached

    def record_checkpoint(self, error_bound: float, goal: float) -> None:
        if self._is_recording:
            self.history.append(Checkpoint(self.iterations, self.seconds, error_bound, goal))
            self._report_progress(self.history[-1])

    @contextmanager
    def skip_checkpoints(self) -> Iterator[None]:
        """For auxiliary solves, whose bounds are not those of the result."""
        was_recording, self._is_recording = self._is_recording, False
        try:
            yield
        finally:
            self._is_recording = was_recording

    @contextmanager
    def limit_setup(self) -> Iterator[None]:
        """Leave the block once `check_deadline` finds the time limit reached."""
        with limit_duration(self.time_limit - self.seconds), suppress(DeadlineError):
            yield

    def _report_progress(self, checkpoint: Checkpoint) -> None:
        if self._progress:
            self._progress(checkpoint)
            self._last_report_time = time.perf_counter()


def _validate_limit(limit: float | None, parameter_name: str) -> float:
    return math.inf if limit is None else _validate_nonnegative(limit, parameter_name)


def _validate_nonnegative(value: Any, parameter_name: str) -> Any:
    if not isinstance(value, Real) or not value >= 0:  # type: ignore[operator]
        raise ModelError(f"{parameter_name}={value!r} is invalid; give a number that is 0 or more")
    return value
