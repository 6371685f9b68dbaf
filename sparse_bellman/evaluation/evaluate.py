"""Evaluate a reward process."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluator import ProcessEvaluator, require_process
from sparse_bellman.evaluation.methods import Method, resolve_method
from sparse_bellman.evaluation.options import DEFAULT_RTOL, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback
from sparse_bellman.models.base import Model
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import require_discrete_time


def evaluate(
    process: RewardProcess,
    method: str | Method = "auto",
    *,
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    warm_start: ArrayLike | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Solve v = r + gamma P v so that max|error| <= error_bound <= max(atol, rtol * max|v|).

    Args:
        process: The chain, its rewards and gamma; for an MDP, `mdp.under(policy)`.
        method: A name such as "auto" or "gmres", or settings such as `GMRES(restart=30)`.
        rtol: The error allowed, as a fraction of the largest finite |value|.
        atol: The error allowed in any case.
        warm_start: The initial values.
        max_iter: The limit on iterations; none by default.
        time_limit: The limit on seconds; none by default.
        progress: Called with a `Checkpoint` after each check, and ten times a second between.

    Raises:
        ModelError: A setting is invalid, or gamma is 1 and a value is undefined.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    return Solver(process, method).solve(
        rtol=rtol,
        atol=atol,
        warm_start=warm_start,
        max_iter=max_iter,
        time_limit=time_limit,
        progress=progress,
    )


class Solver:
    """A process prepared for many solves: its analysis and set-up are done once, on first use.

    Args:
        process: The chain and gamma. It needs no rewards of its own if each solve is given some.
        method: As for `evaluate`.
    """

    def __init__(self, process: RewardProcess, method: str | Method = "auto") -> None:
        self.process, self.method = require_process(process), resolve_method(method)
        self._evaluator = ProcessEvaluator(self.process, self.method)

    def solve(
        self,
        rewards: ArrayLike | None = None,
        *,
        rtol: float = DEFAULT_RTOL,
        atol: float = 0.0,
        warm_start: ArrayLike | None = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """Like `evaluate`, whose other arguments it takes.

        Args:
            rewards: Shape (S,) or (S, k), in place of the process's own.
        """
        _, tolerance, monitor = create_solver_options(
            self.method, rtol, atol, max_iter, time_limit, progress
        )
        process, solve_values = self.process, self._evaluator.solve_values
        rhs = (
            process.rewards
            if rewards is None
            else process.validate_state_values(rewards, "rewards", copy=False)
        )
        start = None if warm_start is None else validate_warm_start(process, warm_start, rhs.shape)
        if rhs.ndim == 1:
            solution = solve_values(rhs, tolerance, monitor, start)
            return build_result(Result, solution, tolerance, monitor, process.names)
        solutions = [
            solve_values(
                column, tolerance, monitor, None if start is None else start[:, index].copy()
            )
            for index, column in enumerate(rhs.T.copy())
        ]
        return build_result(Result, solutions, tolerance, monitor, process.names)


def iterates(process: RewardProcess) -> Iterator[np.ndarray]:
    """Yield r, r + gamma P r, and so on without end: the values of 1, 2, 3, ... steps.

    Args:
        process: The chain, its rewards and gamma.
    """
    require_discrete_time(require_process(process), "iterates")
    values = process.rewards
    while True:
        yield values.copy()
        values = process.rewards + process.gamma * (process.transitions @ values)


def validate_warm_start(model: Model, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    start = model.validate_state_values(given, "warm_start", allow_infinite=True)
    if start.shape != shape:
        raise ModelError(f"warm_start has shape {start.shape}; give shape {shape}")
    if np.isnan(start).any():
        raise ModelError("warm_start has nan; give numbers, such as an earlier result's values")
    start[np.isinf(start)] = 0
    return start
