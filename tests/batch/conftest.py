import pytest

from sparse_bellman.batch import tasks


@pytest.fixture
def executed_tasks(monkeypatch):
    """Runs tasks in this process, which saves starting workers, and lists them."""
    done = []

    def execute_tasks(waiting):
        for task in waiting:
            done.append(task)
            yield task, tasks.run_task(task, None)

    monkeypatch.setattr("sparse_bellman.cli.batch._create_executor", lambda *_: execute_tasks)
    yield done
    tasks.release_model()
