"""What a worker runs, on this machine or another, and the interface of executors."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparse_bellman.batch.jobs import format_job_message
from sparse_bellman.errors import NotConverged
from sparse_bellman.queries.messages import describe_failure
from sparse_bellman.queries.resolution import run_query
from sparse_bellman.queries.result import get_solver_metadata
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.sources import Source

if TYPE_CHECKING:
    from sparse_bellman.queries.adapters import ModelAdapter


@dataclass(frozen=True)
class Task:
    """A job as a worker sees it. `model_version` changes with the contents of the model's files."""

    source: Source
    model_version: str
    settings: Settings
    output: Path


@dataclass(frozen=True)
class JobOutcome:
    """`status` is "done", "failed", "not-converged", "timed-out", "killed" or "pending"."""

    status: str
    message: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


# An executor calls `run_task` for every task, and yields each with its outcome when it ends.
# Closing the generator abandons the remaining tasks.
JobOutcomes = Generator[tuple[Task, JobOutcome]]
Executor = Callable[[Sequence[Task]], JobOutcomes]

_cache_lock = threading.Lock()
# The most recent model, with the warnings from loading it.
_model_cache: dict[tuple[Source, str, bool], tuple[ModelAdapter, list[str]]] = {}


def run_task(task: Task, threads: int) -> JobOutcome:
    """Run the query and write its arrays. A failure is returned as an outcome."""
    from sparse_bellman.backends.cpu.threads import set_threads

    set_threads(threads)
    with _collect_warnings() as warnings:
        outcome = _execute_task(task, warnings)
    inputs = *astuple(task.source), *astuple(task.settings)
    metadata = outcome.metadata
    if warnings:
        metadata["warnings"] = format_job_message(" | ".join(dict.fromkeys(warnings)), inputs)
    return JobOutcome(outcome.status, format_job_message(outcome.message, inputs), metadata)


def release_model() -> None:
    _model_cache.clear()


def _execute_task(task: Task, warnings: list[str]) -> JobOutcome:
    start_time = time.monotonic()
    try:
        adapter, load_warnings = _get_cached_model(task)
        warnings += load_warnings
        result = run_query(adapter, task.settings)
        result.write_arrays(task.output)
    except NotConverged as error:
        limit = task.settings.time_limit
        is_timed_out = limit is not None and time.monotonic() - start_time >= limit
        status = "timed-out" if is_timed_out else "not-converged"
        return JobOutcome(status, str(error), get_solver_metadata(error.result))
    except Exception as error:
        return JobOutcome("failed", describe_failure(error))
    return JobOutcome("done", metadata=result.build_summary())


def _get_cached_model(task: Task) -> tuple[ModelAdapter, list[str]]:
    """Tasks arrive grouped by model, so a worker loads each model once."""
    # A discount rate replaces the stored one, and decides how a file without a type is read.
    key = task.source, task.model_version, task.settings.discount_rate is None
    with _cache_lock:
        if (entry := _model_cache.get(key)) is None:
            release_model()  # Before loading, so that two models are never in memory together.
            with _collect_warnings() as warnings:
                entry = _model_cache[key] = task.source.load_model(task.settings), warnings
    return entry


class _WarningCollector(logging.Handler):
    """Records the calling thread's warnings only, since a Dask worker may run several tasks."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id:
            self.messages.append(record.getMessage())


@contextmanager
def _collect_warnings() -> Iterator[list[str]]:
    logger, handler = logging.getLogger("sparse_bellman"), _WarningCollector()
    logger.addHandler(handler)
    try:
        yield handler.messages
    finally:
        logger.removeHandler(handler)
