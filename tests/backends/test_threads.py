"""Task dispatch to the worker threads."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.workers import Worker


@pytest.fixture(autouse=True)
def use_three_threads(monkeypatch):
    monkeypatch.setattr(threads, "_chosen_count", 3)


def compute_squares(count):
    return threads.run_tasks([partial(pow, index, 2) for index in range(count)])


def test_results_keep_their_order_with_more_tasks_and_callers_than_threads():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compute_squares, [1, 2, 3, 20] * 50))
    assert all(row == [index**2 for index in range(len(row))] for row in results)


def test_an_error_in_any_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run_tasks([int, int, lambda: 1 / 0])
    assert compute_squares(3) == [0, 1, 4]


def test_a_task_may_run_nested_tasks_while_the_others_wait_for_it():
    done = threading.Event()

    def run_nested():
        results = compute_squares(3)
        done.set()
        return results

    wait = partial(done.wait, 20)
    assert threads.run_tasks([run_nested, wait, wait]) == [[0, 1, 4], True, True]


def test_a_busy_worker_keeps_no_array_of_a_job_that_the_caller_ran():
    worker, released, array = Worker(1), threading.Event(), np.ones(3)
    weak_reference = weakref.ref(array)
    worker.submit_task(partial(released.wait, 20))
    assert worker.wait_for(worker.submit_task(array.sum)) == 3
    del array
    is_freed = weak_reference() is None
    released.set()
    assert is_freed
