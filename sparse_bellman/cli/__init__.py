"""The `sparse-bellman` command. Commands parse, call and print, and import NumPy only when run."""

import os
import sys
import time
from typing import Any, NoReturn

import click

from sparse_bellman import __version__
from sparse_bellman.cli.batch import batch_command
from sparse_bellman.cli.bench import bench
from sparse_bellman.cli.files import convert, info
from sparse_bellman.cli.queries import create_query_command, grid
from sparse_bellman.cli.terminal import ExitCode, configure_stdout, print_diagnostic
from sparse_bellman.queries.messages import describe_failure
from sparse_bellman.queries.registry import QUERIES

_RANK_0_TIMEOUT_SECONDS = 10


class _CommandGroup(click.Group):
    """Prints each error as one line, and exits with its code."""

    def main(self, *arguments: Any, **options: Any) -> NoReturn:  # type: ignore[override]
        options["standalone_mode"] = False
        configure_stdout()
        try:
            sys.exit(super().main(*arguments, **options))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(ExitCode.BAD_INPUT)
        except click.ClickException as error:
            _exit_with_error(error.format_message(), error.exit_code)
        except click.Abort:
            _exit_with_error("interrupted", ExitCode.INTERRUPTED)
        except OSError as error:  # From the parsing of a path.
            _exit_with_error(describe_failure(error), ExitCode.BAD_INPUT)


def _exit_with_error(message: str, code: int) -> NoReturn:
    rank = os.environ.get("PMIX_RANK") or os.environ.get("PMI_RANK") or "0"
    if rank != "0" and any(argument.endswith("petsc") for argument in sys.argv):
        # If rank 0 has the same error, it prints first and mpiexec terminates the other ranks.
        time.sleep(_RANK_0_TIMEOUT_SECONDS)
    print_diagnostic(f"Error: {message}")
    sys.exit(code)


@click.group(
    cls=_CommandGroup,
    commands=[grid, *map(create_query_command, QUERIES), convert, info, batch_command, bench],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def main() -> None:
    """Solve the Bellman equation on millions of states, with a guaranteed error bound.

    Exit codes: 0 done, 1 some jobs of a batch failed, 2 bad input, 3 no convergence,
    130 interrupted.
    """
