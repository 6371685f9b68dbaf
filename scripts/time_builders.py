"""Time from_function against stormpy and a hand-written loop, and the speed of simulation."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness.function_models import MODELS, FunctionModel
from harness.script import ProgressReport, create_parser, select_names

import sparse_bellman as sb
from sparse_bellman.backends.resources import get_peak_memory
from sparse_bellman.bench.measure import DONE, measure_call, run_in_child, time_call
from sparse_bellman.bench.report import Record, format_duration, format_number, format_table

TIME_LIMIT = 60
SIMULATION = "simulate_episodes"

# A builder does its set-up, and returns a call that builds the model and gives its sizes.
type Build = Callable[[], Record]


def build_with_function(model: FunctionModel, **options: Any) -> Record:
    mdp = sb.MDP.from_function(model.function, [model.initial_state], model.actions, **options)
    pairs, matrix = mdp.pairs, mdp.pairs.transitions
    arrays = [matrix.data, matrix.indices, matrix.indptr, pairs.rewards, pairs.exit_probability]
    arrays += [pairs.actions, pairs.state_indptr, *mdp.state_variables.values()]
    model_bytes = sum(array.nbytes for array in arrays)
    return {"states": mdp.n_states, "transitions": matrix.nnz, "model_bytes": model_bytes}


def prepare_compiled(model: FunctionModel) -> Build:
    import numba

    build = partial(build_with_function, model._replace(function=numba.njit(model.function)))
    with suppress(sb.ModelError):
        build(max_states=1)  # Compiles.
    return build


def prepare_stormpy(model: FunctionModel) -> Build:
    import stormpy

    with TemporaryDirectory() as directory:
        (path := Path(directory, "model.nm")).write_text(model.prism_text)
        program = stormpy.parse_prism_program(str(path))

    def build_model() -> Record:
        built = stormpy.build_model(program)
        return {"states": built.nr_states, "transitions": built.nr_transitions}

    return build_model


def build_with_loop(model: FunctionModel) -> Record:
    function, actions = model.function, model.actions
    states, indices = [model.initial_state], {model.initial_state: 0}
    rows, columns, probabilities, rewards = [], [], [], []
    for state in states:
        for action in actions:
            row, mean_reward = len(rewards), 0.0
            for probability, next_state, reward in function(state, action):
                if (column := indices.get(next_state)) is None:
                    column = indices[next_state] = len(states)
                    states.append(next_state)
                rows.append(row)
                columns.append(column)
                probabilities.append(probability)
                mean_reward += probability * reward
            rewards.append(mean_reward)
    matrix = sp.csr_array((probabilities, (rows, columns)), (len(rewards), len(states)))
    available = np.diff(matrix.indptr).reshape(len(states), -1) > 0
    mdp = sb.MDP(matrix, np.reshape(rewards, available.shape), available=available)
    return {"states": mdp.n_states, "transitions": matrix.nnz}


BUILDERS: dict[str, Callable[[FunctionModel], Build]] = {
    "from_function, compiled": prepare_compiled,
    "stormpy": prepare_stormpy,
    "from_function, Python": lambda model: partial(build_with_function, model),
    "loop with a dict": lambda model: partial(build_with_loop, model),
}


def measure_build(builder: str, model: FunctionModel) -> Record:
    """Build once in a child, which has not loaded Numba or stormpy."""

    def iterate_records() -> Iterator[Record]:
        setup_seconds, build = time_call(partial(BUILDERS[builder], model), TIME_LIMIT)
        start_bytes = get_peak_memory()
        seconds, sizes = time_call(build, TIME_LIMIT)
        extra_bytes = get_peak_memory() - start_bytes
        yield sizes | {"seconds": seconds, "setup": setup_seconds, "extra_bytes": extra_bytes}

    records, status, cause = run_in_child(iterate_records)
    return {"builder": builder, "status": status, "note": cause} | (records or [{}])[0]


def measure_simulation(episode_count: int) -> Record:
    mdp = sb.GridWorld.generate("open", 5, slip=0.1).mdp(0.9)
    options = {"start": "uniform", "episode_count": episode_count, "max_steps": 100, "seed": 0}
    result = measure_call(lambda: sb.simulate_episodes(mdp, "uniform", **options), TIME_LIMIT, 3)
    return {"builder": SIMULATION, "steps": 100 * episode_count} | result._asdict()


def format_row(record: Record) -> list[str]:
    if record["status"] != DONE:
        return [record["model"], record["builder"], record["status"], *[""] * 5]
    model_bytes = record.get("model_bytes")
    return [
        *(
            record["model"],
            record["builder"],
            f"{record['states']:,}",
            f"{record['transitions']:,}",
        ),
        *map(format_duration, (record["setup"], record["seconds"])),
        f"{record['extra_bytes'] / 1e6:,.0f} MB",
        format_number(record["extra_bytes"] / model_bytes) if model_bytes else "",
    ]


def format_tables(records: list[Record]) -> str:
    header = "Model", "Builder", "States", "Transitions", "Set-up", "Build", "Peak", "Peak / model"
    text = "Set-up is importing, and compiling or parsing. Peak is the build's extra memory.\n\n"
    text += format_table(header, (format_row(r) for r in records if r["builder"] != SIMULATION))
    for record in records:
        if record["builder"] == SIMULATION and record["status"] == DONE:
            speed = format_number(record["steps"] / record["seconds"] / 1e6)
            text += f"\n`{SIMULATION}` takes {speed} million steps a second on a 5 x 5 grid.\n"
    return text


def main() -> None:
    parser = create_parser(__doc__, 1_000_000)
    parser.add_argument("--models", nargs="+", metavar="WORD", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--builders", nargs="+", metavar="WORD", help=f"of {'; '.join(BUILDERS)}")
    options = parser.parse_args()
    report = ProgressReport("builders", options)
    builders = [name for name in BUILDERS if name != "stormpy" or find_spec(name)]
    sb.MDP.from_function(lambda *_: None, [0], [0])  # The children inherit the imports.
    for name in select_names(MODELS, options.models):
        for builder in select_names(builders, options.builders):
            record = measure_build(builder, MODELS[name](options.states))
            report.add_record({"model": name} | record)
    report.add_record(measure_simulation(max(options.states // 10, 1)))
    print(format_tables(report.records))


if __name__ == "__main__":
    main()
