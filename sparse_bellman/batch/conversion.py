"""Convert the values of a job file to the annotated types of the fields that they fill."""

import reprlib
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from sparse_bellman.errors import ModelError
from sparse_bellman.queries.settings import INTEGER_LIMIT

STATE_SET = tuple[str, ...]
_TYPE_NAMES = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    Path: "a path",
    dict: "a table",
}


def convert_value(key: str, value: Any, value_type: Any, directory: Path) -> Any:
    """Convert a TOML value to the annotated type of a field of a source or of `Settings`."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value_type, UnionType):
        choices = [choice for choice in get_args(value_type) if choice is not NoneType]
        return convert_value(key, value, choices[-1 if isinstance(value, list) else 0], directory)
    if value_type == STATE_SET:
        return convert_states(key, items)
    if get_origin(value_type) is tuple:
        types = get_args(value_type)
        types = types[:1] * len(items) if types[-1] is ... else types
        if len(items) != len(types):
            raise ModelError(f"{key} has {reprlib.repr(value)}; expected a list of {len(types)}")
        pairs = zip(items, types, strict=True)
        return tuple(convert_value(key, *pair, directory) for pair in pairs)
    if value_type is Path and type(value) is str and value and "\0" not in value:
        return directory / value
    return _convert_scalar(key, value, value_type)


def _convert_scalar(key: str, value: Any, value_type: type) -> Any:
    if type(value) is int and abs(value) >= INTEGER_LIMIT:
        raise ModelError(f"{key} has an integer with too many digits")
    if type(value) is value_type or (value_type, type(value)) == (float, int):
        return value_type(value)
    raise ModelError(f"{key} has {reprlib.repr(value)}; expected {_TYPE_NAMES[value_type]}")


def convert_states(key: str, items: list[Any]) -> tuple[str, ...]:
    """States as the command line gives them: as text, with "3,4" for the cell or tuple [3, 4]."""
    if all(type(item) is int and item in (0, 1) for item in items) and len(set(items)) < len(items):
        raise ModelError(f"{key} looks like a mask of 0 and 1; list the states themselves")

    def format_state(item: Any) -> str:
        if isinstance(item, list) and len(item) > 1:
            return ",".join(str(_convert_scalar(key, coordinate, int)) for coordinate in item)
        return str(_convert_scalar(key, item, int if type(item) is int else str))

    return tuple(map(format_state, items))
