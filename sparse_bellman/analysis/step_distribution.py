"""The right-hand sides of the variance equations, and the errors that they propagate.

The variance solves s = q + gamma^2 P s, where q is the variance of one step's reward plus gamma
times the next value (Sobel 1982). Standard deviations obey the triangle inequality, so with a
horizon H:

- If each of those outcomes has an error of at most d, so has sqrt(q), and sqrt(s) of d sqrt(H).
- With inexact values, s is still exactly the variance of the return less the discounted sum of
  their residuals e. The root mean square of that sum is at most sqrt(2) H max|e|, as the mean
  square of the discounted number of steps is at most 2 H^2. Nor can the sum exceed
  max|e| / (1 - gamma).
"""

import math
from fractions import Fraction

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.kernels.variance import StepArrays, compute_step_variances
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import LinearSolution, Solution
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.rounding import SAFETY_FACTOR, bound_row_sum_error


class StepDistribution:
    """The joint distribution of the reward and the next state, for each state."""

    def __init__(self, process: RewardProcess) -> None:
        self._gamma, n_states = process.gamma, process.n_states
        matrix, exit_probability, self._entry_rewards = (
            process.transitions,
            process.exit_probability,
            None,
        )
        if process.has_random_rewards:
            outcomes = process.outcomes()
            order = np.argsort(outcomes.rows, kind="stable")
            totals = np.bincount(outcomes.rows, outcomes.probabilities, n_states)
            probabilities = (outcomes.probabilities / totals[outcomes.rows])[order]
            indptr = np.zeros(n_states + 1, np.int32)
            np.cumsum(np.bincount(outcomes.rows, minlength=n_states), out=indptr[1:])
            arrays = probabilities, outcomes.next_states[order].astype(np.int32), indptr
            matrix = sp.csr_array(arrays, shape=(n_states, n_states + 1))
            exit_probability, self._entry_rewards = np.zeros(n_states), outcomes.rewards[order]
        self._arrays = StepArrays(
            *as_csr_arrays(matrix), as_read_only(exit_probability), self._gamma
        )
        max_outcome_count = int((np.diff(matrix.indptr) + (exit_probability > 0)).max())
        self._row_error = bound_row_sum_error(max_outcome_count)
        self._discount_error = float(abs(Fraction(self._gamma) ** 2 - Fraction(self._gamma**2)))
        self.is_deterministic = max_outcome_count <= 1

    def compute_variances(self, means: np.ndarray) -> np.ndarray:
        """Return q. It is 1 where the mean is infinite, which makes the variance infinite too."""
        out, entry_count = np.zeros(len(means)), len(self._arrays.indices)
        if not self.is_deterministic:
            threads.parallel_for(
                threads.partition_rows(0, len(out), entry_count),
                compute_step_variances.select_implementation(entry_count + len(out)),
                self._arrays,
                self._entry_rewards,
                np.append(clear_infinities(means), 0.0),
                out,
            )
        out[np.isinf(means)] = 1.0
        return out

    def compute_moment_rewards(self, means: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Return E[R (R + 2 gamma v')], whose return at gamma^2 is the second moment."""
        finite_means, entry_rewards = clear_infinities(means), self._entry_rewards
        if entry_rewards is None:
            out = rewards * (2 * finite_means - rewards)
        else:
            indptr, indices, data, _, gamma = self._arrays
            next_values = gamma * np.append(finite_means, 0.0)[indices]
            terms = data * entry_rewards * (entry_rewards + 2 * next_values)
            out = np.bincount(np.arange(len(means)).repeat(np.diff(indptr)), terms, len(means))
        return np.where(np.isinf(means), 1.0, out)

    def bound_moment_error(
        self, means: Solution, moments: Solution, rewards: np.ndarray, horizon: float
    ) -> float:
        """Bound the error of `moments - means^2`, for `moments` from `compute_moment_rewards`."""
        reward_norm, mean_error = compute_max_norm(rewards), means.error_bound
        if self._entry_rewards is not None:
            reward_norm = compute_max_norm(self._entry_rewards)
            mean_error += 6 * self._row_error * reward_norm * horizon  # Of the mean rewards.
        max_mean, max_moment = means.scale + mean_error, moments.scale + moments.error_bound
        rhs_error = reward_norm * (
            2 * mean_error + 3 * self._row_error * (reward_norm + 2 * max_mean)
        )
        total = moments.error_bound + horizon * rhs_error + 2 * mean_error * max_mean
        total += (2 * self._discount_error * horizon + self._row_error) * (
            max_moment + max_mean * max_mean
        )
        return SAFETY_FACTOR * total if total < math.inf else math.inf

    def bound_errors(
        self, means: LinearSolution, variances: Solution, horizon: float
    ) -> tuple[float, float]:
        """Bound the effect of inexact `means`, q and gamma^2 on the variance.

        Returns the total, and the part that the rounding of the outcomes alone accounts for.
        """
        if self.is_deterministic:
            return 0.0, 0.0
        gamma, root_horizon = self._gamma, math.sqrt(horizon)
        reward_norm = 0.0 if self._entry_rewards is None else compute_max_norm(self._entry_rewards)
        rms_steps = min(
            math.sqrt(2) * means.inverse_norm, 1 / (1 - gamma) if gamma < 1 else math.inf
        )
        mean_deviation = min(
            gamma * means.error_bound * root_horizon,
            rms_steps * means.residual_bound + means.representation_error * root_horizon,
        )
        # Each outcome is rounded, and so are the mean rewards, which add up over the horizon.
        outcome_norm = (
            gamma * means.scale + reward_norm
        ) * root_horizon + 3 * reward_norm * horizon
        rounding_deviation = 3 * self._row_error * outcome_norm
        max_variance = variances.scale + variances.error_bound

        def bound_variance_change(deviation: float) -> float:
            return deviation * (2 * math.sqrt(max_variance) + deviation)

        total = (3 * self._row_error + 2 * self._discount_error * horizon) * max_variance
        total += bound_variance_change(mean_deviation + rounding_deviation)
        if not total < math.inf:  # NaN as well.
            return math.inf, 0.0
        return SAFETY_FACTOR * total, bound_variance_change(rounding_deviation)


def clear_infinities(values: np.ndarray) -> np.ndarray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, 0.0, values) if is_infinite.any() else values
