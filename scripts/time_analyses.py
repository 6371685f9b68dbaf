"""Time each analysis against an evaluation of the same model and horizon."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness.script import ProgressReport, create_parser, select_names

import sparse_bellman as sb
from sparse_bellman import analysis
from sparse_bellman.bench.families import (
    CONTROL,
    EVALUATION,
    FAMILIES,
    STATES_PER_EXIT,
    build_workload,
)
from sparse_bellman.bench.measure import DONE, measure_call
from sparse_bellman.bench.report import Record, format_number, format_pivot_table, format_time
from sparse_bellman.bench.scaling import RTOL, WARM_UP_STATES

DEFAULTS = ["walk-0.99", "slippery-0.999", "garnet-0.999", "control-slippery-0.999"]

Call = Callable[..., Any]


def iterate_call_pairs(family: str, n_states: int) -> Iterator[tuple[str, Call, Call]]:
    """Yield the name and call of each analysis of a family, and the baseline evaluation."""
    matrix, rewards, gamma = model = build_workload(family, n_states)
    n_states, rng = len(rewards), np.random.default_rng(1)
    if family in CONTROL:
        mdp = sb.MDP(*model)
        other = mdp.epsilon_greedy(rng.integers(mdp.n_actions, size=n_states), 0.8)

        def evaluate_policy(policy: Any = "uniform", **options: Any) -> Any:
            return sb.evaluate(mdp.under(policy), **options)

        yield "advantages", partial(analysis.advantages, mdp, "uniform"), evaluate_policy
        comparison = partial(analysis.compare_policies, mdp, "uniform", other)
        yield "compare_policies, easier policy", comparison, evaluate_policy
        yield "compare_policies, harder policy", comparison, partial(evaluate_policy, policy=other)
        return
    process = sb.RewardProcess(*model)
    evaluation = partial(sb.evaluate, process)
    yield "occupancy", partial(analysis.occupancy, process, 0), evaluation
    yield "return_variance", partial(analysis.return_variance, process), evaluation

    # With sinks beside the targets, graph analysis alone cannot give the probabilities.
    goals = np.diff(matrix.indptr) == 0
    chosen_states = rng.choice(n_states, 2 * (n_states // STATES_PER_EXIT + 1), replace=False)
    targets = goals | np.isin(np.arange(n_states), chosen_states[::2])
    sinks = np.isin(np.arange(n_states), chosen_states[1::2]) & ~targets

    def build_stopped_process(
        is_terminal: np.ndarray, state_rewards: np.ndarray, discount: float
    ) -> Any:
        return sb.RewardProcess(
            sp.diags_array(1.0 * ~is_terminal, format="csr") @ matrix, state_rewards, discount
        )

    baseline = partial(sb.evaluate, build_stopped_process(targets, rewards * ~targets, gamma))
    yield "reward_until", partial(analysis.reward_until, process, targets), baseline
    baseline = partial(sb.evaluate, build_stopped_process(targets | sinks, 1.0 * targets, 1.0))
    with_sinks = build_stopped_process(sinks, rewards, gamma)
    yield "reach_probability", partial(analysis.reach_probability, with_sinks, targets), baseline


def format_tables(records: list[Record]) -> str:
    table = format_pivot_table(records, "family", "analysis", "cell")
    return f"Time, and its ratio to an evaluation's:\n\n{table}"


def main() -> None:
    parser = create_parser(__doc__, 1_000_000)
    known = f"of {', '.join([*EVALUATION, *CONTROL])}"
    parser.add_argument("--families", nargs="+", default=DEFAULTS, metavar="WORD", help=known)
    parser.add_argument("--time-limit", type=float, default=20, help="seconds for one run")
    options = parser.parse_args()
    report = ProgressReport("analyses", options)
    for family in select_names(FAMILIES, options.families):
        for _, *calls in iterate_call_pairs(family, min(options.states, WARM_UP_STATES)):
            for call in calls:
                call(rtol=RTOL)
        for name, *calls in iterate_call_pairs(family, options.states):
            analysis_run, baseline_run = (
                measure_call(partial(call, rtol=RTOL), options.time_limit, 4) for call in calls
            )
            cell = format_time(analysis_run._asdict())
            if analysis_run.status == baseline_run.status == DONE:
                cell += f" ({format_number(analysis_run.seconds / baseline_run.seconds)}x)"
            metadata = {"evaluation_seconds": baseline_run.seconds, "cell": cell}
            report.add_record(
                {"analysis": f"`{name}`", "family": family} | analysis_run._asdict() | metadata
            )
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
