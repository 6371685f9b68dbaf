"""The result of a query, its summary and its JSON encoding."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparse_bellman.queries.definition import QueryDefinition
from sparse_bellman.queries.settings import Settings

if TYPE_CHECKING:
    import numpy as np

    from sparse_bellman.evaluation.results import Result
    from sparse_bellman.queries.adapters import ModelAdapter


@dataclass(frozen=True)
class QueryResult:
    """The solver's result for one query, with what the outputs need.

    Attributes:
        arrays: The arrays of a result file, "values" first.
        metadata: Entries of the summary that only this query has.
        greedy_actions: The greedy action in each state; -1 where it is undetermined.
        policy_actions: The action in each state, if the query evaluated a deterministic policy.
        column_titles: For each array whose columns are not actions, a title for each column.
    """

    adapter: ModelAdapter
    query: QueryDefinition
    settings: Settings
    solution: Result
    arrays: dict[str, np.ndarray]
    metadata: dict[str, Any] = field(default_factory=dict)
    greedy_actions: np.ndarray | None = None
    policy_actions: np.ndarray | None = None
    column_titles: dict[str, list[str]] = field(default_factory=dict)

    def build_summary(self) -> dict[str, Any]:
        is_discounted = self.query.get_discounting(self.settings) != "ignored"
        gamma = self.settings.gamma if is_discounted else None
        query: dict[str, Any] = {"question": self.settings.question, "gamma": gamma}
        if self.adapter.is_continuous:
            rate = self.settings.discount_rate if is_discounted else None
            query |= {"discount_rate": rate, "units": "time"}
        if self.adapter.has_costs and self.query.uses_rewards:
            query["value_type"] = "cost"
        return (
            query | get_solver_metadata(self.solution) | self._compute_statistics() | self.metadata
        )

    def add_step_array(self, name: str, array: np.ndarray) -> None:
        """Add an array that has a column for each step from 0."""
        self.arrays[name] = array
        self.column_titles[name] = list(map(str, range(array.shape[1])))

    def get_action_layers(self) -> dict[str, np.ndarray]:
        """The actions to draw, by title. A plot shows the first."""
        best = self.arrays.get("policy") if self.greedy_actions is None else self.greedy_actions
        title = "optimal action" if "policy" in self.arrays else "greedy action"
        layers = {"policy": self.policy_actions, title: best}
        return {title: actions for title, actions in layers.items() if actions is not None}

    def write_arrays(self, path: Path) -> None:
        from sparse_bellman.formats import write_results
        from sparse_bellman.formats.paths import get_format_suffix

        names = self.adapter.names
        write_results(
            path,
            self._split_columns() if get_format_suffix(path) == ".csv" else self.arrays,
            state_names=names.states,
            action_names=names.actions,
            state_variables=names.variables,
        )

    def _split_columns(self) -> dict[str, np.ndarray]:
        """`arrays`, with one for each column that has a title."""
        arrays: dict[str, np.ndarray] = {}
        for name, array in self.arrays.items():
            if titles := self.column_titles.get(name):
                arrays |= {f"{name}_{title}": array[:, i] for i, title in enumerate(titles)}
            else:
                arrays[name] = array
        return arrays

    def _compute_statistics(self) -> dict[str, float]:
        import numpy as np

        if (values := self.solution.values).ndim > 1:
            return {}
        with np.errstate(invalid="ignore", over="ignore"):  # The mean of +inf and -inf is NaN.
            statistics = {"min": values.min(), "mean": values.mean(), "max": values.max()}
        initial = np.flatnonzero(self.adapter.labels.get("init", []))
        if len(initial) == 1:
            statistics["init"] = values[initial[0]]
        return {f"{name}_value": float(value) for name, value in statistics.items()}


def get_solver_metadata(solution: Result) -> dict[str, Any]:
    """With several columns of rewards, the error bound and the residual are the largest."""
    import numpy as np

    return {
        "states": len(solution.values),
        "method": solution.method,
        "iterations": int(solution.iterations),
        "error_bound": float(np.max(solution.error_bound)),
        "norm": solution.norm,
        "residual": float(np.max(solution.residual)),
        "seconds": float(solution.seconds),
    }


def encode_json(data: Any) -> str:
    """JSON has no infinity, so it becomes the string that `float` and `Number` both parse."""
    return json.dumps(_replace_nonfinite(data), allow_nan=False)


def _replace_nonfinite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _replace_nonfinite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_replace_nonfinite(item) for item in data]
    return json.dumps(data) if isinstance(data, float) and not math.isfinite(data) else data
