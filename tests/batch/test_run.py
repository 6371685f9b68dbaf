"""Job files, summaries, and which work a second run does."""

import csv
import json
import logging
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from sparse_bellman.batch import local
from sparse_bellman.batch.job_file import read_batch
from sparse_bellman.batch.output_directory import lock_output_directory
from sparse_bellman.cli import main
from sparse_bellman.queries.sources import FileSource

ROOT = Path(__file__).resolve().parents[2]
RESULTS = Path("jobs-results")

# One state with reward 1 and a self-loop, so its value is 1 / (1 - gamma).
LOOP = "state,next_state,probability,reward\n0,0,1,1\n"
JOBS = """
[models.loop]
path = "loop.csv"

[models.grid]
size = [2, 3]

[[jobs]]
gamma = [0.5, 0.75]
"""


def run_batch(*arguments, code=0):
    result = CliRunner().invoke(main, ["batch", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def read_summary(directory=RESULTS):
    return json.loads((directory / "summary.json").read_text())


def read_loop_values():
    rows = [row for row in read_summary() if row["model"] == "loop"]
    return [np.load(RESULTS / row["output"])["values"][0] for row in rows]


@pytest.fixture(autouse=True)
def write_job_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop.csv").write_text(LOOP)
    Path("jobs.toml").write_text(JOBS)


def test_workers_run_every_combination_and_both_summaries_agree():
    assert "4 done" in run_batch("jobs.toml", "--jobs", 2)
    assert read_loop_values() == pytest.approx([2, 4])
    with (RESULTS / "summary.csv").open() as file:
        table = list(csv.DictReader(file))
    for cells, row in zip(table, read_summary(), strict=True):
        assert (cells["status"], cells["output"]) == ("done", row["output"])
        assert cells["method_used"] == row["method_used"]
        for column in ("gamma", "error_bound", "seconds"):
            assert float(cells[column]) == row[column]


def test_a_dry_run_lists_the_jobs_and_writes_nothing():
    assert run_batch("jobs.toml", "--dry-run").count("pending") == 4
    assert not RESULTS.exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gamma", "gama", "did you mean 'gamma'"),
        ("size", "sise", "did you mean 'size'"),
        ("[[jobs]]", "[[job]]", "did you mean 'jobs'"),
        ("0.75", "1.75", "from 0 to 1"),
        ("0.75", '"0.75"', "a number"),
        ("0.75", "true", "a number"),
        ("0.5, 0.75", "", "empty"),
        ("[0.5, 0.75]", "0,75", "line 9"),
        ("gamma = [0.5, 0.75]", "", "give gamma"),
        ("loop.csv", "absent.csv", "absent.csv"),
        ("[models.loop]", 'output = ""\n[models.loop]', "a path"),
        ("[2, 3]", "[2, 3, 4]", "list of 2"),
        ("[2, 3]", "3\nslip = 2", "slip"),
        ("gamma", 'model = "lop"\ngamma', "did you mean 'loop'"),
        ("gamma", 'method = ["auto", "jacoby"]\ngamma', "jacoby"),
        ("gamma", 'policy = "absent.txt"\ngamma', "no file"),
        ("0.75", "[" * 2000, "nested"),
        ("0.75", "[" * 200 + "]" * 200, "a number"),
        ("gamma", "method" + ".a" * 900 + " = 1\ngamma", "method"),
        ("gamma", "a" + ".a" * 5000 + " = 1\ngamma", "jobs.toml"),
        ("0.75", "9" * 5000, "too many digits"),
        ("0.75", "9" * 400, "too many digits"),
        ("[2, 3]", "0x" + "f" * 5000, "too many digits"),
        ("[2, 3]", f"[1, 2, 0x{'f' * 5000}]", "list of 2"),
        ("gamma", f"start = 0x{'f' * 5000}\ngamma", "too many digits"),
        ("gamma", 'question = "reach"\ntargets = [0, 0, 1]\ngamma', "mask"),
        ("gamma", 'question = "occupancy"\nstart = [1, 2]\ngamma', "[[1, 2]]"),
        ("gamma", "steps = 3\ngamma", "takes no steps"),
        ("gamma", f"max_iter = {list(range(400))}\natol = {list(range(400))}\ngamma", "split"),
    ],
    ids=lambda text: text[:20],
)
def test_the_whole_file_is_checked_before_any_work(old, new, cause):
    Path("jobs.toml").write_text(JOBS.replace(old, new))
    message = run_batch("jobs.toml", code=2)
    assert cause in message and "jobs.toml" in message and len(message.splitlines()) == 1
    assert not RESULTS.exists()


def test_a_job_file_from_windows_means_the_same():
    Path("windows.toml").write_text(JOBS, encoding="utf-8-sig", newline="\r\n")
    assert read_batch(Path("windows.toml")).jobs == read_batch(Path("jobs.toml")).jobs


