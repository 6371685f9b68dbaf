"""Time the default method on each thread count, and count its iterations."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from harness import own_solver
from harness.script import ProgressReport, create_parser, select_names
from harness.tolerance_search import TARGET_ERROR

import sparse_bellman as sb
from sparse_bellman.bench.families import FAMILIES, build_workload
from sparse_bellman.bench.measure import DONE, time_call
from sparse_bellman.bench.report import Record, format_duration, format_label, format_pivot_table


def parse_options() -> Namespace:
    parser = create_parser(__doc__, [1_000_000])
    add = parser.add_argument
    add("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16], help="may exceed the cores")
    add("--families", nargs="+", metavar="WORD", help="only those whose names contain a word")
    add("--repeats", type=int, default=3, help="runs of each solve, of which the best counts")
    return parser.parse_args()


def measure_family(name: str, n_states: int, options: Namespace) -> Iterator[Record]:
    solve = partial(own_solver.solve, build_workload(name, n_states), TARGET_ERROR)
    for thread_count in options.threads:
        sb.set_threads(thread_count)
        runs = (time_call(solve, own_solver.TIME_LIMIT) for _ in range(options.repeats))
        seconds, iterations = min((seconds, result.iterations) for seconds, result in runs)
        yield {
            "status": DONE,
            "threads": thread_count,
            "seconds": seconds,
            "iterations": iterations,
        }


def format_tables(records: list[Record]) -> str:
    cells = [
        {
            "family": f"{record['family']}, {format_label(record['states'])} states",
            "threads": record["threads"],
            "cell": f"{format_duration(record['seconds'])} ({record['iterations']})",
        }
        for record in records
    ]
    table = format_pivot_table(cells, "family", "threads", "cell")
    return f"Time, and iterations in parentheses, for each thread count:\n\n{table}"


def main() -> None:
    options = parse_options()
    report = ProgressReport("threads", options)
    for n_states in options.states:
        for name in select_names(FAMILIES, options.families):
            for record in measure_family(name, n_states, options):
                report.add_record({"family": name, "states": n_states} | record)
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
