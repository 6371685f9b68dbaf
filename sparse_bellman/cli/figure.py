"""The figure that `--plot` saves."""

from pathlib import Path

from matplotlib.figure import Figure

from sparse_bellman.formats.atomic import write_atomically
from sparse_bellman.plot import plot_convergence, plot_over_variables, plot_values
from sparse_bellman.queries.result import QueryResult


def save_figure(
    result: QueryResult, path: Path, variables: tuple[str, str] | None, states: tuple[str, ...]
) -> None:
    """Draw the values over two `variables` or on a grid, or else the error bound against time."""
    figure = Figure(figsize=(7, 6), layout="compressed")
    ax, adapter, values = figure.add_subplot(), result.adapter, result.solution.values
    label = result.query.quantity or ("cost" if adapter.has_costs else "value")
    if titles := result.column_titles.get("values"):
        values, label = values[:, 0], f"{label} of {titles[0]}"
    elif values.ndim == 2:
        is_minimized = result.query.objective.is_minimized(result.settings, adapter.has_costs)
        values = values.min(axis=1) if is_minimized else values.max(axis=1)
    title, actions = next(iter(result.get_action_layers().items()), ("", None))
    is_distribution = result.solution.norm == "sum"
    if variables is not None:
        plot_over_variables(
            adapter.source,
            values,
            *variables,
            policy=actions,
            states=list(states) or None,
            aggregate="sum" if is_distribution else "mean",
            ax=ax,
            log=is_distribution,
            label=label,
            policy_label=title,
        )
    elif (world := adapter.world) is not None:
        plot_values(
            world, values, actions, ax=ax, log=is_distribution, label=label, policy_label=title
        )
    else:
        plot_convergence([result.solution], ax=ax)
    with write_atomically(path) as temporary:
        figure.savefig(temporary, dpi=150)
