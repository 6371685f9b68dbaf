"""Terminal output: escaping, diagnostics, log messages and the progress bar."""

import io
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from typing import Any

import click

from sparse_bellman.queries.messages import format_option, replace_keywords

# A solve that ends sooner shows no bar.
QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24
_ERASE_LINE = "\r\x1b[K"


class ExitCode(IntEnum):
    JOBS_FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130


def configure_stdout() -> None:
    """Write UTF-8 to files and pipes. Windows would use a code page that has no diagonal arrows."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def escape_text(text: str) -> str:
    """One line, in which no name from a file can act as a terminal's control sequence."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_message(message: str) -> str:
    """`message` with the running command's options in place of Python keywords."""
    if (context := click.get_current_context(silent=True)) is None:
        return message
    parameters = context.command.params
    options = {
        str(item.name): item.opts[0] for item in parameters if isinstance(item, click.Option)
    }
    formatter = partial(format_option, options)
    return replace_keywords(message, options, formatter, context.params.values())


def format_fields(fields: dict[str, Any]) -> str:
    """A line for each field that has a value."""
    fields = {name: value for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, fields)) + 2
    lines = []
    for name, value in fields.items():
        style = {int: ",", float: ".6g"}.get(type(value), "")
        lines.append(escape_text(f"{name.replace('_', ' '):<{width}}{value:{style}}"))
    return "\n".join(lines)


def print_diagnostic(message: str) -> None:
    click.echo(_ERASE_LINE * _is_terminal() + escape_text(message), err=True)


@contextmanager
def print_log_messages(verbose: bool) -> Iterator[None]:
    """Print warnings, one notice of compilation and, if verbose, the solver's log."""
    logger, handler = logging.getLogger("sparse_bellman"), _LogHandler(verbose)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def draw_progress_bar() -> Iterator[Callable[[Any], None] | None]:
    """A progress callback if stderr is a terminal."""
    if not _is_terminal():
        yield None
        return
    try:
        yield _ProgressBar()
    finally:
        click.echo(_ERASE_LINE, err=True, nl=False)


def _is_terminal() -> bool:
    return sys.stderr.isatty()


class _LogHandler(logging.Handler):
    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self._verbose, self._has_compiled = verbose, False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "sparse_bellman.compile":
            if record.levelno > logging.INFO:
                print_diagnostic(format_message(record.getMessage()))
            elif self._verbose:
                print_diagnostic(record.getMessage())
        elif not self._has_compiled:
            self._has_compiled = True
            print_diagnostic("First use: compiling kernels, which later runs reuse...")


class _ProgressBar:
    """Shows the fraction of digits gained, from the largest error bound to the tolerance."""

    def __init__(self) -> None:
        self._max_bound, self._draw_seconds = 0.0, -math.inf

    def __call__(self, checkpoint: Any) -> None:
        iterations, seconds, bound, tolerance = checkpoint
        if math.isfinite(bound):
            self._max_bound = max(self._max_bound, bound)
        if seconds < QUIET_SECONDS or abs(seconds - self._draw_seconds) < _REDRAW_SECONDS:
            return
        self._draw_seconds = seconds
        fraction = float(bound <= tolerance)
        if 0 < tolerance < bound <= self._max_bound:
            fraction = math.log(self._max_bound / bound) / math.log(self._max_bound / tolerance)
        bar = ("#" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        status = f"bound {bound:.1e}, {iterations:,} iterations, {seconds:.0f} s"
        click.echo(f"{_ERASE_LINE}[{bar}] {fraction:4.0%}  {status}", err=True, nl=False)
