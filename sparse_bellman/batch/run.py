"""Run the jobs of a batch that have no current result, and summarize all of them."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from sparse_bellman.batch.job_file import Batch
from sparse_bellman.batch.jobs import InputFiles, Job
from sparse_bellman.batch.output_directory import OutputDirectory
from sparse_bellman.batch.summary import SUMMARY_WRITERS
from sparse_bellman.batch.tasks import Executor, JobOutcome, Task
from sparse_bellman.errors import ModelError


class BatchRun:
    """Construction hashes the inputs, finds stored results and refuses to overwrite other files."""

    def __init__(self, batch: Batch, directory: OutputDirectory) -> None:
        self._batch, self._directory, self._inputs = batch, directory, InputFiles()
        for name in SUMMARY_WRITERS:
            directory.read_records(name)
        self.outcomes = {job: self._read_stored_outcome(job) for job in batch.jobs}

    @property
    def unfinished_jobs(self) -> list[Job]:
        return [job for job, outcome in self.outcomes.items() if outcome.status != "done"]

    def run_jobs(self, executor: Executor, report: Callable[[Job, JobOutcome], None]) -> None:
        """Run the missing jobs. The summary is written even if that is interrupted."""
        by_model = sorted(self.unfinished_jobs, key=lambda job: (job.model, repr(job.source)))
        jobs = {self._create_task(job): job for job in by_model}
        if jobs:
            self._write_summary()  # After a kill, an older one would list outdated results as done.
        try:
            if jobs:
                with closing(executor(list(jobs))) as outcomes:
                    for task, outcome in outcomes:
                        job = jobs[task]
                        self.outcomes[job] = self._publish_result(job, outcome)
                        report(job, self.outcomes[job])
        finally:
            self._write_summary()

    def _read_stored_outcome(self, job: Job) -> JobOutcome:
        read_records = self._directory.read_records(self._batch.get_file_name(job))
        metadata = read_records.get(job.compute_fingerprint(self._inputs))
        return JobOutcome("pending") if metadata is None else JobOutcome("done", metadata=metadata)

    def _create_task(self, job: Job) -> Task:
        staged = self._directory.staging / self._batch.get_file_name(job)
        return Task(job.source, self._inputs.get_model_version(job), job.settings, staged)

    def _publish_result(self, job: Job, outcome: JobOutcome) -> JobOutcome:
        if outcome.status != "done":
            return outcome
        if changed := self._inputs.find_changed_files(job):
            return JobOutcome("failed", f"{changed[0]} changed during the batch; run it again")
        try:
            name = self._batch.get_file_name(job)
            self._directory.publish_file(
                name, job.compute_fingerprint(self._inputs), outcome.metadata
            )
        except (ModelError, OSError) as error:
            return JobOutcome("failed", str(error))
        return outcome

    def _write_summary(self) -> None:
        # Every row starts with the parameters of all models, so that their columns stay together.
        names = (name for job in self.outcomes for name, _ in job.model_parameters)
        leading = dict.fromkeys(["job", "model", *names])
        rows = [leading | self._build_row(job, outcome) for job, outcome in self.outcomes.items()]
        for name, write in SUMMARY_WRITERS.items():
            write(self._directory.staging / name, rows)
            self._directory.publish_file(name)

    def _build_row(self, job: Job, outcome: JobOutcome) -> dict[str, Any]:
        parameters = job.get_parameters()
        renamed = {"method": "method_used"}
        metadata = {renamed.get(name, name): value for name, value in outcome.metadata.items()}
        output = self._batch.get_file_name(job) if outcome.status == "done" else None
        status = {"status": outcome.status, "output": output, "message": outcome.message}
        return {"job": job.name} | parameters | status | metadata
