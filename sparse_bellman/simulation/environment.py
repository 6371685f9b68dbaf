"""An MDP as a Gymnasium environment. Importing this module needs Gymnasium."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from sparse_bellman.backends.cpu.kernels.sampling import sample_entry
from sparse_bellman.errors import ModelError
from sparse_bellman.models.mdp import MDP
from sparse_bellman.simulation.tables import build_distributions, build_outcome_table


class MDPEnvironment(gymnasium.Env):
    """Observations are state indices, and actions are action indices. See `MDP.to_gymnasium`."""

    def __init__(self, mdp: MDP, start: Any) -> None:
        self._outcomes, self._pairs = build_outcome_table(mdp), mdp.pairs
        self._sign, self._action_count = mdp.sign, mdp.n_actions
        probabilities = mdp.build_start_distribution(start)
        self._starts = np.flatnonzero(probabilities)
        indptr = np.array([0, len(self._starts)])
        self._start_distribution = build_distributions(indptr, probabilities[self._starts])
        self._state: int | None = None
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)
        self.spec = EnvSpec("SparseBellmanMDP-v0", partial(MDPEnvironment, mdp, start))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        entry = sample_entry(self._start_distribution, 0, self.np_random.random())
        self._state = int(self._starts[entry])
        return self._state, {"action_mask": self._build_action_mask(self._state)}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("no episode has started; call reset()")
        if not self.action_space.contains(action):
            raise ModelError(
                f"the action is {action!r}; use an integer from 0 to {self._action_count - 1}"
            )
        start, stop = self._pairs.state_indptr[self._state : self._state + 2].tolist()
        pair = start + int(self._pairs.actions[start:stop].searchsorted(action))
        if pair == stop or self._pairs.actions[pair] != action:
            pair = start  # Another available action leaves the optimal values as they are.
        outcomes = self._outcomes
        outcome = sample_entry(outcomes.distributions, pair, self.np_random.random())
        if (next_state := int(outcomes.next_states[outcome])) >= 0:
            self._state = next_state
        info = {
            "action_mask": self._build_action_mask(self._state),
            "action": int(self._pairs.actions[pair]),
        }
        reward = self._sign * float(outcomes.rewards[outcome])
        return self._state, reward, bool(outcomes.is_terminated[outcome]), False, info

    def _build_action_mask(self, state: int) -> np.ndarray:
        indptr, mask = self._pairs.state_indptr, np.zeros(self._action_count, np.int8)
        mask[self._pairs.actions[indptr[state] : indptr[state + 1]]] = 1
        return mask
