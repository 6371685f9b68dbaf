"""Quotients of a model: each class of states becomes one state, with the rows of all members."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.graph.state_action import EndComponents


class Quotient(NamedTuple):
    model: StateActionModel
    state_indices: np.ndarray  # The class of each original state, or -1 if it was removed.
    source_rows: np.ndarray  # The original index of each row, or -1 for an added terminal row.

    def project_policy(self, policy: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return, for each class, the row of `policy` in the member with the fewest `steps`.

        If those are its expected steps until it terminates, the result needs no more. Another
        member's row may return to its class exponentially often.
        """
        scores = np.full(max(self.source_rows.max(), policy.max()) + 1, -np.inf)
        scores[policy] = -steps
        return self.model.select_best_rows(scores[self.source_rows])


def build_quotient(
    model: StateActionModel,
    labels: np.ndarray,
    rows: np.ndarray,
    stopping_states: np.ndarray | None = None,
) -> Quotient:
    """Merge the states with equal `labels`, which are below `n_states`, keeping the mask `rows`.

    The classes of `stopping_states`, a mask, get a terminal row without a reward. A class without
    any row is removed, and no kept row may enter it.
    """
    source_rows = np.flatnonzero(rows)
    row_states = model.row_states[source_rows]
    # A class takes the index of one of its members, which preserves the locality of the ordering.
    members = np.empty(model.n_states, np.int32)
    members[labels] = np.arange(model.n_states)
    representatives = members[labels]
    row_states = representatives[row_states]
    if stopping_states is not None:
        stopping_classes = np.unique(representatives[stopping_states])
        row_states = np.concatenate([row_states, stopping_classes])
        source_rows = np.concatenate([source_rows, np.full(len(stopping_classes), -1)])
    row_counts = np.bincount(row_states, minlength=model.n_states)
    is_kept = row_counts > 0
    state_indices = np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, -1)[representatives]
    source_rows = source_rows[np.argsort(row_states, kind="stable")]

    # Row -1 is the terminal row that is appended here.
    matrix = model.matrix
    indices = state_indices.clip(0)[matrix.indices]
    arrays = matrix.data, indices, np.append(matrix.indptr, matrix.indptr[-1])
    quotient_model = StateActionModel(
        sp.csr_array(arrays, shape=(matrix.shape[0] + 1, is_kept.sum()))[source_rows],
        np.append(model.exit_probability, 1.0)[source_rows],
        np.append(model.rewards, 0.0)[source_rows],
        model.gamma,
        np.append(0, np.cumsum(row_counts[is_kept])).astype(np.int32),
        has_duplicates=True,
    )
    return Quotient(quotient_model, state_indices, source_rows)


def find_zero_reward_components(model: StateActionModel, allowed: np.ndarray) -> EndComponents:
    """Return the maximal end components of the `allowed` rows that have no reward."""
    return model.graph.find_end_components(
        allowed & (model.rewards == 0) & (model.exit_probability == 0)
    )


class EndComponentQuotient:
    """The `allowed` rows of a model, with each of the zero-reward `components` as one state.

    At gamma 1 the optimality equation has a unique solution only without such components (de
    Alfaro, Formal Verification of Probabilistic Systems). With `allows_nontermination`, staying
    in one for ever is an action that is worth 0.
    """

    def __init__(
        self,
        model: StateActionModel,
        allowed: np.ndarray,
        components: EndComponents,
        allows_nontermination: bool = False,
    ) -> None:
        self.model = self._original = model
        self._internal_rows = components.rows & allowed
        self._quotient: Quotient | None = None
        if self._internal_rows.any() or (allowed != model.available).any():
            leaving_rows, stopping_states = allowed & ~self._internal_rows, None
            if allows_nontermination:
                stopping_states = model.graph.find_states_with(self._internal_rows)
                if model.rewards.min(where=allowed, initial=0.0) >= 0:
                    # Leaving is worth at least 0. Stopping as an alternative would only let policy
                    # iteration advance by a few states at a time.
                    can_leave = np.zeros(model.n_states, bool)
                    can_leave[components.labels[model.row_states[leaving_rows]]] = True
                    stopping_states &= ~can_leave[components.labels]
            self._quotient = build_quotient(model, components.labels, leaving_rows, stopping_states)
            self.model = self._quotient.model

    def expand_values(self, values: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
        """Return a value for each original state; `default` for one without an allowed row."""
        if self._quotient is None:
            return values
        state_indices = self._quotient.state_indices
        return np.where(state_indices >= 0, values[state_indices], default)

    def expand_policy(self, policy: np.ndarray) -> np.ndarray:
        """Return a row for each original state; -1 for one without an allowed row.

        In a component, the other states follow the attractor of the row that leaves it.
        """
        if self._quotient is None:
            return policy
        graph, source_rows = self._original.graph, self._quotient.source_rows[policy]
        is_taken = np.zeros_like(self._internal_rows)
        is_taken[source_rows[source_rows >= 0]] = True
        attractor = graph.compute_attractor_policy(is_taken, self._internal_rows)
        return np.where(attractor >= 0, attractor, graph.select_first_rows(self._internal_rows))
