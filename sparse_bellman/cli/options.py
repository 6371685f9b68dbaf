"""Options, each named after the field of `Settings`, a source or `Output` that it fills."""

import ast
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from sparse_bellman.errors import ModelError
from sparse_bellman.queries.registry import OPTIMIZE_METHODS
from sparse_bellman.queries.settings import INTEGER_LIMIT, Settings, parse_policy
from sparse_bellman.queries.sources import (
    FileSource,
    FunctionSource,
    freeze_assignments,
    parse_model_reference,
)

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def build_from_options[T](cls: type[T], options: Mapping[str, Any], **overrides: Any) -> T:
    """A dataclass from those of the parsed options that were given and are its fields."""
    names = {field.name for field in fields(cls)}  # type: ignore[arg-type]
    given = {name: value for name, value in options.items() if value not in (None, ())}
    return cls(**{name: given[name] for name in names & given.keys()} | overrides)


def build_source(options: Mapping[str, Any]) -> FileSource | FunctionSource:
    """The validated source of the argument MODEL, with the options in FILE."""
    reference = options["model"]
    is_function = "function" in reference
    source_type: type[FileSource | FunctionSource] = FunctionSource if is_function else FileSource
    accepted = {field.name for field in fields(source_type)}
    for name in (str(option.name) for option in FILE):
        if options[name] and name not in accepted:
            kind = "a model file" if is_function else "a model that is FILE.py:FUNCTION"
            raise ModelError(f"{name}= is for {kind}; leave it out")
    source = build_from_options(source_type, {**options, **reference})
    source.validate_options()
    return source


def parse_integer(text: str) -> int:
    if len(text) > len(str(-INTEGER_LIMIT)):
        raise ValueError(f"{reprlib.repr(text)} has too many digits for an integer")
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an integer") from None


def parse_count(text: str) -> int:
    """A number of threads or processes."""
    if not 1 <= (count := parse_integer(text)) <= _MAX_COUNT:
        raise ValueError(f"{count} is not in the range from 1 to {_MAX_COUNT}")
    return count


def _make_option(
    names: str, value_type: Any, help: str, metavar: str | None = None, **attributes: Any
) -> click.Option:
    if value_type is bool:
        return click.Option(names.split(), is_flag=True, help=help, **attributes)
    if value_type is int:
        value_type, metavar = parse_integer, "N"
    return click.Option(names.split(), type=value_type, help=help, metavar=metavar, **attributes)


def _make_tuple_parser(form: str, *parsers: Callable[[str], Any]) -> Callable[[str], Any]:
    """A parser of comma-separated numbers, one for each of `parsers`."""

    def parse_tuple(text: str) -> tuple[Any, ...]:
        try:
            return tuple(parse(part) for parse, part in zip(parsers, text.split(","), strict=True))
        except ValueError:
            raise ValueError(f"{reprlib.repr(text)} is not {form}") from None

    return parse_tuple


def _parse_integers(text: str) -> tuple[int, ...]:
    return tuple(map(parse_integer, text.split(",")))


