"""Describe everything that determines a kernel's machine code, as text for the cache to hash.

Numba inlines helpers and freezes global constants, from whichever module they come. The
description is taken from the loaded objects, so it is right even if a source file has been
replaced since its import, and an edit invalidates only the kernels that it affects.
"""

from collections.abc import Collection, Iterator
from enum import Enum
from types import CodeType, ModuleType
from typing import Any

import numpy as np


def describe_function(function: Any, helpers: Collection[Any]) -> str:
    """Describe the bytecode, defaults and globals of `function` and of the `helpers` it reaches."""
    functions, descriptions = [function], []
    for current in functions:  # Grows while it is traversed.
        codes = list(_iterate_code(current.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        values = [cell.cell_contents for cell in current.__closure__ or ()]
        values += _find_globals(current.__globals__, names)
        descriptions.append(describe_value((*codes, current.__defaults__, *values)))
        for value in values:
            if any(value is helper for helper in helpers) and value not in functions:
                functions.append(value)
    return "\n".join(descriptions)


def describe_value(value: Any) -> str:
    """Describe a compile-time constant in a form that is the same in every process."""
    match value:
        case CodeType():
            return describe_value((value.co_code, value.co_names, value.co_consts))
        case tuple():
            return f"{describe_value(type(value))}({', '.join(map(describe_value, value))})"
        case np.ndarray():
            return describe_value((str(value.dtype), value.shape, value.tobytes()))
        case None | int() | float() | complex() | str() | bytes() | np.generic() | Enum():
            return repr(value)
        case slice() | frozenset() | np.dtype():
            return repr(value)
        case type():
            members = [getattr(value, name, "") for name in ("_fields", "_field_defaults")]
            members.append(getattr(value, "__members__", ""))
            return f"{value.__module__}.{value.__qualname__}{members}"
        case _:
            return str(getattr(value, "__name__", type(value)))


def describe_type(numba_type: Any) -> str:
    """Describe an argument type. Numba's own name omits a named tuple's module and fields."""
    tuple_class = describe_value(getattr(numba_type, "instance_class", None))
    elements = [describe_type(element) for element in getattr(numba_type, "types", ())]
    return f"{numba_type} {tuple_class} {elements}"


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)


def _find_globals(namespace: dict[str, Any], names: list[str]) -> list[Any]:
    """Return the values that `names` can denote: globals, and attributes of global modules."""
    namespaces, values = [namespace], []
    for current in namespaces:  # Grows while it is traversed.
        for value in (current[name] for name in names if name in current):
            if not isinstance(value, ModuleType):
                values.append(value)
            elif not any(vars(value) is known for known in namespaces):
                namespaces.append(vars(value))
    return values
