"""Time `optimize` on random shortest-path MDPs against value iteration in NumPy."""

from functools import partial, reduce
from statistics import median
from time import perf_counter

import numpy as np
from harness.script import ProgressReport, create_parser
from harness.shortest_paths import STRUCTURES, build_shortest_path_mdp
from harness.tolerance_search import TARGET_ERROR

import sparse_bellman as sb
from sparse_bellman.bench.families import Workload
from sparse_bellman.bench.measure import DONE, FAILED
from sparse_bellman.bench.report import Record, format_number, format_table

TIME_LIMIT = 30.0
# Our time may be this multiple of that of value iteration, plus this many seconds.
ALLOWED_FACTOR, ALLOWED_SECONDS = 3, 0.1


def time_value_iteration(model: Workload, expected: np.ndarray, time_limit: float) -> float:
    """Return the seconds until the error meets the target, or the first beyond `time_limit`."""
    matrix, rewards, _ = model
    values, max_error = np.zeros(len(rewards)), TARGET_ERROR * np.abs(expected).max()
    start = perf_counter()
    while np.abs(values - expected).max() > max_error and perf_counter() - start < time_limit:
        values = reduce(np.maximum, (rewards + (matrix @ values).reshape(rewards.shape)).T)
    return perf_counter() - start


def time_model(model: Workload) -> Record:
    """Value iteration stops once it is the slower, and is not charged for an error bound."""
    mdp = sb.MDP(*model)
    solve = partial(sb.optimize, mdp, rtol=TARGET_ERROR, time_limit=TIME_LIMIT)
    seconds = np.inf
    for _ in range(2):  # The second run excludes compilation.
        start = perf_counter()
        try:
            values = solve().values
        except sb.NotConverged as error:
            return {"status": FAILED, "note": str(error)}
        seconds = min(seconds, perf_counter() - start)
        baseline = time_value_iteration(model, values, seconds)
        if (ratio := seconds / (ALLOWED_FACTOR * baseline + ALLOWED_SECONDS)) < 0.5:
            break
    return {"status": DONE, "seconds": seconds, "baseline_seconds": baseline, "ratio": ratio}


def format_tables(records: list[Record]) -> str:
    rows = []
    for structure in STRUCTURES:
        group = [record for record in records if record["structure"] == structure]
        solved = [record for record in group if record["status"] == DONE]
        ratios = [record["ratio"] for record in solved]
        counts = f"{len(solved)} of {len(group)}", str(sum(ratio > 1 for ratio in ratios))
        if solved:
            seconds = [record["seconds"] for record in solved]
            numbers = median(seconds), max(seconds), max(ratios)
            rows.append([structure, *counts, *map(format_number, numbers)])
        elif group:
            rows.append([structure, *counts, "", "", ""])
    header = ["Structure", "Solved", "Too slow", "Median s", "Longest s", "Largest time / allowed"]
    allowed = f"{ALLOWED_FACTOR} times that of value iteration, plus {ALLOWED_SECONDS} s"
    return f"The time allowed is {allowed}.\n\n{format_table(header, rows)}"


def main() -> None:
    parser = create_parser(__doc__, [1000, 100_000])
    parser.add_argument("--count", type=int, default=200, help="the number of models")
    parser.add_argument("--seed", type=int, default=0, help="of the first model")
    options = parser.parse_args()
    report = ProgressReport("shortest-paths", options)
    log_sizes = np.log([min(options.states), max(options.states)])
    for seed in range(options.seed, options.seed + options.count):
        rng, structure = np.random.default_rng(seed), list(STRUCTURES)[seed % len(STRUCTURES)]
        n_states = round(np.exp(rng.uniform(*log_sizes)))
        record = time_model(build_shortest_path_mdp(structure, n_states, rng))
        report.add_record({"seed": seed, "structure": structure, "states": n_states} | record)
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
