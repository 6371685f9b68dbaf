"""Time the queries over a time or a number of steps beside Storm and SciPy, on built models.

A continuous-time model is a kind's chain with a random total rate from 1 to 10 in each state.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from harness import kinds
from harness.comparison import Peer, Problem, Solve, time_solver
from harness.peers import filter_installed
from harness.script import ProgressReport, create_parser, reset_blas_overrides, select_names
from scipy.sparse.linalg import expm_multiply

import sparse_bellman as sb
from sparse_bellman.bench.families import Workload
from sparse_bellman.bench.measure import DONE, FAILED
from sparse_bellman.bench.report import Record, format_number, format_table, format_time

OWN_SOLVER = "sparse_bellman"
DEFAULTS = ["epidemic", "polling", "retrials", "toggle", "control-slippery", "control-savings"]
TIME, STEPS = 30.0, 300
STATES_PER_TARGET = 1000
TINY_STATES = 200

DISTRIBUTION, REACH, REWARD = "distribution at time", "reach within time", "reward within time"
STEP_REACH = "reach within steps"


class Instance(NamedTuple):
    """`matrix` has rates without a diagonal or, for STEP_REACH, stochastic rows s * A + a."""

    query: str
    matrix: sp.csr_array
    rewards: np.ndarray
    targets: np.ndarray


def build_instance(query: str, workload: Workload) -> Instance:
    matrix, rng = workload.transitions, np.random.default_rng(0)
    row_count, n_states = matrix.shape
    rows = np.arange(row_count)
    if query == STEP_REACH:  # Storm has no terminal states.
        loops = 1.0 * (np.diff(matrix.indptr) == 0), (rows, rows // (row_count // n_states))
        matrix = matrix + sp.csr_array(loops, shape=matrix.shape)
    else:
        jumps = matrix - sp.diags_array(matrix.diagonal())
        totals = np.maximum(jumps.sum(axis=1), 1e-100)
        matrix = sp.csr_array(sp.diags_array(rng.uniform(1, 10, n_states) / totals) @ jumps)
    matrix.eliminate_zeros()
    targets = rng.permutation(n_states) % STATES_PER_TARGET == 0
    return Instance(query, matrix.sorted_indices(), rng.random(n_states), targets)


def prepare_own(instance: Instance, _: float, rtol: float = 1e-8) -> Solve:
    query, matrix, rewards, targets = instance
    call: Callable[..., Any]
    if query == STEP_REACH:
        model = (sb.RewardProcess if matrix.shape[0] == len(targets) else sb.MDP)(matrix)
        call = partial(sb.reach_probability, model, targets, steps=STEPS)
    else:
        process = sb.RewardProcess.from_rates(matrix, rewards)
        call = {
            DISTRIBUTION: partial(sb.compute_state_distribution, process, targets, time=TIME),
            REACH: partial(sb.reach_probability, process, targets, time=TIME),
            REWARD: partial(sb.finite_horizon, process, time=TIME),
        }[query]
    return Solve(lambda _: call(rtol=rtol).values)


def prepare_scipy(instance: Instance, _: float) -> Solve:
    """`expm_multiply`, which has no tolerance, or a loop of products for steps."""
    query, matrix, rewards, targets = instance
    if query == STEP_REACH:
        return Solve(lambda _: _iterate_reach_probabilities(matrix, targets))
    generator, vector = matrix - sp.diags_array(matrix.sum(axis=1)), 1.0 * targets
    if query == DISTRIBUTION:
        generator, vector = generator.T, vector / vector.sum()
    elif query == REACH:
        generator = sp.diags_array(1.0 * ~targets) @ generator
    else:  # A column with a small norm adds no work.
        column, vector = rewards[:, None] / rewards.sum(), np.append(0 * vector, rewards.sum())
        generator = sp.block_array([[generator, column], [None, sp.csr_array((1, 1))]])
    generator = sp.csr_array(TIME * generator)
    return Solve(lambda _: expm_multiply(generator, vector))


def prepare_storm(instance: Instance, _: float) -> Solve:
    """Storm's default precision for a time bound is 1e-6."""
    import stormpy
    from stormpy import datastructures, models

    query, matrix, rewards, targets = instance
    n_states, n_actions = len(targets), matrix.shape[0] // len(targets)
    entries = (
        matrix + sp.eye_array(*matrix.shape) * (np.diff(matrix.indptr) == 0)[:, None]
    ).tocoo()
    groups = list(range(0, matrix.shape[0], n_actions)) if n_actions > 1 else []
    builder = datastructures.SparseMatrixBuilder[float](
        *matrix.shape, entries.nnz, True, bool(groups), len(groups)
    )
    builder.add_next_values(*(array.tolist() for array in (*entries.coords, entries.data)), groups)
    labels = models.StateLabeling(n_states)
    for name, states in {"init": [0], "end": np.flatnonzero(targets).tolist()}.items():
        labels.add_label(name)
        labels.set_states(name, datastructures.BitVector(n_states, states))
    reward_models = {"": models.SparseRewardModel[float](rewards.tolist())}
    parts = models.SparseModelComponents[float](
        builder.build(), labels, reward_models, rate_transitions=query != STEP_REACH
    )
    model_type, formula = {
        REACH: (models.SparseCtmc, f'P=? [F<={TIME} "end"]'),
        REWARD: (models.SparseCtmc, f"R=? [C<={TIME}]"),
        STEP_REACH: (
            models.SparseMdp if groups else models.SparseDtmc,
            f'Pmax=? [F<={STEPS} "end"]',
        ),
    }[query]
    model, storm_property = model_type[float](parts), stormpy.parse_property(formula)
    return Solve(
        lambda _: stormpy.model_checking(model, storm_property),
        lambda result: np.array(result.get_value_vector()),
    )


