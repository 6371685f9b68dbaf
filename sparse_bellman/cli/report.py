"""Format a query result as text or as JSON."""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from sparse_bellman.cli.terminal import escape_text, format_fields
from sparse_bellman.queries.greedy import UNDETERMINED
from sparse_bellman.queries.result import QueryResult, encode_json
from sparse_bellman.worlds import Cell, GridWorld

# Up to these sizes, every state is printed without --show.
MAX_GRID_SIDE, MAX_TEXT_STATES, MAX_JSON_STATES = 16, 30, 1000

_NORMS = {"max": "", "sum": " (sum of all errors)", "relative": " (relative to each value)"}
_EXPLANATIONS = {
    "units": "a continuous-time model: rates and rewards are per unit of time",
    "value_type": "lower is better",
}
_STEP_ARRAYS = ("trace", "stages")  # They have a column for each step, and are printed apart.
_ACTION_ARRAYS = ("policy", "greedy")
_TEXT_TITLES = {"question": "query", "policy_name": "policy", "undetermined_states": "undetermined"}


def format_json(result: QueryResult, model_name: str, shown: np.ndarray | None) -> str:
    states = _select_default_states(result, MAX_JSON_STATES) if shown is None else shown
    document = _build_summary(result, model_name, shown)
    if (actions := result.adapter.names.actions) is not None:
        document["action_names"] = actions.tolist()
    document["shown"] = [result.adapter.get_state_name(state) for state in states.tolist()]
    if titles := result.column_titles.get("values"):
        document["columns"] = titles
    if variables := _select_variables(result, states):
        document["variables"] = variables
    return encode_json(document | _select_columns(result, states))


def format_text(result: QueryResult, model_name: str, shown: np.ndarray | None) -> str:
    parts = [format_summary(_build_summary(result, model_name, shown))]
    world = result.adapter.world
    is_drawn = world is not None and shown is None and max(world.shape) <= MAX_GRID_SIDE
    if world is not None and is_drawn and result.solution.values.ndim == 1:
        parts += _format_grids(result, world)
    limit = MAX_GRID_SIDE**2 if is_drawn else MAX_TEXT_STATES
    states = _select_default_states(result, limit) if shown is None else shown
    has_columns = any(
        array.ndim == 2 for name, array in result.arrays.items() if name not in _STEP_ARRAYS
    )
    if len(states) and (has_columns or not is_drawn):
        parts.append(_format_table(result, states))
    if "trace" in result.arrays:
        parts += _format_trace(result, states, world if is_drawn else None)
    if "stages" in result.arrays and len(states):
        parts.append(_format_stages(result, states))
    return "\n\n".join(parts)


def format_summary(summary: dict[str, Any]) -> str:
    fields: dict[str, Any] = summary | {
        "residual": None,
        "init_value": None,
        "seconds": f"{summary['seconds']:.3f}",
    }
    for name in fields.keys() & {"error_bound", "bias_error_bound"}:
        bound = Context(prec=3, rounding=ROUND_CEILING).create_decimal(fields[name])
        fields[name] = f"{float(bound):.2e}"
    fields["error_bound"] += _NORMS[fields.pop("norm", "max")]
    if "shown_total" in fields:
        fields["shown_total"] = f"{fields['shown_total']:.8g}"
    if fields.get("gamma") is not None:
        fields["gamma"] = repr(fields["gamma"])  # Rounding could print 0.9999999 as 1.
    for name in fields.keys() & {"targets", "avoid"}:
        fields[name] = "; ".join(fields[name])
    for name in fields.keys() & _EXPLANATIONS.keys():
        fields[name] = f"{fields[name]} ({_EXPLANATIONS[name]})"
    if count := fields.pop("undetermined_states", 0):
        fields["undetermined_states"] = (
            f"{count:,} states, whose best actions have equal Q-values within the error bound"
        )
    return format_fields({_TEXT_TITLES.get(name, name): value for name, value in fields.items()})


def _build_summary(
    result: QueryResult, model_name: str, shown: np.ndarray | None
) -> dict[str, Any]:
    summary = _describe_query(result, model_name) | result.build_summary()
    if shown is not None and result.solution.norm == "sum":  # The bound covers any partial sum.
        summary["shown_total"] = math.fsum(result.solution.values[shown])
    return summary


