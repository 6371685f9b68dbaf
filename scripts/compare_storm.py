"""Time the MDP properties of the Quantitative Verification Benchmark Set against Storm's default.

Storm builds each model, and both sides load that file before the clock starts.
"""

import json
import os
import re
import resource
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from harness.script import ProgressReport, select_names

import sparse_bellman as sb
from sparse_bellman.bench.measure import DONE, limit_time, run_in_child, time_call
from sparse_bellman.bench.report import Record, format_number, format_table, format_time
from sparse_bellman.bench.scaling import RTOL

BUILD_TIMEOUT = 300.0
MEMORY_LIMIT = 8 * 2**30
REPEATS = 3

# Loads a model, and returns a call that solves it and gives the initial state's value.
Loader = Callable[[Path, str], Callable[[], float]]


def build_model(directory: Path, instance: Record, path: Path) -> Iterator[None]:
    """Write a UMB file with the labels "target" and, for an until formula, "avoid"."""
    import stormpy
    import stormpy.io

    program, properties = stormpy.parse_jani_model(str(directory / instance["file"]))
    properties = [item for item in properties if item.get_name() == instance["property"]]
    program, properties = stormpy.instantiate_constants(program, instance["constants"], properties)
    with limit_time(BUILD_TIMEOUT):
        model = stormpy.build_model(program, properties)

    def add_label(name: str, formula: Any, is_negated: bool = False) -> None:
        states = stormpy.model_checking(model, formula).get_truth_values_vector()
        model.labeling.add_label(name)
        model.labeling.set_states(name, ~states if is_negated else states)

    path_formula = properties[0].get_raw_formula().subformula
    if path_formula.is_until_formula:
        add_label("avoid", path_formula.left_subformula, is_negated=True)
        add_label("target", path_formula.right_subformula)
    else:
        add_label("target", path_formula.subformula)
    stormpy.io.export_to_umb(model, partial_path := path.with_suffix(".partial.umb"))
    partial_path.replace(path)
    yield


def load_for_storm(path: Path, formula: str) -> Callable[[], float]:
    import stormpy

    model = stormpy.build_model_from_umb(path)
    path_formula = '!"avoid" U "target"' if " U " in formula else 'F "target"'
    query = stormpy.parse_property(f"{formula.partition('[')[0]}[{path_formula}]")
    return lambda: stormpy.model_checking(model, query).get_value(model.initial_states[0])


def load_for_sparse_bellman(path: Path, formula: str) -> Callable[[], float]:
    mdp = sb.load(path, gamma=1)
    initial_state = mdp.state_mask("init").argmax()
    query: Any = sb.reach_probability if formula.startswith("P") else sb.reward_until
    options = {"minimize": "min=?" in formula, "rtol": RTOL}
    options |= {"avoid": "avoid"} if " U " in formula else {}
    return lambda: float(query(mdp, "target", **options).values[initial_state])


def time_solver(load: Loader, path: Path, instance: Record, time_limit: float) -> Record:
    """Return the best time in a child process, and the error against the published value."""

    def iterate_runs() -> Iterator[tuple[float, float]]:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Storm must not print into the table.
        solve = load(path, instance["formula"])
        time_call(solve, BUILD_TIMEOUT if load is load_for_sparse_bellman else time_limit)
        for _ in range(REPEATS):
            yield time_call(solve, time_limit)

    runs, status, cause = run_in_child(iterate_runs)
    if not runs:
        return {"status": status, "seconds": time_limit, "note": cause}
    seconds, value = min(runs)
    return {"status": DONE, "seconds": seconds, "error": abs(value / instance["published"] - 1)}


def format_tables(records: list[Record]) -> str:
    rows, speedups = [], []
    for record in records:
        sides = record["ours"], record["storm"]
        errors = [f"{side['error']:.0e}" if side["status"] == DONE else "" for side in sides]
        if all(errors):
            speedups.append(sides[1]["seconds"] / sides[0]["seconds"])
        speedup = f"{format_number(speedups[-1])}x" if all(errors) else ""
        rows.append([record["name"], *map(format_time, sides), speedup, *errors])
    header = ["Property", "sparse_bellman", "Storm", "Speedup", "Our error", "Storm's error"]
    mean = f"{format_number(geometric_mean(speedups))}x" if speedups else "undefined"
    return (
        f"{format_table(header, rows)}\nThe geometric mean of the {len(speedups)} speedups is "
        f"{mean}. Errors are relative to the published value of the initial state.\n"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--reference", type=Path, required=True, help="a directory that holds qvbs-models/")
    add("--cache", type=Path, help="a directory that keeps the built models")
    add("--output", type=Path, default="bench-results", help="directory for JSON")
    add("--properties", nargs="+", metavar="WORD", help="parts of their names; all by default")
    add("--time-limit", type=float, default=20, help="seconds for one run")
    options = parser.parse_args()
    directory = options.reference / "qvbs-models"
    index = json.loads((directory / "instances.json").read_text(encoding="utf-8"))
    instances = {
        f"{item['file'].removesuffix('.jani')} {item['property']} {item['constants']}".strip(): item
        for item in index["instances"]
        if item["type"] == "mdp"
    }
    report = ProgressReport("storm", options)
    with TemporaryDirectory() as temporary_directory:
        cache = options.cache or Path(temporary_directory)
        cache.mkdir(parents=True, exist_ok=True)
        for name in select_names(instances, options.properties):
            instance, path = instances[name], cache / (re.sub(r"\W", "_", name) + ".umb")
            if not path.exists():
                _, status, cause = run_in_child(partial(build_model, directory, instance, path))
                if status != DONE:
                    sys.exit(f"Storm did not build {name}: {cause or status}")
            loaders = {"ours": load_for_sparse_bellman, "storm": load_for_storm}
            timings = {
                side: time_solver(load, path, instance, options.time_limit)
                for side, load in loaders.items()
            }
            report.add_record({"name": name} | timings)
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
