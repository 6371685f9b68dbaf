"""The Poisson equation r - g + Q h = 0 for the gain g and a bias h, with bounds on the gain.

For any h, the gain of a closed class is the stationary mean of r + Q h, so it lies between the
least and the largest entry (Odoni 1969). That bound does not depend on the mixing time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.kernels import poisson
from sparse_bellman.backends.cpu.kernels.poisson import BoundedResidual
from sparse_bellman.backends.cpu.kernels.residuals import DoubleVector, two_sum
from sparse_bellman.evaluation.stopped import StoppedChains
from sparse_bellman.linalg.monitor import Tolerance
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

# rtol refers to at least this fraction of the largest reward, since a gain may cancel to 0.
_MIN_GAIN_SCALE = 1e-9
_MAX_REDUCTION = 1e-9  # Of one correction, which is rounded to float64.
_MAX_SLOW_CORRECTIONS = 3  # In a row, each of which fails to halve the span.


class PoissonSolution(NamedTuple):
    """In each block, r - g + Q h lies between `lower` and `upper` for h = `bias` and g = `gains`.

    The bias has an arbitrary additive constant in each block.
    """

    gains: np.ndarray
    bias: DoubleVector
    lower: np.ndarray
    upper: np.ndarray

    @property
    def span(self) -> float:
        """The largest upper - lower; infinite after an overflow."""
        span = SAFETY_FACTOR * float((self.upper - self.lower).max())
        return span if span < math.inf else math.inf

    def bound_gains(self) -> tuple[np.ndarray, float]:
        """Return the gain of each block, and a bound on their errors."""
        gains = self.gains + (self.lower + self.upper) / 2
        rounding_error = EPSILON * (compute_max_norm(gains) + compute_max_norm(self.upper))
        return gains, self.span / 2 + rounding_error if self.span < math.inf else math.inf


def compute_gain_scale(gains: np.ndarray, rewards: np.ndarray) -> float:
    """Return the magnitude to which rtol refers."""
    return max(compute_max_norm(gains), _MIN_GAIN_SCALE * compute_max_norm(rewards))


def compute_poisson_residual(
    weights: sp.csr_array,
    state_indptr: np.ndarray,
    is_stochastic: bool,
    rewards: np.ndarray,
    gains: np.ndarray,
    bias: DoubleVector,
) -> BoundedResidual:
    """Return r - g + Q h for each row of `weights`. `gains` has an entry for each state."""
    model = poisson.PoissonArrays(
        as_read_only(state_indptr), as_csr_arrays(weights), as_read_only(rewards), is_stochastic
    )
    out = BoundedResidual(np.empty(len(rewards)), np.empty(len(rewards)))
    work = weights.nnz + len(rewards)
    kernel = poisson.compute_poisson_residual.select_implementation(work)
    threads.parallel_for(
        threads.partition_rows(0, len(gains), work), kernel, model, gains, bias, out
    )
    return out


class PoissonSolver:
    """Iterative refinement of g and h, with h in double-double."""

    def __init__(self, stopped: StoppedChains) -> None:
        self._stopped, self._chains = stopped, stopped.chains
        self._reference_rows = stopped.chains.weights[stopped.references]

    def solve_equation(
        self,
        rewards: np.ndarray,
        compute_target: Callable[[PoissonSolution], float],
        initial_bias: DoubleVector | None = None,
    ) -> PoissonSolution:
        """Return the best solution found. Its span may exceed what `compute_target` allows it."""
        blocks, zeros = self._chains.blocks, np.zeros(len(rewards))
        gains, bias = np.zeros(len(blocks)), initial_bias or DoubleVector(zeros, zeros)
        with np.errstate(all="ignore"):
            residual = BoundedResidual(rewards, zeros)
            if initial_bias is not None:
                residual = self._compute_residual(rewards, gains, bias)
            best = latest = self._create_solution(gains, bias, residual)
            slow_count = 0
            while slow_count < _MAX_SLOW_CORRECTIONS and latest.span < math.inf:
                target = compute_target(best)
                if best.span <= target or self._stopped.monitor.is_limit_reached:
                    break
                accuracy = max(target / 4, _MAX_REDUCTION * latest.span)
                gain_change, bias_change = self._solve_correction(residual.values, accuracy)
                high, error = two_sum(bias.high, bias_change)
                gains, bias = gains + gain_change, DoubleVector(*two_sum(high, error + bias.low))
                residual = self._compute_residual(rewards, gains, bias)
                latest = self._create_solution(gains, bias, residual)
                slow_count = 0 if latest.span < best.span / 2 else slow_count + 1
                best = latest if latest.span < best.span else best
        return best

    def _compute_residual(
        self, rewards: np.ndarray, gains: np.ndarray, bias: DoubleVector
    ) -> BoundedResidual:
        chains, state_indptr = self._chains, np.arange(len(rewards) + 1, dtype=np.int32)
        gains = chains.blocks.expand_values(gains)
        return compute_poisson_residual(
            chains.weights, state_indptr, chains.is_stochastic, rewards, gains, bias
        )

    def _create_solution(
        self, gains: np.ndarray, bias: DoubleVector, residual: BoundedResidual
    ) -> PoissonSolution:
        blocks, (values, errors) = self._chains.blocks, residual
        lower = blocks.reduce_values(np.minimum, values - errors)
        return PoissonSolution(
            gains, bias, lower, blocks.reduce_values(np.maximum, values + errors)
        )

    def _solve_correction(
        self, residual: np.ndarray, accuracy: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve the equations of all other states, and then that of the reference for the gain."""
        blocks, references = self._chains.blocks, self._stopped.references
        gains = blocks.reduce_values(np.add, self._stopped.distribution * residual)
        rhs = residual - blocks.expand_values(gains)
        remainder, rhs[references] = rhs[references], 0.0
        bias = self._stopped.solve_system(rhs, Tolerance(0, accuracy), "residual").values
        remainder += self._apply_reference_rows(bias)
        if compute_max_norm(remainder) <= accuracy:
            return gains, bias
        times = self._stopped.hitting_times.values
        gain_changes = remainder / (1 + self._apply_reference_rows(times))
        return gains + gain_changes, bias - blocks.expand_values(gain_changes) * times

    def _apply_reference_rows(self, x: np.ndarray) -> np.ndarray:
        """Return Q x in the reference states."""
        references = self._stopped.references
        return self._reference_rows @ x - self._chains.jump_rates[references] * x[references]
