"""The base class of all commands, which reports each expected failure as one line."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from sparse_bellman.cli.terminal import ExitCode, format_message
from sparse_bellman.errors import NotConverged
from sparse_bellman.queries.messages import USER_ERRORS, describe_failure
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.sources import Source

if TYPE_CHECKING:
    from sparse_bellman.queries.adapters import ModelAdapter


class _InputError(click.ClickException):
    exit_code = ExitCode.BAD_INPUT


class _ConvergenceError(click.ClickException):
    exit_code = ExitCode.NOT_CONVERGED


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NotConverged as error:
            raise _ConvergenceError(format_message(str(error))) from None
        except BrokenPipeError:
            raise  # Click exits quietly when the reader of stdout has closed it.
        except USER_ERRORS as error:
            raise _InputError(format_message(describe_failure(error))) from None


def load_source(source: Source, settings: Settings) -> ModelAdapter:
    """What a model's function prints goes to stderr, so that stdout holds only the result."""
    with redirect_stdout(sys.stderr):
        return source.load_model(settings)
