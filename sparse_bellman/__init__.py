"""Solve the Bellman equation v = r + gamma P v, with an error bound that is true."""

import re
from importlib import import_module
from pathlib import Path

__version__ = "0.2.0"

# The stub lists the public API once, for editors and for this module. Each name is imported on
# first use, so that the command line starts without NumPy, SciPy or Numba.
_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_MODULES = {name: module for module, name in re.findall(r"^from (\S+) import (\w+)", _STUB, re.M)}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
