import compileall
import os
import signal
from pathlib import Path

import pytest

# Idle BLAS threads spin, which slows the other test processes up to tenfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart():
    """Write bytecode once. Under PYTHONDONTWRITEBYTECODE, each subprocess would recompile it."""
    compileall.compile_dir(Path(__file__).resolve().parents[1] / "sparse_bellman", quiet=2)


@pytest.fixture(scope="session")
def reference():
    """The directory of outside reference data, which is not part of the project."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not directory.is_dir():
        pytest.skip("the outside reference data is absent")
    return directory


@pytest.fixture
def disable_timing_repeats(monkeypatch):
    """Run a benchmarked call `repeats` times only, instead of for at least REPEAT_SECONDS."""
    monkeypatch.setattr("sparse_bellman.bench.measure.REPEAT_SECONDS", 0)


@pytest.fixture
def force_large_model_paths(monkeypatch):
    """Send small models through compiled kernels, three threads and several AMG levels."""
    from sparse_bellman.backends.cpu import jit, threads
    from sparse_bellman.linalg.preconditioners import ilum
    from sparse_bellman.linalg.preconditioners.amg import cycle
    from sparse_bellman.linalg.selection import thresholds

    monkeypatch.setattr(threads, "ENTRIES_PER_THREAD", 4)
    monkeypatch.setattr(threads, "_chosen_count", 3)
    monkeypatch.setattr(jit, "SCIPY_ENTRIES", 0)
    monkeypatch.setattr(jit, "INTERPRETED_ENTRIES", 0)
    for name in "ALWAYS_DENSE_SIZE", "MAX_DENSE_SIZE", "MAX_SMALL_SIZE":
        monkeypatch.setattr(thresholds, name, 0)
    monkeypatch.setattr(cycle, "MAX_COARSEST_SIZE", 2)
    monkeypatch.setattr(ilum, "MAX_CORE_SIZE", 2)
