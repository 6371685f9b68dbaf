"""The options and the progress lines that every benchmark script has."""

import os
import shlex
import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from sparse_bellman.bench.report import Record, Report

BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def create_parser(description: str | None, states: int | list[int]) -> ArgumentParser:
    parser = ArgumentParser(description=description, formatter_class=ArgumentDefaultsHelpFormatter)
    parser.add_argument("--output", type=Path, default="bench-results", help="directory for JSON")
    count = "+" if isinstance(states, list) else None
    parser.add_argument(
        "--states", type=parse_size, nargs=count, default=states, help="such as 1e6"
    )
    return parser


def parse_size(text: str) -> int:
    if not 1 <= float(text) <= 1e8:
        raise ValueError(text)
    return round(float(text))


def select_names(names: Iterable[str], words: list[str] | None) -> list[str]:
    """Return the names that equal a word, or else contain it; all names if `words` is None."""
    names = list(names)
    selected = set()
    for word in map(str.lower, words or [""]):
        result = [name for name in names if word == name.lower()]
        result = result or [name for name in names if word in name.lower()]
        if not result:
            sys.exit(f"nothing matches {word!r}; choose from {', '.join(names)}")
        selected.update(result)
    return [name for name in names if name in selected]


class ProgressReport(Report):
    """A report that also logs each record to stderr, and names the script that formats it."""

    def __init__(self, name: str, options: Namespace) -> None:
        settings = {"script": Path(sys.argv[0]).stem, "command": _format_command(options)}
        super().__init__(options.output / f"{name}.json", **settings, **vars(options))

    def add_record(self, record: Record) -> None:
        super().add_record(record)
        fields = {key: value for key, value in record.items() if value is not None}
        parts = (f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in fields.items())
        print(*parts, sep=", ", file=sys.stderr, flush=True)


def _format_command(options: Namespace) -> str:
    """Return the command line with a placeholder for each path, so that docs can quote it."""
    names = {path: name.upper() for name, path in vars(options).items() if isinstance(path, Path)}
    words = [word for argument in sys.argv[1:] for word in argument.split("=", 1)]
    words = [names.get(Path(word), word) for word in words]
    return shlex.join(["python", f"scripts/{Path(sys.argv[0]).name}", *words])


def reset_blas_overrides() -> None:
    """Restart without BLAS_OVERRIDES, which slow the peers' BLAS and are read at import."""
    if any(name in os.environ for name in BLAS_OVERRIDES):
        environment = {key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
