"""Run solves and commands with the sparse_bellman of a given checkout."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import perf_counter

from sparse_bellman.bench.report import Record

SCRIPTS_DIRECTORY = Path(__file__).resolve().parents[1]


class RunError(Exception):
    """A solve or a command failed, or two versions disagree."""


class Checkout:
    """One version, with a long-lived worker process that keeps its kernels loaded."""

    def __init__(self, name: str, directory: Path, time_limit: float) -> None:
        self.name, self._time_limit = name, time_limit
        search_path = os.pathsep.join(map(str, (directory.resolve(), SCRIPTS_DIRECTORY)))
        self._environment = os.environ | {"PYTHONPATH": search_path}
        self._worker: subprocess.Popen[str] | None = None

    def time_solve(self, workload_path: Path) -> Record:
        """Return the reply of harness.version_worker for a run that compiled nothing."""
        reply = self._send_request(workload_path)
        return self._send_request(workload_path) if reply["has_compiled"] else reply

    def time_command(self, arguments: str) -> Record:
        """Time a `sparse-bellman` command in a new process, with its kernels in the disk cache."""
        command = [sys.executable, "-P", "-m", "sparse_bellman", *arguments.split()]
        for _ in range(2):
            start = perf_counter()
            completed = subprocess.run(
                command, env=self._environment, capture_output=True, text=True
            )
            seconds = perf_counter() - start
            if completed.returncode:
                raise RunError(f"{self.name}: {completed.stderr.strip()}")
            if "compiling" not in completed.stderr:
                break
        return {"seconds": seconds, "method": ""}

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            with suppress(BrokenPipeError):
                self._worker.communicate()
            self._worker = None

    def _send_request(self, workload_path: Path) -> Record:
        if self._worker is None:
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.version_worker", str(self._time_limit)],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        print(workload_path, file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            exit_code = self._worker.wait()
            self.close()
            raise RunError(f"{self.name}: the worker exited with code {exit_code}")
        if "error" in (reply := json.loads(line)):
            raise RunError(f"{self.name}: {reply['error']}")
        return reply
