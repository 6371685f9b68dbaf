"""Builders from functions and data, simulation and tables. Each input is built when it is timed."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

import numpy as np

import sparse_bellman as sb
from harness.function_models import create_routing
from harness.importers import Call
from harness.operations import GAMMA, Inputs

# A square table has a cell for each two states.
MAX_SQUARE_STATES = {".csv": 10_000, ".xlsx": 1_000}
STEPS_PER_STATE = 10


def from_function(inputs: Inputs, is_compiled: bool) -> Call:
    import numba

    function, initial_state, actions, _ = create_routing(inputs.side**2)
    function = numba.njit(function) if is_compiled else function
    build = partial(sb.MDP.from_function, function, [initial_state], actions, GAMMA)
    with suppress(sb.ModelError):
        build(max_states=1)  # Compiles.
    return build


def simulate_episodes(inputs: Inputs) -> Call:
    options = {"episode_count": inputs.mdp.n_states, "max_steps": STEPS_PER_STATE, "seed": 0}
    return partial(sb.simulate_episodes, inputs.mdp, "uniform", start="uniform", **options)


def from_samples(inputs: Inputs) -> Call:
    steps = simulate_episodes(inputs)()
    columns = steps.states, steps.actions, steps.next_states, steps.rewards
    return partial(sb.MDP.from_samples, *columns, GAMMA, ends=steps.terminated)


def from_dataframe(inputs: Inputs) -> Call:
    import pandas as pd

    pairs, entries = inputs.mdp.pairs, inputs.mdp.pairs.transitions.tocoo()
    columns = {"state": pairs.states[entries.row], "action": pairs.actions[entries.row]}
    columns |= {"next_state": entries.col, "probability": entries.data}
    frame = pd.DataFrame(columns | {"reward": pairs.rewards[entries.row]})
    terminal_states = np.flatnonzero(inputs.mdp.terminal).tolist()
    return partial(sb.MDP.from_dataframe, frame, GAMMA, terminal_states=terminal_states)


def load_square_table(inputs: Inputs, suffix: str) -> Call | None:
    """A labelled table of counts, with a self-loop in each state."""
    if (count := inputs.process.n_states) > MAX_SQUARE_STATES[suffix]:
        return None
    matrix, path = inputs.process.transitions, inputs.directory / f"square{suffix}"
    labels = [f"s{state}" for state in range(count)]

    def list_cells(state: int) -> list[str]:
        cells, entries = ["0"] * count, slice(*matrix.indptr[state : state + 2])
        for column, probability in zip(matrix.indices[entries], matrix.data[entries], strict=True):
            cells[column] = str(round(1000 * probability))
        cells[state] = "1"
        return cells

    if suffix == ".csv":
        with path.open("w") as file:
            print("from", *labels, sep=",", file=file)
            file.writelines(f"s{state},{','.join(list_cells(state))}\n" for state in range(count))
    else:
        from openpyxl import Workbook

        sheet = (workbook := Workbook()).active
        sheet.append(["from", *labels])
        for state, label in enumerate(labels):
            sheet.append([label, *map(int, list_cells(state))])
        workbook.save(path)
    return partial(sb.load, path, normalize_rows=True)


def to_dataframe(inputs: Inputs) -> Call:
    return sb.finite_horizon(inputs.mdp, 1).to_dataframe


BUILDERS: dict[str, Callable[[Inputs], Call | None]] = {
    "MDP.from_function, compiled": partial(from_function, is_compiled=True),
    "MDP.from_function, Python": partial(from_function, is_compiled=False),
    "MDP.from_samples": from_samples,
    f"simulate_episodes, {STEPS_PER_STATE} steps a state": simulate_episodes,
    "load(.csv), square": partial(load_square_table, suffix=".csv"),
}
if find_spec("pandas"):
    BUILDERS |= {"MDP.from_dataframe": from_dataframe, "Result.to_dataframe": to_dataframe}
if find_spec("openpyxl") and find_spec("python_calamine"):
    BUILDERS["load(.xlsx), square"] = partial(load_square_table, suffix=".xlsx")
if find_spec("gymnasium"):
    BUILDERS["MDP.to_gymnasium"] = lambda inputs: partial(inputs.mdp.to_gymnasium, start="uniform")
