"""Measuring in a child process, and the `bench` command."""

import json
import os
import signal

import numpy as np
import pytest
from click.testing import CliRunner

from sparse_bellman.bench.measure import DONE, FAILED, TIMED_OUT, measure_call, run_in_child
from sparse_bellman.bench.report import Report, format_pivot_table
from sparse_bellman.cli import main

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="benchmarks need fork()")


def test_peak_memory_is_that_of_the_call_alone():
    assert np.ones(30_000_000).all()  # An earlier, higher peak must not hide the call's.
    result = measure_call(lambda: float(np.ones(12_500_000).sum()), 60)
    assert (result.status, result.note) == (DONE, 12_500_000)
    assert result.extra_bytes == pytest.approx(100e6, rel=0.2)


def test_a_call_that_never_returns_times_out():
    assert measure_call(signal.pause, 0.05)[:2] == (TIMED_OUT, 0.05)


def test_a_failure_keeps_its_cause_and_what_came_before():
    items, status, cause = run_in_child(lambda: (1 / x for x in (2, 0)))
    assert (items, status) == ([0.5], FAILED)
    assert cause.startswith("ZeroDivisionError")
    assert measure_call(lambda: os._exit(7), 60).note == "exit code 7"


def test_a_report_is_readable_after_each_record(tmp_path):
    report = Report(tmp_path / "new" / "report.json", size=3)
    for count in 1, 2:
        report.add_record({"count": count})
        assert len(json.loads(report.path.read_text())["records"]) == count


def test_a_table_leaves_missing_cells_empty():
    records = [{"name": "a|b", "n": 1000, "x": 1}, {"name": "c", "n": 5, "x": 2}]
    lines = ["| Name | 1,000 | 5 |", "| --- | --- | --- |", r"| a\|b | 1 |  |", "| c |  | 2 |"]
    assert format_pivot_table(records, "name", "n", "x").splitlines() == lines


def run_bench(directory, arguments):
    return CliRunner().invoke(main, ["bench", "--output", str(directory), *arguments.split()])


def read_records(directory):
    return json.loads((directory / "scaling.json").read_text())["records"]


def test_bench_measures_and_draws_every_axis(tmp_path, disable_timing_repeats):
    pytest.importorskip("matplotlib")
    result = run_bench(tmp_path, "--max-states 200 --method direct")
    assert result.exit_code == 0, result.output
    records = read_records(tmp_path)
    assert {record["status"] for record in records} == {DONE}
    assert [r["gamma"] for r in records if r["axis"] == "gamma"] == [0.9, 0.99, 0.999, 0.9999, 1]
    for axis in "states", "gamma", "threads":
        assert f"against {axis}" in result.stdout
        assert (tmp_path / f"scaling-{axis}.png").read_bytes().startswith(b"\x89PNG")


def test_a_method_that_timed_out_skips_larger_models(tmp_path):
    pytest.importorskip("matplotlib")
    result = run_bench(
        tmp_path, "--axis states --max-states 2000 --method direct --time-limit 1e-6"
    )
    assert result.exit_code == 0, result.output
    assert [(r["point"], r["status"]) for r in read_records(tmp_path)] == [
        (1000, "cut off"),
        (2000, "skipped"),
    ]


@pytest.mark.parametrize(
    "arguments",
    ["--method unknown", "--family control-garnet-0.99", "--time-limit nan", "--max-states 0"],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, arguments):
    result = run_bench(tmp_path / "results", arguments)
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: ")
    assert not (tmp_path / "results").exists()