def test_a_model_is_loaded_once_for_its_jobs(executed_tasks, monkeypatch):
    loaded, load_model = [], FileSource.load_model
    monkeypatch.setattr(
        FileSource, "load_model", lambda *args: loaded.append(args) or load_model(*args)
    )
    Path("jobs.toml").write_text(f"{JOBS}\n[[jobs]]\ngamma = 0.1\n")
    run_batch("jobs.toml")
    assert (len(executed_tasks), len(loaded)) == (6, 1)


def test_only_missing_or_changed_work_is_done_again(executed_tasks):
    def count_rerun_tasks():
        executed_tasks.clear()
        run_batch("jobs.toml")
        return len(executed_tasks)

    assert [count_rerun_tasks(), count_rerun_tasks()] == [4, 0]
    Path("loop.csv").write_text(LOOP)
    assert count_rerun_tasks() == 0
    (RESULTS / read_summary()[0]["output"]).unlink()
    assert count_rerun_tasks() == 1
    Path("loop.csv").write_text(LOOP.replace("1,1", "1,3"))
    assert count_rerun_tasks() == 2 and read_loop_values() == pytest.approx([6, 12])
    Path("jobs.toml").write_text(JOBS.replace("0.75", "0.9"))
    assert count_rerun_tasks() == 2 and read_loop_values() == pytest.approx([6, 30])
    Path("jobs.toml").write_text(f"{JOBS}rtol = 1e-3\n")
    assert count_rerun_tasks() == 4


def test_changed_policies_and_sidecar_files_are_detected(executed_tasks):
    for path in [*ROOT.glob("data/models/gambler.*"), *ROOT.glob("data/grids/zhao-2x2.*")]:
        shutil.copy(path, path.name)
    Path("jobs.toml").write_text("""
        models = {gambler = {path = "gambler.tra"}, grid = {layout = "zhao-2x2.txt"}}
        jobs = [
            {model = "gambler", question = "reward-until", targets = [0, 4]},
            {model = "grid", policy = "zhao-2x2.arrows.txt"},
        ]""")
    run_batch("jobs.toml")
    Path("gambler.srew").write_text("5 0\n")
    Path("zhao-2x2.arrows.txt").write_text("oo\noo\n")
    run_batch("jobs.toml")
    gambler, grid = read_summary()
    assert len(executed_tasks) == 4
    assert (gambler["max_value"], grid["min_value"]) == pytest.approx((0, -10))


def test_an_input_that_changes_during_the_run_gives_no_result(executed_tasks, monkeypatch):
    load_model = FileSource.load_model

    def write_and_load(source, gamma):
        source.path.write_text(LOOP.replace("1,1", "1,10"))
        return load_model(source, gamma)

    monkeypatch.setattr(FileSource, "load_model", write_and_load)
    assert run_batch("jobs.toml", code=1).count("changed during the batch") == 2


def test_a_moved_directory_keeps_its_results(executed_tasks, tmp_path_factory):
    run_batch("jobs.toml")
    moved = shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project")
    assert "4 already done" in run_batch(moved / "jobs.toml")


