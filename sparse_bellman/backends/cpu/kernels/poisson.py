"""The residual r - g + Q h of the Poisson equation, for S states and R state-action pairs."""

from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays
from sparse_bellman.backends.cpu.jit import kernel, prefetch
from sparse_bellman.backends.cpu.kernels.residuals import DoubleVector, multiply_exactly, two_sum
from sparse_bellman.rounding import EPSILON, SMALLEST_NORMAL

_GATHER_AHEAD = 24


class PoissonArrays(NamedTuple):
    """State s has the rows `state_indptr[s]` to `state_indptr[s + 1]` of `weights`."""

    state_indptr: Array  # int32 (S + 1,)
    weights: CsrArrays  # (R, S): rates, or probabilities
    rewards: Array  # float64 (R,)
    is_stochastic: bool  # Whether each row stands for its normalization to a sum of exactly 1.


class BoundedResidual(NamedTuple):
    values: Array  # float64 (R,)
    rounding_errors: Array  # float64 (R,)


@kernel
def compute_poisson_residual(
    start: int,
    stop: int,
    model: PoissonArrays,
    gains: Array,
    bias: DoubleVector,
    out: BoundedResidual,
) -> None:
    """Write r - g(s) + sum_t w(t) (h(t) - h(s)) for the rows of the states `start` to `stop`.

    `gains` and `bias` are float64 (S,), and `bias.low` is at most an ulp of `bias.high`. The sums
    follow Dot2 of Ogita, Rump and Oishi (2005), whose error is of second order.
    """
    indptr, indices, data = model.weights
    (high, low), last = bias, len(indices) - 1
    for state in range(start, stop):
        for row in range(model.state_indptr[state], model.state_indptr[state + 1]):
            total = error = magnitude = excess_error = 0.0
            excess = -1.0
            for entry in range(indptr[row], indptr[row + 1]):
                upcoming = indices[min(entry + _GATHER_AHEAD, last)]
                prefetch(high, upcoming)
                prefetch(low, upcoming)
                weight, successor = data[entry], indices[entry]
                difference, difference_error = two_sum(high[successor], -high[state])
                difference_error += low[successor] - low[state]
                product, product_error = multiply_exactly(weight, difference)
                total, sum_error = two_sum(total, product)
                error += product_error + sum_error + weight * difference_error
                magnitude += weight * (abs(high[successor]) + abs(high[state]))
                excess, sum_error = two_sum(excess, weight)
                excess_error += sum_error
            if model.is_stochastic:
                error -= total * (excess + excess_error)
            reward, reward_error = two_sum(model.rewards[row], -gains[state])
            total, sum_error = two_sum(total, reward)
            out.values[row] = residual = total + (error + sum_error + reward_error)
            magnitude += abs(reward)
            row_error = (indptr[row + 1] - indptr[row] + 4.0) * EPSILON
            underflow_error = SMALLEST_NORMAL if magnitude > 0 else 0.0
            out.rounding_errors[row] = (
                2 * EPSILON * abs(residual) + 8 * row_error**2 * magnitude + underflow_error
            )
