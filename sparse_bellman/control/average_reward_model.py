"""An MDP in discrete or continuous time, in the one form that the average reward needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import select_rows
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.evaluation.unichain import select_closed_rows
from sparse_bellman.linalg.system import MMatrix
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.rates import ContinuousMDP


@dataclass(frozen=True, eq=False)
class AverageRewardModel:
    """An MDP without exits, to be maximized.

    Attributes:
        jumps: Its graph and its reach probabilities, at gamma 1, with the rewards per unit of time.
        rates: The rates of each row of `jumps`, or None in discrete time.
    """

    jumps: StateActionModel
    rates: sp.csr_array | None = None

    @classmethod
    def from_mdp(cls, mdp: MDP, minimize: bool) -> Self:
        """With `minimize`, the rewards or costs are negated. Exits lead to an added last state."""
        sign = 1.0 if minimize == mdp.has_costs else -1.0
        if isinstance(mdp, ContinuousMDP):
            pairs = mdp.jump_model.pairs
            jumps = StateActionModel.from_pairs(pairs, sign * mdp.reward_rates, 1.0)
            return cls(jumps, mdp.rates)
        pairs = mdp.pairs
        if not pairs.exit_probability.any():
            return cls(StateActionModel.from_pairs(pairs, sign * pairs.rewards, 1.0))
        exits, self_loop = sp.csr_array(pairs.exit_probability[:, None]), sp.eye_array(1)
        jumps = StateActionModel(
            sp.block_array([[pairs.transitions, exits], [None, self_loop]], format="csr"),
            np.zeros(len(pairs) + 1),
            np.append(sign * pairs.rewards, 0.0),
            1.0,
            np.append(pairs.state_indptr, np.int32(len(pairs) + 1)),
        )
        return cls(jumps)

    @property
    def rewards(self) -> np.ndarray:
        return self.jumps.rewards

    @property
    def weights(self) -> sp.csr_array:
        return self.jumps.matrix if self.rates is None else self.rates

    def build_policy_matrix(self, policy: np.ndarray) -> MMatrix:
        """Return I - P or -Q for the rows of `policy`."""
        weights = select_rows(self.weights, policy)
        return MMatrix(weights, np.zeros(len(policy)), is_stochastic=self.rates is None)

    def select_submodel(self, rows: np.ndarray, states: np.ndarray) -> AverageRewardModel:
        """Keep `states`, and `rows`, which are theirs in the same order and enter no other."""
        first_rows = np.flatnonzero(np.diff(self.jumps.row_states[rows], prepend=-1))
        jumps = StateActionModel(
            select_closed_rows(self.jumps.matrix, rows, states),
            np.zeros(len(rows)),
            self.rewards[rows],
            1.0,
            np.append(first_rows, len(rows)).astype(np.int32),
        )
        rates = None if self.rates is None else select_closed_rows(self.rates, rows, states)
        return AverageRewardModel(jumps, rates)
