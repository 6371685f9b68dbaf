"""The disk cache of kernels never returns stale or damaged machine code."""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sparse_bellman.backends.cpu import jit

SHARED_SOURCE = """
from typing import NamedTuple
from sparse_bellman.backends.cpu.jit import helper
OFFSET, SCALE, FACTOR, UNUSED = 1, 10, 2, 0
class Pair(NamedTuple):
    first: float
    second: float
@helper
def multiply(x): return FACTOR * x
@helper
def transform(x): return multiply(x) + 0
"""
KERNEL_SOURCE = """
import math
import numpy as np
import cached_shared
from cached_shared import OFFSET, transform
from sparse_bellman.backends.cpu.jit import kernel
@kernel
def compute(pair): return cached_shared.SCALE * transform(pair.first) + OFFSET
@kernel
def get_first(array): return array[0]
@kernel
def summarize(array):
    if array[0] < 0:
        raise ValueError("negative")
    array[1:].fill(np.sqrt(array[0]))
    return math.exp(array[0] - 4), array.sum()
"""
NEW_PROCESS_SOURCE = """
import numpy as np
from cached_kernels import get_first, summarize
print(summarize(np.array([4.0, 0.0])), len(summarize._compiled.stats.cache_hits))
try:
    summarize(-np.ones(2))
except ValueError as error:
    print(error, get_first(np.array([7])))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Two modules. Each `load_kernels()` imports them again, like a new process."""

    def remove_modules():
        for name in "cached_kernels", "cached_shared", "cached_moved":
            sys.modules.pop(name, None)

    def load_kernels():
        remove_modules()
        importlib.invalidate_caches()
        return importlib.import_module("cached_kernels")

    def run_kernel():
        """Return the kernel's result for Pair(first=3, second=4), and whether it was cached."""
        module = load_kernels()
        result = module.compute(module.cached_shared.Pair(first=3.0, second=4.0))
        return result, bool(module.compute._compiled.stats.cache_hits)

    def replace_source(old, new, name="cached_shared.py"):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))

    (tmp_path / "cached_shared.py").write_text(SHARED_SOURCE)
    (tmp_path / "cached_kernels.py").write_text(KERNEL_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    yield SimpleNamespace(
        load_kernels=load_kernels, run_kernel=run_kernel, replace_source=replace_source
    )
    remove_modules()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1, 10, 2, 0", "5, 10, 2, 0", (65, False)),
        ("1, 10, 2, 0", "1, 20, 2, 0", (121, False)),
        ("1, 10, 2, 0", "1, 10, 3, 0", (91, False)),
        ("FACTOR * x", "FACTOR + x", (51, False)),
        ("+ 0", "+ 1", (71, False)),
        ("first: float\n    second", "second: float\n    first", (61, False)),
        ("1, 10, 2, 0", "1, 10, 2, 7", (61, True)),
    ],
)
def test_only_an_edit_that_affects_a_kernel_recompiles_it(project, old, new, expected):
    assert project.run_kernel() == (61, False)
    project.replace_source(old, new)
    assert project.run_kernel() == expected
    assert project.run_kernel() == (expected[0], True)


def test_a_change_of_the_compiler_options_recompiles(project, monkeypatch):
    project.run_kernel()
    monkeypatch.setattr(jit, "_read_own_source", lambda: "another version")
    assert project.run_kernel() == (61, False)


def test_a_source_file_replaced_after_import_does_not_poison_the_cache(project):
    module = project.load_kernels()
    project.replace_source("+ 0", "+ 1")
    assert module.compute(module.cached_shared.Pair(3.0, 4.0)) == 61
    assert project.run_kernel() == (71, False)


def test_an_argument_type_may_move_to_another_module(project, tmp_path):
    project.run_kernel()
    (tmp_path / "cached_shared.py").rename(tmp_path / "cached_moved.py")
    project.replace_source(
        "import cached_shared", "import cached_moved as cached_shared", "cached_kernels.py"
    )
    project.replace_source("from cached_shared", "from cached_moved", "cached_kernels.py")
    assert project.run_kernel() == (61, False)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-100], lambda data: data[:900] + bytes(64) + data[964:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(project, tmp_path, damage):
    project.run_kernel()
    (path,) = (tmp_path / "__pycache__").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [project.run_kernel(), project.run_kernel()] == [(61, False), (61, True)]


def test_concurrent_writers_of_two_signatures_keep_both(project, monkeypatch):
    """The second writer runs entirely inside the first one's save."""
    first, second, replace = (
        project.load_kernels().get_first,
        project.load_kernels().get_first,
        Path.replace,
    )

    def replace_after_second_writer(source, destination):
        monkeypatch.setattr(Path, "replace", replace)
        assert second(np.array([7])) == 7
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_after_second_writer)
    assert first(np.array([0.5])) == 0.5
    reader = project.load_kernels().get_first
    assert (reader(np.array([0.5])), reader(np.array([7]))) == (0.5, 7)
    assert len(reader._compiled.stats.cache_hits) == 2


def test_a_new_process_runs_a_cached_kernel_and_then_compiles_another(project, tmp_path):
    project.load_kernels().summarize(np.ones(2))
    command = [sys.executable, "-c", NEW_PROCESS_SOURCE]
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.splitlines() == ["(1.0, 6.0) 1", "negative 7"]


def test_a_failed_write_only_loses_the_cache_entry(project, tmp_path):
    project.run_kernel()
    (path,) = (tmp_path / "__pycache__").iterdir()
    path.unlink()
    path.mkdir()
    assert project.run_kernel() == (61, False)
    assert list(path.parent.iterdir()) == [path]
