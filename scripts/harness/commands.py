"""Time `sparse-bellman` commands, with their peak memory."""

import json
import os
import subprocess
import sys
from time import perf_counter

from sparse_bellman.backends.resources import get_peak_memory
from sparse_bellman.bench.measure import DONE, FAILED, TIMED_OUT, Measurement


def measure_command(
    arguments: str, time_limit: float, directory: str, **settings: str
) -> Measurement:
    """Run a command with the environment variables `settings`. The note is its stderr."""
    # A process inherits its parent's peak memory, so a small one has to start the command.
    launcher = [sys.executable, "-P", __file__, str(time_limit), *arguments.split()]
    output = subprocess.check_output(launcher, cwd=directory, env=os.environ | settings)
    return Measurement(*json.loads(output))


def _run_command(time_limit: float, arguments: list[str]) -> Measurement:
    command, start = [sys.executable, "-m", "sparse_bellman", *arguments], perf_counter()
    try:
        completed = subprocess.run(command, capture_output=True, text=True, timeout=time_limit)
    except subprocess.TimeoutExpired:
        return Measurement(TIMED_OUT, time_limit)
    seconds, status = perf_counter() - start, FAILED if completed.returncode else DONE
    return Measurement(
        status, seconds, get_peak_memory(of_children=True), completed.stderr.strip() or None
    )


if __name__ == "__main__":
    print(json.dumps(_run_command(float(sys.argv[1]), sys.argv[2:])))
