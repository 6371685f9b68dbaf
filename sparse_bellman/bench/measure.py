"""Time and peak memory of work done in a forked child, which a timeout can terminate.

A fork shares the model and the compiled kernels with its parent, so it starts warm and at once,
and its peak memory starts afresh.
"""

import ctypes
import logging
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from time import perf_counter
from typing import Any, NamedTuple

from sparse_bellman.backends.resources import get_peak_memory
from sparse_bellman.errors import ModelError

DONE, TIMED_OUT, FAILED, SKIPPED = "done", "cut off", "failed", "skipped"

# A short call is repeated for this long, since one run of it is mostly noise.
REPEAT_SECONDS = 0.25


class Measurement(NamedTuple):
    """`seconds` is the best run, or the limit after a timeout. `note` is a result or a cause."""

    status: str
    seconds: float | None = None
    extra_bytes: int | None = None
    note: Any = None


def measure_call(call: Callable[[], Any], time_limit: float, repeats: int = 1) -> Measurement:
    """Run `call` in a child. If it returns a string or a number, that becomes the note."""

    def iterate_runs() -> Iterator[tuple[Measurement, bool]]:
        compilations, logger = BufferingHandler(10**6), logging.getLogger("sparse_bellman.compile")
        logger.setLevel(logging.INFO)
        logger.addHandler(compilations)
        before, start, count = get_peak_memory(), perf_counter(), 0
        while count < repeats or perf_counter() - start < REPEAT_SECONDS:
            seconds, value = time_call(call, time_limit)
            note = value if isinstance(value, str | int | float) else None
            del value
            yield (
                Measurement(DONE, seconds, get_peak_memory() - before, note),
                bool(compilations.buffer),
            )
            count += 1

    done, status, cause = run_in_child(iterate_runs)
    if any(has_compiled for _, has_compiled in done):  # Repeat with the disk cache filled.
        done, status, cause = run_in_child(iterate_runs)
    if not done:
        return Measurement(status, time_limit if status == TIMED_OUT else None, note=cause)
    return done[0][0]._replace(seconds=min(run.seconds or 0.0 for run, _ in done))


def time_call[T](call: Callable[[], T], time_limit: float) -> tuple[float, T]:
    """Return the seconds that `call` took, and its result. A timeout ends the process."""
    with limit_time(time_limit):
        start = perf_counter()
        value = call()
        return perf_counter() - start, value


@contextmanager
def limit_time(seconds: float) -> Iterator[None]:
    """End this process if the block takes longer, even inside compiled code."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run_in_child[T](work: Callable[[], Iterable[T]]) -> tuple[list[T], str, str | None]:
    """Run `work` in a child; return the items that it yielded, a status and any failure cause."""
    if not hasattr(os, "fork"):
        raise ModelError("benchmarks need fork(); run them on Linux, on macOS or under WSL")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def send_items() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            for item in work():
                sender.send((item, None))
        except Exception as error:
            sender.send((None, f"{type(error).__name__}: {error}"))

    # Otherwise the child would reuse freed memory without it counting toward its peak.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    child = context.Process(target=send_items)
    with warnings.catch_warnings():
        # Our pool's threads are idle here and are recreated in the child, and the compiler's
        # locks are held across the fork. So the deadlock that Python warns of cannot involve them.
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        child.start()
    sender.close()
    items: list[T] = []
    try:
        with receiver, suppress(EOFError):
            while True:
                item, cause = receiver.recv()
                if cause is not None:
                    return items, FAILED, cause
                items.append(item)
        child.join()
    finally:
        child.kill()
        child.join()
    if child.exitcode == -signal.SIGALRM:
        return items, TIMED_OUT, None
    return (items, FAILED, f"exit code {child.exitcode}") if child.exitcode else (items, DONE, None)
