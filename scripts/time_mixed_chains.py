"""Time the default method beside SciPy's sparse LU on seeded chains of mixed structure."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median

import scipy.sparse as sp
from harness.comparison import build_linear_system
from harness.mixed_chains import generate_mixed_chain
from harness.script import ProgressReport, parse_size
from scipy.sparse.linalg import spsolve

import sparse_bellman as sb
from sparse_bellman.bench.measure import DONE, measure_call, time_call
from sparse_bellman.bench.report import Record, format_duration, format_table

TIME_LIMIT = 5
LU_FACTOR, LU_MARGIN_SECONDS = 2, 0.2  # A chain is slow beyond this multiple of LU, plus a margin.


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="bench-results", help="directory for JSON")
    parser.add_argument("--states", type=parse_size, default=200_000, help="of the largest chain")
    parser.add_argument("--count", type=int, default=200, help="the number of chains")
    parser.add_argument("--first-seed", type=int, default=0)
    return parser.parse_args()


def measure_chain(seed: int, max_states: int) -> Record:
    description, workload = generate_mixed_chain(seed, max_states)

    def solve_chain() -> bool:
        try:
            sb.evaluate(sb.RewardProcess(*workload), rtol=1e-6, time_limit=2 * TIME_LIMIT)
        except sb.NotConverged:
            return False
        return True

    # The better of two runs, since the first may compile a kernel.
    seconds, is_solved = min(time_call(solve_chain, 600) for _ in range(2))
    is_slow = not is_solved or seconds > TIME_LIMIT
    if not is_slow and (lu_limit := (seconds - LU_MARGIN_SECONDS) / LU_FACTOR) > 0:
        matrix = sp.csc_array(build_linear_system(workload))
        is_slow = measure_call(lambda: spsolve(matrix, workload.rewards), lu_limit).status == DONE
    record = {"seed": seed, "chain": description, "states": len(workload.rewards)}
    return record | {"seconds": seconds, "is_solved": is_solved, "is_slow": is_slow}


def format_tables(records: list[Record]) -> str:
    seconds = [record["seconds"] for record in records]
    summary = {
        "Chains": len(records),
        "Not solved": sum(not record["is_solved"] for record in records),
        "Median": format_duration(median(seconds)),
        "Longest": format_duration(max(seconds)),
        f"Over {TIME_LIMIT} s, or {LU_FACTOR}x `spsolve` + {LU_MARGIN_SECONDS} s": sum(
            record["is_slow"] for record in records
        ),
    }
    return format_table(summary, [summary.values()])


def main() -> None:
    options, records = parse_options(), []
    report = ProgressReport("mixed-chains", options)
    for seed in range(options.first_seed, options.first_seed + options.count):
        records.append(measure_chain(seed, options.states))
        report.add_record(records[-1])
    print(format_tables(records))


if __name__ == "__main__":
    main()
