"""A loaded model or a gridworld, behind the one interface that queries use."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.policy import Policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel
from sparse_bellman.worlds import GridWorld


class Lookahead(NamedTuple):
    """n states that have k actions each. All arrays but `states` have shape (k, n).

    They are in C order, in which reductions over the actions are several times faster.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # Or costs.
    next_values: np.ndarray


class ModelAdapter(ABC):
    """A model without a fixed discount, so that one instance serves every job of a batch."""

    stored_gamma: float | None = None
    stored_discount_rate: float | None = None
    has_costs = False
    is_continuous = False

    def __init__(self, source: RewardProcess | MDP | GridWorld) -> None:
        self.source, self.names, self.labels = source, source.names, source.labels
        self.world = source if isinstance(source, GridWorld) else None

    @property
    def is_grid(self) -> bool:
        return self.world is not None

    @property
    @abstractmethod
    def pair_count(self) -> int: ...

    @abstractmethod
    def get_model(self, gamma: float | None) -> RewardProcess | MDP: ...

    @abstractmethod
    def iterate_lookaheads(self, values: np.ndarray, start: int, stop: int) -> Iterator[Lookahead]:
        """Each action's reward and expected next value, in the states from `start` to `stop`."""

    @abstractmethod
    def has_identical_actions(self, states: np.ndarray) -> np.ndarray:
        """For each of `states`, whether all of its actions have the same transitions."""

    def load_policy(self, source: str | Path) -> Policy:
        from sparse_bellman.formats import load_policy

        mdp = self.get_model(None)
        assert isinstance(mdp, MDP)
        return load_policy(source, mdp)

    def build_state_mask(self, states: Iterable[str], parameter_name: str) -> np.ndarray:
        return self.source.state_mask(list(states), parameter_name)

    def get_state_name(self, state: int) -> str | int:
        return state if self.names.states is None else str(self.names.states[state])


class MatrixAdapter(ModelAdapter):
    source: RewardProcess | MDP

    def __init__(self, source: RewardProcess | MDP) -> None:
        super().__init__(source)
        self.stored_gamma = source.gamma if source.has_gamma else None
        self.has_costs, self.is_continuous = source.has_costs, source.is_continuous
        if isinstance(source, ContinuousModel):
            self.stored_discount_rate = source.discount_rate

    @property
    def pair_count(self) -> int:
        return len(self.source.pairs)

    def get_model(self, gamma: float | None) -> RewardProcess | MDP:
        return self.source.with_gamma(gamma)

    def iterate_lookaheads(self, values: np.ndarray, start: int, stop: int) -> Iterator[Lookahead]:
        pairs = self.source.pairs
        indptr = pairs.state_indptr[start : stop + 1]
        next_values = pairs.transitions[indptr[0] : indptr[-1]] @ values
        counts = np.diff(indptr)
        for count in np.flatnonzero(np.bincount(counts)):
            offsets = np.flatnonzero(counts == count)
            indices = indptr[offsets] + np.arange(count)[:, None]
            rewards = self.source.sign * pairs.rewards[indices]
            actions = pairs.actions[indices]
            yield Lookahead(start + offsets, actions, rewards, next_values[indices - indptr[0]])

    def has_identical_actions(self, states: np.ndarray) -> np.ndarray:
        return self._identical_action_mask[states]

    def load_policy(self, source: str | Path) -> Policy:
        if source == "shortest-path":
            raise ModelError("the policy 'shortest-path' is for grids; give 'optimal' or a file")
        return super().load_policy(source)

    @cached_property
    def _identical_action_mask(self) -> np.ndarray:
        # Rows that differ have different products with a random vector.
        pairs = self.source.pairs
        products = pairs.transitions @ np.random.default_rng(0).random(self.names.n_states)
        smallest = pairs.reduce_by_state(np.minimum, products)
        return smallest == pairs.reduce_by_state(np.maximum, products)


class GridAdapter(ModelAdapter):
    """Builds the state-action matrix only for queries that need it."""

    source: GridWorld

    @property
    def pair_count(self) -> int:
        return self.source.n_states * self.source.n_actions

    def get_model(self, gamma: float | None) -> MDP:
        return self._mdp.with_gamma(gamma)

    def iterate_lookaheads(self, values: np.ndarray, start: int, stop: int) -> Iterator[Lookahead]:
        arrays = self.source.compute_lookahead(values, start, stop)
        rewards, next_values = map(np.ascontiguousarray, arrays)
        actions = np.broadcast_to(np.arange(len(rewards))[:, None], rewards.shape)
        yield Lookahead(np.arange(start, stop), actions, rewards, next_values)

    def has_identical_actions(self, states: np.ndarray) -> np.ndarray:
        dynamics = self.source.dynamics
        return dynamics.is_terminal(states) | np.isin(states, dynamics.jump_sources)

    def load_policy(self, source: str | Path) -> Policy:
        """Also the shortest-path policy, and a file of arrows."""
        if source == "shortest-path":
            return self.source.shortest_path_policy()
        from sparse_bellman.formats.paths import CSV_SUFFIXES, get_format_suffix

        if get_format_suffix(Path(source)) in (".npy", ".npz", *CSV_SUFFIXES):
            return super().load_policy(source)
        return self.source.read_policy(source)

    def get_state_name(self, state: int) -> str:
        return ",".join(map(str, self.source.dynamics.get_position(state)))

    @cached_property
    def _mdp(self) -> MDP:
        return self.source.mdp()
