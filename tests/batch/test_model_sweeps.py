"""Lists in a model's table, and models that are functions."""

from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.batch.job_file import read_batch
from tests.batch.test_run import RESULTS, read_summary, run_batch

MODEL = """\
import sparse_bellman as sb
from scaling import FACTOR

def build_loop(reward, terms=()):
    return sb.RewardProcess([[1]], [FACTOR * (reward + sum(terms))], gamma=0.5)
"""
JOBS = """
[models.loop]
path = "loop.py:build_loop"
parameters = { reward = [1, 2], terms = [[10, 20]] }

[[jobs]]
"""


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch, executed_tasks):
    monkeypatch.chdir(tmp_path)
    Path("loop.py").write_text(MODEL)
    Path("scaling.py").write_text("FACTOR = 1\n")
    Path("jobs.toml").write_text(JOBS)


def write_grid_jobs(keys):
    Path("jobs.toml").write_text(f"[models.grid]\n{keys}\n[[jobs]]\n")
    return Path("jobs.toml")


def test_parameters_are_swept_and_summarized():
    assert "parameters.reward=2" in run_batch("jobs.toml")
    rows = [(row["parameters.reward"], row["gamma"], row["max_value"]) for row in read_summary()]
    assert rows == [(1, 0.5, pytest.approx(62)), (2, 0.5, pytest.approx(64))]


@pytest.mark.parametrize(
    ("name", "old", "new"), [("loop.py", "[FACTOR", "[10 * FACTOR"), ("scaling.py", "1", "10")]
)
def test_a_changed_python_file_makes_its_jobs_out_of_date(name, old, new):
    run_batch("jobs.toml")
    assert "0 to run" in run_batch("jobs.toml")
    Path(name).write_text(Path(name).read_text().replace(old, new))
    assert "2 to run" in run_batch("jobs.toml")
    assert [row["max_value"] for row in read_summary()] == pytest.approx([620, 640])


def test_a_dry_run_runs_no_code():
    Path("loop.py").write_text("open('ran.txt', 'w').close()\n")
    run_batch("jobs.toml", "--dry-run")
    assert not Path("ran.txt").exists()


def test_a_grid_is_swept_over_every_combination():
    run_batch(write_grid_jobs("size = [[2, 3], [4, 4]]\nslip = [0, 0.1]\nmoves = 4"))
    rows = read_summary()
    assert len(rows) == 4
    for row in rows:
        world = sb.GridWorld.generate("open", tuple(row["size"]), slip=row["slip"], moves=4)
        expected = sb.evaluate(world.process("uniform", 0.9)).values
        assert np.load(RESULTS / row["output"])["values"] == pytest.approx(expected)


def test_a_value_in_a_list_keeps_the_name_of_its_result():
    (single,) = read_batch(write_grid_jobs("size = 3\nslip = 0.1")).jobs
    assert read_batch(write_grid_jobs("size = 3\nslip = [0, 0.1]")).jobs[1].name == single.name


@pytest.mark.parametrize("cell_rewards", ["[[0, 5], [7, 0]]", '"rewards.csv"'])
def test_wind_and_cell_rewards_are_single_values(cell_rewards):
    Path("rewards.csv").write_text("0,5\n7,0\n")
    run_batch(write_grid_jobs(f"size = 2\nwind = [0, 1]\ncell_rewards = {cell_rewards}"))
    world = sb.GridWorld.generate("open", 2, wind=[0, 1], cell_rewards=[[0, 5], [7, 0]])
    (row,) = read_summary()
    expected = sb.evaluate(world.process("uniform", 0.9)).values
    assert np.load(RESULTS / row["output"])["values"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[1, 2]", "[]", "parameters.reward is an empty list"),
        ("[1, 2]", "{ a = 1 }", "'reward' has a dict"),
        ("[[jobs]]", "[[jobs]]\nslip = [0, 0.1]", "move it to a [models.NAME] table"),
        (":build_loop", "", "name its function"),
        ("[1, 2], terms = [[10, 20]]", f"{[*range(400)]}, terms = {[*range(400)]}", "split"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_model_table_is_refused(old, new, cause):
    Path("jobs.toml").write_text(JOBS.replace(old, new))
    assert cause in run_batch("jobs.toml", code=2)
