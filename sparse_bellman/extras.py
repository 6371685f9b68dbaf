"""Import optional packages, or say how to install them."""

from importlib import import_module
from typing import Any


class MissingExtra(ImportError):
    """An optional package is needed and not installed."""


def import_extra(module_name: str, extra: str, command: str = "") -> Any:
    """Import a module of the extra `extra`. `command` installs it, if pip does not."""
    try:
        return import_module(module_name)
    except ImportError as error:
        package = module_name.partition(".")[0]
        command = command or f"pip install {package}"
        raise MissingExtra(
            f"this needs {package} ({error}); run `{command}`, or "
            f'`pip install ".[{extra}]"` in a clone of sparse_bellman'
        ) from error
