"""The Markov decision process."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.models.arrays import validate_fraction
from sparse_bellman.models.assembly import take_pairs
from sparse_bellman.models.greedy import compute_q_values, select_greedy_pairs
from sparse_bellman.models.mdp_importers import MDPImporters
from sparse_bellman.models.objective import (
    Objective,
    apply_sign,
    read_pair_values,
)
from sparse_bellman.models.outcomes import Outcomes
from sparse_bellman.models.policy import (
    DeterministicPolicy,
    Policy,
    StochasticPolicy,
    apply_policy,
    build_sparse_table,
    read_policy,
)
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.selection import RowSelection

# A table of probabilities is sparse if it has more cells than both of these allow.
_MAX_DENSE_CELLS = 1_000_000
_MAX_DENSE_CELLS_PER_PAIR = 4


class MDP(MDPImporters):
    """States, actions, transitions, rewards and a discount factor.

    Args:
        transitions: Shape (S * A, S); row s * A + a holds action a in state s, unless a DataFrame
            has a (state, action) index. A state whose rows are all empty is terminal.
        rewards: Shape (S, A), or (S,), or one number, or None. -inf marks an action unavailable.
        costs: In place of `rewards`, with +inf for an unavailable action. Values and Q-values are
            then costs, and every optimization minimizes.
        available: An (S, A) mask; False also marks an action unavailable.
        action_names: One name for each action.

    The other arguments are those of `RewardProcess`, with one row per state and action.
    """

    def validate_policy(self, policy: Policy) -> np.ndarray | sp.csr_array:
        """Convert `policy`, as for `under`, to action indices (S,) or probabilities (S, A).

        Probabilities are dense or sparse, as those of `epsilon_greedy` are.
        """
        valid = self._read_policy(policy)
        if isinstance(valid, DeterministicPolicy):
            return self.get_actions(valid.chosen_pairs)
        return self._build_policy_table(valid.probabilities)

    def get_actions(self, pair_indices: np.ndarray) -> np.ndarray:
        """The action, as int64, of each of these indices into `pairs`."""
        return self._pairs.actions[pair_indices].astype(np.int64)

    def compute_pair_probabilities(self, policy: Policy) -> np.ndarray:
        """The probability with which `policy`, as for `under`, takes each of `pairs`."""
        return self._read_policy(policy).probabilities

    def under(self, policy: Policy) -> RewardProcess:
        """Apply a policy, and return its reward process.

        Args:
            policy: An action per state (index or name), dense or sparse (S, A) probabilities, or
                "uniform".
        """
        valid = self._read_policy(policy)
        process = RewardProcess.__new__(RewardProcess)
        process.names = replace(self.names, n_actions=None, actions=None)
        process._pairs = apply_policy(valid, self._pairs, process.names)
        process.labels, process.has_costs = dict(self.labels), self.has_costs
        process._gamma, process._ignored_deficit = self._gamma, self._ignored_deficit
        is_random = self.has_random_rewards or isinstance(valid, StochasticPolicy)
        list_outcomes = partial(self._list_policy_outcomes, valid)
        process._outcomes = list_outcomes if is_random and self.has_rewards else None
        return process

    def epsilon_greedy(self, policy: Policy, epsilon: float) -> np.ndarray | sp.csr_array:
        """(S, A) probabilities: `policy`, but any available action with probability `epsilon`.

        The result is a sparse array if S * A is over a million and over four times the pairs.
        """
        probabilities = self.compute_pair_probabilities(policy)
        epsilon = validate_fraction(epsilon, "epsilon")
        exploration = self._pairs.repeat_by_state(epsilon / np.diff(self._pairs.state_indptr))
        return self._build_policy_table((1 - epsilon) * probabilities + exploration)

    def q_values(self, values: ArrayLike) -> np.ndarray:
        """Q = r + gamma P v for `values` of shape (S,).

        The result has shape (S, A), with -inf, or for costs +inf, where an action is unavailable.
        """
        return self.build_table(self.compute_pair_q_values(values), -self.sign * np.inf)

    def compute_pair_q_values(self, values: ArrayLike) -> np.ndarray:
        """Like `q_values`, with one entry for each of `pairs`."""
        return apply_sign(compute_q_values(self, self._read_values(values)), self.has_costs)

    def greedy_policy(self, values: ArrayLike, *, error_bound: float = 0.0) -> np.ndarray:
        """The index of the available action with the largest Q-value, or for costs the smallest.

        Ties go to the first action. At gamma 1 they go to actions that terminate, wherever a
        greedy policy can, and Q-values within the default rtol of each other count as tied.

        Args:
            values: The value of each state.
            error_bound: The error bound of `values`, if they are less accurate than that.
        """
        pairs = select_greedy_pairs(self, self._read_values(values), error_bound)
        return self.get_actions(pairs)

    def to_gymnasium(self, *, start: Any) -> Any:
        """A `gymnasium.Env` whose observations and actions are indices. Costs are negated.

        `info["action_mask"]` marks the available actions. An unavailable one is replaced by the
        first available one, and `info["action"]` is the action taken.

        Args:
            start: Probabilities of the first state, "uniform", or a set of equally probable states.
        """
        import_extra("gymnasium", "gymnasium")
        from sparse_bellman.simulation.environment import MDPEnvironment

        return MDPEnvironment(self, start)

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.n_actions} actions"
        size += f", {self._pairs.transitions.nnz:,} transitions"
        return f"<MDP: {size}{', costs' * self.has_costs}, gamma {self._gamma}>"

    def _replace_objective(self, objective: Objective) -> Self:
        objective = read_pair_values(objective, self._pairs, self.names, copy=True)
        pairs = replace(
            self._pairs, stored_rewards=apply_sign(objective.values, objective.has_costs)
        )
        if (mask := objective.find_available(pairs.select_names(self.names))) is not None:
            selection = RowSelection(pairs, len(pairs)).remove_pairs(mask, self.names, objective)
            pairs = take_pairs(pairs, selection)
        mdp = self.with_pairs(pairs)
        mdp.has_costs = objective.has_costs
        return mdp

    def _read_policy(self, policy: Policy) -> DeterministicPolicy | StochasticPolicy:
        return read_policy(policy, self._pairs, self.names, self.find_choiceless_states)

    def _read_values(self, given: ArrayLike) -> np.ndarray:
        """Values in the sign of `pairs.rewards`."""
        values = self.validate_state_values(given, "values", copy=False, allow_infinite=True)
        if values.ndim != 1:
            raise ModelError(f"values has shape {values.shape}; give shape ({self.n_states},)")
        return apply_sign(values, self.has_costs)

    def _build_policy_table(self, probabilities: np.ndarray) -> np.ndarray | sp.csr_array:
        if self.names.n_rows <= max(_MAX_DENSE_CELLS, _MAX_DENSE_CELLS_PER_PAIR * len(self._pairs)):
            return self.build_table(probabilities, 0.0)
        return build_sparse_table(probabilities, self._pairs.actions, self._pairs, self.n_actions)

    def _list_policy_outcomes(self, policy: DeterministicPolicy | StochasticPolicy) -> Outcomes:
        return self.list_pair_outcomes().mix_rows(policy.probabilities, self._pairs.states)

    def find_choiceless_states(self) -> np.ndarray:
        """A mask of the terminal states whose actions have one reward, and enter no state."""
        pairs, is_choiceless = self._pairs, self.terminal
        if self.has_rewards:
            least, largest = (pairs.reduce_by_state(f, pairs.rewards) for f in (np.fmin, np.fmax))
            is_choiceless &= least == largest
        if pairs.terminating_transitions is not None:
            has_no_entry = np.diff(pairs.terminating_transitions.indptr[pairs.state_indptr]) == 0
            is_choiceless &= has_no_entry | (np.diff(pairs.state_indptr) == 1)
        return is_choiceless
