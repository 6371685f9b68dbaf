"""sparse_bellman as a compared solver, and as the source of independently verified values."""

from typing import Any

import numpy as np

import sparse_bellman as sb
from harness.comparison import Peer, Problem, Solve
from harness.kinds.reference import Reachability
from harness.tolerance_search import TARGET_ERROR
from sparse_bellman.bench.families import Workload, build_garnet

REFERENCE_RTOL = 1e-10
TIME_LIMIT = 300.0


def solve(model: Workload | Reachability, rtol: float, **options: Any) -> Any:
    """Build the model and solve it."""
    if isinstance(model, Reachability):
        from sparse_bellman.analysis import reach_probability, reward_until

        query = reach_probability if model.is_probability else reward_until
        process = sb.RewardProcess(model.transitions, model.rewards, 1.0)
        return query(process, model.targets, rtol=rtol, **options)
    if model.rewards.ndim == 2:
        return sb.optimize(sb.MDP(*model), rtol=rtol, **options)
    return sb.evaluate(sb.RewardProcess(*model), rtol=rtol, **options)


def create_adapter(method: str = "auto") -> Peer:
    """Adapt a method. It stops on its own bound, whereas a peer's tolerance is searched for."""

    def prepare_solve(model: Any, _: float) -> Solve:
        return Solve(
            lambda _: solve(model, TARGET_ERROR, method=method), lambda result: result.values
        )

    return Peer(prepare_solve, first_tolerance=None)


def create_problem(model: Workload | Reachability) -> tuple[Problem, dict[str, Any]]:
    """Return the problem, and a bound on its reference error that is independent of ours."""
    result = solve(model, REFERENCE_RTOL, time_limit=TIME_LIMIT)
    problem = Problem(model, result.values, _build_tiny_model(model))
    linear = model.as_workload() if isinstance(model, Reachability) else model
    residual = (
        np.abs(_apply_bellman_operator(linear, result.values) - result.values).max() / problem.scale
    )
    if not residual <= 4 * REFERENCE_RTOL:
        raise ArithmeticError(f"the reference values have a relative residual of {residual:.1e}")
    if isinstance(model, Reachability):
        initial_value = result.values[model.initial].max()
        if not abs(initial_value - model.published) <= TARGET_ERROR * model.published:
            raise ArithmeticError(
                f"the value is {initial_value}, but {model.published} is published"
            )
    return problem, {"reference_error": float(residual * _compute_horizon(linear))}


def _apply_bellman_operator(model: Workload, values: np.ndarray) -> np.ndarray:
    next_values = (model.transitions @ values).reshape(model.rewards.shape)
    return (model.rewards + model.gamma * next_values).reshape(len(values), -1).max(axis=1)


def _compute_horizon(model: Workload) -> float:
    """Return an upper bound on the ratio of the error to the residual."""
    if model.gamma < 1:
        return 1 / (1 - model.gamma)
    steps = solve(model._replace(rewards=np.ones(len(model.rewards))), TARGET_ERROR).values
    min_residual = (steps - model.transitions @ steps).min()
    return steps.max() / min_residual if min_residual > 0 else np.inf


def _build_tiny_model(model: Workload | Reachability) -> Workload | Reachability:
    n_actions = model.rewards.shape[1] if model.rewards.ndim == 2 else None
    tiny = build_garnet(300, np.random.default_rng(0), 0.9, n_actions)
    if isinstance(model, Reachability):
        targets = np.arange(300) % 10 == 0
        return model._replace(transitions=tiny.transitions, rewards=tiny.rewards, targets=targets)
    return tiny
