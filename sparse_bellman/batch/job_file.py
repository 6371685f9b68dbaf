"""Read a TOML job file, and validate all of it before any job starts."""

import difflib
import itertools
import math
import reprlib
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from sparse_bellman.batch.conversion import STATE_SET, convert_states, convert_value
from sparse_bellman.batch.jobs import SOURCE_KEYS, Job, format_job_message, format_path
from sparse_bellman.errors import ModelError
from sparse_bellman.queries.messages import describe_failure
from sparse_bellman.queries.resolution import resolve_settings
from sparse_bellman.queries.settings import Settings, parse_policy
from sparse_bellman.queries.sources import (
    Assignments,
    FileSource,
    FunctionSource,
    GridSource,
    Source,
    freeze_assignments,
    parse_model_reference,
)

MAX_JOBS = 100_000
RESULT_FORMATS = ("npz", "npy", "csv")


@dataclass(frozen=True)
class Batch:
    jobs: list[Job]
    output: Path
    format: str

    def get_file_name(self, job: Job) -> str:
        return f"{job.name}.{self.format}"


class ModelVariant(NamedTuple):
    """One combination of a model table's lists. `parameters` tell it from the others."""

    name: str
    source: Source
    parameters: Assignments


def read_batch(path: Path) -> Batch:
    """Paths in the file are relative to its directory."""
    directory = path.absolute().parent
    with _add_error_location(str(path)):
        document = {"output": f"{path.stem}-results", "format": "npz"} | _parse_toml(path)
        _reject_unknown(document, ["output", "format", "models", "jobs"], "key")
        output = convert_value("output", document["output"], Path, directory)
        file_format = convert_value("format", document["format"], str, directory)
        _reject_unknown([file_format], RESULT_FORMATS, "format")
        if not document.get("models") or not document.get("jobs"):
            raise ModelError("give at least one [models.NAME] table and one [[jobs]] table")
        models = {}
        for name, table in convert_value("models", document["models"], dict, directory).items():
            with _add_error_location(f"[models.{name}]"):
                table = convert_value(name, table, dict, directory)
                models[name] = list(_expand_model(name, table, directory))
        jobs: dict[str, Job] = {}
        tables = convert_value("jobs", document["jobs"], tuple[dict, ...], directory)
        for number, table in enumerate(tables, 1):
            with _add_error_location(f"[[jobs]] number {number}"):
                jobs |= {job.name: job for job in _expand_jobs(table, models, directory, len(jobs))}
    return Batch(list(jobs.values()), output, file_format)


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"this is not valid TOML in UTF-8: {error}") from None
    except RecursionError:
        raise ModelError("arrays, tables or keys are nested too deeply") from None
    except ValueError:  # From int(), past sys.get_int_max_str_digits().
        raise ModelError("an integer has too many digits") from None


def _expand_model(name: str, table: dict[str, Any], directory: Path) -> Iterator[ModelVariant]:
    """A source for every combination of the values in the table's lists."""
    fixed: dict[str, Any] = {}
    source_type: type[Source] = GridSource
    if "path" in table:
        convert_value("path", table["path"], Path, directory)
        fixed = parse_model_reference(table.pop("path"), directory)
        source_type = FunctionSource if "function" in fixed else FileSource
    types = get_type_hints(source_type)
    _reject_unknown(table, ["path", *(key for key in types if key not in fixed)], "key")
    # The key of an axis is a field, or a field of assignments and one of their names.
    axes: dict[tuple[str, ...], list[Any]] = {}
    for key, value in table.items():
        if types[key] is Assignments:
            for item in convert_value(key, value, dict, directory).items():
                axes[key, item[0]] = _list_axis_values(f"{key}.{item[0]}", item[1])
        else:
            items = _list_axis_values(key, value) if _is_swept(key, value, types[key]) else [value]
            axes[key,] = [convert_value(key, item, types[key], directory) for item in items]
    _require_job_count(math.prod(map(len, axes.values())))
    for combination in itertools.product(*axes.values()):
        chosen = dict(zip(axes, combination, strict=True))
        values = fixed | {key[0]: value for key, value in chosen.items()}
        for field in {key[0] for key in chosen if len(key) > 1}:
            values[field] = freeze_assignments(
                {key[1]: value for key, value in chosen.items() if key[0] == field}
            )
        with _use_job_keys(*values.values()):
            source = source_type(**values)
            source.validate_options()
        shown = {".".join(key): chosen[key] for key in axes if len(key) > 1 or len(axes[key]) > 1}
        yield ModelVariant(name, source, freeze_assignments(_format_paths(shown, directory)))


