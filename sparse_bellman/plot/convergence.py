"""The error bound of solves against time."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.results import Result
from sparse_bellman.plot.axes import add_legend, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_convergence(
    results: Mapping[str, Result] | Iterable[Result], *, ax: Axes | None = None
) -> Axes:
    """Draw each result's error bound against time, and return the Axes.

    Args:
        results: A mapping's keys label the lines; otherwise each result's method does.
        ax: The Axes to draw on, by default those of a new figure.
    """
    if isinstance(results, Mapping):
        lines = list(results.items())
    else:
        lines = [(result.method, result) for result in results]
    if not lines:
        raise ModelError("there are no results to draw; give at least one")
    histories = [np.array(result.history, float).reshape(-1, 4) for _, result in lines]
    bounds = np.concatenate(histories)[:, 2]
    # A bound of 0 is not on a log scale, so it is drawn below all the others.
    floor = bounds[bounds > 0].min(initial=1.0) / 10

    ax = get_axes(ax, (7, 4.5))
    handles, labels = [], []
    for (name, _), history in zip(lines, histories, strict=True):
        _, seconds, bounds, _ = history[np.isfinite(history[:, 2])].T
        handles += ax.plot(seconds, np.maximum(bounds, floor), marker="o", markersize=4)
        labels.append(f"{name} (exact)" if 0 in bounds else str(name))
    goals = {history[-1, 3] for history in histories if len(history) and history[-1, 3] > 0}
    if goals and max(goals) < 1.1 * min(goals):
        handles.append(ax.axhline(max(goals), color="grey", linestyle="--", linewidth=1))
        labels.append("tolerance")
    ax.set(xlabel="seconds", ylabel="error bound", yscale="log", xlim=(0, None))
    ax.grid(alpha=0.3)
    add_legend(ax, handles, labels)
    return ax
