"""Time sparse_bellman against other solvers, to a max-norm error of 1e-6 * max|v|."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from harness import own_solver, peers
from harness.comparison import Peer, compare_solvers, time_solver
from harness.kinds import control, get_control_kinds, get_kinds, held_out, load_kind
from harness.kinds.reference import load_qvbs_instances
from harness.petsc import create_petsc_peers
from harness.script import ProgressReport, create_parser, reset_blas_overrides, select_names
from harness.tolerance_search import TARGET_ERROR

from sparse_bellman.backends.cpu.threads import get_threads
from sparse_bellman.bench.families import EVALUATION, Family
from sparse_bellman.bench.measure import DONE, FAILED, SKIPPED, TIMED_OUT
from sparse_bellman.bench.report import (
    Record,
    format_number,
    format_pivot_table,
    format_table,
    format_time,
)

OWN_SOLVER = "sparse_bellman"
TIME_LIMITS = {"families": 20.0, "other-kinds": 7.0, "control": 30.0, "qvbs": 60.0}
TIME_LIMITS["held-out"] = TIME_LIMITS["other-kinds"]
PILOT_SIZE_DIVISOR = 16


def parse_options() -> Namespace:
    parser = create_parser(__doc__, 1_000_000)
    add = parser.add_argument
    add("suite", choices=TIME_LIMITS)
    add("--families", nargs="+", metavar="WORD", help="only those whose names contain a word")
    add("--peers", nargs="+", metavar="WORD", help="only those whose names contain a word")
    add("--ours-only", action="store_true", help="run no peer")
    add("--reference", type=Path, help="a directory that holds maps/ and qvbs/")
    add("--petsc-python", type=Path, help="an interpreter with petsc4py, mpi4py and SciPy")
    add("--mpiexec", type=Path, help="if it is not beside that interpreter")
    add("--time-limit", type=float, help=f"seconds for one run of a peer, instead of {TIME_LIMITS}")
    add("--repeats", type=int, default=2, help="runs of each solver, of which the best counts")
    add("--no-screening", action="store_true", help="run every peer at full size")
    add("--seed", type=int, default=0, help="of the models")
    add("--cache", type=Path, help="a directory that keeps the models of seed 0 between runs")
    options = parser.parse_args()
    if options.cache and (options.seed or options.suite == "qvbs"):
        parser.error("--cache holds only models of seed 0, and none of the qvbs suite")
    if options.suite == "qvbs" and not options.reference:
        parser.error("the qvbs suite needs --reference")
    for path in options.reference, options.petsc_python, options.mpiexec:
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    options.time_limit = options.time_limit or TIME_LIMITS[options.suite]
    return options


def get_suite_kinds(options: Namespace) -> dict[str, Family]:
    match options.suite:
        case "families":
            return EVALUATION
        case "held-out":
            return held_out.EVALUATION
        case "control":
            return get_control_kinds(options.reference)
        case "qvbs":
            instances = load_qvbs_instances(options.reference, options.states)
            return {name: lambda *_, fixed=model: fixed for name, model in instances.items()}
        case _:
            kinds = get_kinds(options.reference, options.states)
            return {name: family for name, family in kinds.items() if name not in EVALUATION}


def get_suite_peers(options: Namespace) -> dict[str, Peer]:
    if options.ours_only:
        return {}
    special = {"control": peers.CONTROL, "qvbs": peers.REACHABILITY}
    local, remote = special.get(options.suite, peers.LINEAR | peers.GENERAL), {}
    if options.petsc_python and options.suite not in special:
        remote = create_petsc_peers(options.petsc_python, options.mpiexec, get_threads())
    names = select_names(remote | local, options.peers)
    remote = {name: peer for name, peer in remote.items() if name in names}
    return remote | peers.filter_installed(
        {name: peer for name, peer in local.items() if name in names}
    )


def compare_on_kind(
    name: str, family: Family, candidates: dict[str, Peer], options: Namespace
) -> Iterator[Record]:
    """Yield our record on one model, then the peers'."""
    if options.cache:
        model = load_kind(name, family, options.states, options.cache)
    else:
        model = family(options.states, np.random.default_rng(options.seed))
    metadata = {"solver": OWN_SOLVER, "states": len(model.rewards)}
    try:
        method = own_solver.solve(
            model, TARGET_ERROR, time_limit=own_solver.TIME_LIMIT
        ).method  # It warms up, too.
        problem, verification = own_solver.create_problem(model)
        small = None
        if len(candidates) > 1:
            n_small = max(options.states // PILOT_SIZE_DIVISOR, 1000)
            smaller = family(n_small, np.random.default_rng(options.seed))
            if 4 * smaller.rewards.size <= model.rewards.size:
                small, _ = own_solver.create_problem(smaller)
    except (ArithmeticError, RuntimeError, ValueError) as error:
        yield metadata | {"status": FAILED, "seconds": None, "note": repr(error)}
        return
    result = time_solver(
        own_solver.create_adapter(), problem, own_solver.TIME_LIMIT, options.repeats
    )
    yield metadata | result | {"method": method} | verification
    applicable = {
        name: peer
        for name, peer in candidates.items()
        if model.gamma < 1 or not peer.needs_discount
    }
    screening = "library" if options.suite == "control" else "time"
    screening = "none" if options.no_screening else screening
    yield from compare_solvers(
        applicable, problem, small, options.time_limit, options.repeats, screening
    )


def format_summary(records: list[Record]) -> str:
    """Tabulate our time beside the fastest peer's. If none finished, the ratio is a lower bound."""
    rows, ratios, lower_bounds = [], {}, set()
    for own in (record for record in records if record["solver"] == OWN_SOLVER):
        others = [r for r in records if r["family"] == own["family"] and r is not own]
        timed = [r for r in others if r["status"] != FAILED and r["seconds"]]
        best = min(timed, key=lambda r: (r["status"] != DONE, r["seconds"]), default=None)
        row = [own["family"], f"{own['states']:,}", own.get("method", ""), format_time(own)]
        if best is None or own["status"] != DONE:
            rows.append([*row, "", "", ""])
            continue
        ratios[own["family"]] = best["seconds"] / own["seconds"]
        speed_up = f"{format_number(ratios[own['family']])}x"
        if best["status"] == DONE:
            rows.append([*row, best["solver"], format_time(best), speed_up])
        else:
            lower_bounds.add(own["family"])
            limit = format_time(best | {"status": TIMED_OUT})
            rows.append([*row, "none finished", limit, f"at least {speed_up}"])
    groups = {str(len(ratios)): set(ratios)} if ratios else {}
    if set(ratios) > set(control.CONTROL):
        groups["those from operations research"] = set(control.CONTROL)
    for label, names in groups.items():
        mean = format_number(geometric_mean(ratios[name] for name in names))
        prefix = "at least " * bool(names & lower_bounds)
        rows.append([f"Geometric mean of {label}", *[""] * 5, f"{prefix}{mean}x"])
    header = ["Family", "States", "Method", "Time", "Fastest peer", "Its time", "Speed-up"]
    return format_table(header, rows)


def format_tables(records: list[Record]) -> str:
    """Return the summary, and a note for each model whose reference values are less certain."""
    notes = [
        f"\n{record['family']}: the independent residual confirms the reference values only to "
        f"{record['reference_error']:.0e} * max|v|.\n"
        for record in records
        if record.get("reference_error", 0) > TARGET_ERROR / 10
    ]
    return format_summary(records) + "".join(notes)


def format_solver_table(records: list[Record]) -> str:
    cells = [
        r | {"cell": "screened" if r["status"] == SKIPPED else format_time(r)} for r in records
    ]
    return format_pivot_table(cells, "solver", "family", "cell")


def main() -> None:
    reset_blas_overrides()
    options = parse_options()
    kinds, candidates = get_suite_kinds(options), get_suite_peers(options)
    report = ProgressReport(options.suite + "-ours" * options.ours_only, options)
    try:
        for name in select_names(kinds, options.families):
            for record in compare_on_kind(name, kinds[name], candidates, options):
                report.add_record({"family": name} | record)
    finally:
        print(format_tables(report.records))
        if candidates:
            print(format_solver_table(report.records))


if __name__ == "__main__":
    main()