@pytest.mark.parametrize("file_kind", ["summary", "result"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_file_that_the_batch_did_not_write_is_never_overwritten(
    executed_tasks, file_kind, after_a_run
):
    batch = read_batch(Path("jobs.toml"))
    path = RESULTS / (
        "summary.csv" if file_kind == "summary" else batch.get_file_name(batch.jobs[0])
    )
    RESULTS.mkdir()
    if after_a_run:
        run_batch("jobs.toml")
    path.write_text("mine")
    assert path.name in run_batch("jobs.toml", code=2)
    assert path.read_text() == "mine"


def test_two_runs_cannot_share_a_directory():
    with lock_output_directory(RESULTS, read_only=False):
        assert "another batch" in run_batch("jobs.toml", code=2)


def test_failures_are_recorded_and_other_jobs_continue(executed_tasks):
    Path("loop.csv").write_text(LOOP.replace("0,1,1", "0,0.5,1"))
    slow = '[[jobs]]\nmodel = "grid"\nmethod = "jacobi"\ngamma = 0.99\n'
    Path("jobs.toml").write_text(f"{JOBS}{slow}max_iter = 1\n{slow}time_limit = 1e-9\n")
    run_batch("jobs.toml", code=1)
    rows = read_summary()
    statuses = ["failed", "failed", "done", "done", "not-converged", "timed-out"]
    assert [row["status"] for row in rows] == statuses
    assert "loop.csv" in rows[0]["message"] and float(rows[4]["error_bound"]) > 1e-8
    assert len(list(RESULTS.glob("*.npz"))) == 2
    assert "2 already done, 4 to run" in run_batch("jobs.toml", code=1)


def test_a_job_that_overruns_is_stopped(monkeypatch):
    monkeypatch.setattr(local, "GRACE_SECONDS", 0)
    overrun = '[[jobs]]\nmodel = "grid"\ntime_limit = 0\n'
    Path("jobs.toml").write_text(JOBS.replace("[[jobs]]", f'{overrun}[[jobs]]\nmodel = "grid"'))
    assert "well past" in run_batch("jobs.toml", code=1)
    assert [row["status"] for row in read_summary()] == ["timed-out", "done", "done"]


def test_jobs_share_the_threads(monkeypatch):
    thread_counts, start = [], local._Worker.__init__

    def record_threads(worker, task, threads):
        thread_counts.append(threads)
        start(worker, task, threads)

    monkeypatch.setattr(local._Worker, "__init__", record_threads)
    run_batch("jobs.toml", "--jobs", 8, "--threads", 2)
    assert thread_counts == [1, 1]


def test_a_models_name_stays_text_and_inside_the_directory(executed_tasks):
    Path("jobs.toml").write_text(JOBS.replace("models.loop", 'models."=1/../x"'))
    run_batch("jobs.toml")
    assert ",'=1/../x," in (RESULTS / "summary.csv").read_text()
    assert len(list(RESULTS.glob("*.npz"))) == 4


@pytest.mark.parametrize(
    "name", ["gamma_sweep", "compare_policies", "compare_methods", "parameter_sweep"]
)
def test_the_examples_run(executed_tasks, name):
    run_batch(ROOT / f"scripts/batches/{name}.toml", "--output", "out")
    assert {row["status"] for row in read_summary(Path("out"))} == {"done"}


def test_job_file_keys_for_reading_a_model(executed_tasks):
    Path("counts.csv").write_text("state,next_state,probability,reward\n0,0,3,1\n0,1,1,1\n")
    Path("jobs.toml").write_text("""
        jobs = [{gamma = 1}]
        [models]
        complete = {path = "counts.csv", normalize_rows = true, terminal_states = [1]}
        unnormalized = {path = "counts.csv", terminal_states = [1]}
        undeclared = {path = "counts.csv", normalize_rows = true}""")
    run_batch("jobs.toml", code=1)
    complete, unnormalized, undeclared = read_summary()
    assert complete["max_value"] == pytest.approx(4)
    assert "normalize_rows = true" in unnormalized["message"]
    assert "terminal_states" in undeclared["message"]


def test_a_nested_pair_is_a_cell(executed_tasks):
    job = 'model = "grid"\nquestion = "occupancy"\nstart = [[1, 2]]\ngamma = 0'
    Path("jobs.toml").write_text(JOBS.replace("gamma = [0.5, 0.75]", job))
    run_batch("jobs.toml")
    assert np.load(RESULTS / read_summary()[0]["output"])["values"] == pytest.approx(np.eye(6)[5])


def test_warnings_reach_every_job_of_the_model_and_survive_a_second_run(
    executed_tasks, monkeypatch
):
    load_model = FileSource.load_model

    def load_with_warning(source, gamma):
        logging.getLogger("sparse_bellman.formats").warning("try normalize_rows=True")
        return load_model(source, gamma)

    monkeypatch.setattr(FileSource, "load_model", load_with_warning)
    assert "warning" in run_batch("jobs.toml")
    run_batch("jobs.toml")
    expected = ["try normalize_rows = true"] * 2 + [None] * 2
    assert [row.get("warnings") for row in read_summary()] == expected
    assert expected[0] in (RESULTS / "summary.csv").read_text()


@pytest.mark.parametrize(
    "record",
    ["[" * 200_000, '{"a": ' + "[" * 2000 + "]" * 2000 + "}", "9" * 5000, "[1]", None],
    ids=lambda record: str(record)[:8],
)
def test_a_corrupt_manifest_record_is_bad_input(executed_tasks, record):
    run_batch("jobs.toml")
    with closing(sqlite3.connect(RESULTS / ".sparse-bellman/ledger.sqlite")) as manifest, manifest:
        manifest.execute("UPDATE written SET record = ?", [record])
    (message,) = run_batch("jobs.toml", code=2).splitlines()
    assert "corrupt" in message


def test_a_pipe_that_raises_on_poll_is_a_killed_job(monkeypatch):
    def raise_broken_pipe(*_):
        raise BrokenPipeError(109, "The pipe has been ended")  # As PeekNamedPipe does on Windows.

    monkeypatch.setattr(local.Connection, "poll", raise_broken_pipe)
    monkeypatch.setattr(local, "_wait_for_worker", lambda workers: workers[0])
    run_batch("jobs.toml", code=1)
    assert [row["status"] for row in read_summary()] == ["killed"] * 4


@pytest.mark.parametrize(("version", "task_count"), [("0.1.0", 0), ("0.2.0", 4)])
def test_a_batch_of_release_0_1_0_runs_again(executed_tasks, monkeypatch, version, task_count):
    monkeypatch.setattr("sparse_bellman.batch.jobs.__version__", version)
    stored, results = ROOT / "tests/data/batch-0.1.0", Path("copy/results")
    shutil.copytree(stored, "copy")
    run_batch("copy/jobs.toml")
    assert len(executed_tasks) == task_count
    expected = read_summary(stored / "results")
    assert {path.name for path in results.glob("m*.csv")} == {row["output"] for row in expected}
    for row, expected_row in zip(read_summary(results), expected, strict=True):
        assert (row["output"], row["status"]) == (expected_row["output"], "done")
        assert row["mean_value"] == pytest.approx(expected_row["mean_value"])
