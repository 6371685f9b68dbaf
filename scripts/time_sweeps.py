"""Time a Jacobi sweep against SciPy's, and two named methods against plain SciPy GMRES."""

from contextlib import suppress
from functools import partial
from timeit import repeat

from harness import own_solver
from harness.comparison import time_solver
from harness.peers import LINEAR
from harness.script import ProgressReport, create_parser, reset_blas_overrides

import sparse_bellman as sb
from sparse_bellman.bench.families import Workload, build_workload
from sparse_bellman.bench.measure import DONE
from sparse_bellman.bench.report import Record, format_number, format_table, format_time

FEW_SWEEPS, MANY_SWEEPS = 50, 350
REPEATS = 2


def time_sweep(model: Workload) -> tuple[float, float]:
    """Return the seconds of our sweep, with bound checks but without set-up, and SciPy's."""
    solver = sb.Solver(sb.RewardProcess(*model), "jacobi")

    def run_sweeps(count: int) -> None:
        with suppress(sb.NotConverged):
            solver.solve(rtol=1e-10, max_iter=count)
            raise ArithmeticError(f"the solve ended before its {count} sweeps")

    few, many = (
        min(repeat(partial(run_sweeps, n), number=1, repeat=4)) for n in (FEW_SWEEPS, MANY_SWEEPS)
    )
    matrix, rewards, gamma = model
    scipy = min(repeat(lambda: rewards + gamma * (matrix @ rewards), number=20, repeat=4)) / 20
    return (many - few) / (MANY_SWEEPS - FEW_SWEEPS), scipy


def format_tables(records: list[Record]) -> str:
    rows = []
    for name, own, peer_name, peer in (record.values() for record in records):
        is_known = own["status"] == peer["status"] == DONE
        ratio = f"{format_number(peer['seconds'] / own['seconds'])}x" if is_known else ""
        rows.append([name, format_time(own), peer_name, format_time(peer), ratio])
    return format_table(["walk-0.99", "Time", "Against", "Its time", "Speed-up"], rows)


def main() -> None:
    reset_blas_overrides()
    options = create_parser(__doc__, 1_000_000).parse_args()
    report, model = ProgressReport("sweeps", options), build_workload("walk-0.99", options.states)
    own, scipy = ({"status": DONE, "seconds": seconds} for seconds in time_sweep(model))
    report.add_record(
        {
            "operation": "A Jacobi sweep",
            "ours": own,
            "peer_name": "`r + gamma * (P @ v)`",
            "peer": scipy,
        }
    )
    problem, _ = own_solver.create_problem(model)
    gmres = time_solver(LINEAR["SciPy GMRES"], problem, 60, REPEATS)
    for method in "gauss-seidel", "gmres":
        own_solver.solve(model, 1e-6, method=method)
        own = time_solver(own_solver.create_adapter(method), problem, 60, REPEATS)
        report.add_record(
            {
                "operation": f'`"{method}"`',
                "ours": own,
                "peer_name": "SciPy's `gmres`",
                "peer": gmres,
            }
        )
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
