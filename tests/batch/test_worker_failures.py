"""Batches whose processes are killed midway, on this machine and on a Dask cluster on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

from sparse_bellman.cli import main

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")  # Comes with Dask.
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

N_JOBS = 120
JOBS = f"""
format = "npy"
models = {{open = {{size = 6}}, maze = {{size = 9, kind = "maze"}}}}

[[jobs]]
policy = ["uniform", "shortest-path"]
gamma = {[step / 32 for step in range(N_JOBS // 4)]}
"""
WITH_A_LONG_JOB = """
models = {open = {size = 4}}
jobs = [
    {gamma = 0.1},
    {gamma = 1, question = "finite-horizon", steps = 1_000_000_000, rtol = 0.1},
    {gamma = 0.2},
]
"""


@contextmanager
def start_batch(directory, *options, jobs=JOBS):
    """A batch that has reported its first result."""
    (directory / "jobs.toml").write_text(jobs)
    command = [sys.executable, "-m", "sparse_bellman", "batch", "jobs.toml", "--output", "out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *options], cwd=directory, process_group=0, **pipes) as process:
        try:
            process.stdout.readline()
            assert process.stdout.readline().startswith("done"), process.communicate()
            yield process
        finally:
            process.kill()


def finish_batch(directory, *options):
    arguments = [
        "batch",
        str(directory / "jobs.toml"),
        "--output",
        str(directory / "out"),
        *options,
    ]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_summary(directory):
    return json.loads((directory / "out/summary.json").read_text())


def assert_same_results(directory, other):
    rows, expected = (
        [row | {"seconds": 0} for row in read_summary(path)] for path in (directory, other)
    )
    assert rows == expected and len(rows) == N_JOBS
    for subdirectory in ("out", "out/.sparse-bellman"):
        assert sorted(os.listdir(directory / subdirectory)) == sorted(
            os.listdir(other / subdirectory)
        )
    for row in rows:
        assert np.array_equal(
            *(np.load(path / "out" / row["output"]) for path in (directory, other))
        )


def find_local_workers(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def wait_until_busy(worker):
    start = worker.cpu_times().user
    while worker.cpu_times().user < start + 0.2:
        time.sleep(0.02)


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    (directory / "jobs.toml").write_text(JOBS)
    finish_batch(directory)
    return directory


def test_a_batch_that_is_killed_and_run_again_ends_the_same(tmp_path, uninterrupted_run):
    with start_batch(tmp_path, "--jobs", "2") as process:
        process.kill()
        # This returns only when the workers, which hold the same pipes, have ended too.
        process.communicate(timeout=60)
    finished = {path: path.stat().st_ino for path in tmp_path.glob("out/*.npy")}
    assert 0 < len(finished) < N_JOBS
    assert f"{len(finished)} already done" in finish_batch(tmp_path)
    assert finished == {path: path.stat().st_ino for path in finished}
    assert_same_results(tmp_path, uninterrupted_run)


def test_ctrl_c_ends_the_workers_and_leaves_a_summary(tmp_path):
    with start_batch(tmp_path, jobs=WITH_A_LONG_JOB) as process:
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.strip()) == (130, "Error: interrupted")
    assert [row["status"] for row in read_summary(tmp_path)] == ["done", "pending", "pending"]


def test_a_killed_job_is_recorded_and_other_jobs_continue(tmp_path):
    with start_batch(tmp_path, jobs=WITH_A_LONG_JOB) as process:
        (worker,) = find_local_workers(process)
        wait_until_busy(worker)
        worker.kill()
        assert process.wait(60) == 1
    assert [row["status"] for row in read_summary(tmp_path)] == ["done", "killed", "done"]


def test_dask_gives_the_same_results_with_a_worker_killed_midway(tmp_path, uninterrupted_run):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address = cluster.scheduler_address
        with start_batch(tmp_path, "--scheduler", address) as process:
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            assert len(list(tmp_path.glob("out/*.npy"))) < N_JOBS
            process.communicate(timeout=120)
        assert process.returncode == 0
        assert_same_results(tmp_path, uninterrupted_run)
        (tmp_path / "out" / read_summary(tmp_path)[0]["output"]).unlink()
        assert f"{N_JOBS - 1} already done, 1 to run" in finish_batch(
            tmp_path, "--scheduler", address
        )
    assert_same_results(tmp_path, uninterrupted_run)


@contextmanager
def start_cluster(config, **options):
    import dask

    options |= {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        dask.config.set(config),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run_on_cluster(directory, client, jobs):
    (directory / "jobs.toml").write_text(jobs)
    command = [sys.executable, "-m", "sparse_bellman", "batch", "jobs.toml", "--output", "out"]
    subprocess.run([*command, "--scheduler", client.scheduler.address], cwd=directory, timeout=90)
    return [row["status"] for row in read_summary(directory)]


def test_a_dask_worker_near_its_memory_limit_finishes_the_batch(tmp_path):
    # With this threshold, the worker pauses as it would with a model at 80% of its limit.
    with start_cluster({"distributed.worker.memory.pause": 0.001}, memory_limit="4GB") as client:

        def wait_until_paused():
            deadline = time.monotonic() + 30
            while set(client.run(lambda dask_worker: dask_worker.status.name).values()) != {
                "paused"
            }:
                assert time.monotonic() < deadline
                time.sleep(0.05)

        wait_until_paused()
        jobs = "models.open.size = 3\njobs = [{gamma = [0.1, 0.2]}]"
        assert run_on_cluster(tmp_path, client, jobs) == ["done", "done"]
        wait_until_paused()  # The cluster's own threshold applies again.


def test_a_job_queued_behind_a_fatal_one_is_not_recorded_as_killed(tmp_path):
    class CrashPlugin(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                task = self.worker.state.tasks[key].run_spec.args[0]
                if getattr(task, "value", task).settings.gamma == 0.1:
                    time.sleep(0.3)  # The scheduler assigns the next job meanwhile.
                    os._exit(1)

        def setup(self, worker):
            self.worker = worker

    with start_cluster({"distributed.scheduler.allowed-failures": 0}) as client:
        client.register_plugin(CrashPlugin())
        jobs = "models.open.size = 3\njobs = [{gamma = [0.1, 0.2]}]"
        assert run_on_cluster(tmp_path, client, jobs) == ["killed", "done"]


def test_a_scheduler_that_does_not_respond_is_bad_input(tmp_path):
    import dask

    (tmp_path / "jobs.toml").write_text(WITH_A_LONG_JOB)
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        arguments = ["batch", str(tmp_path / "jobs.toml"), "--scheduler", address]
        result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2 and address in result.stderr


def test_without_dask_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "sparse_bellman.batch.dask_cluster", raising=False)
    (tmp_path / "jobs.toml").write_text(WITH_A_LONG_JOB)
    result = CliRunner().invoke(main, ["batch", str(tmp_path / "jobs.toml"), "--scheduler", "none"])
    assert result.exit_code == 2 and "pip install" in result.stderr