def _is_swept(key: str, value: Any, value_type: Any) -> bool:
    """Whether a model's `value` is a list of alternatives. Some keys take a list as one value."""
    if not isinstance(value, list):
        return False
    if key == "size":
        if len(value) > 2 and all(type(item) is int for item in value):
            raise ModelError(
                f"size has {reprlib.repr(value)}; expected a list of 2, [height, width], or a list "
                "of such lists to sweep"
            )
        return any(isinstance(item, list) for item in value)
    choices = get_args(value_type) if isinstance(value_type, UnionType) else [value_type]
    return not any(get_origin(choice) is tuple for choice in choices)


def _format_paths(values: dict[str, Any], directory: Path) -> dict[str, Any]:
    return {
        key: format_path(value, directory) if isinstance(value, Path) else value
        for key, value in values.items()
    }


def _expand_jobs(
    table: dict[str, Any], models: dict[str, list[ModelVariant]], directory: Path, job_count: int
) -> Iterator[Job]:
    """A job for every combination of the values in the table's lists."""
    types = get_type_hints(Settings) | {"model": str}
    if misplaced := sorted(table.keys() & SOURCE_KEYS - types.keys()):
        raise ModelError(f"{misplaced[0]} describes a model; move it to a [models.NAME] table")
    _reject_unknown(table, types, "key")
    axes = {
        key: _convert_axis(key, value, types[key], directory)
        for key, value in ({"model": list(models)} | table).items()
    }
    _reject_unknown(axes["model"], models, "model")
    axes["model"] = [variant for name in axes["model"] for variant in models[name]]
    _require_job_count(job_count + math.prod(map(len, axes.values())))
    if any(isinstance(model.source, GridSource) for model in axes["model"]):
        for key in ("targets", "start", "avoid"):
            _reject_ambiguous_pair(key, table.get(key))
    for combination in itertools.product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        model = values.pop("model")
        with _add_error_location(f"model {model.name!r}"), _use_job_keys(*astuple(model.source)):
            settings = resolve_settings(model.source, Settings(**values))
        yield Job(model.name, model.source, settings, directory, model.parameters)


def _require_job_count(count: int) -> None:
    if count > MAX_JOBS:
        raise ModelError(f"there are more than {MAX_JOBS:,} jobs; split the file")


def _list_axis_values(key: str, value: Any) -> list[Any]:
    if value == []:
        raise ModelError(f"{key} is an empty list; give it a value, or leave it out")
    return value if isinstance(value, list) else [value]


def _convert_axis(key: str, value: Any, value_type: Any, directory: Path) -> list[Any]:
    """The values of one setting, each of which makes a job. A set of states is one value."""
    items = _list_axis_values(key, value)
    if value_type == STATE_SET:
        return [convert_states(key, items)]
    if key in ("policy", "against"):
        return [parse_policy(convert_value(key, item, str, directory), directory) for item in items]
    return [convert_value(key, item, value_type, directory) for item in items]


def _reject_ambiguous_pair(key: str, value: Any) -> None:
    if isinstance(value, list) and list(map(type, value)) == [int, int]:
        raise ModelError(
            f"on a grid, {key} = {value} could be a cell or two states; write [{value}] for the "
            f"cell, or {list(map(str, value))} for the states"
        )


def _reject_unknown(given: Collection[str], known: Collection[str], category: str) -> None:
    for name in given:
        if name not in known:
            matches = difflib.get_close_matches(name, list(known), n=1)
            advice = f"did you mean {matches[0]!r}?" if matches else f"use {', '.join(known)}"
            raise ModelError(f"unknown {category} {name!r}; {advice}")


@contextmanager
def _add_error_location(location: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError) as error:
        raise ModelError(f"{location}: {describe_failure(error)}") from None


@contextmanager
def _use_job_keys(*inputs: Any) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(format_job_message(str(error), inputs)) from None
