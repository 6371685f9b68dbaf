"""Daemon threads that start a task in a few microseconds.

Waking a thread that sleeps takes as long as a small sweep. So on Linux, a thread that runs out of
work first polls a flag for about half a millisecond. Flags are only hints: tasks and results go
through queues.
"""

import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import jit
from sparse_bellman.backends.cpu.arrays import Array

_CALLER, _WORKER = range(2)
_POLLS = 1000

# Threads start this many polls apart, since one that finds the GIL held blocks.
_STAGGER = 25


@jit.kernel
def poll_flag(role: int, is_ready: Array, cores: Array, delay: int) -> None:
    """Spin until `is_ready[role]`, at most _POLLS times, and write this CPU to `cores[role]`.

    The worker signals the caller here, after it has released the GIL.
    """
    cores[role] = jit.sched_getcpu()
    if role == _WORKER:
        is_ready[_CALLER] = True
    if cores[_CALLER] == cores[_WORKER]:  # The scheduler migrates only a sleeping thread promptly.
        return
    for _ in range(_POLLS):
        if is_ready[role]:
            for _ in range(delay):
                jit.sched_yield()
            return
        jit.sched_yield()


class Job:
    """A task that is run by whichever thread claims it first.

    Claiming removes the task, so a job that remains in a queue references no arrays.
    """

    def __init__(self, task: Callable[[], Any]) -> None:
        self._unclaimed = [task]
        self._reply: SimpleQueue = SimpleQueue()

    def run_if_unclaimed(self) -> bool:
        try:
            task = self._unclaimed.pop()
        except IndexError:
            return False
        run_and_reply(task, self._reply)
        return True

    def get_result(self) -> Any:
        result, error = self._reply.get()
        if error is not None:
            raise error
        return result


class Worker:
    """A thread that runs submitted jobs in order. `index` counts from 1."""

    def __init__(self, index: int) -> None:
        self._jobs: SimpleQueue = SimpleQueue()
        self._is_ready, self._cores = np.zeros(2, bool), np.full(2, -1)
        self._delay, self._should_poll = index * _STAGGER, False
        threading.Thread(target=self._run_jobs, name="sparse-bellman-worker", daemon=True).start()

    def submit_task(self, task: Callable[[], Any]) -> Job:
        self._jobs.put(job := Job(task))
        self._is_ready[_CALLER], self._is_ready[_WORKER] = False, True
        return job

    def wait_for(self, job: Job) -> Any:
        """Return the job's result. The caller runs a job that has not started."""
        if not job.run_if_unclaimed() and sys.platform == "linux" and jit.is_loaded():
            poll_flag(_CALLER, self._is_ready, self._cores, 0)
            self._should_poll = True  # Only now, or it might be compiling when the program ends.
        return job.get_result()

    def _run_jobs(self) -> None:
        while True:
            self._get_next_job().run_if_unclaimed()
            if self._should_poll:
                poll_flag(_WORKER, self._is_ready, self._cores, self._delay)

    def _get_next_job(self) -> Job:
        job = self._jobs.get()
        self._is_ready[_WORKER] = not self._jobs.empty()
        return job


def run_and_reply(task: Callable[[], Any], reply: SimpleQueue) -> None:
    """Run a task for another thread, and send it (result, error)."""
    try:
        reply.put((task(), None))
    except BaseException as error:
        reply.put((None, error))
