"""Time every public function and command, with peak memory, against one sweep of the model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import isqrt
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any

from harness.builders import BUILDERS
from harness.commands import measure_command
from harness.importers import IMPORTERS
from harness.operations import UNIT, Inputs, get_commands, get_functions
from harness.script import ProgressReport, create_parser, select_names

from sparse_bellman.bench.measure import DONE, SKIPPED, TIMED_OUT, Measurement, measure_call
from sparse_bellman.bench.report import Record, format_number, format_pivot_table, format_time

# From this size on time grows with the states; below it, overhead hides the growth.
LINEAR_GROWTH_STATES = 500_000
WARM_UP_SIDE = 150
PREPARED_CALLS = IMPORTERS | BUILDERS


def load_kernels(side: int, words: list[str] | None) -> None:
    """Load the kernels and libraries here, so that forked children need not."""
    with TemporaryDirectory() as directory:
        inputs = Inputs(side, Path(directory))
        calls = get_functions(inputs)
        calls |= {name: lambda make=make: make(inputs)() for name, make in PREPARED_CALLS.items()}
        for name in calls.keys() & select_names(calls | get_commands(inputs), words):
            with suppress(Exception):  # The measurement itself reports it.
                calls[name]()


def measure_operations(
    size: int, words: list[str] | None, time_limit: float, earlier: dict[str, Record]
) -> Iterator[Record]:
    with TemporaryDirectory() as directory:
        inputs = Inputs(isqrt(size), Path(directory))
        runs = {
            name: partial(measure_call, call, time_limit)
            for name, call in get_functions(inputs).items()
        }
        for name, prepare in PREPARED_CALLS.items():
            runs[name] = partial(measure_import, prepare, inputs, time_limit)
        for name, line in get_commands(inputs).items():
            runs[name] = partial(measure_command, line, time_limit, directory)
        needed = select_names(runs, words)
        needed += [UNIT, *(name.replace("load", "save") for name in needed)]
        records: dict[str, Record] = {}
        for name in filter(needed.__contains__, runs):
            writer = records.get(name.replace("load", "save"), {"status": DONE})
            if writer["status"] != DONE:
                result = Measurement(SKIPPED, note="there is no file to read")
            elif name in earlier and is_timeout_expected(earlier[name], size, time_limit):
                result = Measurement(SKIPPED, note="too slow at a smaller size")
            else:
                result = runs[name]()
                if "compiling" in str(result.note):
                    rmtree(Path(directory, "jobs-results"), ignore_errors=True)
                    result = runs[name]()
            metadata = {"operation": name, "size": size, "states": inputs.world.n_states}
            records[name] = metadata | result._asdict()
            yield records[name] | {"cell": format_cell(records[name], records[UNIT]["seconds"])}


def measure_import(
    prepare: Callable[[Inputs], Any], inputs: Inputs, time_limit: float
) -> Measurement:
    call = prepare(inputs)
    if call is None:
        return Measurement(SKIPPED, note="the input does not fit")
    return measure_call(call, time_limit)


def is_timeout_expected(earlier: Record, size: int, time_limit: float) -> bool:
    if earlier["status"] != DONE:
        return earlier["status"] in (TIMED_OUT, SKIPPED)
    # Halved, as a command's start-up does not grow.
    return (
        earlier["size"] >= LINEAR_GROWTH_STATES
        and earlier["seconds"] * size / earlier["size"] / 2 > time_limit
    )


def format_cell(record: Record, sweep_seconds: float) -> str:
    if record["status"] != DONE:
        return format_time(record)
    sweeps = format_number(record["seconds"] / sweep_seconds)
    return f"{format_time(record)} ({sweeps}), {record['extra_bytes'] / 1e6:,.0f} MB"


def format_tables(records: list[Record]) -> str:
    rows = (record | {"operation": f"`{record['operation']}`"} for record in records)
    caption = "Time (in sweeps), and peak memory (a function's increase, a command's total):"
    return f"{caption}\n\n{format_pivot_table(rows, 'operation', 'states', 'cell')}"


def main() -> None:
    parser = create_parser(__doc__, [25, 10_000, 1_000_000, 10_000_000])
    parser.add_argument(
        "--only", nargs="+", metavar="WORD", help="those whose names contain a word"
    )
    parser.add_argument("--time-limit", type=float, default=8, help="seconds for one run")
    options = parser.parse_args()
    report = ProgressReport("operations", options)
    load_kernels(min(isqrt(max(options.states)), WARM_UP_SIDE), options.only)
    try:
        for size in sorted(options.states):
            earlier = {record["operation"]: record for record in report.records}
            for record in measure_operations(size, options.only, options.time_limit, earlier):
                report.add_record(record)
    finally:
        print(format_tables(report.records))


if __name__ == "__main__":
    main()
