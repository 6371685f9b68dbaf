"""The comparison with peers is fair, and the benchmark scripts run."""

import json
import os
import re
import runpy
import signal
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.bench.families import FAMILIES, build_workload
from sparse_bellman.bench.measure import DONE, run_in_child

SCRIPTS = Path(__file__).parents[2] / "scripts"
pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="benchmarks need fork()")


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return import_module


@pytest.fixture
def run_script(import_script, disable_timing_repeats, monkeypatch, capfd):
    """Run a script as __main__ in a fork, which inherits loaded kernels; return its stdout."""
    monkeypatch.chdir(SCRIPTS.parent)
    for variable in import_script("harness.script").BLAS_OVERRIDES:
        monkeypatch.delenv(variable, raising=False)  # The script would re-execute pytest.

    def run_script(name, *arguments):
        def run_main():
            sys.argv = [str(SCRIPTS / name), *map(str, arguments)]
            runpy.run_path(sys.argv[0], run_name="__main__")
            return []

        _, status, cause = run_in_child(run_main)
        stdout, stderr = capfd.readouterr()
        assert status == DONE, (cause, stderr)
        return stdout

    return run_script


def create_dense_problem(comparison, n_states):
    matrix, rewards, gamma = model = build_workload("slippery-0.999", n_states)
    expected = np.linalg.solve(np.eye(len(rewards)) - gamma * matrix.toarray(), rewards)
    return comparison.Problem(model, expected, build_workload("garnet-0.999", 20))


@pytest.mark.parametrize("error_per_tolerance", [1e-5, 0.03, 1, 700, 1e6])
def test_the_search_ends_near_the_loosest_tolerance(import_script, error_per_tolerance):
    search = import_script("harness.tolerance_search")

    def run_attempt(tolerance):
        return search.Attempt(tolerance, -np.log(tolerance), error_per_tolerance * tolerance)

    best = search.find_fastest(list(search.search_tolerance(run_attempt, 1e-3, repeats=1)))
    assert 0.5e-6 <= best.tolerance * error_per_tolerance <= 1e-6


def test_only_an_accurate_result_before_the_timeout_counts(import_script):
    comparison, peers = import_script("harness.comparison"), import_script("harness.peers")
    problem = create_dense_problem(comparison, 200)

    def create_peer(compute_values):
        def prepare_solve(model, _):
            return comparison.Solve(lambda _: compute_values() if model is problem.model else None)

        return comparison.Peer(prepare_solve, None)

    candidates = {
        "right": peers.LINEAR["SciPy loop"],
        "close": create_peer(lambda: problem.expected * (1 + 2e-6)),
        "nan": create_peer(lambda: problem.expected * np.nan),
        "blocking": create_peer(signal.pause),
    }
    statuses = [
        record["status"] for record in comparison.compare_solvers(candidates, problem, None, 60, 1)
    ]
    assert statuses == ["done", "failed", "failed", "cut off"]


def test_a_ratio_without_a_finished_peer_is_a_lower_bound(import_script):
    compare = import_script("compare_peers")
    records = [
        {
            "family": "a",
            "solver": compare.OWN_SOLVER,
            "states": 9,
            "status": "done",
            "seconds": 2.0,
        },
        {"family": "a", "solver": "x", "status": "cut off", "seconds": 32.0},
        {
            "family": "b",
            "solver": compare.OWN_SOLVER,
            "states": 9,
            "status": "done",
            "seconds": 1.0,
        },
        {"family": "b", "solver": "x", "status": "done", "seconds": 4.0},
        {"family": "b", "solver": "y", "status": "failed", "seconds": None},
    ]
    ratios = [
        line.split("|")[-2].strip() for line in compare.format_summary(records).splitlines()[2:]
    ]
    assert ratios == ["at least 16x", "4x", "at least 8x"]


def test_every_kind_is_a_valid_model_with_the_gamma_in_its_name(import_script):
    kinds = import_script("harness.kinds")
    for model_class, registry in (
        (sb.RewardProcess, kinds.get_kinds()),
        (sb.RewardProcess, import_script("harness.kinds.held_out").EVALUATION),
        (sb.MDP, kinds.get_control_kinds()),
    ):
        for name, family in registry.items():
            model = model_class(*family(1000, np.random.default_rng(0)))
            assert model.gamma == float(name.rpartition("-")[2])