def _describe_query(result: QueryResult, model_name: str) -> dict[str, Any]:
    """What was solved. The key "policy" is taken by the array of actions."""
    settings = result.settings
    policy = "optimal" if "policy" in result.arrays else settings.policy
    objective = result.query.objective.describe_optimum(settings, result.adapter.has_costs)
    optional = {
        "policy_name": policy and str(policy),
        "epsilon": settings.epsilon or None,
        "against": settings.against and str(settings.against),
        "objective": objective if "optimal" in (policy, settings.against) else None,
        "targets": settings.targets or None,
        "avoid": settings.avoid or None,
        "steps": settings.steps,
        "time": settings.time,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    return {"model": model_name, "question": settings.question} | given


def _select_default_states(result: QueryResult, limit: int) -> np.ndarray:
    """All states of a small model; of a larger one, those labelled "init"."""
    adapter = result.adapter
    if adapter.names.n_states <= limit:
        return np.arange(adapter.names.n_states)
    initial = np.flatnonzero(adapter.labels.get("init", []))
    return initial if len(initial) <= limit else initial[:0]


def _select_columns(result: QueryResult, states: np.ndarray) -> dict[str, list[Any]]:
    """Each array at `states`. Actions appear by name if they have names; None is undetermined."""
    greedy = {} if result.greedy_actions is None else {"greedy": result.greedy_actions}
    columns = {name: array[states].tolist() for name, array in (result.arrays | greedy).items()}
    actions = _get_action_names(result)
    for name in columns.keys() & _ACTION_ARRAYS:
        columns[name] = [None if i == UNDETERMINED else actions[i] for i in columns[name]]
    return columns


def _select_variables(result: QueryResult, states: np.ndarray) -> dict[str, list[int]]:
    """The state variables at `states`. Those of a grid are already in the names of its states."""
    variables = {} if result.adapter.is_grid else result.adapter.names.variables
    return {name: column[states].tolist() for name, column in variables.items()}


def _get_action_names(result: QueryResult) -> Sequence[Any]:
    names = result.adapter.names
    return range(names.n_actions or 0) if names.actions is None else names.actions.tolist()


def _format_table(result: QueryResult, states: np.ndarray) -> str:
    table = {}
    for name, column in _select_columns(result, states).items():
        if name in _ACTION_ARRAYS:
            table[name] = ["?" if action is None else str(action) for action in column]
        elif result.arrays[name].dtype == bool:
            table[name] = ["yes" if is_true else "no" for is_true in column]
        elif result.arrays[name].ndim == 1:
            table[name] = _format_numbers(result, column, 8)
        elif name not in _STEP_ARRAYS:
            parts = list(zip(*column, strict=True))
            titles = result.column_titles.get(name) or _get_action_names(result)
            for title, part in zip(titles or range(len(parts)), parts, strict=True):
                table[f"{name}[{title}]"] = _format_numbers(result, part, 6)
    return _align_state_rows(result, states, table)


def _format_trace(result: QueryResult, states: np.ndarray, world: GridWorld | None) -> list[str]:
    """A grid for each iterate, or else one table. No error bound applies to iterates."""
    if not len(states):
        return ["To print the iterates of a model of this size, choose states with --show."]
    digits = 6 if world is None else 4
    iterates = {
        f"v_{step}": [f"{value + 0:.{digits}g}" for value in column]
        for step, column in enumerate(result.arrays["trace"][states].T)
    }
    if world is None:
        return [_align_state_rows(result, states, iterates)]
    return _align_grids(world, iterates)


def _format_stages(result: QueryResult, states: np.ndarray) -> str:
    """A line for each step, and a column for each state."""
    header = ["step", *(str(result.adapter.get_state_name(state)) for state in states.tolist())]
    stages = enumerate(result.arrays["stages"][states].T)
    return _align_columns(
        [header, *([str(i), *_format_numbers(result, row, 6)] for i, row in stages)]
    )


def _format_grids(result: QueryResult, world: GridWorld) -> list[str]:
    layers = {"values": _format_numbers(result, result.solution.values, 4)}
    if "bias" in result.arrays:
        layers["bias"] = _format_numbers(result, result.arrays["bias"], 4)
    if "first_better" in result.arrays:
        codes = result.arrays["first_better"] + 2 * result.arrays["second_better"]
        layers["certainly better (1: policy, 2: against)"] = [".12"[code] for code in codes]
    is_target = world.cells[world.cells != Cell.WALL] == Cell.TARGET
    for title, actions in result.get_action_layers().items():
        arrows = np.array([*world.arrows, "?"])[actions]
        layers[title] = np.where(is_target & world.rules.terminal_targets, "T", arrows).tolist()
    return _align_grids(world, layers)


def _align_grids(world: GridWorld, layers: dict[str, list[str]]) -> list[str]:
    grids = {title: world.to_grid(cells, "#").tolist() for title, cells in layers.items()}
    return [f"{title}\n{_align_columns(grid)}" for title, grid in grids.items()]


def _format_numbers(result: QueryResult, values: Iterable[float], digits: int) -> list[str]:
    """A value within the error bound of 0 is printed as 0."""
    solution = result.solution
    threshold = 0.0 if solution.norm == "relative" else np.max(solution.error_bound)
    return ["0" if abs(value) <= threshold else f"{value:.{digits}g}" for value in values]


def _align_state_rows(result: QueryResult, states: np.ndarray, table: dict[str, list[str]]) -> str:
    """The columns of `table`, after the name and the variables of each state."""
    names = [result.adapter.get_state_name(state) for state in states.tolist()]
    leading: list[tuple[str, Sequence[Any]]] = [
        ("state", names),
        *_select_variables(result, states).items(),
    ]
    columns = [[title, *map(str, cells)] for title, cells in [*leading, *table.items()]]
    return _align_columns(zip(*columns, strict=True))


def _align_columns(rows: Iterable[Sequence[str]]) -> str:
    cells = [list(map(escape_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in cells)
