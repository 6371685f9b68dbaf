"""Unichains that stop at a reference state, and the bounds that its hitting times give.

The generator Q is singular. It becomes nonsingular when the chain stops at one state, and the norm
of the inverse is then the longest expected time H to hit that state. So the reference state must
be one that is visited often.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.evaluation.unichain import Unichains
from sparse_bellman.linalg.error_bounds import Norm
from sparse_bellman.linalg.interfaces import (
    Correction,
    InnerSolver,
    Method,
    SolverStage,
    StageDescription,
)
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.sequence import SolverSequence
from sparse_bellman.linalg.solution import LinearSolution, Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import SAFETY_FACTOR

_HITTING_TIME_TOLERANCE = Tolerance(rtol=2e-2, atol=0.0)

# Only these are slowed by the one small eigenvalue of a stopped chain.
_SINGLE_LEVEL_METHODS = {"jacobi", "gauss-seidel", "krylov", "ilu"}


class StoppedChains:
    """Solves -Q x = b outside the most probable state of each block. It keeps its set-up.

    `distribution` estimates the stationary distributions, and is 0 in transient states. Its
    accuracy affects only the convergence; `should_try_unstopped` needs an accurate one.
    """

    def __init__(
        self,
        chains: Unichains,
        distribution: np.ndarray,
        options: SolverOptions,
        should_try_unstopped: bool = False,
    ) -> None:
        self.chains, self.distribution, self.monitor = chains, distribution, options.monitor
        self.references = chains.blocks.find_maxima(distribution)
        self.stages: dict[StageDescription, None] = {}
        method: Method = options.method
        if should_try_unstopped:
            method = _UnstoppedFirst(chains, distribution, self.references, method)
        system = LinearSystem(chains.build_stopped_matrix(self.references))
        self._refinement = IterativeRefinement(system, method)

    @cached_property
    def hitting_times(self) -> LinearSolution:
        return self.solve_system(np.ones(self.chains.n_states), _HITTING_TIME_TOLERANCE, "max")

    def bound_hitting_time(self) -> float:
        """Bound H. Times the span of a residual, it bounds the span of the error of a bias."""
        return SAFETY_FACTOR * (self.hitting_times.scale + self.hitting_times.error_bound)

    def solve_system(self, rhs: np.ndarray, tolerance: Tolerance, norm: Norm) -> LinearSolution:
        with self.monitor.skip_checkpoints():
            solution = self._refinement.solve_system(rhs, tolerance, self.monitor, norm=norm)
        self.stages |= dict.fromkeys(solution.stages)
        return solution


def certify_estimate(
    chains: Unichains, estimate: np.ndarray, target: float, options: SolverOptions
) -> tuple[StoppedChains, Solution]:
    """Improve an estimate p of the stationary distributions, and bound its 1-norm error by block.

    For |f| <= 1, the bias h of the rewards f has a span of at most 2 H, and the error of p f is
    p Q h. Since p Q sums to 0, that is at most H times its 1-norm. The bound may miss `target`.
    """
    monitor, blocks = options.monitor, chains.blocks
    is_single_level = set() < chains.estimate_methods <= _SINGLE_LEVEL_METHODS
    if should_try_unstopped := is_single_level and not options.method.is_requested:
        # A typical H is some multiple of the time between two visits to the reference.
        min_visit_rate = blocks.reduce_values(np.maximum, estimate * chains.jump_rates).min()
        estimate = chains.improve_estimate(estimate, target * min_visit_rate / 8, monitor)
    stopped = StoppedChains(chains, estimate, options, should_try_unstopped)
    hitting_time = stopped.bound_hitting_time()
    if not hitting_time * (imbalance := chains.bound_imbalance(estimate)) <= target:
        estimate = chains.improve_estimate(estimate, target / hitting_time / 2, monitor)
        stopped.distribution, imbalance = estimate, chains.bound_imbalance(estimate)
    totals, sum_error = blocks.sum_values(estimate)
    bound = hitting_time * imbalance + compute_max_norm(totals - 1) + 2 * sum_error
    stages = tuple(chains.estimate_stages | stopped.stages)
    return stopped, Solution(estimate, SAFETY_FACTOR * bound, 1.0, imbalance, stages)


@dataclass(frozen=True)
class _UnstoppedFirst(Method):
    """First the solver that `fallback` selects for the chain that does not stop.

    There it converges as fast as the chain mixes, which may be far faster than it hits one state.
    """

    chains: Unichains
    distribution: np.ndarray
    references: np.ndarray
    fallback: Method

    def iter_stages(self, system: LinearSystem) -> Iterator[SolverStage]:
        yield self._create_stage(system)
        yield from self.fallback.iter_stages(system)

    def _create_stage(self, system: LinearSystem) -> SolverStage:
        unstopped = LinearSystem(self.chains.discounted_matrix)
        stage, inner = SolverSequence(unstopped, self.fallback).get_current()
        solver = _RankOneUpdate(inner, self, system.matrix.row_sums[self.references])
        return SolverStage(stage.description, lambda _: solver)


@dataclass(frozen=True)
class _RankOneUpdate(InnerSolver):
    """Replaces the equation of each reference by the one that makes -Q x = b consistent."""

    inner: InnerSolver
    method: _UnstoppedFirst
    reference_rates: np.ndarray

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        blocks, distribution = self.method.chains.blocks, self.method.distribution
        references, rhs = self.method.references, np.array(residual)
        means = blocks.reduce_values(np.add, distribution * residual)
        rhs[references] -= means / distribution[references]
        norm = compute_max_norm(rhs) or 1.0
        reduction *= residual_norm / norm
        values, status = self.inner.solve_correction(rhs, norm, reduction, monitor)
        offsets = residual[references] / self.reference_rates - values[references]
        return Correction(values + blocks.expand_values(offsets), status)
