"""An MDP in state-action-pair form, always as a maximization problem."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import jit, threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays, as_read_only
from sparse_bellman.backends.cpu.csr import clear_rows, gather_values, select_rows, split_rows
from sparse_bellman.backends.cpu.kernels import bellman
from sparse_bellman.graph.state_action import StateActionGraph
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.models.base import Model
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.rounding import SMALLEST_NORMAL, bound_row_sum_error

# An interpreted kernel is compiled after about the time that Numba takes to load.
_MAX_INTERPRETED_CALLS = 50
# From this many entries for each state, a backup costs about as much as the evaluation of a policy.
_MIN_COSTLY_ENTRIES, _MIN_COSTLY_ACTIONS = 48, 4


class BellmanResidual(NamedTuple):
    """The one-sided residuals of values v and a policy, T being the Bellman optimality operator."""

    max_increase: float  # max(T v - v)
    max_decrease: float  # max(v - T_policy v)
    scale: float  # max|v|

    @classmethod
    def from_maxima(cls, maxima: list[tuple[float, float, float]]) -> BellmanResidual:
        """Combine a kernel's results for several ranges of states."""
        return cls(*map(float, map(max, zip(*maxima, strict=True))))

    @property
    def upper(self) -> float:
        return max(self.max_increase, 0.0)

    @property
    def lower(self) -> float:
        return max(self.max_decrease, 0.0)

    @property
    def span(self) -> float:
        return self.upper + self.lower

    @property
    def norm(self) -> float:
        return max(self.upper, self.lower)