def test_every_held_out_kind_is_substochastic_deterministic_and_unregistered(import_script):
    registry = import_script("harness.kinds.held_out").EVALUATION
    assert registry.keys().isdisjoint(import_script("harness.kinds").get_kinds())
    for name, family in registry.items():
        actual, expected = (family(1000, np.random.default_rng(0)) for _ in range(2))
        assert actual.transitions.min() >= 0, name
        assert actual.transitions.sum(axis=1).max() <= 1 + 1e-12, name
        assert (actual.transitions != expected.transitions).nnz == 0, name
        assert np.array_equal(actual.rewards, expected.rewards), name


@pytest.mark.parametrize("name", ["escape-1", "control-garnet-0.99"])
def test_a_cached_kind_is_built_once(import_script, tmp_path, name):
    load_kind, expected = import_script("harness.kinds").load_kind, build_workload(name, 50)
    for family in FAMILIES[name], None:
        matrix, rewards, gamma = load_kind(name, family, 50, tmp_path)
        assert (matrix != expected.transitions).nnz == 0
        assert (rewards.tolist(), gamma) == (expected.rewards.tolist(), expected.gamma)


def test_a_reduced_chain_has_its_published_value(import_script, reference):
    for instance in (
        import_script("harness.kinds.reference").load_qvbs_instances(reference, 5000).values()
    ):
        values = (
            import_script("harness.peers").prepare_scipy_lu(instance.as_workload(), 1).run(None)
        )
        assert values[instance.initial].max() == pytest.approx(instance.published, rel=1e-9)


@pytest.mark.parametrize(
    "line",
    [
        "compare_peers.py families --families escape --peers spsolve loop --states 100",
        "compare_peers.py control --families savings --ours-only --states 100",
        "compare_versions.py . --kinds escape control-garnet help --states 50 --repeats 1",
        "time_threads.py --families tandem --states 64 --threads 1 2 --repeats 1",
        "time_small_models.py --families garnet --states 10",
        "time_analyses.py --families tandem --states 64",
        "time_builders.py --builders Python loop --states 16",
        "time_operations.py --only load(.npz) from_ .tra policy info --states 25",
    ],
)
def test_a_script_reports_every_measurement_and_renews_its_section(
    import_script, run_script, tmp_path, line
):
    name, *arguments = line.split()
    stdout = run_script(name, *arguments, "--output", tmp_path)
    (report,) = tmp_path.glob("*.json")
    assert {record["status"] for record in json.loads(report.read_text())["records"]} == {"done"}
    page = tmp_path / "tables.md"
    page.write_text(f"<!-- begin {report.stem} -->\nold\n<!-- end {report.stem} -->\nother\n")
    import_script("update_tables").update_section(page, report)
    table = re.search(r"^(\|.*\n)+", stdout, re.MULTILINE)[0]
    text = page.read_text()
    assert table in text and text.endswith("-->\nother\n") and "\nold\n" not in text
    assert f"python scripts/{name} " in text and str(tmp_path) not in text


def test_version_ratios_are_averaged_by_group_and_failures_are_shown(import_script):
    def create_record(group, baseline, current):
        runs = {"baseline": baseline, "current": current}
        return {"kind": "k", "group": group, "status": "done"} | {
            version: {"seconds": seconds, "method": "m"} for version, seconds in runs.items()
        }

    records = [create_record("nine families", 1, 2), create_record("nine families", 1, 8)]
    records += [create_record("control", 4, 1)]
    records += [{"kind": "x", "group": "control", "status": "failed", "note": "crashed"}]
    tables = import_script("compare_versions").format_tables(records)
    assert "| nine families | 2 of 2 | 4.00 | k: 8.00 |" in tables
    assert "| control | 1 of 2 | 0.25 | k: 0.25 |" in tables
    assert "failed: crashed" in tables
