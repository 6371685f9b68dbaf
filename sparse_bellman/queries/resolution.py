"""Validate the settings of a query, fill in their defaults, and run it."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from sparse_bellman.errors import ModelError
from sparse_bellman.queries.definition import QueryDefinition
from sparse_bellman.queries.registry import OPTIMIZE_METHODS, QUERIES
from sparse_bellman.queries.result import QueryResult
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.sources import FileSource, FunctionSource, GridSource, Source

if TYPE_CHECKING:
    from sparse_bellman.linalg.monitor import Checkpoint
    from sparse_bellman.queries.adapters import ModelAdapter

GRID_GAMMA = 0.9
_POLICY_NEEDS_DISCOUNT = "here policy='optimal' optimizes the discounted return, but "


def resolve_settings(source: Source, settings: Settings) -> Settings:
    """Fill in the defaults, and make every check that does not need the loaded model."""
    name = settings.question
    if name not in QUERIES:
        raise ModelError(f"question={name!r} is unknown; use {', '.join(QUERIES)}")
    query = QUERIES[name]
    for option in _list_given_options(settings):
        if option not in query.allowed_options:
            raise ModelError(f"{name} takes no {option}=; leave it out")
    if isinstance(source, GridSource):
        settings = _add_grid_defaults(settings, query)
    for group in query.required_options:
        count = len(set(group) & set(_list_given_options(settings)))
        if count != 1:
            keywords = " or ".join(f"{option}=" for option in group)
            raise ModelError(f"{name} needs a value for {keywords}{', not both' if count else ''}")
    _validate_policies(source, settings)
    if settings.method not in (methods := _list_methods(settings)):
        raise ModelError(f"method={settings.method!r} does not apply; use {', '.join(methods)}")
    # The discount of a function's model is known only once the model is built.
    return settings if isinstance(source, FunctionSource) else resolve_discount(source, settings)


def run_query(
    adapter: ModelAdapter, settings: Settings, progress: Callable[[Checkpoint], None] | None = None
) -> QueryResult:
    """Run the query of `settings`, which come from `resolve_settings`."""
    from sparse_bellman.queries.context import QueryContext

    query = QUERIES[settings.question]
    if adapter.is_grid:
        settings = _add_grid_defaults(settings, query)
    return query.function(
        QueryContext(adapter, query, resolve_discount(adapter, settings), progress)
    )


def _list_given_options(settings: Settings) -> list[str]:
    options = fields(Settings)[1:]
    return [field.name for field in options if getattr(settings, field.name) != field.default]


def resolve_discount(model: FileSource | GridSource | ModelAdapter, settings: Settings) -> Settings:
    """Fill in the default discount: the stored one, or else that of the query or of a grid."""
    query = QUERIES[settings.question]
    # A file that states no type is read as rates if there is a discount rate.
    is_read_as_rates = isinstance(model, FileSource) and settings.discount_rate is not None
    if model.is_continuous or is_read_as_rates:
        return _resolve_discount_rate(model.stored_discount_rate, query, settings)
    for name, replacement in (("discount_rate", "gamma"), ("time", "steps")):
        if getattr(settings, name) is not None:
            raise ModelError(f"{name}= is for continuous-time models; give {replacement}= instead")
    if settings.gamma is not None:
        return settings
    if model.stored_gamma is not None:
        return replace(settings, gamma=model.stored_gamma)
    if query.get_discounting(settings) != "required":
        return replace(settings, gamma=1.0)
    if model.is_grid:
        return replace(settings, gamma=GRID_GAMMA)
    reason = _POLICY_NEEDS_DISCOUNT if query.discounting == "ignored" else ""
    raise ModelError(f"{reason}the model stores no discount factor; give gamma= (from 0 to 1)")


def _resolve_discount_rate(
    stored_rate: float | None, query: QueryDefinition, settings: Settings
) -> Settings:
    if settings.gamma is not None:
        raise ModelError("a continuous-time model takes discount_rate=; leave out gamma=")
    if settings.discount_rate is not None:
        return settings
    if stored_rate == 0 and query.get_discounting(settings) != query.discounting:
        raise ModelError(f"{_POLICY_NEEDS_DISCOUNT}the model stores no rate; give discount_rate=")
    return replace(settings, discount_rate=stored_rate)


def _add_grid_defaults(settings: Settings, query: QueryDefinition) -> Settings:
    if ("targets",) in query.required_options and not settings.targets:
        settings = replace(settings, targets=("target",))
    if "policy" in query.allowed_options and settings.policy is None:
        is_planning = settings.question == "finite-horizon" or settings.minimize
        is_optimal = is_planning and not settings.epsilon
        settings = replace(settings, policy="optimal" if is_optimal else "uniform")
    return settings


def _validate_policies(source: Source, settings: Settings) -> None:
    if "shortest-path" in (settings.policy, settings.against) and isinstance(source, FileSource):
        raise ModelError("the policy 'shortest-path' is for grids; give 'optimal' or a file")
    has_horizon = settings.steps is not None or settings.time is not None
    is_stationary = QUERIES[settings.question].objective.is_discounted or not has_horizon
    if settings.policy == "optimal" and settings.epsilon and not is_stationary:
        raise ModelError(
            "the optimal policy of a finite horizon changes with each step, and epsilon= applies "
            "to a stationary policy; leave it out, or give a policy file"
        )


def _list_methods(settings: Settings) -> list[str]:
    from sparse_bellman.evaluation.methods import METHODS

    if settings.question == "optimize":
        return list(OPTIMIZE_METHODS)
    if settings.question == "evaluate" and settings.is_policy_optimal:
        return list(dict.fromkeys([*METHODS, *OPTIMIZE_METHODS]))
    return list(METHODS)