def _parse_assignments(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> Any:
    """Texts of the form NAME=VALUE,NAME=VALUE. A comma with no name after it is part of a value."""
    values = {}
    try:
        for text in texts:
            for assignment in re.split(r",\s*(?=[A-Za-z_]\w*\s*=)", text):
                name, equals, value = map(str.strip, assignment.partition("="))
                if not (name.isidentifier() and equals and value):
                    raise ModelError(f"{assignment!r} is not NAME=VALUE")
                if name in values:
                    raise ModelError(f"{name!r} is given twice")
                values[name] = _parse_literal(value)
        return freeze_assignments(values)
    except ModelError as error:
        raise click.BadParameter(str(error)) from None


def _parse_literal(text: str) -> Any:
    """A Python literal, a word that TOML reads as a value, or else the text itself."""
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    return {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf}.get(text, text)


def _parse_size(text: str) -> int | tuple[int, ...]:
    if text.isdecimal():
        return parse_integer(text)
    parse_pair = _make_tuple_parser("N or HEIGHTxWIDTH", parse_integer, parse_integer)
    return parse_pair(text.replace("x", ","))


_MAX_COUNT = 2**16
_DEFAULT_TRACE = 10
_METHODS = "auto (default), jacobi, gauss-seidel, gmres, direct, ilu or multilevel"
_JUMP = "ROW,COLUMN,ROW,COLUMN,REWARD"

SETTINGS = [
    _make_option("--gamma", float, "The discount factor, from 0 to 1; overrides a stored one."),
    _make_option(
        "--discount-rate", float, "The discount per unit of time, for a continuous-time model."
    ),
    _make_option(
        "--policy", parse_policy, "uniform, optimal, shortest-path (grids) or a file.", "POLICY"
    ),
    _make_option("--epsilon", float, "The probability of a random action instead of the policy's."),
    _make_option("--against", parse_policy, "The second policy of a comparison.", "POLICY"),
    _make_option(
        "--target targets",
        str,
        "A state, a label or an expression, such as 'done & x > 2'; repeatable.",
        "STATES",
        multiple=True,
    ),
    _make_option(
        "--avoid",
        str,
        "States that must not be entered first; repeatable.",
        "STATES",
        multiple=True,
    ),
    _make_option(
        "--start",
        str,
        "Equally probable start states, or 'uniform'; repeatable. Default: the label 'init'.",
        "STATES",
        multiple=True,
    ),
    _make_option("--steps", int, "The number of steps."),
    _make_option("--time", float, "The length of time, for a continuous-time model."),
    _make_option("--keep-stages", bool, "Add the distribution after each step to the output."),
    _make_option("--minimize", bool, "Lower is better: the optimal policy minimizes."),
    _make_option("--q-values", bool, "Add the Q-values to the output."),
    _make_option(
        "--trace",
        int,
        f"Add the iterates v_0 = 0 to v_N of value iteration. Without N: {_DEFAULT_TRACE}.",
        is_flag=False,
        flag_value=str(_DEFAULT_TRACE),
    ),
    _make_option(
        "--method", str, f"{_METHODS}. To optimize: {', '.join(OPTIMIZE_METHODS)}.", "NAME"
    ),
    _make_option(
        "--rtol", float, f"The error allowed, relative to the values. Default: {Settings.rtol}."
    ),
    _make_option("--atol", float, "The absolute error allowed, if that is larger. Default: 0."),
    _make_option("--max-iter", int, "Stop after this many iterations."),
    _make_option("--time-limit", float, "Stop after solving for this long.", "SECONDS"),
]


def select_settings(*names: str) -> list[click.Option]:
    return [option for option in SETTINGS if option.name in names]


MODEL = click.Argument(["model"], type=parse_model_reference)
MODEL_HELP = "MODEL is a model file, or FILE.py:FUNCTION, which runs that file's code."

FILE = [
    _make_option(
        "--parameter -p parameters",
        str,
        "An argument of the function, if MODEL is FILE.py:FUNCTION; repeatable.",
        "NAME=VALUE",
        multiple=True,
        callback=_parse_assignments,
    ),
    _make_option(
        "--constants",
        str,
        "The undefined constants of a PRISM or JANI model, as in N=3,p=0.5; repeatable.",
        "NAME=VALUE",
        multiple=True,
        callback=_parse_assignments,
    ),
    _make_option("--rewards", EXISTING_FILE, "A file of rewards; repeatable.", multiple=True),
    _make_option("--sheet", str, "The sheet of an .xlsx file.", "NAME"),
    _make_option("--labels", EXISTING_FILE, "A file of labels."),
    _make_option("--missing-ends-episode", bool, "Accept rows that sum to less than 1."),
    _make_option("--normalize-rows", bool, "Divide each row by its sum, as for counts."),
    _make_option(
        "--terminal terminal_states",
        str,
        "A state that has no rows in a table, and ends the episode; repeatable.",
        "STATE",
        multiple=True,
    ),
    _make_option(
        "--reward-structure", str, "The reward structure of a PRISM or Storm model.", "NAME"
    ),
    _make_option("--mmap", bool, "Map a saved .npz instead of reading it into memory."),
]

GRID = [
    _make_option("--size", _parse_size, "Generate a grid of this size.", "N|HEIGHTxWIDTH"),
    _make_option(
        "--kind", str, "What to generate: open (default), obstacles, maze or rooms.", "NAME"
    ),
    _make_option("--seed", int, "The generator's seed. Default: 0."),
    _make_option("--moves", int, "4, 5 (with stay) or 8."),
    _make_option("--slip", float, "The probability that a move deviates to one side."),
    _make_option("--step-reward", float, "The reward of an ordinary step."),
    _make_option("--boundary-reward", float, "The reward for a move into a wall or the edge."),
    _make_option("--forbidden-reward", float, "The reward for entering a forbidden cell."),
    _make_option("--target-reward", float, "The reward for entering a target."),
    _make_option(
        "--terminal-targets/--paying-targets",
        bool,
        "Targets end the episode, or reward every visit.",
        default=None,
    ),
    _make_option(
        "--target targets",
        _make_tuple_parser("ROW,COLUMN", parse_integer, parse_integer),
        "Put a target on this cell; repeatable.",
        "ROW,COLUMN",
        multiple=True,
    ),
    _make_option(
        "--jump jumps",
        _make_tuple_parser(_JUMP, *[parse_integer] * 4, float),
        "Every action in the first cell leads to the second; repeatable.",
        _JUMP,
        multiple=True,
    ),
    _make_option(
        "--cell-rewards", EXISTING_FILE, "A table of the extra reward for entering each cell."
    ),
    _make_option(
        "--wind", _parse_integers, "How many cells the wind pushes up, in each column.", "N,N,..."
    ),
    _make_option("--save", NEW_FILE, "Save the grid's MDP as .npz, .mtx or .csv."),
]

JSON = _make_option("--json as_json", bool, "Print JSON, and nothing else, on stdout.")

OUTPUT = [
    JSON,
    _make_option(
        "--show",
        str,
        "Print these states: a state, a label, an expression or 'all'; repeatable.",
        "STATES",
        multiple=True,
    ),
    _make_option("--out", NEW_FILE, "Write the results as .npy, .npz or .csv."),
    _make_option("--plot", NEW_FILE, "Draw a grid's values, or else the bound against time."),
    _make_option(
        "--axes",
        _make_tuple_parser("two state variables, X,Y", str.strip, str.strip),
        "Plot the values over these two state variables.",
        "X,Y",
    ),
    _make_option(
        "--plot-states",
        str,
        "With --axes, plot only these states; repeatable.",
        "STATES",
        multiple=True,
    ),
    _make_option("--threads", parse_count, "Default: one for each core.", "N"),
    _make_option("--verbose -v", bool, "Log the choice of method on stderr."),
]