def _iterate_reach_probabilities(matrix: sp.csr_array, targets: np.ndarray) -> np.ndarray:
    values, n_actions = 1.0 * targets, matrix.shape[0] // len(targets)
    by_action = matrix[np.arange(matrix.shape[0]).reshape(-1, n_actions).T.ravel()]
    for _ in range(STEPS):
        values = (by_action @ values).reshape(n_actions, -1).max(axis=0)
        values[targets] = 1.0
    return values


def format_tables(records: list[Record]) -> str:
    groups: dict[tuple[str, int, str], dict[str, Record]] = {}
    for record in records:
        key = record["kind"], record["states"], record["query"]
        groups.setdefault(key, {})[record["solver"]] = record
    solvers, rows, ratios = list(dict.fromkeys(record["solver"] for record in records)), [], []
    for (kind, states, query), results in groups.items():
        own, *peers = results.values()
        seconds = [peer["seconds"] for peer in peers if peer["status"] != FAILED]
        ratio = ""
        if seconds and own["status"] == DONE:
            ratios.append(min(seconds) / own["seconds"])
            is_lower_bound = all(peer["status"] != DONE for peer in peers)
            ratio = f"{'at least ' * is_lower_bound}{format_number(ratios[-1])}x"
        times = (format_time(results[name]) if name in results else "" for name in solvers)
        rows.append([kind, f"{states:,}", query, *times, ratio])
    table = format_table(["Kind", "States", "Query", *solvers, "Speed-up"], rows)
    summary = f"Time {TIME:g}, or {STEPS} steps. The speed-up is over the faster peer"
    mean = f"; its geometric mean is {format_number(geometric_mean(ratios))}x" if ratios else ""
    return f"{summary}{mean}.\n\n{table}"


def main() -> None:
    reset_blas_overrides()
    parser = create_parser(__doc__, 200_000)
    parser.add_argument("--kinds", nargs="+", default=DEFAULTS, metavar="WORD")
    parser.add_argument("--cache", type=Path, default="bench-results/kinds", help="for models")
    parser.add_argument("--time-limit", type=float, default=5, help="seconds for one run")
    options = parser.parse_args()
    report, registry = ProgressReport("transients", options), kinds.get_kinds()
    control_kinds = kinds.get_control_kinds()
    peers = filter_installed(
        {"Storm": Peer(prepare_storm, None), "SciPy": Peer(prepare_scipy, None)}
    )
    for name in select_names(registry | control_kinds, options.kinds):
        family = (registry | control_kinds)[name]
        workload = kinds.load_kind(name, family, options.states, options.cache)
        tiny = family(TINY_STATES, np.random.default_rng(0))
        for query in [DISTRIBUTION, REACH, REWARD] * (name in registry) + [STEP_REACH]:
            instance = build_instance(query, workload)
            expected = prepare_own(instance, 1.0, rtol=1e-10).run(None)
            problem = Problem(instance, expected, build_instance(query, tiny))
            for solver, peer in ({OWN_SOLVER: Peer(prepare_own, None)} | peers).items():
                if (solver, query) != ("Storm", DISTRIBUTION):  # stormpy has no such query.
                    metadata = {"kind": name, "states": len(expected), "query": query}
                    result = time_solver(peer, problem, options.time_limit, 1)
                    report.add_record(metadata | {"solver": solver} | result)
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
