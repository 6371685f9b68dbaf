"""Time the command line from a cold start and a warm one, and the building of a grid."""

from math import isqrt
from tempfile import TemporaryDirectory

from harness.commands import measure_command
from harness.script import ProgressReport, create_parser

import sparse_bellman as sb
from sparse_bellman.bench.measure import measure_call
from sparse_bellman.bench.report import Record, format_table, format_time_and_memory

TIME_LIMIT = 120


def format_tables(records: list[Record]) -> str:
    rows = []
    for record in records:
        cold = format_time_and_memory(record["cold"]) if "cold" in record else ""
        rows.append([record["operation"], cold, format_time_and_memory(record["warm"])])
    return format_table(["Time and peak memory", "First run", "Later runs"], rows)


def main() -> None:
    options = create_parser(__doc__, 1_000_000).parse_args()
    report, side = ProgressReport("startup", options), isqrt(options.states)
    for command in "--help", "grid --size 5", f"grid --size {side} --gamma 0.99 --policy uniform":
        with TemporaryDirectory() as directory:  # An empty cache makes the first run cold.
            cold, *later = (
                measure_command(command, TIME_LIMIT, directory, NUMBA_CACHE_DIR=directory)
                for _ in range(4)
            )
        warm = min(later, key=lambda run: run.seconds)
        report.add_record(
            {
                "operation": f"`sparse-bellman {command}`",
                "cold": cold._asdict(),
                "warm": warm._asdict(),
            }
        )

    def build_chain() -> None:
        sb.GridWorld.generate("open", side).process("uniform", 0.99)

    build_chain()
    name = f"Building a {side} x {side} grid and its policy's chain"
    report.add_record(
        {"operation": name, "warm": measure_call(build_chain, TIME_LIMIT, repeats=3)._asdict()}
    )
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
