"""Sample trajectories by inverting cumulative probabilities."""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.jit import helper, kernel

# The entries of `Trajectories.cursor`.
EPISODE, STEP = range(2)


class Distributions(NamedTuple):
    """Row i is a distribution over the entries `indptr[i]:indptr[i + 1]`."""

    indptr: np.ndarray  # int32 (rows + 1,).
    cumulative: np.ndarray  # float64: the running sum within each row, which ends at 1.


class OutcomeTable(NamedTuple):
    """The outcomes of each state-action pair. The last three have an entry for each outcome."""

    distributions: Distributions
    next_states: np.ndarray  # int32; -1 if the episode ends in no known state.
    rewards: np.ndarray  # float64.
    is_terminated: np.ndarray  # bool.


class Trajectories(NamedTuple):
    """The output of a simulation, which can be resumed at `cursor`."""

    cursor: np.ndarray  # int64 (2,): the current episode, and the steps of all episodes so far.
    episode_indptr: np.ndarray  # int64 (E + 1,).
    returns: np.ndarray  # float64 (E,), initially 0.
    states: np.ndarray  # These have an entry for each step, with the types of `OutcomeTable`.
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray


@kernel
def accumulate_rows(indptr: np.ndarray, probabilities: np.ndarray) -> None:
    """Replace the float64 `probabilities` of each row by their running sum over their total."""
    for row in range(len(indptr) - 1):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += probabilities[entry]
            probabilities[entry] = total
        for entry in range(indptr[row], indptr[row + 1]):
            probabilities[entry] /= total


@helper
def sample_entry(distributions: Distributions, row: int, uniform: float) -> int:
    """The first entry of `row` whose cumulative probability exceeds `uniform`, from [0, 1)."""
    entry = np.int64(distributions.indptr[row])
    count = distributions.indptr[row + 1] - entry
    while count > 1:  # Bisection without a branch on the random number.
        half = count >> 1
        entry += half * (distributions.cumulative[np.uint64(entry + half - 1)] <= uniform)
        count -= half
    return entry  # type: ignore[return-value]


@kernel
def simulate_steps(
    policy: Distributions,
    pair_actions: np.ndarray,
    outcomes: OutcomeTable,
    starts: np.ndarray,
    max_steps: int,
    gamma: float,
    discount: float,
    uniforms: np.ndarray,
    output: Trajectories,
) -> float:
    """Append a step to `output` for each row of `uniforms`, (n, 2), until the last episode ends.

    `policy` has a row of pairs for each state, and `starts` is int32 (E,). `discount` is gamma to
    the power of the current episode's steps; its new value is returned.
    """
    episode, step = output.cursor[EPISODE], output.cursor[STEP]
    first_step, total = output.episode_indptr[episode], output.returns[episode]
    state = starts[episode] if step == first_step else output.next_states[step - 1]
    for draw in range(len(uniforms)):
        pair = sample_entry(policy, state, uniforms[draw, 0])
        outcome = sample_entry(outcomes.distributions, pair, uniforms[draw, 1])
        output.states[step], output.actions[step] = state, pair_actions[pair]
        output.rewards[step] = outcomes.rewards[outcome]
        state = output.next_states[step] = outcomes.next_states[outcome]
        output.terminated[step] = outcomes.is_terminated[outcome]
        total = output.returns[episode] = total + discount * outcomes.rewards[outcome]
        discount = discount * gamma if discount > 1e-300 else 0.0  # Subnormal numbers are slow.
        step += 1
        if outcomes.is_terminated[outcome] or step - first_step == max_steps:
            episode += 1
            first_step = output.episode_indptr[episode] = step
            if episode == len(starts):
                break
            state, total, discount = starts[episode], 0.0, 1.0
    output.cursor[EPISODE], output.cursor[STEP] = episode, step
    return discount
