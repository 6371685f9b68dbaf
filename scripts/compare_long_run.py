"""Time the long-run queries against discounted ones, and against other solvers."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare_peers import OWN_SOLVER, format_summary
from harness import long_run_peers, peers
from harness.comparison import Peer, Problem, Solve, compare_solvers, time_solver
from harness.kinds import get_control_kinds, get_kinds, load_kind, long_run
from harness.petsc import create_petsc_peers
from harness.script import ProgressReport, create_parser, reset_blas_overrides, select_names
from harness.tolerance_search import TARGET_ERROR

import sparse_bellman as sb
from sparse_bellman import analysis
from sparse_bellman.backends.cpu.threads import get_threads
from sparse_bellman.bench.families import Workload, build_garnet
from sparse_bellman.bench.measure import DONE, measure_call
from sparse_bellman.bench.report import Record, format_number, format_pivot_table, format_time

KINDS = (
    get_kinds()
    | get_control_kinds()
    | {
        "overloaded-queue": long_run.build_overloaded_queue,
        "overloaded-tandem": long_run.build_overloaded_tandem,
        "control-routing": long_run.build_routing,
        "control-replacement": long_run.build_replacement,
    }
)
COST_KINDS = [
    *("walk-0.99", "garnet-0.999", "tandem-0.999", "overloaded-queue", "overloaded-tandem"),
    *("control-exact-0.999", "control-slippery-0.999", "control-garnet-0.99"),
]
# Each fraction of a million gives a little over 1e5 states.
PEER_KINDS = {
    "polling-0.999": 0.11,
    "loss-network-0.999": 0.11,
    "households-0.96": 0.11,
    "exclusion-0.999": 0.27,
    "control-savings-0.98": 0.11,
    "control-routing": 0.11,
    "control-replacement": 0.11,
}
LINEAR_PEERS = [
    "PETSc BiCGStab + ILU",
    "PETSc GMRES + BoomerAMG",
    "SciPy BiCGStab",
    "SciPy spsolve",
]
QUERIES = {
    "stationary distribution": analysis.compute_stationary_distribution,
    "average reward": analysis.evaluate_average_reward,
    "optimal gain": analysis.optimize_average_reward,
}
BASELINE_GAMMA, REFERENCE_RTOL, OWN_TIMEOUT, PEER_TIMEOUT = 0.9999, 1e-9, 60.0, 8.0


def parse_options() -> Namespace:
    parser = create_parser(__doc__, 1_000_000)
    add = parser.add_argument
    add("--kinds", nargs="+", metavar="WORD", help="only those whose names contain a word")
    add("--cache", type=Path, help="a directory for built models")
    add("--petsc-python", type=Path, help="an interpreter with petsc4py, mpi4py and SciPy")
    add("--max-ratio", type=float, default=8, help="a peer's timeout, as a multiple of our time")
    return parser.parse_args()


def load_workload(name: str, n_states: int, cache_directory: Path | None) -> Workload:
    if cache_directory:
        return load_kind(name, KINDS[name], n_states, cache_directory)
    return KINDS[name](n_states, np.random.default_rng(0))


def run_query(query: Any, model: Workload, **options: Any) -> Any:
    """Build the model, and answer the query."""
    model_type = sb.MDP if model.rewards.ndim == 2 else sb.RewardProcess
    return query(model_type(model.transitions, model.rewards, BASELINE_GAMMA), **options)


def list_queries(model: Workload) -> list[str]:
    return list(QUERIES)[2:] if model.rewards.ndim == 2 else list(QUERIES)[:2]


def measure_costs(name: str, options: Namespace) -> Iterator[Record]:
    """Yield the time of each query, and its ratio to `evaluate` or `optimize`."""
    model = load_workload(name, options.states, options.cache)
    calls = {"discounted": sb.optimize if model.rewards.ndim == 2 else sb.evaluate}
    calls |= {query: QUERIES[query] for query in list_queries(model)}
    small, baseline = load_workload(name, options.states // 10, options.cache), None
    for query, call in calls.items():
        run_query(call, small)
        run = measure_call(partial(run_query, call, model), OWN_TIMEOUT)
        cell = format_time(run._asdict())
        if baseline and run.status == baseline.status == DONE:
            cell += f" ({format_number(run.seconds / baseline.seconds)}x)"
        baseline = baseline or run
        yield {"kind": name, "query": query, "cell": cell} | run._asdict()


def compare_on_kind(name: str, options: Namespace) -> Iterator[Record]:
    """A peer's stationary distribution counts for the average reward too, which is its mean."""
    model = load_workload(name, round(options.states * PEER_KINDS[name]), options.cache)
    n_actions = model.rewards.shape[1] if model.rewards.ndim == 2 else None
    tiny = build_garnet(300, np.random.default_rng(0), 0.9, n_actions)
    problems, own_records = {}, {}
    for query in list_queries(model):
        expected = run_query(QUERIES[query], model, rtol=REFERENCE_RTOL)
        problems[query] = Problem(model, expected.values, tiny)
        own_solver = Peer(partial(prepare_own_solver, QUERIES[query]), None)
        own_records[query] = time_solver(own_solver, problems[query], OWN_TIMEOUT, 2)
        own_records[query]["method"] = expected.method
    own_seconds = max(record["seconds"] or OWN_TIMEOUT for record in own_records.values())
    timeout = min(options.max_ratio * own_seconds, PEER_TIMEOUT)
    records: list[Record] = []
    for query, problem in problems.items():
        for candidates, peer_problem in list_peer_groups(query, problem, options):
            timeout = min([timeout, *(r["seconds"] for r in records if r["status"] == DONE)])
            records += compare_solvers(candidates, peer_problem, None, timeout, 1)
        own_record = {"solver": OWN_SOLVER, "states": len(model.rewards)} | own_records[query]
        yield from ({"family": f"{name}, {query}"} | record for record in [own_record, *records])


def prepare_own_solver(query: Any, model: Workload, _: float) -> Solve:
    return Solve(lambda _: run_query(query, model, rtol=TARGET_ERROR), lambda result: result.values)


def list_peer_groups(
    query: str, problem: Problem, options: Namespace
) -> list[tuple[Mapping[str, Any], Problem]]:
    if query != "stationary distribution":
        return [(peers.filter_installed(long_run_peers.GAIN), problem)]
    linear = dict(peers.LINEAR)
    if options.petsc_python:
        linear |= create_petsc_peers(options.petsc_python, None, get_threads())
    equations = long_run_peers.build_balance_equations(problem.model, problem.expected)
    return [
        (
            {name: linear[name] for name in LINEAR_PEERS if name in linear},
            Problem(equations, problem.expected, problem.tiny),
        ),
        (peers.filter_installed(long_run_peers.DISTRIBUTION), problem),
    ]


def format_tables(records: list[Record]) -> str:
    costs = format_pivot_table([r for r in records if "kind" in r], "kind", "query", "cell")
    comparison = format_summary([record for record in records if "family" in record])
    return (
        f"Time, and its ratio to `evaluate` or `optimize` at gamma {BASELINE_GAMMA}:\n\n{costs}\n"
        f"Time to an error of {TARGET_ERROR:g} of the largest value:\n\n{comparison}"
    )


def main() -> None:
    reset_blas_overrides()
    options = parse_options()
    report = ProgressReport("long-run", options)
    for name in select_names([*COST_KINDS, *PEER_KINDS], options.kinds):
        for record in (compare_on_kind if name in PEER_KINDS else measure_costs)(name, options):
            report.add_record(record)
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
