"""An MDP's attributes in the (S, A) layout, which are built from its pairs on demand."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.models.base import Model
from sparse_bellman.models.objective import apply_sign

_ADVICE = "use the model's `pairs`, which holds only the available state-action pairs"


class MDPTables(Model):
    """The (S, A) attributes. They are views of `pairs` if every state has every action."""

    @property
    def n_actions(self) -> int:
        return self.names.n_actions or 1

    @property
    def action_names(self) -> np.ndarray | None:
        return self.names.actions

    @cached_property
    def available(self) -> np.ndarray:
        """The (S, A) mask of the available actions."""
        return self.build_table(np.ones(len(self._pairs), bool), False)

    @cached_property
    def transitions(self) -> sp.csr_array:
        """Shape (S * A, S), with action a of state s in row s * A + a; empty where unavailable."""
        matrix, n_rows = self._pairs.transitions, self.names.n_rows
        if matrix.shape[0] == n_rows:
            return matrix
        if n_rows > MAX_INDEX:
            raise ModelError(
                f"`transitions` would have S * A = {n_rows:,} rows, and the limit is "
                f"{MAX_INDEX:,}; {_ADVICE}"
            )
        indptr = np.zeros(n_rows + 1, np.int32)
        np.cumsum(self.build_table(np.diff(matrix.indptr), 0), out=indptr[1:])
        return sp.csr_array((matrix.data, matrix.indices, indptr), shape=(n_rows, self.n_states))

    @cached_property
    def exit_probability(self) -> np.ndarray:
        """The probability of ending the episode for each row s * A + a; 1 where unavailable."""
        return self.build_table(self._pairs.exit_probability, 1.0).ravel()

    def build_table(self, pair_values: np.ndarray, fill_value: Any) -> np.ndarray:
        """Arrange a value for each of `pairs` as (S, A), with `fill_value` where unavailable.

        The result is a view if every state has every action. One that cannot fit is refused.
        """
        shape = self.n_states, self.n_actions
        if len(self._pairs) == self.names.n_rows:
            return pair_values.reshape(shape)
        dtype = np.result_type(pair_values, fill_value)
        description = f"working with a table of {shape[0]:,} states and {shape[1]:,} actions"
        require_memory(2 * self.names.n_rows * dtype.itemsize, description, _ADVICE)
        table = np.full(shape, fill_value, dtype)
        table[self._pairs.states, self._pairs.actions] = pair_values
        return table

    def _arrange_rewards(self, stored_rewards: np.ndarray) -> np.ndarray:
        return self.build_table(apply_sign(stored_rewards, self.has_costs), -self.sign * np.inf)
