"""The `bench` command."""

from pathlib import Path

import click

from sparse_bellman.cli.command import Command
from sparse_bellman.cli.terminal import print_diagnostic


@click.command(cls=Command)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="bench-results",
    show_default=True,
    help="The directory for scaling.json and the plots.",
)
@click.option(
    "--axis",
    "axes",
    type=click.Choice(["states", "gamma", "threads"]),
    multiple=True,
    help="What to vary; repeatable. Default: each in turn.",
)
@click.option(
    "--method", "methods", metavar="NAME", multiple=True, help="Repeatable. Default: all."
)
@click.option("--family", default="walk-0.99", show_default=True, help="The kind of model.")
@click.option(
    "--max-states",
    type=click.IntRange(10, 100_000_000),
    default=10_000_000,
    show_default=True,
    help="The largest size on the states axis.",
)
@click.option(
    "--states",
    type=click.IntRange(10, 100_000_000),
    help="The size on the other axes. Default: 1000000, or --max-states if that is smaller.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=10.0,
    show_default=True,
    metavar="SECONDS",
    help="Stop a solve after this long.",
)
@click.option("--plots/--no-plots", default=True, help="Plots need matplotlib.")
def bench(
    output: Path,
    axes: tuple[str, ...],
    methods: tuple[str, ...],
    family: str,
    max_states: int,
    states: int | None,
    time_limit: float,
    plots: bool,
) -> None:
    """Measure each method's time and memory against states, gamma and threads."""
    from sparse_bellman.bench.plots import draw_scaling
    from sparse_bellman.bench.report import Report
    from sparse_bellman.bench.scaling import AXES, Study, format_record, format_scaling_table
    from sparse_bellman.extras import import_extra

    study = Study.from_options(family, methods, max_states, states, time_limit)
    if plots:
        import_extra("matplotlib", "plot")
    report = Report(output / "scaling.json", family=family, time_limit=time_limit)
    for axis in dict.fromkeys(axes or AXES):
        records = []
        for record in study.measure_axis(axis):
            print_diagnostic(format_record(record))
            report.add_record(record)
            records.append(record)
        click.echo(format_scaling_table(axis, records))
        if plots:
            draw_scaling(output / f"scaling-{axis}.png", axis, records, family)
    print_diagnostic(f"See {output}")
