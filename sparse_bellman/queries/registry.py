"""The queries: which settings each accepts, what it optimizes, and the function that runs it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sparse_bellman.errors import ModelError
from sparse_bellman.queries import objectives
from sparse_bellman.queries.definition import Discounting, Objective, QueryDefinition, QueryFunction
from sparse_bellman.queries.result import QueryResult

if TYPE_CHECKING:
    from sparse_bellman.queries.context import QueryContext

OPTIMIZE_METHODS = ("auto", "value-iteration", "policy-iteration", "modified-policy-iteration")

_COMMON_OPTIONS = ("gamma", "discount_rate", "minimize", "rtol", "atol", "time_limit")
_SOLVER = ("method", "max_iter")
_POLICY = ("policy", "epsilon")
_TARGETS = ("targets",)
_HORIZON = ("steps", "time")

QUERIES: dict[str, QueryDefinition] = {}


def _register_query(
    name: str,
    *options: str,
    required: tuple[tuple[str, ...], ...] = (),
    discounting: Discounting = "required",
    objective: Objective = objectives.RETURN,
    quantity: str | None = None,
    uses_rewards: bool = True,
) -> Callable[[QueryFunction], QueryFunction]:
    def register_function(function: QueryFunction) -> QueryFunction:
        allowed = (*sum(required, ()), *options, *_COMMON_OPTIONS)
        QUERIES[name] = QueryDefinition(
            function, allowed, required, discounting, objective, quantity, uses_rewards
        )
        return function

    return register_function


@_register_query("evaluate", *_POLICY, "q_values", "trace", *_SOLVER)
def _run_evaluate(context: QueryContext) -> QueryResult:
    """Compute the values of a reward process, or of a policy."""
    from sparse_bellman.evaluation.evaluate import evaluate

    if context.settings.is_policy_optimal and context.settings.method in OPTIMIZE_METHODS:
        return _run_optimize(context)
    result = context.create_greedy_result(
        evaluate(context.build_process(), **context.solver_options)
    )
    return context.add_trace(result, context.build_process)


@_register_query("optimize", "targets", "q_values", "trace", *_SOLVER)
def _run_optimize(context: QueryContext) -> QueryResult:
    """Compute an optimal policy and its values."""
    result = context.create_greedy_result(context.optimize_query())
    return context.add_trace(result, lambda: context.mdp)


@_register_query("advantages", *_POLICY, *_SOLVER, quantity="advantage of the best action")
def _run_advantages(context: QueryContext) -> QueryResult:
    """Compute the advantage Q - v of each action under a policy."""
    from sparse_bellman.analysis import advantages

    solution = advantages(context.mdp, context.build_behavior_policy(), **context.solver_options)
    context.mark_unavailable_actions(solution.values)
    return context.create_result(solution)


@_register_query(
    "compare", *_POLICY, *_SOLVER, required=(("against",),), quantity="difference in value"
)
def _run_compare(context: QueryContext) -> QueryResult:
    """Find the states in which one policy is certainly better than another."""
    from sparse_bellman.analysis import compare_policies

    mdp, first = context.mdp, context.build_behavior_policy()
    second = context.resolve_policy(context.settings.against)
    solution = compare_policies(mdp, first, second, **context.solver_options)
    first_better, second_better = solution.first_better, solution.second_better
    if context.is_sense_reversed:
        first_better, second_better = second_better, first_better
    masks = {"first_better": first_better, "second_better": second_better}
    counts = {f"{name}_states": int(mask.sum()) for name, mask in masks.items()}
    return replace(context.create_result(solution, **masks), metadata=counts)


@_register_query(
    "occupancy", "start", *_POLICY, *_SOLVER, quantity="discounted visits", uses_rewards=False
)
def _run_occupancy(context: QueryContext) -> QueryResult:
    """Compute the expected discounted visits to each state, or the time spent in it."""
    from sparse_bellman.analysis import occupancy

    start, metadata = context.resolve_start("uniform")
    solution = occupancy(context.build_process(), start, **context.solver_options)
    return replace(context.create_result(solution), metadata=metadata)


@_register_query("variance", *_POLICY, *_SOLVER, quantity="variance")
def _run_variance(context: QueryContext) -> QueryResult:
    """Compute the variance of the return."""
    from sparse_bellman.analysis import return_variance

    return context.create_result(return_variance(context.build_process(), **context.solver_options))


@_register_query("finite-horizon", *_POLICY, required=(_HORIZON,), objective=objectives.HORIZON)
def _run_finite_horizon(context: QueryContext) -> QueryResult:
    """Compute the values over some steps or time: a policy's, or else the optimal ones."""
    settings = context.settings
    is_planning = context.has_actions and settings.policy is None and not settings.epsilon
    return context.create_result(context.optimize_query() if is_planning else context.solve_query())


