"""Switch off each selection rule and special path in turn, and time the kinds that use it."""

import gc
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from harness.kinds import get_kinds, load_kind
from harness.script import ProgressReport, create_parser, select_names

import sparse_bellman as sb
from sparse_bellman.bench.families import Workload
from sparse_bellman.bench.report import Record, format_table
from sparse_bellman.linalg.preconditioners.amg import coarsening
from sparse_bellman.linalg.selection import rules
from sparse_bellman.linalg.solvers import block_gauss_seidel, gth

MIN_GAIN = 1.5
MAX_SLOWDOWN = 6  # A run with a switch off ends at this multiple of the baseline.


class Switch(NamedTuple):
    """A function that is in use where it returns anything but `disabled`."""

    module: Any
    name: str
    disabled: Any


SWITCHES = {
    **{name: Switch(rules, name, False) for name in dir(rules) if name.startswith("should_")},
    "low-fill GTH": Switch(gth, "build_solver", None),
    "triangular substitution": Switch(gth, "sort_topologically", None),
    "AMG restriction weights": Switch(coarsening, "_estimate_restriction_weights", None),
    "Anderson acceleration": Switch(block_gauss_seidel, "_apply_anderson_step", 0.0),
}


def parse_options() -> Namespace:
    parser = create_parser(__doc__, 1_000_000)
    parser.add_argument("--kinds", nargs="+", metavar="WORD", help="only those that match")
    parser.add_argument("--switches", nargs="+", metavar="WORD", help="only those that match")
    parser.add_argument("--reference", type=Path, help="a directory with maps/ and qvbs/")
    parser.add_argument("--cache", type=Path, default="bench-results/kinds", help="for the models")
    parser.add_argument("--repeats", type=int, default=2, help="runs, of which the best counts")
    return parser.parse_args()


def time_solve(workload: Workload, time_limit: float | None = None) -> tuple[float, str]:
    """Return the seconds of a solve, and the plans that ran."""
    gc.collect()
    start, reason = time.perf_counter(), "the time limit was reached"
    with suppress(sb.NotConverged):
        reason = sb.evaluate(sb.RewardProcess(*workload), rtol=1e-6, time_limit=time_limit).reason
    return time.perf_counter() - start, reason


def find_active_switches(workload: Workload, names: list[str]) -> list[str]:
    active = set()

    def wrap_function(name: str) -> Any:
        module, function_name, disabled = SWITCHES[name]
        function = getattr(module, function_name)

        def record_call(*arguments: Any) -> Any:
            result = function(*arguments)
            if result is not None and (disabled is None or result):
                active.add(name)
            return result

        return patch.object(module, function_name, record_call)

    with ExitStack() as stack:
        for name in names:
            stack.enter_context(wrap_function(name))
        time_solve(workload)
    return [name for name in names if name in active]


def measure_switches(workload: Workload, names: list[str], repeats: int) -> Iterator[Record]:
    """Baseline and switches take turns. A rule that changes no plan that runs is left out."""
    times: dict[str, list[float]] = {name: [] for name in find_active_switches(workload, names)}
    baseline_times = []
    for _ in range(repeats if times else 0):
        seconds, baseline_reason = time_solve(workload)
        baseline_times.append(seconds)
        for name in list(times):
            module, function_name, disabled = SWITCHES[name]
            with patch.object(module, function_name, return_value=disabled):
                seconds, reason = time_solve(workload, MAX_SLOWDOWN * min(baseline_times))
            times[name].append(seconds)
            if module is rules and reason == baseline_reason:
                del times[name]
    for name, seconds_list in times.items():
        yield {"switch": name, "gain": min(seconds_list) / min(baseline_times)}


def format_tables(records: list[Record]) -> str:
    rows = []
    for name in dict.fromkeys(record["switch"] for record in records):
        gains = {record["kind"]: record["gain"] for record in records if record["switch"] == name}
        ranking = sorted(gains, key=gains.__getitem__, reverse=True)
        largest = ", ".join(f"{kind} {min(gains[kind], MAX_SLOWDOWN):.2f}x" for kind in ranking[:3])
        gain_count = sum(gain >= MIN_GAIN for gain in gains.values())
        rows.append([f"`{name}`", len(gains), gain_count, largest, f"{gains[ranking[-1]]:.2f}x"])
    header = ["Switch", "Kinds", f"With {MIN_GAIN}x or more", "Largest gains", "Smallest"]
    return format_table(header, sorted(rows)) + f"\nGains are capped at {MAX_SLOWDOWN}x.\n"


def main() -> None:
    options = parse_options()
    kinds, report = (
        get_kinds(options.reference, options.states),
        ProgressReport("ablation", options),
    )
    names, records = select_names(SWITCHES, options.switches), []
    for kind in select_names(kinds, options.kinds):
        workload = load_kind(kind, kinds[kind], options.states, options.cache)
        for record in measure_switches(workload, names, options.repeats):
            records.append({"kind": kind} | record)
            report.add_record(records[-1])
    print(format_tables(records))


if __name__ == "__main__":
    main()
