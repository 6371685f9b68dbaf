"""Policy iteration in rational arithmetic, for small models that float64 cannot certify.

Beyond a horizon of about 1e12, the advantage that separates two actions can be smaller than the
rounding error of the values.
"""

import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sparse_bellman.control.policy_iteration import ImproperPolicyError
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.rounding import EPSILON

# A dense elimination takes seconds at this size, and its time grows like the fifth power.
MAX_STATES = 40

_STAGE = StageDescription(
    "rational policy iteration", "the float64 error bound exceeds the tolerance"
)


class _Equation(NamedTuple):
    """Q = reward + sum(weights[successor] * v[successor])."""

    reward: Fraction
    weights: dict[int, Fraction]

    def compute_q_value(self, values: dict[int, Fraction]) -> Fraction:
        return self.reward + sum(weight * values[state] for state, weight in self.weights.items())


def refine_exactly(
    model: StateActionModel,
    solution: ControlSolution,
    options: SolverOptions,
    is_relative: bool = False,
) -> ControlSolution:
    """Return `solution`, or the rounded optimum if it misses the tolerance and the model is small.

    At gamma 1 its policy must be proper. `is_relative` selects the componentwise error bound.
    """
    _, tolerance, monitor = options
    if model.n_states > MAX_STATES or solution.is_within(tolerance):
        return solution
    rows = np.flatnonzero(model.available).tolist()
    equations = {row: _build_equation(model, row) for row in rows}
    policy = solution.policy.copy()
    while (exact_values := _evaluate_policy(equations, policy, monitor)) is not None:
        best_q_values, is_optimal = dict(exact_values), True
        for row, equation in equations.items():
            state = model.row_states[row]
            if (q_value := equation.compute_q_value(exact_values)) > best_q_values[state]:
                best_q_values[state], policy[state], is_optimal = q_value, row, False
        monitor.add_iterations()
        if is_optimal:
            values = np.array([float(exact_values[state]) for state in range(model.n_states)])
            scale = 1.0 if is_relative else compute_max_norm(values)
            bound = EPSILON * scale + math.ulp(0.0) * any(exact_values.values())
            monitor.record_checkpoint(bound, tolerance.get_target(scale))
            stages = *solution.stages, _STAGE
            return ControlSolution(values, bound, scale, 2 * bound, stages, policy=policy)
    return solution


def _build_equation(model: StateActionModel, row: int) -> _Equation:
    """Convert a row, normalized so that it sums to exactly 1 with its exit probability."""
    entries = slice(*model.matrix.indptr[row : row + 2])
    probabilities = list(map(Fraction, model.matrix.data[entries]))
    factor = Fraction(model.gamma) / (sum(probabilities) + Fraction(model.exit_probability[row]))
    weights: dict[int, Fraction] = defaultdict(Fraction)
    for state, probability in zip(model.matrix.indices[entries], probabilities, strict=True):
        weights[state] += factor * probability
    return _Equation(Fraction(model.rewards[row]), weights)


def _evaluate_policy(
    equations: dict[int, _Equation], policy: np.ndarray, monitor: SolveMonitor
) -> dict[int, Fraction] | None:
    """Return the policy's values by Gaussian elimination, or None once a limit is reached."""
    eliminated: list[_Equation] = []  # Equation s refers only to states above s.
    for state, row in enumerate(policy):
        if monitor.is_limit_reached:
            return None
        reward, weights = equations[row].reward, defaultdict(Fraction, equations[row].weights)
        for pivot_state, pivot in enumerate(eliminated):
            if factor := weights.pop(pivot_state, 0):
                reward += factor * pivot.reward
                for successor, weight in pivot.weights.items():
                    weights[successor] += factor * weight
        if not (diagonal := 1 - weights.pop(state, 0)):
            raise ImproperPolicyError(policy[[state]])
        normalized = {successor: weight / diagonal for successor, weight in weights.items()}
        eliminated.append(_Equation(reward / diagonal, normalized))
    values: dict[int, Fraction] = {}
    for state in reversed(range(len(policy))):
        values[state] = eliminated[state].compute_q_value(values)
    return values
