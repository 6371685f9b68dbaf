"""Run tasks in processes on this machine.

Each worker has its own pipe and holds one task at a time, so a crash is attributed to its job.
concurrent.futures would fail every pending job instead, and cannot stop one that overruns.
"""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from sparse_bellman.batch.tasks import JobOutcome, JobOutcomes, Task, run_task
from sparse_bellman.queries.sources import Source

# A solve stops itself at its time limit. A job that is still running this much later is killed.
GRACE_SECONDS = 10.0

_BLAS_THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
]


def run_locally(tasks: Sequence[Task], *, jobs: int, threads: int) -> JobOutcomes:
    """An executor that runs up to `jobs` tasks at once, on `threads` threads in all."""
    jobs = min(jobs, threads)
    queues: dict[Source, deque[Task]] = defaultdict(deque)
    for task in tasks:
        queues[task.source].append(task)
    workers: list[_Worker] = []
    try:
        while queues or workers:
            while queues and len(workers) < jobs:
                task = _pop_next_task(queues, workers, None)
                workers.append(_Worker(task, threads // jobs))
            worker = _wait_for_worker(workers)
            yield worker.task, worker.receive_outcome()
            if queues and worker.process.is_alive():
                worker.submit_task(_pop_next_task(queues, workers, worker.task.source))
            else:
                worker.kill_process()
                workers.remove(worker)
    finally:
        for worker in workers:
            worker.kill_process()


class _Worker:
    def __init__(self, task: Task, threads: int) -> None:
        # A spawned process loads BLAS afresh, so its thread count can still be set.
        context = multiprocessing.get_context("spawn")
        self.pipe, child_pipe = context.Pipe()
        self.process = context.Process(target=_run_worker, args=(child_pipe, threads), daemon=True)
        self.process.start()
        child_pipe.close()
        self.submit_task(task)

    def submit_task(self, task: Task) -> None:
        self.task = task
        limit = task.settings.time_limit
        self.deadline = math.inf if limit is None else time.monotonic() + limit + GRACE_SECONDS
        with suppress(ConnectionError):  # `receive_outcome` reports a worker that has just died.
            self.pipe.send(task)

    def receive_outcome(self) -> JobOutcome:
        # On Windows, poll() itself raises BrokenPipeError once the worker has died.
        try:
            if self.pipe.poll():
                return self.pipe.recv()
        except EOFError, OSError:
            self.kill_process()
            return JobOutcome(
                "killed",
                f"its process ended with code {self.process.exitcode}; if memory ran out, "
                "lower --jobs or set mmap = true",
            )
        self.kill_process()
        return JobOutcome("timed-out", "killed well past its time limit; increase time_limit")

    def kill_process(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _pop_next_task(
    queues: dict[Source, deque[Task]], workers: list[_Worker], current_source: Source | None
) -> Task:
    """Prefer the loaded model, then one that no worker holds, then the longest queue."""
    source = current_source
    if source is None or source not in queues:
        loaded_sources = {worker.task.source for worker in workers}
        source = max(queues, key=lambda source: (source not in loaded_sources, len(queues[source])))
    task = queues[source].popleft()
    if not queues[source]:
        del queues[source]
    return task


def _wait_for_worker(workers: list[_Worker]) -> _Worker:
    """A worker that has sent an outcome, died or passed its deadline."""
    by_pipe = {worker.pipe: worker for worker in workers}
    earliest = min(workers, key=lambda worker: worker.deadline)
    while (seconds_left := earliest.deadline - time.monotonic()) > 0:
        if ready := wait(list(by_pipe), min(seconds_left, 3600)):
            return next(worker for pipe, worker in by_pipe.items() if pipe in ready)
    return earliest


def _run_worker(pipe: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the parent kills the workers.
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, str(threads)))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(run_task(pipe.recv(), threads))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
