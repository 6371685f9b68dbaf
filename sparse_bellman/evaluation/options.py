"""The options that every query takes."""

from typing import NamedTuple

from sparse_bellman.evaluation.methods import Method, resolve_method
from sparse_bellman.linalg.monitor import ProgressCallback, SolveMonitor, Tolerance

DEFAULT_RTOL = 1e-8


class SolverOptions(NamedTuple):
    method: Method
    tolerance: Tolerance
    monitor: SolveMonitor


def create_solver_options(
    method: str | Method,
    rtol: float,
    atol: float,
    max_iter: int | None,
    time_limit: float | None,
    progress: ProgressCallback | None,
) -> SolverOptions:
    """Validate the keywords of a query, and start its clock."""
    return SolverOptions(
        resolve_method(method), Tolerance(rtol, atol), SolveMonitor(max_iter, time_limit, progress)
    )
