"""The coefficients w_k of a sum of matrix powers: for a number of steps, or Poisson."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparse_bellman.rounding import EPSILON

# By Bernstein's inequality, a Poisson variable is further than 15 sqrt(mean) + 70 from its mean
# with a probability below 2 exp(-100).
_OUTSIDE_PROBABILITY = 1e-43


@dataclass(frozen=True)
class PowerWeights:
    """w_k is `leading` for k < start, then window[k - start], then 0.

    Attributes:
        mode: The most probable number of steps.
        relative_error: Of each weight, and of the sums that the methods return.
        omitted_weight: A bound on the sum of all other errors.
    """

    leading: float
    start: int
    window: np.ndarray
    mode: int
    relative_error: float = 8 * EPSILON
    omitted_weight: float = 0.0

    @classmethod
    def from_steps(cls, steps: int, is_cumulative: bool) -> Self:
        """Select the power `steps`, or sum all lower ones."""
        return cls(float(is_cumulative), steps, np.array([float(not is_cumulative)]), steps)

    @classmethod
    def from_poisson(cls, rate: float, time: float, is_cumulative: bool) -> Self:
        """P(N = k) for the count N of a Poisson process at `time`, or the time spent at count k.

        The recurrence starts from 1 at the mode, so that nothing overflows (Fox and Glynn 1988).
        """
        mean = rate * time
        mode, radius = int(mean), int(15 * math.sqrt(mean)) + 72
        start = max(mode - radius, 0)
        below = np.cumprod(np.arange(mode, start, -1) / mean)[::-1]
        above = np.cumprod(mean / np.arange(mode + 1, mode + radius + 1))
        window = np.concatenate([below, [1.0], above])
        window /= window.sum()
        error = 4 * EPSILON * len(window)
        if not is_cumulative:
            return cls(0.0, start, window, mode, error, _OUTSIDE_PROBABILITY)
        tails = np.cumsum(window[:0:-1])[::-1]
        omitted_weight = _OUTSIDE_PROBABILITY * (mode + 2 * radius) / rate
        return cls(1 / rate, start, tails / rate, mode, error, omitted_weight)

    @property
    def stop(self) -> int:
        return self.start + len(self.window)

    def get_weight(self, power: int) -> float:
        return self.leading if power < self.start else float(self.window[power - self.start])

    def sum_geometric_tail(self, power: int, ratio: float) -> float:
        """The sum over j >= 0 of w_(power + j) ratio^j, for a ratio from 0 to 1."""
        count, offsets, window = self._split_tail(power)
        leading_sum = count if ratio == 1 else min(count, 1.0)
        if 0 < ratio < 1:
            leading_sum = -math.expm1(count * math.log(ratio)) / (1 - ratio)
        return self.leading * leading_sum + float((window * ratio**offsets).sum())

    def sum_tail_moment(self, power: int) -> float:
        """The sum over j >= 0 of w_(power + j) j."""
        count, offsets, window = self._split_tail(power)
        return self.leading * count * (count - 1) / 2 + float((window * offsets).sum())

    def _split_tail(self, power: int) -> tuple[float, np.ndarray, np.ndarray]:
        """From `power` on: the count of leading weights, then the other weights' j and values."""
        count, window = float(max(self.start - power, 0)), self.window[max(power - self.start, 0) :]
        return count, count + np.arange(len(window)), window
