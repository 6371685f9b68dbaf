"""Run an explorer to its end, in batches between which limits, progress and Ctrl-C are handled."""

import math
import sys
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.resources import get_memory_limit, get_peak_memory
from sparse_bellman.builders.explorer import Explorer
from sparse_bellman.errors import ModelError

_BATCH_SECONDS = 0.05
_QUIET_SECONDS = 2.0  # A build that ends sooner shows no progress.
_REDRAW_SECONDS = 0.25
# Sorting the transitions and building the model may double the memory of the search.
_MEMORY_FRACTION = 1 / 3
_MAX_BATCH_MEMORY_FRACTION = 1 / 50


class SearchProgress(NamedTuple):
    """The states whose outcomes are known, the states found, the outcomes, and the time so far."""

    explored_count: int
    state_count: int
    transition_count: int
    seconds: float


def run_search(
    explorer: Explorer,
    max_probability: float,
    max_states: int | None,
    progress: Callable[[SearchProgress], object] | None,
) -> None:
    """Explore every reachable state. Without `progress`, a terminal shows a progress line."""
    line, start_time = _ProgressLine(), perf_counter()
    memory = _MemoryGauge(explorer)
    batch_size, outcome_count = 1, 0
    try:
        while explorer.explored_count < explorer.queued_count:
            batch_start_time, start_bytes = perf_counter(), explorer.byte_count
            explorer.explore_states(batch_size)
            outcome_count += _check_outcomes(explorer, outcome_count, max_probability)
            _check_limits(explorer, outcome_count, max_states, memory)
            counts = explorer.explored_count, explorer.queued_count, outcome_count
            (progress or line)(SearchProgress(*counts, perf_counter() - start_time))
            is_small = perf_counter() - batch_start_time < _BATCH_SECONDS and (
                explorer.byte_count - start_bytes < _MAX_BATCH_MEMORY_FRACTION * memory.limit
            )
            batch_size = 2 * batch_size if is_small else max(1, batch_size // 2)
    finally:
        line.clear_line()


def _check_outcomes(explorer: Explorer, start: int, max_probability: float) -> int:
    """Refuse an invalid number from outcome `start` on, and return the count of those outcomes."""
    probabilities, rewards = explorer.get_numbers(start)
    is_rate = max_probability == math.inf
    for name, numbers, is_valid, expected in (
        (
            "probability or rate" if is_rate else "probability",
            probabilities,
            (probabilities > 0) & (probabilities < max_probability),
            "a finite number from 0" if is_rate else "a number from 0 to 1",
        ),
        ("reward", rewards, np.isfinite(rewards), "a finite number"),
    ):
        if not is_valid.all():
            index = int(is_valid.argmin())
            raise ModelError(
                f"{explorer.describe_outcome(start + index)} has an outcome with the {name} "
                f"{numbers[index]}; use {expected}"
            )
    return len(rewards)


def _check_limits(
    explorer: Explorer, outcome_count: int, max_states: int | None, memory: _MemoryGauge
) -> None:
    if max_states is not None and explorer.queued_count > max_states:
        cause, advice = f"more than max_states={max_states} states", "increase max_states="
    elif (byte_count := memory.measure_bytes()) > _MEMORY_FRACTION * memory.limit:
        cause = (
            f"{explorer.queued_count:,} states in {byte_count / 1e9:.1f} GB, a third of the memory "
            "that this process may use"
        )
        advice = "use a larger machine"
    else:
        return
    latest = (
        f", and reached {explorer.describe_outcome(outcome_count - 1)}" if outcome_count else ""
    )
    raise ModelError(
        f"the search found {cause}{latest}; if the state space does not end, bound each state "
        f"variable, and otherwise {advice}"
    )


class _MemoryGauge:
    """The memory of a search. Python objects of any size show in the process's peak."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer, self.limit = explorer, get_memory_limit()
        self._start_bytes = self._read_peak_bytes()

    def measure_bytes(self) -> int:
        peak_bytes = self._read_peak_bytes()
        growth = peak_bytes - self._start_bytes
        # After an earlier, higher peak the growth understates; the peak itself must still fit.
        excess = peak_bytes - (1 - 1.5 * _MEMORY_FRACTION) * self.limit if growth else 0
        return max(self._explorer.byte_count, growth, int(excess))

    def _read_peak_bytes(self) -> int:
        return get_peak_memory() if self.limit < math.inf else 0


class _ProgressLine:
    """Draws the progress on stderr, if that is a terminal or a notebook."""

    def __init__(self) -> None:
        self._draw_seconds, self._width = _QUIET_SECONDS, 0

    def __call__(self, progress: SearchProgress) -> None:
        is_visible = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        if is_visible and progress.seconds >= self._draw_seconds:
            text = "explored {:,} of {:,} states found, {:,} transitions, {:.0f} s".format(
                *progress
            )
            self._draw_seconds, self._width = progress.seconds + _REDRAW_SECONDS, len(text)
            print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def clear_line(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
