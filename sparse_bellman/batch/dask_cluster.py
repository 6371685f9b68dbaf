"""Run tasks on a Dask cluster whose workers see the same files as this machine."""

import math
import uuid
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from sparse_bellman.batch.tasks import JobOutcome, JobOutcomes, Task, release_model, run_task
from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.queries.messages import describe_failure

distributed = import_extra("distributed", "dask")

_SCHEDULER_LOST = JobOutcome("failed", "the scheduler was lost or cancelled it; run it again")


class _ModelCachePlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """Keeps workers from pausing while a batch runs, and frees their cached model afterwards.

    Dask pauses a worker above 80% of its memory limit until spilling has freed memory. A model
    cannot be spilled, so the worker would never resume. The nanny's limit of 95% still applies.
    """

    def setup(self, worker: Any) -> None:
        # Unlike False, an infinite threshold also resumes a worker that is already paused.
        worker.memory_manager.memory_pause_fraction = math.inf

    def teardown(self, worker: Any) -> None:
        import dask

        release_model()
        others = (plugin for plugin in worker.plugins.values() if plugin is not self)
        if not any(isinstance(plugin, _ModelCachePlugin) for plugin in others):
            fraction = dask.config.get("distributed.worker.memory.pause")
            worker.memory_manager.memory_pause_fraction = fraction


def run_on_dask(tasks: Sequence[Task], *, address: str, threads: int) -> JobOutcomes:
    """An executor that gives each task `threads` threads. Dask reruns those of a lost worker."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"no Dask scheduler responds at {address!r}: {error}") from None
    with client:
        plugin_name = f"sparse-bellman-{uuid.uuid4().hex}"
        client.register_plugin(_ModelCachePlugin(), name=plugin_name)
        try:
            yield from _run_with_isolation(client, tasks, threads)
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(plugin_name)


def _run_with_isolation(client: Any, tasks: Sequence[Task], threads: int) -> JobOutcomes:
    """Dask counts a worker's death against every task assigned to it, including queued ones.

    So where it gives up on several tasks, each of them is submitted again alone.
    """
    killed = []
    for task, outcome in _submit_tasks(client, tasks, threads):
        if outcome.status == "killed":
            killed.append((task, outcome))
        else:
            yield task, outcome
    if len(killed) == 1:
        yield from killed
    else:
        for task, _ in killed:
            yield from _submit_tasks(client, [task], threads)


def _submit_tasks(client: Any, tasks: Sequence[Task], threads: int) -> JobOutcomes:
    if client.status != "running":
        yield from ((task, _SCHEDULER_LOST) for task in tasks)
        return
    # Decreasing priorities keep the tasks of one model together.
    futures = {
        client.submit(run_task, task, threads, pure=False, priority=-index): task
        for index, task in enumerate(tasks)
    }
    for future in distributed.as_completed(futures, loop=client.loop):
        try:
            outcome = future.result()
        except distributed.KilledWorker:
            outcome = JobOutcome("killed", "every worker that ran it died; give them more memory")
        except CancelledError:
            outcome = _SCHEDULER_LOST
        except Exception as error:
            outcome = JobOutcome("failed", describe_failure(error))
        yield futures.pop(future), outcome
