"""The variance of one step of a reward process with S states."""

from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, uint64
from sparse_bellman.backends.cpu.jit import STREAM_AHEAD, kernel, prefetch


class StepArrays(NamedTuple):
    """The outcomes of a step, as a CSR matrix of S rows. Column S, if used, ends the episode."""

    indptr: Array  # uint32 (S + 1,)
    indices: Array  # uint32 (nnz,)
    data: Array  # float64 (nnz,)
    exit_probability: Array  # float64 (S,)
    gamma: float


@kernel
def compute_step_variances(
    start: int, stop: int, steps: StepArrays, entry_rewards: Array | None, values: Array, out: Array
) -> None:
    """Write Var[entry reward + gamma * next value] to `out`, for the rows `start` to `stop`.

    `entry_rewards` is float64 (nnz,), `values` float64 (S + 1,) and `out` float64 (S,). The first
    pass over a row computes the mean, and the second the centered second moment.
    """
    indptr, indices, data, exit_probability, gamma = steps
    last_entry = uint64(len(indices) - 1)
    for row in range(uint64(start), uint64(stop)):
        prefetch(indices, indptr[row] + uint64(STREAM_AHEAD))
        prefetch(data, indptr[row] + uint64(STREAM_AHEAD))
        mean = variance = 0.0
        for is_centered in (False, True):
            total = exit_probability[row] * mean * mean
            for entry in range(indptr[row], indptr[row + uint64(1)]):
                prefetch(values, indices[min(uint64(entry) + uint64(64), last_entry)])
                outcome = gamma * values[indices[entry]] - mean
                if entry_rewards is not None:
                    outcome += entry_rewards[entry]
                total += data[entry] * (outcome * outcome if is_centered else outcome)
            mean, variance = total, total
        out[row] = variance
