"""Run GIL-free work on a thread pool.

Numba's own `parallel=True` is avoided: its OpenMP layer kills forked workers, and its
workqueue layer aborts when two Python threads use it.
"""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, pairwise
from typing import Any

from sparse_bellman.backends.cpu.workers import Worker
from sparse_bellman.backends.resources import get_cpu_count
from sparse_bellman.errors import ModelError

RowRange = tuple[int, int]

# Waking a thread costs about as much as visiting this many matrix entries.
ENTRIES_PER_THREAD = 100_000
_DISPATCHES_PER_WAKE_UP = 6  # Starting this many tasks holds the GIL for as long.

_chosen_count: int | None = None
_workers: list[Worker] = []


def get_threads() -> int:
    """Return the number of threads that a large solve uses."""
    if _chosen_count is not None:
        return _chosen_count
    if setting := os.environ.get("SPARSE_BELLMAN_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ModelError(f"SPARSE_BELLMAN_THREADS is {setting!r}; use a positive integer")
        return int(setting)
    return get_cpu_count()


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on; None restores the default of one per available CPU."""
    global _chosen_count
    if count is not None and (count < 1 or count != int(count)):
        raise ModelError(f"the thread count is {count}; use a positive integer")
    _chosen_count = None if count is None else int(count)


def partition_rows(start: int, stop: int, entries: int) -> list[RowRange]:
    """Split rows `start` to `stop` into one range per thread, given their number of `entries`."""
    if entries < 2 * ENTRIES_PER_THREAD:
        return [(start, stop)]
    # Tasks start one after another, so beyond the square root another one adds more than it saves.
    max_count = entries // ENTRIES_PER_THREAD
    max_count = min(max_count, math.isqrt(_DISPATCHES_PER_WAKE_UP * max_count))
    range_count = max(1, min(get_threads(), max_count, stop - start))
    return list(pairwise(start + (stop - start) * i // range_count for i in range(range_count + 1)))


def parallel_for[T](
    row_ranges: Sequence[RowRange], function: Callable[..., T], *arguments: Any
) -> list[T]:
    """Call `function(start, stop, *arguments)` concurrently for all `row_ranges`."""
    if len(row_ranges) == 1:
        return [function(*row_ranges[0], *arguments)]
    return run_tasks([partial(function, *rows, *arguments) for rows in row_ranges])


def run_tasks[T](tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Run the tasks concurrently, the first on the calling thread, and return their results."""
    worker_count = min(len(tasks), get_threads()) - 1
    if worker_count < 1:
        return [task() for task in tasks]
    while len(_workers) < worker_count:
        _workers.append(Worker(len(_workers) + 1))
    assignments = zip(cycle(_workers[:worker_count]), tasks[1:])
    jobs = [(worker, worker.submit_task(task)) for worker, task in assignments]
    return [tasks[0](), *(worker.wait_for(job) for worker, job in jobs)]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)
