"""What every query returns, and the error that it raises if the tolerance is not met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sparse_bellman.errors import NotConverged
from sparse_bellman.evaluation.columns import build_columns
from sparse_bellman.extras import import_extra
from sparse_bellman.linalg.monitor import Checkpoint, SolveMonitor, Tolerance
from sparse_bellman.linalg.solution import FailureReason, Solution
from sparse_bellman.models.names import Names

if TYPE_CHECKING:
    import pandas as pd

type ResultNorm = Literal["max", "sum", "relative"]


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Values, and a true bound on their error.

    With k columns of rewards, `error_bound`, `residual` and `scale` have shape (k,).

    Attributes:
        values: One value per state; shape (S, k) for k columns of rewards.
        error_bound: No finite value is further from the truth, in `norm`.
        residual: max|r + gamma P v - v| at the last check.
        iterations: Sweeps, Krylov iterations and direct solves, over all methods and columns.
        history: One checkpoint for each time that the bound was computed.
        method: What ran, such as "ilu" or "jacobi, then multilevel".
        reason: The configuration of each solver that ran, and why it was selected.
        seconds: The time taken.
        state_names: The model's names for its states, if it has any.
        norm: "max" bounds each value's error, "sum" the sum of all errors, and "relative" each
            value's error as a fraction of that value.
        scale: What rtol refers to: for an evaluation, the largest finite |value|.
        action_names: The model's names for its actions, if it has any.
        state_variables: The model's state variables, if it has any.
    """

    values: np.ndarray
    error_bound: float | np.ndarray
    residual: float | np.ndarray
    iterations: int
    history: tuple[Checkpoint, ...]
    method: str
    reason: str
    seconds: float
    state_names: np.ndarray | None = None
    norm: ResultNorm = "max"
    scale: float | np.ndarray = 0.0
    action_names: np.ndarray | None = field(default=None, kw_only=True)
    state_variables: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        """`values`, and each other array that has a row for each state, by attribute name."""
        return {"values": self.values} | {
            name: array
            for name, array in vars(self).items()
            if name not in Result.__dataclass_fields__
            and not name.startswith("stage_")
            and isinstance(array, np.ndarray)
            and array.shape[:1] == self.values.shape[:1]
        }

    def to_dataframe(self) -> pd.DataFrame:
        """A pandas DataFrame with a row for each state, and the columns of a result's CSV file.

        They are `state` (its name, or else its index), the state variables, `values`, and the
        result's other arrays, such as `policy`, which shows action names.
        """
        columns = build_columns(
            self.get_state_arrays(),
            self.state_names,
            self.action_names,
            self.state_variables,
            _convert_indices_to_names,
        )
        return import_extra("pandas", "pandas").DataFrame(columns)

    def __repr__(self) -> str:
        norm = "" if self.norm == "max" else f" ({self.norm})"
        return (
            f"<{type(self).__name__}: {len(self.values):,} states, error <= "
            f"{np.max(self.error_bound):.1e}{norm}, {self.method}, {self.iterations} iterations>"
        )


def build_result[R: Result](
    result_type: type[R],
    solution: Solution | Sequence[Solution],
    tolerance: Tolerance,
    monitor: SolveMonitor,
    names: Names,
    norm: ResultNorm = "max",
    **fields: Any,
) -> R:
    """The result of a solution, or of one for each column, with a subclass's own `fields`.

    Raises:
        NotConverged: A solution misses the tolerance.
    """
    columns = [solution] if isinstance(solution, Solution) else solution

    def combine_columns(items: list[Any]) -> Any:
        return items[0] if isinstance(solution, Solution) else np.stack(items, axis=-1)

    stages = [stage for column in columns for stage in column.stages]
    result = result_type(
        values=combine_columns([column.values for column in columns]),
        error_bound=combine_columns([float(column.error_bound) for column in columns]),
        residual=combine_columns([float(column.max_residual) for column in columns]),
        iterations=monitor.iterations,
        history=tuple(monitor.history),
        method=", then ".join(dict.fromkeys(stage.method for stage in stages)) or "none",
        reason="; ".join(dict.fromkeys(stage.reason for stage in stages))
        or "no iteration was needed",
        seconds=monitor.seconds,
        state_names=names.states,
        action_names=names.actions,
        state_variables=names.variables,
        norm=norm,
        scale=combine_columns([float(column.scale) for column in columns]),
        **fields,
    )
    for column in columns:
        if not column.is_within(tolerance):
            raise NotConverged(_describe_failure(column, tolerance, monitor), result)
    return result


def _convert_indices_to_names(indices: np.ndarray, names: np.ndarray | None) -> np.ndarray:
    return indices if names is None else np.array([*names.tolist(), None], object)[indices]


def _describe_failure(solution: Solution, tolerance: Tolerance, monitor: SolveMonitor) -> str:
    target, bound = tolerance.get_target(solution.scale), solution.error_bound
    status = (
        "there is no error bound"
        if bound == np.inf
        else f"the error bound {bound:.1e} exceeds {target:.1e}"
    )
    if monitor.remaining_iterations < 1:
        advice = f"max_iter={monitor.max_iter} was reached; increase it"
    elif monitor.is_limit_reached:
        advice = f"time_limit={monitor.time_limit:g} was reached; increase it"
    elif solution.failure_reason is FailureReason.UNDERFLOW:
        advice = "the values underflow float64; scale the rewards up"
    elif solution.failure_reason is FailureReason.PRECISION:
        advice = "float64 cannot certify more digits; increase rtol= or atol="
    elif any(stage.is_requested for stage in solution.stages):
        advice = "the method stagnated; use method='auto', or increase rtol= or atol="
    else:
        advice = "every solver stagnated on too long a horizon; increase rtol= or atol="
    return f"{status} after {monitor.iterations:,} iterations: {advice}"
