"""How each method's time and memory change with the states, gamma and the threads."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.threads import get_threads, set_threads
from sparse_bellman.backends.resources import require_memory
from sparse_bellman.bench.families import EVALUATION, STATES_PER_EXIT, Workload, build_workload
from sparse_bellman.bench.measure import SKIPPED, TIMED_OUT, Measurement, measure_call
from sparse_bellman.bench.report import (
    Record,
    format_label,
    format_pivot_table,
    format_time_and_memory,
)
from sparse_bellman.errors import ModelError, NotConverged
from sparse_bellman.evaluation.evaluate import evaluate
from sparse_bellman.evaluation.methods import METHODS
from sparse_bellman.models.process import RewardProcess

AXES = ("states", "gamma", "threads")
GAMMAS = (0.9, 0.99, 0.999, 0.9999, 1.0)
RTOL = 1e-6
WARM_UP_STATES = 20_000
# Building a family, its process and the default method's workspace.
_BYTES_PER_STATE = 400


@dataclass(frozen=True)
class Study:
    """What to measure. `states` is the size while gamma or the threads vary."""

    family: str
    methods: tuple[str, ...]
    max_states: int
    states: int
    time_limit: float

    @classmethod
    def from_options(
        cls,
        family: str,
        methods: Sequence[str],
        max_states: int,
        states: int | None,
        time_limit: float,
    ) -> Self:
        if family not in EVALUATION:
            raise ModelError(f"unknown family={family!r}; use {', '.join(EVALUATION)}")
        if unknown := [method for method in methods if method not in METHODS]:
            raise ModelError(f"unknown method={unknown[0]!r}; use {', '.join(METHODS)}")
        if not 0 < time_limit < math.inf:
            raise ModelError(f"time_limit={time_limit} must be a positive number of seconds")
        states = states or min(max_states, 1_000_000)
        largest = max(states, max_states)
        advice = "lower --max-states or --states"
        require_memory(largest * _BYTES_PER_STATE, f"a run on {largest:,} states", advice)
        return cls(family, tuple(dict.fromkeys(methods or METHODS)), max_states, states, time_limit)

    def measure_axis(self, axis: str) -> Iterator[Record]:
        """Yield a record for each point and method. A timeout skips a method's later points."""
        timed_out_methods: set[str] = set()
        for point, model, threads in self._iterate_points(axis):
            for method in self.methods:
                if method in timed_out_methods:
                    result = Measurement(SKIPPED, note="timed out at an earlier point")
                else:
                    load_kernels(self.family, method, min(len(model.rewards), WARM_UP_STATES))
                    result = measure_call(partial(solve, model, method, threads), self.time_limit)
                if result.status == TIMED_OUT and axis != "threads":
                    timed_out_methods.add(method)
                metadata = {"states": len(model.rewards), "gamma": model.gamma, "threads": threads}
                yield {"axis": axis, "point": point, "method": method} | metadata | result._asdict()

    def _iterate_points(self, axis: str) -> Iterator[tuple[Any, Workload, int]]:
        threads = get_threads()
        if axis == "states":
            for size in _list_powers(1000, 10, self.max_states):
                yield size, build_workload(self.family, size), threads
        elif axis == "gamma":
            model = _with_exits(build_workload(self.family, self.states))
            yield from ((gamma, model._replace(gamma=gamma), threads) for gamma in GAMMAS)
        else:
            model = build_workload(self.family, self.states)
            yield from ((count, model, count) for count in _list_powers(1, 2, threads))


def solve(model: Workload, method: str = "auto", threads: int | None = None) -> str:
    """Build the process and evaluate it, as the benchmarks time it. Return the method used."""
    if threads is not None:
        set_threads(threads)
    return evaluate(RewardProcess(*model), method, rtol=RTOL).method


@cache
def load_kernels(family: str, method: str, n_states: int = WARM_UP_STATES) -> None:
    """Load a method's kernels here, so that forked children need not."""
    size = min(n_states, 1000) if method == "direct" else n_states  # Its fill may be dense.
    with suppress(ModelError, NotConverged):  # The measurement itself reports these.
        evaluate(RewardProcess(*build_workload(family, size)), method, rtol=RTOL, max_iter=500)


def format_record(record: Record) -> str:
    note = f" ({record['note']})" if record["note"] not in (None, record["method"]) else ""
    point = f"{record['axis']} {format_label(record['point'])}"
    return f"{point}, {record['method']}: {format_time_and_memory(record)}{note}"


def format_scaling_table(axis: str, records: Sequence[Record]) -> str:
    cells = (record | {"cell": format_time_and_memory(record)} for record in records)
    table = format_pivot_table(cells, "method", "point", "cell")
    return f"Time and extra memory against {axis}:\n\n{table}"


def _list_powers(first: int, factor: int, last: int) -> list[int]:
    return [last] if first >= last else [first, *_list_powers(first * factor, factor, last)]


def _with_exits(model: Workload) -> Workload:
    """Return the model with a few states made terminal, so that gamma can be 1."""
    n_states = len(model.rewards)
    is_live = np.ones(n_states)
    is_live[np.random.default_rng(0).choice(n_states, n_states // STATES_PER_EXIT + 1)] = 0
    matrix = (sp.diags_array(is_live) @ model.transitions).tocsr()
    return model._replace(transitions=matrix.sorted_indices())