@dataclass(frozen=True, eq=False)
class StateActionModel:
    """State s has the rows `state_indptr[s]` to `state_indptr[s + 1]`, one for each action.

    A policy is an int32 row index for each state. A reward of -inf marks a row unavailable.
    """

    matrix: sp.csr_array
    exit_probability: np.ndarray
    rewards: np.ndarray
    gamma: float
    state_indptr: np.ndarray
    has_duplicates: bool = False  # Entries for one successor stay apart: their sum would round.

    @classmethod
    def from_pairs(cls, pairs: Pairs, rewards: np.ndarray, gamma: float) -> StateActionModel:
        """Row l is pair l, so the actions of a policy are `pairs.actions[policy]`."""
        return cls(pairs.transitions, pairs.exit_probability, rewards, gamma, pairs.state_indptr)

    @classmethod
    def from_objective(cls, model: Model, minimize: bool) -> StateActionModel:
        """Convert `model.pairs`. With `minimize`, the model's rewards, or costs, are negated."""
        rewards = model.pairs.rewards if minimize == model.has_costs else -model.pairs.rewards
        return cls.from_pairs(model.pairs, rewards, model.gamma)

    @property
    def n_states(self) -> int:
        return len(self.state_indptr) - 1

    @property
    def size(self) -> int:
        return self.matrix.nnz + len(self.rewards)

    @cached_property
    def graph(self) -> StateActionGraph:
        return StateActionGraph(self.matrix, self.state_indptr)

    @property
    def row_states(self) -> np.ndarray:
        return self.graph.row_states

    @cached_property
    def available(self) -> np.ndarray:
        return self.rewards > -np.inf

    @cached_property
    def row_lengths(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    @cached_property
    def max_row_length(self) -> int:
        return int(self.row_lengths.max())

    @cached_property
    def max_reward(self) -> float:
        return float(self.rewards.max())

    @cached_property
    def reward_norm(self) -> float:
        min_reward = float(self.rewards.min())
        if min_reward == -np.inf:
            min_reward = float(self.rewards.min(where=self.available, initial=0.0))
        return max(self.max_reward, -min_reward)

    @cached_property
    def has_exits(self) -> bool:
        return bool(self.exit_probability.max() > 0)

    @property
    def has_costly_backups(self) -> bool:
        has_many_actions = len(self.rewards) >= _MIN_COSTLY_ACTIONS * self.n_states
        return has_many_actions and self.size >= _MIN_COSTLY_ENTRIES * self.n_states

    @cached_property
    def arrays(self) -> bellman.StateActionArrays:
        return bellman.StateActionArrays(
            as_read_only(self.state_indptr),
            *as_csr_arrays(self.matrix),
            as_read_only(self.rewards),
            self.gamma,
        )

    def with_terminal_rows(
        self, rows: np.ndarray, rewards: np.ndarray | float = 0.0
    ) -> StateActionModel:
        """Return the model in which the rows of a mask end the episode, with these `rewards`."""
        return replace(
            self,
            matrix=clear_rows(self.matrix, rows),
            exit_probability=np.where(rows, 1.0, self.exit_probability),
            rewards=np.where(rows & self.available, rewards, self.rewards),
        )

    def with_terminal_states(self, states: np.ndarray) -> StateActionModel:
        """Return the model in which the states of a mask are terminal, without a reward."""
        return self.with_terminal_rows(np.repeat(states, np.diff(self.state_indptr)))

    def bound_rounding_error(self, scale: float) -> float:
        """Bound the rounding error of Q - v for max|v| <= `scale`.

        A negative reward counts only up to 4 * scale: beyond that, its row is far from greedy.
        """
        magnitude = max(self.max_reward, min(self.reward_norm, 4 * scale)) + 2 * scale
        return (
            1.5
            * bound_row_sum_error(self.max_row_length)
            * (magnitude and magnitude + SMALLEST_NORMAL)
        )

    def apply_bellman_operator(
        self,
        values: np.ndarray,
        policy: np.ndarray,
        margin: float = 0.0,
        relative_margin: float = 0.0,
        direction: int = 0,
    ) -> tuple[np.ndarray, BellmanResidual]:
        """Return T `values` and their residual, and improve `policy`. See `BackupOptions`."""
        out = values.copy() if direction else np.empty(self.n_states)
        options = bellman.BackupOptions(float(margin), float(relative_margin), direction)
        maxima = self.run_kernel(
            bellman.apply_bellman_backup, self.arrays, options, values, out, policy
        )
        return out, BellmanResidual.from_maxima(maxima)

    def measure_span(self, residual: BellmanResidual) -> float:
        """Return the span of `residual`, less the constant that `extrapolate_values` removes."""
        if self.has_exits or self.gamma == 1:
            return residual.span
        return residual.max_increase + residual.max_decrease

    def extrapolate_values(self, backup: np.ndarray, residual: BellmanResidual) -> np.ndarray:
        """Return the midpoint of MacQueen's bounds, from a Jacobi `backup` and its `residual`."""
        if self.has_exits or self.gamma == 1:
            return backup
        mean_change = (residual.max_increase - residual.max_decrease) / 2
        return backup + mean_change * self.gamma / (1 - self.gamma)

    def select_best_rows(self, scores: np.ndarray) -> np.ndarray:
        """Return the policy that takes each state's first row with the largest of the `scores`."""
        policy, scores = (
            np.empty(self.n_states, np.int32),
            as_read_only(scores.astype(float, copy=False)),
        )
        self.run_kernel(bellman.select_best_rows, self.arrays.state_indptr, scores, policy)
        return policy

    def select_implementation(self, kernel: jit.Kernel) -> Callable[..., Any]:
        """Return `kernel`, interpreted if the model is small and has had few calls."""
        factor = max(next(self._call_counter) / _MAX_INTERPRETED_CALLS, 1)
        return kernel.select_implementation(int(factor * self.size))

    def run_kernel(self, kernel: jit.Kernel, *arguments: Any) -> list[Any]:
        """Call `kernel(start, stop, *arguments)` for ranges of states of about equal work."""
        function = self.select_implementation(kernel)
        return threads.parallel_for(self._state_ranges, function, *arguments)

    def get_policy_rewards(self, policy: np.ndarray) -> np.ndarray:
        return gather_values(self.rewards, policy)

    def select_policy_transitions(self, policy: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
        """Return the transition matrix and the exit probabilities of the policy's chain."""
        matrix = select_rows(self.matrix, policy)
        if self.has_duplicates:
            matrix.sum_duplicates()
        if not self.has_exits:
            return matrix, self.exit_probability[: self.n_states]
        return matrix, gather_values(self.exit_probability, policy)

    def build_system(self, policy: np.ndarray) -> LinearSystem:
        """Return the linear system of the policy's Bellman equation."""
        matrix, exit_probability = self.select_policy_transitions(policy)
        return LinearSystem(MMatrix.from_substochastic(matrix, exit_probability, self.gamma))

    @cached_property
    def _state_ranges(self) -> list[threads.RowRange]:
        range_count = len(threads.partition_rows(0, self.n_states, self.size))
        if range_count == 1:
            return [(0, self.n_states)]
        entry_indptr = self.matrix.indptr[self.state_indptr]
        return split_rows(entry_indptr, 0, self.n_states, range_count)

    @cached_property
    def _call_counter(self) -> Iterator[int]:
        return count()
