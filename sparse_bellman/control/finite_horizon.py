"""The expected return over a finite horizon: a number of steps, or a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.control.backward_induction import run_backward_induction
from sparse_bellman.control.horizon import Horizon, validate_horizon
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.evaluator import build_value_matrix, require_process
from sparse_bellman.evaluation.options import DEFAULT_RTOL, SolverOptions, create_solver_options
from sparse_bellman.evaluation.results import Result, build_result
from sparse_bellman.linalg.monitor import ProgressCallback, Tolerance
from sparse_bellman.linalg.powers.action import apply_exponential
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution, derive_solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.base import Model
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.rates import require_discrete_time
from sparse_bellman.rounding import EPSILON


@dataclass(frozen=True, repr=False, eq=False)
class HorizonResult(Result):
    """The values at time 0. `error_bound` also bounds the suboptimality of the stage policies.

    Attributes:
        policy: The first action in each state; None for a reward process.
        stage_values: With `keep_stages`, row t holds the values at time t, from 0 to `steps`.
        stage_policies: With `keep_stages`, row t holds the actions at time t.
    """

    policy: np.ndarray | None = None
    stage_values: np.ndarray | None = None
    stage_policies: np.ndarray | None = None


def finite_horizon(
    model: Model | Sequence[Model],
    steps: int | None = None,
    *,
    time: float | None = None,
    final_values: ArrayLike | None = None,
    keep_stages: bool = False,
    minimize: bool = False,
    rtol: float = DEFAULT_RTOL,
    atol: float = 0.0,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> HorizonResult:
    """Compute the expected discounted return of a finite horizon; for an MDP, the optimal one.

    Args:
        model: A reward process, whose rewards may have k columns, or an MDP; or a sequence of
            either, in which model t has the transitions, rewards and gamma of step t.
        steps: The number of steps, from 0. A sequence needs none.
        time: For a continuous-time process, the length of the horizon, in place of `steps`.
        final_values: The value of each state at the end, (S,) or (S, k); 0 by default.
        keep_stages: Return the values and actions of every step. Memory then grows with `steps`.
        minimize: Treat the rewards as costs. A model with costs is always minimized.
        rtol: The error allowed, as a fraction of the largest |value|.
        atol: The error allowed in any case.
        time_limit: The maximum number of seconds; unlimited by default.
        progress: Called with a `Checkpoint` ten times a second, and at the end.

    Raises:
        ModelError: An argument is invalid, or the values overflow.
        NotConverged: The tolerance was not met; `.result` has the best values and their bound.
    """
    options = create_solver_options("auto", rtol, atol, None, time_limit, progress)
    _, tolerance, monitor = options
    horizon = validate_horizon(model, steps, time)
    first = horizon.models[0]
    final = _validate_final_values(horizon.models, final_values)
    solver = _HorizonSolver(horizon, final, minimize or first.has_costs, keep_stages)
    solutions = []
    for column in range(final.size // len(final)):
        solutions.append(solution := solver.solve_column(column, options))
        monitor.record_checkpoint(solution.error_bound, tolerance.get_target(solution.scale))
    return build_result(
        HorizonResult,
        solutions if final.ndim > 1 else solutions[0],
        tolerance,
        monitor,
        first.names,
        policy=solver.policy,
        stage_values=solver.stage_values,
        stage_policies=solver.stage_policies,
    )


def _validate_final_values(models: Sequence[Model], given: ArrayLike | None) -> np.ndarray:
    """The final values in the shape of the result."""
    first = models[0]
    values = first.validate_state_values(0.0 if given is None else given, "final_values")
    if any(model.has_costs != first.has_costs for model in models):
        raise ModelError("the sequence mixes costs and rewards; give every model the same kind")
    if isinstance(first, MDP):
        require_discrete_time(first, "finite_horizon for an MDP")
        if values.ndim > 1:
            raise ModelError("an MDP takes one column of final_values; call once for each")
        return values
    if len(shapes := {model.rewards.shape for model in models}) > 1:
        raise ModelError(f"the rewards of the sequence have shapes {shapes}; give one shape")
    shape = first.rewards.shape
    if values.ndim > 1 and len(shape) > 1 and values.shape != shape:
        raise ModelError(f"final_values has shape {values.shape}; give {shape} or {shape[:1]}")
    return np.broadcast_to(values[:, None], shape) if len(shape) > values.ndim else values


def _get_column(array: np.ndarray, column: int) -> np.ndarray:
    """A vector stands for all columns."""
    return np.ascontiguousarray(array[:, column] if array.ndim > 1 else array)


class _HorizonSolver:
    """Solves one column at a time, and collects the policies and stages in the user's terms."""

    def __init__(
        self, horizon: Horizon[Model], final_values: np.ndarray, minimize: bool, keep_stages: bool
    ) -> None:
        self._horizon, self._final_values, self._minimize = horizon, final_values, minimize
        self._sign, first = -1.0 if minimize else 1.0, horizon.models[0]
        self.policy = self.stage_values = self.stage_policies = None
        if keep_stages:
            self.stage_values = horizon.allocate_stages(*final_values.shape)
            self.stage_values[-1] = final_values
        if isinstance(first, MDP):
            model = StateActionModel.from_objective(first, minimize)
            self.policy = first.pairs.actions[model.select_best_rows(model.rewards)].astype(int)
            if keep_stages:
                self.stage_policies = np.zeros((horizon.steps, first.n_states), np.int32)

    def solve_column(self, column: int, options: SolverOptions) -> Solution:
        horizon, final_values = self._horizon, _get_column(self._final_values, column)
        if horizon.time is not None:
            process = require_process(horizon.models[0])
            system = LinearSystem(build_value_matrix(process))
            rewards = _get_column(process.rewards, column)
            return _integrate_rewards(system, rewards, final_values, horizon.time, options)

        def store_stage(step: int, values: np.ndarray, rows: np.ndarray) -> None:
            if self.stage_values is not None:
                stage = self.stage_values[step].reshape(len(values), -1)
                stage[:, column] = self._sign * values + 0.0  # Adding 0.0 replaces -0.0.
            if self.stage_policies is not None:
                self.stage_policies[step] = horizon.get_model(step).pairs.actions[rows]
            if self.policy is not None and step == 0:
                self.policy[:] = horizon.get_model(step).pairs.actions[rows]

        solution = run_backward_induction(
            self._iterate_models(column),
            horizon.steps,
            self._sign * final_values,
            options.monitor,
            store_stage,
            covers_all_stages=self.stage_values is not None,
        )
        return solution.with_values(self._sign * solution.values + 0.0)

    def _iterate_models(self, column: int) -> Iterator[StateActionModel]:
        previous = None
        for step in reversed(range(self._horizon.steps)):
            if (model := self._horizon.get_model(step)) is not previous:
                rewards = _get_column(model.pairs.rewards, column)
                rewards = rewards if self._minimize == model.has_costs else -rewards
                converted = StateActionModel.from_pairs(model.pairs, rewards, model.gamma)
                previous = model
            yield converted


def _integrate_rewards(
    system: LinearSystem,
    rewards: np.ndarray,
    final_values: np.ndarray,
    time: float,
    options: SolverOptions,
) -> Solution:
    """The integral of exp(-s A) rewards up to `time`, plus exp(-time A) final_values."""
    method, tolerance, monitor = options
    part_tolerance = tolerance.scale_by(0.4) if final_values.any() else tolerance
    for _ in range(2):  # If the two parts cancel, each needs more digits.
        with monitor.skip_checkpoints():
            integral = apply_exponential(
                system, rewards, time, method, part_tolerance, monitor, True
            )
            if not final_values.any():
                return integral
            final_tolerance = Tolerance(
                part_tolerance.rtol, part_tolerance.get_target(integral.scale)
            )
            final = apply_exponential(system, final_values, time, method, final_tolerance, monitor)
        scale = compute_max_norm(values := integral.values + final.values)
        bound = integral.error_bound + final.error_bound + EPSILON * scale
        solution = derive_solution(values, bound, scale, integral, final)
        if solution.is_within(tolerance) or monitor.is_limit_reached:
            break
        part_tolerance = Tolerance(0.0, 0.4 * tolerance.get_target(scale))
    return solution
