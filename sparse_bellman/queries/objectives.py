"""What the queries of the registry optimize: each objective calls one function of the library."""

from typing import TYPE_CHECKING, Any

from sparse_bellman.errors import ModelError
from sparse_bellman.queries.definition import Objective

if TYPE_CHECKING:
    from sparse_bellman.queries.context import QueryContext


def _optimize_return(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.control.optimize import optimize

    return optimize(model, targets=context.terminal_targets, **options)


def _solve_horizon(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.analysis import finite_horizon

    del options["method"], options["max_iter"]
    return finite_horizon(model, context.settings.steps, time=context.settings.time, **options)


def _solve_reach(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.analysis import reach_probability

    settings = context.settings
    if settings.avoid:
        options["avoid"] = context.adapter.build_state_mask(settings.avoid, "avoid=")
    horizon: dict[str, Any] = {"steps": settings.steps, "time": settings.time}
    return reach_probability(model, context.targets, **horizon, **options)


def _solve_reward_until(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.analysis import reward_until

    return reward_until(model, context.targets, **options)


def _solve_hitting_time(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.analysis import compute_hitting_times, reward_until

    if model.names.n_actions is None:
        return compute_hitting_times(model, context.targets, **options)
    return reward_until(model.with_costs(1.0), context.targets, **options)


def _solve_average_reward(context: QueryContext, model: Any, **options: Any) -> Any:
    from sparse_bellman.analysis import evaluate_average_reward, optimize_average_reward

    if model.names.n_actions is None:
        return evaluate_average_reward(model, **options)
    if options.pop("method") != "auto":
        raise ModelError("the optimal average reward has only one method; leave out method=")
    return optimize_average_reward(model, **options)


RETURN = Objective(_optimize_return, "expected return", "expected cost", is_discounted=True)
HORIZON = Objective(_solve_horizon, "return over the horizon", "cost over the horizon")
REACH = Objective(_solve_reach, "reach probability")
REWARD_UNTIL = Objective(_solve_reward_until, "reward until the targets", "cost until the targets")
HITTING_TIME = Objective(_solve_hitting_time, "time until the targets", is_cost=True)
AVERAGE_REWARD = Objective(_solve_average_reward, "average reward", "average cost")
