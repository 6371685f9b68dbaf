"""Reduce the Bellman equation of a reward process to a nonsingular linear system."""

import threading
from dataclasses import replace
from functools import cached_property

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.methods import Method
from sparse_bellman.evaluation.recurrent import compute_divergent_values
from sparse_bellman.graph.components import find_closed_classes
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import LinearSolution
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousProcess


def require_process(process: object) -> RewardProcess:
    if not isinstance(process, RewardProcess):
        raise ModelError(
            f"expected a RewardProcess, not {type(process).__name__}; for an MDP, give "
            "mdp.under(policy)"
        )
    return process


def build_bellman_matrix(process: RewardProcess, gamma: float) -> MMatrix:
    """I - gamma P, on the process's own arrays."""
    return MMatrix.from_substochastic(process.transitions, process.exit_probability, gamma)


def build_transition_matrix(process: RewardProcess) -> MMatrix:
    """I - P or, in continuous time, -Q. It is singular if there is a closed class."""
    if isinstance(process, ContinuousProcess):
        return MMatrix(process.rates, np.zeros(process.n_states))
    return build_bellman_matrix(process, 1.0)


def build_value_matrix(process: RewardProcess) -> MMatrix:
    """The A of A v = r: I - gamma P or, in continuous time, discount_rate I - Q."""
    if isinstance(process, ContinuousProcess):
        return replace(build_transition_matrix(process), shift=process.discount_rate)
    return build_bellman_matrix(process, process.gamma)


def is_undiscounted(process: RewardProcess) -> bool:
    return build_value_matrix(process).shift == 0


def find_recurrent_classes(process: RewardProcess) -> np.ndarray:
    """The label of each state's closed class, or -1 for a transient state."""
    matrix = build_transition_matrix(process)
    return find_closed_classes(matrix.off_diagonal, matrix.row_sums > 0)


class ProcessEvaluator:
    """Solves the Bellman equation for any validated r. It is thread-safe, and keeps its set-up."""

    def __init__(self, process: RewardProcess, method: Method) -> None:
        self._process, self._method = process, method
        self._matrix = build_value_matrix(process)
        self._refinement: IterativeRefinement | None = None
        self._is_precomputed: np.ndarray | None = None
        self._lock = threading.Lock()

    def solve_values(
        self,
        rewards: np.ndarray,
        tolerance: Tolerance,
        monitor: SolveMonitor,
        initial_values: np.ndarray | None = None,
    ) -> LinearSolution:
        """The best solution found, whether or not it meets the tolerance."""
        with self._lock:
            if (classes := self._closed_classes) is None:
                return self._get_refinement(None).solve_system(
                    rewards, tolerance, monitor, initial_values
                )
            divergent = compute_divergent_values(
                self._matrix.off_diagonal, classes, rewards, self._process.names
            )
            is_precomputed = (classes >= 0) | (divergent != 0)
            if initial_values is not None:
                initial_values = initial_values * ~is_precomputed
            refinement = self._get_refinement(is_precomputed)
            solution = refinement.solve_system(
                rewards * ~is_precomputed, tolerance, monitor, initial_values
            )
            return solution.with_values(np.where(is_precomputed, divergent, solution.values))

    def bound_horizon(self, monitor: SolveMonitor) -> float:
        """A bound on the expected discounted steps from the states that the last solve covered."""
        return self._get_refinement(self._is_precomputed).bound_inverse_norm(monitor)

    def _get_refinement(self, is_precomputed: np.ndarray | None) -> IterativeRefinement:
        if self._refinement is None or not np.array_equal(is_precomputed, self._is_precomputed):  # type: ignore[arg-type]
            matrix = (
                self._matrix
                if is_precomputed is None
                else self._matrix.with_identity_rows(is_precomputed)
            )
            self._refinement = IterativeRefinement(LinearSystem(matrix), self._method)
            self._is_precomputed = is_precomputed
        return self._refinement

    @cached_property
    def _closed_classes(self) -> np.ndarray | None:
        """None unless the process is undiscounted and has any."""
        if not is_undiscounted(self._process):
            return None
        classes = find_recurrent_classes(self._process)
        return classes if classes.max() >= 0 else None
