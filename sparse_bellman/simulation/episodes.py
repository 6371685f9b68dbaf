"""Simulate episodes, and return their steps as arrays."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu.kernels.sampling import (
    EPISODE,
    STEP,
    Distributions,
    Trajectories,
    simulate_steps,
)
from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.policy import Policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import require_discrete_time
from sparse_bellman.simulation.tables import build_distributions, build_outcome_table

_STEP_DTYPES = np.int32, np.int32, np.float64, np.int32, np.bool_
_BYTES_PER_STEP = 32  # The arrays, and their spare capacity.
_BYTES_PER_EPISODE = 32
_STEPS_PER_BATCH = 2**16


@dataclass(frozen=True, repr=False, eq=False)
class Episodes:
    """The N steps of E episodes, one episode after another.

    Attributes:
        states: (N,) the state in which each step starts.
        actions: (N,) the action taken; 0 in a reward process.
        rewards: (N,) the reward of the step, or its cost in a model with costs.
        next_states: (N,) the state entered; -1 if the episode ends in no known state.
        terminated: (N,) whether the step ends the episode, other than by `max_steps`.
        episode_indptr: (E + 1,); episode i has the steps `episode_indptr[i]:episode_indptr[i + 1]`.
        returns: (E,) the discounted sum of each episode's rewards; None for a model without gamma.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    episode_indptr: np.ndarray
    returns: np.ndarray | None

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps of each episode."""
        return np.diff(self.episode_indptr)

    @property
    def truncated(self) -> np.ndarray:
        """Whether `max_steps` cut each episode short, so that its return lacks the rest."""
        return ~self.terminated[self.episode_indptr[1:] - 1]

    def __repr__(self) -> str:
        size = f"{len(self.lengths):,} episodes, {len(self.states):,} steps"
        return f"<Episodes: {size}, {np.count_nonzero(self.truncated):,} truncated>"


def simulate_episodes(
    model: RewardProcess | MDP,
    policy: Policy | None = None,
    *,
    start: Any,
    episode_count: int,
    max_steps: int,
    seed: int | np.random.Generator | None,
) -> Episodes:
    """Simulate independent episodes. Random rewards are sampled together with the next state.

    Args:
        model: A reward process, or an MDP.
        policy: For an MDP: an action for each state, probabilities of shape (S, A), or "uniform".
        start: Probabilities of the first state, "uniform", or a set of equally probable states.
        episode_count: The number of episodes.
        max_steps: The number of steps after which an episode is truncated.
        seed: What `numpy.random.default_rng` takes. The same integer gives the same episodes.
    """
    for name, count in ("episode_count", episode_count), ("max_steps", max_steps):
        if not isinstance(count, Integral) or not 1 <= int(count) < 2**63:
            raise ModelError(f"{name}={count!r} is invalid; use an integer from 1")
    policy_table, outcomes = _build_policy_table(model, policy), build_outcome_table(model)
    max_total = int(episode_count) * int(max_steps)
    _require_step_memory(
        episode_count if outcomes.is_terminated.any() else max_total, episode_count
    )
    rng = _create_generator(seed)
    starts = rng.choice(model.n_states, episode_count, p=model.build_start_distribution(start))
    output = Trajectories(
        np.zeros(2, np.int64),
        np.zeros(episode_count + 1, np.int64),
        np.zeros(episode_count),
        *(np.empty(0, dtype) for dtype in _STEP_DTYPES),
    )
    tables = policy_table, model.pairs.actions.astype(np.int32), outcomes, starts.astype(np.int32)
    gamma, discount = model.gamma if model.has_gamma else 1.0, 1.0
    simulate = simulate_steps.select_implementation(max_total)
    while output.cursor[EPISODE] < episode_count:
        uniforms = rng.random((min(_STEPS_PER_BATCH, max_total - int(output.cursor[STEP])), 2))
        if (required := int(output.cursor[STEP]) + len(uniforms)) > len(output.states):
            _require_step_memory(required, episode_count)
            _resize_steps(output, min(required * 5 // 4, max_total))
        discount = simulate(*tables, int(max_steps), gamma, discount, uniforms, output)
    _resize_steps(output, output.cursor[STEP])
    return Episodes(*output[3:], output.episode_indptr, output.returns if model.has_gamma else None)


def _build_policy_table(model: Any, policy: Policy | None) -> Distributions:
    if not isinstance(model, MDP | RewardProcess):
        raise ModelError(f"the model is a {type(model).__name__}; give a RewardProcess or an MDP")
    require_discrete_time(model, "a simulation")
    if isinstance(model, RewardProcess):
        if policy is not None:
            raise ModelError("a reward process has no actions; omit policy=")
        return build_distributions(model.pairs.state_indptr, np.ones(model.n_states))
    if policy is None:
        raise ModelError("an MDP needs policy=; give actions, probabilities or 'uniform'")
    probabilities = np.array(model.compute_pair_probabilities(policy), np.float64)
    return build_distributions(model.pairs.state_indptr, probabilities)


def _create_generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise ModelError(f"seed={seed!r} is invalid; use an integer from 0") from None


def _require_step_memory(step_count: int, episode_count: int) -> None:
    require_memory(
        _BYTES_PER_STEP * int(step_count) + _BYTES_PER_EPISODE * int(episode_count),
        f"a simulation of at least {step_count:,} steps",
        "decrease episode_count= or max_steps=",
    )


def _resize_steps(output: Trajectories, step_count: int) -> None:
    for array in output[3:]:
        array.resize(step_count, refcheck=False)
