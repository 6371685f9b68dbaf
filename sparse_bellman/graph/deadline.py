"""A time limit for graph analyses and solver set-ups, which have no partial result."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter

_deadline = ContextVar("deadline", default=math.inf)


class DeadlineError(Exception):
    """The time of the enclosing `limit_duration` has passed."""


@contextmanager
def limit_duration(seconds: float) -> Iterator[None]:
    """Within the block, `check_deadline` raises `DeadlineError` after `seconds`."""
    token = _deadline.set(perf_counter() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    if perf_counter() > _deadline.get():
        raise DeadlineError
