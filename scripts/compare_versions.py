"""Time this checkout against another in one interleaved run. A ratio above 1 is a slowdown."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from math import isqrt
from operator import methodcaller
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from harness.kinds import cache_kind, get_control_kinds, get_kinds
from harness.script import ProgressReport, create_parser, select_names
from harness.versions import SCRIPTS_DIRECTORY, Checkout, RunError

from sparse_bellman.bench.families import EVALUATION
from sparse_bellman.bench.measure import DONE, FAILED
from sparse_bellman.bench.report import Record, format_duration, format_table

# Rounds are added, up to twice --repeats, while a kind has taken less than MIN_SECONDS or its
# ratio exceeds SUSPECT_RATIO.
MIN_SECONDS = 1.0
SUSPECT_RATIO = 1.25


def parse_options() -> Namespace:
    parser = create_parser(__doc__, 1_000_000)
    add = parser.add_argument
    add("baseline_directory", type=Path, help="the root of the other checkout")
    add("--kinds", nargs="+", metavar="WORD", help="only kinds or groups whose names contain one")
    add("--exclude", nargs="+", metavar="WORD", help="skip kinds or groups, such as control")
    add("--reference", type=Path, help="a directory that holds maps/ and qvbs/")
    add("--cache", type=Path, help="a directory that keeps the built models between runs")
    add("--repeats", type=int, default=2, help="the minimum number of runs; the best counts")
    add("--time-limit", type=float, default=40, help="seconds for one solve")
    options = parser.parse_args()
    # Without this check, the worker would silently import the installed package.
    if not (options.baseline_directory / "sparse_bellman" / "__init__.py").is_file():
        parser.error(f"{options.baseline_directory} does not contain the package sparse_bellman")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def time_interleaved(
    checkouts: Sequence[Checkout], run: Callable[[Checkout], Record], repeats: int
) -> Record:
    """Return the best run of each checkout. Their order alternates between rounds."""
    best: Record = {}
    total_seconds = 0.0
    for round_index in range(2 * repeats):
        for checkout in checkouts[:: (-1) ** round_index]:
            result = run(checkout)
            total_seconds += result["seconds"]
            previous = best.get(checkout.name, result)
            best[checkout.name] = min(previous, result, key=lambda record: record["seconds"])
        is_settled = total_seconds >= MIN_SECONDS and compute_ratio(best) <= SUSPECT_RATIO
        if round_index + 1 >= repeats and is_settled:
            break
    check_agreement(*best.values())
    return {
        name: {key: run[key] for key in ("seconds", "method", "iterations") if key in run}
        for name, run in best.items()
    }


def check_agreement(first: Record, second: Record) -> None:
    """Raise RunError if the sampled values differ by more than the two error bounds allow."""
    if "values" in first:
        bound = first["error_bound"] + second["error_bound"]
        if not np.allclose(first["values"], second["values"], rtol=1e-12, atol=bound):
            raise RunError(f"the values differ by more than the sum of the bounds, {bound:.1e}")


def compute_ratio(record: Record) -> float:
    return record["current"]["seconds"] / record["baseline"]["seconds"]


def format_tables(records: list[Record]) -> str:
    """Return a row for each kind, then the geometric mean and the largest ratio of each group."""
    rows, summary_rows = [], []
    for record in records:
        if record["status"] == DONE:
            runs = record["baseline"], record["current"]
            times = [format_duration(run["seconds"]) for run in runs]
            cells = [*times, f"{compute_ratio(record):.2f}", *(run["method"] for run in runs)]
        else:
            cells = ["", "", "", "", f"failed: {' '.join(record['note'].split())}"]
        rows.append([record["kind"], *cells])
    for group in dict.fromkeys(record["group"] for record in records):
        members = [record for record in records if record["group"] == group]
        if done := [record for record in members if record["status"] == DONE]:
            mean, worst = geometric_mean(map(compute_ratio, done)), max(done, key=compute_ratio)
            largest = f"{worst['kind']}: {compute_ratio(worst):.2f}"
            summary_rows.append([group, f"{len(done)} of {len(members)}", f"{mean:.2f}", largest])
    header = ["Kind", "Baseline", "Current", "Ratio", "Baseline method", "Current method"]
    summary_header = ["Group", "Kinds", "Geometric mean", "Largest ratio"]
    return f"{format_table(header, rows)}\n{format_table(summary_header, summary_rows)}"


def select_kinds(groups: dict[str, str], words: list[str] | None) -> list[str]:
    """Return the kinds whose own name or group name matches a word."""
    matches = select_names(dict.fromkeys([*groups.values(), *groups]), words)
    return [name for name, group in groups.items() if name in matches or group in matches]


def compare_checkouts(
    checkouts: Sequence[Checkout], options: Namespace, cache_directory: Path
) -> None:
    kinds, control = (
        get_kinds(options.reference, options.states),
        get_control_kinds(options.reference),
    )
    large_grid = f"grid --size {isqrt(options.states)} --gamma 0.99 --policy uniform"
    groups = {name: "nine families" if name in EVALUATION else "other kinds" for name in kinds}
    groups |= dict.fromkeys(control, "control")
    groups |= dict.fromkeys(["--help", "grid --size 5", large_grid], "start-up")
    kinds |= control
    excluded = select_kinds(groups, options.exclude) if options.exclude else []
    report = ProgressReport("versions", options)
    try:
        for name in select_kinds(groups, options.kinds):
            if name in excluded:
                continue
            if name in kinds:
                path = cache_kind(name, kinds[name], options.states, cache_directory)
                run, repeats = methodcaller("time_solve", path), options.repeats
            else:
                run, repeats = methodcaller("time_command", name), 2 * options.repeats
            try:
                result = {"status": DONE} | time_interleaved(checkouts, run, repeats)
            except RunError as error:
                result = {"status": FAILED, "note": str(error)}
            report.add_record({"kind": name, "group": groups[name]} | result)
    finally:
        print(format_tables(report.records))


def main() -> None:
    options = parse_options()
    with (
        TemporaryDirectory() as temporary_directory,
        closing(Checkout("baseline", options.baseline_directory, options.time_limit)) as baseline,
        closing(Checkout("current", SCRIPTS_DIRECTORY.parent, options.time_limit)) as current,
    ):
        compare_checkouts([baseline, current], options, options.cache or Path(temporary_directory))


if __name__ == "__main__":
    main()
