"""Time small models against the better of numpy.linalg.solve and SciPy's spsolve."""

from functools import partial

import numpy as np
from harness.comparison import build_linear_system
from harness.script import ProgressReport, create_parser, reset_blas_overrides, select_names
from scipy.sparse.linalg import spsolve

from sparse_bellman.bench.families import EVALUATION, Workload, build_workload
from sparse_bellman.bench.measure import measure_call
from sparse_bellman.bench.report import Record, format_duration, format_pivot_table, format_time
from sparse_bellman.bench.scaling import solve

FAMILIES = [
    "walk-0.99",
    "escape-1",
    "greedy-0.999",
    "slippery-0.999",
    "garnet-0.999",
    "tandem-0.999",
]
PEER_TIMEOUT = 1.0
ROUND_COUNT = 3
# Beyond this size a dense solve takes longer than the limit, and much memory.
MAX_DENSE = 4000


def solve_dense(model: Workload) -> np.ndarray:
    system = np.eye(len(model.rewards)) - model.gamma * model.transitions.toarray()
    return np.linalg.solve(system, model.rewards)


def solve_sparse(model: Workload) -> np.ndarray:
    return spsolve(build_linear_system(model), model.rewards)


def time_interleaved(model: Workload, size: int) -> tuple[Record, dict[str, float]]:
    """Return our best run and each peer's best time. Interleaving cancels load changes."""
    solve(model)
    peers = [solve_sparse, solve_dense] if size <= MAX_DENSE else [solve_sparse]
    own, times = [], {peer.__name__: PEER_TIMEOUT for peer in peers}
    for round_index in range(ROUND_COUNT):
        own.append(measure_call(partial(solve, model), 60))
        for peer in peers:
            if round_index == 0 or times[peer.__name__] < PEER_TIMEOUT:
                seconds = measure_call(partial(peer, model), PEER_TIMEOUT).seconds or PEER_TIMEOUT
                times[peer.__name__] = min(times[peer.__name__], seconds)
    return min(own, key=lambda run: run.seconds or 0.0)._asdict(), times


def format_tables(records: list[Record]) -> str:
    table = format_pivot_table(records, "states", "family", "cell")
    return f"Our time / the faster peer's:\n\n{table}"


def main() -> None:
    reset_blas_overrides()
    parser = create_parser(__doc__, [10, 30, 100, 300, 1000, 3000, 10_000])
    parser.add_argument("--families", nargs="+", default=FAMILIES, metavar="WORD", help="of nine")
    options = parser.parse_args()
    report = ProgressReport("small-models", options)
    for family in select_names(EVALUATION, options.families):
        for size in options.states:
            model = build_workload(family, size)
            own, times = time_interleaved(model, size)
            best = min(times.values())
            cell = f"{format_time(own)} / {'> ' * (best == PEER_TIMEOUT)}{format_duration(best)}"
            report.add_record({"family": family, "states": size, **own, **times, "cell": cell})
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
