"""Build a model by calling a function in the user's Python file."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from sparse_bellman.errors import ModelError


def call_model_function(path: Path, name: str, parameters: Mapping[str, Any]) -> Any:
    """Run the file at `path`, and return the result of its function `name`."""
    with _allow_local_imports(path):
        with _report_user_errors(path):
            module = _execute_module(path)
        if not callable(function := getattr(module, name, None)):
            defined = [
                key
                for key, value in vars(module).items()
                if inspect.isfunction(value) and value.__module__ == module.__name__
            ]
            raise ModelError(
                f"{path} has no function {name!r}; its functions are {', '.join(defined) or 'none'}"
            )
        try:
            (signature := inspect.signature(function)).bind(**parameters)
        except TypeError as error:
            raise ModelError(
                f"{path}:{name}: {error}; give parameters= from these: "
                f"{', '.join(map(repr, signature.parameters)) or 'none'}"
            ) from None
        with _report_user_errors(path):
            return function(**parameters)


def list_source_files(path: Path) -> list[Path]:
    """`path`, and the modules in its directory that it imports, directly or not."""
    with _report_user_errors(path):
        modules = _find_local_modules(path)
    return [path, *sorted(set(modules.values()) - {path})]


def _find_local_modules(path: Path) -> dict[str, Path]:
    finder = ModuleFinder([str(path.parent)], excludes=["sparse_bellman"])
    finder.run_script(str(path))
    return {
        name: Path(file)
        for name, module in finder.modules.items()
        if name != "__main__" and (file := getattr(module, "__file__", None))
    }


def _execute_module(path: Path) -> ModuleType:
    # The prefix keeps a file such as queue.py from replacing the standard module. Dataclasses and
    # Numba look the module up by its name.
    module = ModuleType(f"_sparse_bellman_model_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def _allow_local_imports(path: Path) -> Iterator[None]:
    """Local modules are unloaded afterwards: a worker's next model may have others by that name."""
    directory, loaded = path.absolute().parent, set(sys.modules)
    sys.path.append(str(directory))
    try:
        yield
    finally:
        sys.path.remove(str(directory))
        for name in sys.modules.keys() - loaded:
            top_level = directory / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            is_local = file.is_relative_to(top_level) or file == top_level.with_suffix(".py")
            if is_local and top_level.name not in loaded:
                del sys.modules[name]


@contextmanager
def _report_user_errors(path: Path) -> Iterator[None]:
    """Any failure of the user's code becomes a ModelError with its line in `path`."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if Path(frame.filename) == path]
        cause = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        details = "; ".join([cause, *getattr(error, "__notes__", ())])
        raise ModelError(f"{path}{lines[-1] if lines else ''}: {details}") from error