@_register_query(
    "reach",
    "avoid",
    *_HORIZON,
    *_POLICY,
    *_SOLVER,
    required=(_TARGETS,),
    discounting="ignored",
    objective=objectives.REACH,
    quantity="probability",
    uses_rewards=False,
)
def _run_reach(context: QueryContext) -> QueryResult:
    """Compute the probability of reaching the targets: ever, or within some steps or time."""
    return context.create_result(context.solve_query())


@_register_query(
    "reward-until",
    *_POLICY,
    *_SOLVER,
    required=(_TARGETS,),
    discounting="optional",
    objective=objectives.REWARD_UNTIL,
)
def _run_reward_until(context: QueryContext) -> QueryResult:
    """Compute the expected reward until the targets are reached."""
    return context.create_result(context.solve_query())


@_register_query(
    "hitting-time",
    *_POLICY,
    *_SOLVER,
    required=(_TARGETS,),
    discounting="ignored",
    objective=objectives.HITTING_TIME,
    quantity="hitting time",
    uses_rewards=False,
)
def _run_hitting_time(context: QueryContext) -> QueryResult:
    """Compute the expected steps or time until the targets are reached."""
    return context.create_result(context.solve_query())


@_register_query(
    "absorption",
    *_POLICY,
    *_SOLVER,
    required=(_TARGETS,),
    discounting="ignored",
    quantity="probability",
    uses_rewards=False,
)
def _run_absorption(context: QueryContext) -> QueryResult:
    """Compute the probability that each target is reached first."""
    from sparse_bellman.analysis import compute_absorption_probabilities

    adapter, titles = context.adapter, list(dict.fromkeys(context.settings.targets))
    if adapter.is_grid and titles == ["target"]:
        titles = [str(adapter.get_state_name(state)) for state in context.targets.nonzero()[0]]
    masks = [adapter.build_state_mask([title], "targets=") for title in titles]
    process = context.build_process()
    try:
        solution = compute_absorption_probabilities(process, masks, **context.solver_options)
    except ModelError as error:
        raise ModelError(str(error).replace("target_sets", "targets=")) from None
    return replace(context.create_result(solution), column_titles={"values": titles})


@_register_query(
    "distribution",
    "start",
    "keep_stages",
    *_POLICY,
    required=(_HORIZON,),
    discounting="ignored",
    quantity="probability",
    uses_rewards=False,
)
def _run_distribution(context: QueryContext) -> QueryResult:
    """Compute the probability of each state after some steps or time."""
    from sparse_bellman.analysis import compute_state_distribution

    settings, (start, metadata) = context.settings, context.resolve_start("uniform")
    options = dict(context.solver_options)
    options.update(time=settings.time, keep_stages=settings.keep_stages)
    del options["method"], options["max_iter"]
    solution = compute_state_distribution(context.build_process(), start, settings.steps, **options)
    result = replace(context.create_result(solution), metadata=metadata)
    if solution.stage_values is not None:
        result.add_step_array("stages", solution.stage_values.T)
    return result


@_register_query(
    "stationary",
    "start",
    *_POLICY,
    *_SOLVER,
    discounting="ignored",
    quantity="probability",
    uses_rewards=False,
)
def _run_stationary(context: QueryContext) -> QueryResult:
    """Compute the long-run share of time in each state."""
    from sparse_bellman.analysis import compute_stationary_distribution

    start, metadata = context.resolve_start(None)
    process = context.build_process()
    solution = compute_stationary_distribution(process, start, **context.solver_options)
    return replace(context.create_result(solution), metadata=metadata)


@_register_query(
    "average-reward",
    *_POLICY,
    *_SOLVER,
    discounting="ignored",
    objective=objectives.AVERAGE_REWARD,
    quantity="gain",
)
def _run_average_reward(context: QueryContext) -> QueryResult:
    """Compute the long-run average reward (the gain), and the bias."""
    solution = context.solve_query()
    metadata = {"bias_error_bound": float(solution.bias_error_bound)}
    return replace(context.create_result(solution, bias=solution.bias), metadata=metadata)
