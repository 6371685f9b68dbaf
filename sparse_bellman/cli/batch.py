"""The `batch` command."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sparse_bellman.cli.command import Command
from sparse_bellman.cli.options import EXISTING_FILE, parse_count
from sparse_bellman.cli.terminal import ExitCode, escape_text

if TYPE_CHECKING:
    from sparse_bellman.batch.jobs import Job
    from sparse_bellman.batch.tasks import Executor, JobOutcome


@click.command("batch", cls=Command)
@click.argument("job_file", type=EXISTING_FILE)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for results, instead of the job file's.",
)
@click.option("--dry-run", is_flag=True, help="Check the file and list the jobs; run none.")
@click.option("--jobs", type=parse_count, metavar="N", help="Jobs at once. Default: 1.")
@click.option(
    "--threads",
    type=parse_count,
    metavar="N",
    help="Threads for all jobs together (default: one for each core); on a cluster, for each job "
    "(default: 1).",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
def batch_command(
    job_file: Path,
    output: Path | None,
    dry_run: bool,
    jobs: int | None,
    threads: int | None,
    scheduler: str | None,
) -> None:
    """Run the jobs of a TOML file that have no current result."""
    from sparse_bellman.batch.job_file import read_batch
    from sparse_bellman.batch.output_directory import lock_output_directory
    from sparse_bellman.batch.run import BatchRun

    executor = _create_executor(jobs, threads, scheduler)
    batch = read_batch(job_file)
    with lock_output_directory((output or batch.output).absolute(), read_only=dry_run) as directory:
        run = BatchRun(batch, directory)
        total, missing = len(batch.jobs), len(run.unfinished_jobs)
        click.echo(f"{total} jobs: {total - missing} already done, {missing} to run")
        if dry_run:
            for job, outcome in run.outcomes.items():
                _print_outcome(job, outcome)
            return
        run.run_jobs(executor, _print_outcome)
    counts = Counter(outcome.status for outcome in run.outcomes.values())
    totals = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    click.echo(f"{totals}; see {directory.path / 'summary.csv'}")
    if run.unfinished_jobs:
        raise click.exceptions.Exit(ExitCode.JOBS_FAILED)


def _create_executor(jobs: int | None, threads: int | None, scheduler: str | None) -> Executor:
    from sparse_bellman.backends.cpu.threads import get_threads
    from sparse_bellman.batch.local import run_locally

    if scheduler is None:
        return partial(run_locally, jobs=jobs or 1, threads=threads or get_threads())
    if jobs is not None:
        raise click.UsageError("the cluster decides how many jobs run at once; leave out --jobs")
    from sparse_bellman.batch.dask_cluster import run_on_dask

    return partial(run_on_dask, address=scheduler, threads=threads or 1)


def _print_outcome(job: Job, outcome: JobOutcome) -> None:
    cause = f": {outcome.message}" if outcome.message else ""
    variant = "".join(f" {name}={value}" for name, value in job.model_parameters)
    click.echo(escape_text(f"{outcome.status:<14}{job.name}{variant}{cause}"))
    if warnings := outcome.metadata.get("warnings"):
        click.echo(escape_text(f"{'  warning':<14}{warnings}"))
