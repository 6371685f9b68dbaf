"""The commands that run a query: `grid`, and one for each query on a model file."""

import os
from typing import Any

import click

from sparse_bellman.cli import options
from sparse_bellman.cli.command import Command, load_source
from sparse_bellman.cli.options import EXISTING_FILE, build_from_options
from sparse_bellman.cli.output import Output
from sparse_bellman.cli.terminal import draw_progress_bar, print_log_messages
from sparse_bellman.errors import ModelError
from sparse_bellman.queries.registry import QUERIES
from sparse_bellman.queries.resolution import resolve_settings, run_query
from sparse_bellman.queries.result import encode_json
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.sources import FileSource, GridSource, Source

# A grid has its own --target, and is in discrete time.
_NON_GRID_SETTINGS = ("targets", "time", "discount_rate")


def create_query_command(name: str) -> click.Command:
    """The command that runs one query on a model file."""
    query = QUERIES[name]
    settings_options = options.select_settings(*query.allowed_options)
    params = [options.MODEL, *settings_options, *options.FILE, *options.OUTPUT]

    @click.command(
        name, cls=Command, help=query.function.__doc__, params=params, epilog=options.MODEL_HELP
    )
    def command(**given: Any) -> None:
        source = options.build_source(given)
        settings = build_from_options(Settings, given, question=name)
        if name == "evaluate" and settings.method == "petsc" and isinstance(source, FileSource):
            _evaluate_on_ranks(source, settings, given)
        else:
            _run_and_report(source, settings, given)

    return command


@click.command(
    cls=Command,
    params=[
        *options.GRID,
        click.Option(["--question"], type=click.Choice(QUERIES), help="Default: evaluate."),
        *(option for option in options.SETTINGS if option.name not in _NON_GRID_SETTINGS),
        *options.OUTPUT,
    ],
)
@click.argument("layout", required=False, type=EXISTING_FILE)
def grid(**given: Any) -> None:
    """Evaluate a policy on a gridworld, or run another query on it.

    LAYOUT is a text layout or a MovingAI .map; without it, --size generates a grid.
    The policy is uniform and gamma is 0.9 unless given.
    """
    # Here the targets are cells of the grid; the query finds them by the label "target".
    settings = build_from_options(Settings, given, targets=())
    source = build_from_options(GridSource, given)
    source.validate_options()
    _run_and_report(source, settings, given)


def _run_and_report(source: Source, settings: Settings, given: dict[str, Any]) -> None:
    from sparse_bellman.backends.cpu.threads import set_threads

    set_threads(given["threads"])
    settings = resolve_settings(source, settings)
    output = build_from_options(Output, given)
    output.validate_paths(source.list_input_files() + settings.list_input_files())
    with print_log_messages(given["verbose"]):
        adapter = load_source(source, settings)
        output.validate_axes(adapter)
        shown = output.select_states(adapter)
        with draw_progress_bar() as progress:
            result = run_query(adapter, settings, progress)
        output.write_outputs(result, source.describe_model(), shown)


def _evaluate_on_ranks(source: FileSource, settings: Settings, given: dict[str, Any]) -> None:
    """Every MPI rank runs this, and none loads the whole model. Only rank 0 prints."""
    from sparse_bellman.cli.report import format_summary

    solver_options = ("gamma", "rtol", "atol", "max_iter", "time_limit")
    other_options = ("model", "method", "out", "as_json", "mmap", "verbose")
    for name, value in given.items():
        if value and name not in solver_options + other_options:
            raise ModelError(
                f"method='petsc' takes no {name}=; it evaluates a saved reward process, which "
                "`sparse-bellman convert` writes"
            )
    output = build_from_options(Output, given)
    output.validate_paths([source.path])
    # mpiexec gives ranks a terminal, to which Numba's colors would add escape codes at exit.
    os.environ["NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING"] = "1"
    from sparse_bellman.distributed.evaluate import evaluate_file
    from sparse_bellman.linalg.monitor import Tolerance

    limits = Tolerance(settings.rtol, settings.atol), settings.max_iter, settings.time_limit
    if (summary := evaluate_file(source.path, settings.gamma, *limits, output.out)) is not None:
        summary = {"model": source.describe_model(), "question": "evaluate"} | summary
        click.echo(encode_json(summary) if output.as_json else format_summary(summary))
