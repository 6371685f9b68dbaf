"""Time solvers on one model, each in a process of its own, against verified values."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from harness.tolerance_search import Attempt, choose_next_tolerance, find_fastest, search_tolerance
from sparse_bellman.bench.families import Workload
from sparse_bellman.bench.measure import (
    DONE,
    FAILED,
    SKIPPED,
    TIMED_OUT,
    limit_time,
    run_in_child,
    time_call,
)
from sparse_bellman.bench.report import Record

# A peer times out at this multiple of the best time so far, but never before MIN_TIMEOUT.
TIMEOUT_FACTOR = 1.5
MIN_TIMEOUT = 0.1
# A pilot run on a small model times out later, since the order of the peers changes with the size.
PILOT_TIMEOUT_FACTOR = 5.0
# A shorter pilot run is mostly overhead, and says nothing about a larger model.
MIN_PILOT_SECONDS = 0.02
# Variants of one library whose pilot times are within this factor may rank differently.
VARIANT_FACTOR = 1.25
PREPARATION_TIMEOUT = 300.0


class Solve(NamedTuple):
    """`run(tolerance)` is timed; `values` turns its answer into an array, untimed."""

    run: Callable[[Any], Any]
    values: Callable[[Any], Any] = np.asarray


def build_linear_system(model: Workload) -> sp.csr_array:
    """Return I - gamma P."""
    identity = sp.eye_array(len(model.rewards), format="csr")
    return (identity - model.gamma * model.transitions).sorted_indices()


@dataclass
class Problem:
    """A model, its reference values, and a tiny model of the same type to warm up on."""

    model: Any
    expected: np.ndarray
    tiny: Any

    @cached_property
    def scale(self) -> float:
        return float(np.abs(self.expected[np.isfinite(self.expected)]).max())

    def compute_error(self, values: np.ndarray) -> float:
        """Return the max-norm error relative to the largest reference value."""
        values = np.ravel(values)[: len(self.expected)]  # Some peers need extra states at the end.
        differs = values != self.expected
        error = np.abs(values[differs] - self.expected[differs]).max(initial=0) / self.scale
        return math.inf if math.isnan(error) else float(error)

    @cached_property
    def saved(self) -> TemporaryDirectory:
        """The linear system as .npy files, for a peer in another interpreter."""
        directory, system = TemporaryDirectory(), build_linear_system(self.model)
        arrays = {name: getattr(system, name) for name in ("data", "indices", "indptr")}
        arrays |= {"rewards": self.model.rewards, "expected": self.expected}
        for name, array in arrays.items():
            np.save(f"{directory.name}/{name}.npy", array)
        return directory


@dataclass(frozen=True)
class Peer:
    """A solver in this interpreter. `prepare(model, max|v|)` converts its input, untimed.

    `first_tolerance` starts the search, and is loose so that a timeout there is fair.
    """

    prepare: Callable[[Any, float], Solve]
    first_tolerance: float | None = 1e-3
    needs_discount: bool = False

    def run_attempts(
        self, problem: Problem, tolerance: float | None, time_limit: float, repeats: int
    ) -> tuple[list[Attempt], str, str | None]:
        def iterate_attempts() -> Iterator[Attempt]:
            warnings.simplefilter("ignore")
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Peers must not print into the tables.
            with limit_time(PREPARATION_TIMEOUT):
                self.prepare(problem.tiny, 1.0).run(self.first_tolerance)
                solve = self.prepare(problem.model, problem.scale)

            def run_attempt(tolerance: float | None) -> Attempt:
                seconds, answer = time_call(lambda: solve.run(tolerance), time_limit)
                return Attempt(tolerance, seconds, problem.compute_error(solve.values(answer)))

            yield from search_tolerance(run_attempt, tolerance, repeats)

        return run_in_child(iterate_attempts)


def time_solver(
    peer: Peer, problem: Problem, time_limit: float, repeats: int, tolerance: float | None = None
) -> Record:
    """Return a peer's best time to the target error, its timeout, or its failure."""
    tolerance = tolerance or peer.first_tolerance
    attempts, status, cause = peer.run_attempts(problem, tolerance, time_limit, repeats)
    if best := find_fastest(attempts):
        return {"status": DONE, **best._asdict(), "runs": len(attempts)}
    if status == TIMED_OUT:
        tolerance = choose_next_tolerance(attempts) if attempts else tolerance
        return {"status": TIMED_OUT, "seconds": time_limit, "tolerance": tolerance}
    cause = cause or f"its smallest error was {min(attempt.error for attempt in attempts):.1e}"
    seconds = attempts[-1].seconds if attempts else None
    return {"status": FAILED, "seconds": seconds, "note": cause}


def run_pilots(peers: Mapping[str, Peer], small: Problem, time_limit: float) -> dict[str, Record]:
    """Return each peer's result on a small model, the fastest first."""
    results = {}
    for name, peer in peers.items():
        results[name] = result = time_solver(peer, small, max(time_limit, MIN_TIMEOUT), 1)
        if result["status"] == DONE:
            time_limit = min(time_limit, PILOT_TIMEOUT_FACTOR * result["seconds"])
    order = {DONE: 0, TIMED_OUT: 1, FAILED: 2}
    return dict(
        sorted(results.items(), key=lambda x: (order[x[1]["status"]], x[1]["seconds"] or 0))
    )


def compare_solvers(
    peers: Mapping[str, Peer],
    problem: Problem,
    small: Problem | None,
    time_limit: float,
    repeats: int,
    screening: str = "time",
) -> Iterator[Record]:
    """Yield a record for each peer, ordered by a pilot run on the `small` model if given.

    Screening by "time" skips a peer that would time out even if its pilot time grew only
    in proportion to the states. "library" also skips the variants that lag their library's best.
    """
    growth = len(problem.expected) / len(small.expected) if small else 1.0
    pilots = (
        run_pilots(peers, small, time_limit / growth) if small else {name: {} for name in peers}
    )
    variant_limits: dict[str, float] = {}
    for name, pilot in pilots.items():
        seconds, library = pilot.get("seconds") or 0.0, name.split()[0]
        is_too_slow = seconds > MIN_PILOT_SECONDS and seconds * growth >= 0.999 * time_limit
        if screening != "none" and is_too_slow:
            result = {"status": SKIPPED, "seconds": time_limit, "note": "too slow in the pilot run"}
        elif screening == "library" and seconds > variant_limits.get(library, math.inf):
            result = {"status": SKIPPED, "seconds": None, "note": "another variant was faster"}
        else:
            timeout = max(time_limit, MIN_TIMEOUT)
            result = time_solver(peers[name], problem, timeout, repeats, pilot.get("tolerance"))
            if result["status"] != FAILED:
                variant_limits.setdefault(library, VARIANT_FACTOR * seconds)
            if result["status"] == DONE:
                time_limit = min(time_limit, TIMEOUT_FACTOR * result["seconds"])
        yield {"solver": name, **result, "pilot_seconds": pilot.get("seconds")}
