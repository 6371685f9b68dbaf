"""Qualitative analysis of an MDP: attractors, almost-sure reachability and end components.

Baier and Katoen, Principles of Model Checking, section 10.6.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.backends.cpu.csr import clear_rows, get_entry_rows
from sparse_bellman.graph import closed_sets
from sparse_bellman.graph import state_action_kernels as kernels
from sparse_bellman.graph.components import compute_component_labels
from sparse_bellman.graph.csr import merge_row_groups, transpose_pattern
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.graph.topological import ComponentOrder, sort_strong_components

_ROUNDS_WITHOUT_LOCAL_SEARCH = 1


class EndComponents(NamedTuple):
    rows: np.ndarray  # A mask of the rows that stay within an end component.
    labels: np.ndarray  # A label for each state, which only the states of one component share.


@dataclass(frozen=True, eq=False)
class StateActionGraph:
    """State s has the rows `state_indptr[s]` to `state_indptr[s + 1]` of `matrix`, one per action.

    Sets of rows and of states are boolean masks. A policy is a row index for each state, or -1.
    """

    matrix: sp.csr_array
    state_indptr: np.ndarray

    @property
    def n_states(self) -> int:
        return len(self.state_indptr) - 1

    @cached_property
    def row_states(self) -> np.ndarray:
        """The state of each row."""
        return np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(self.state_indptr))

    def find_states_with(self, rows: np.ndarray) -> np.ndarray:
        """Return the states that have one of the `rows`."""
        return self._count_rows(rows) > 0

    def find_rows_of(self, states: np.ndarray) -> np.ndarray:
        """Return the rows of the `states`."""
        rows = np.empty(len(self.row_states), bool)
        kernels.write_state_rows.select_implementation(self._size)(self.row_states, states, rows)
        return rows

    def select_first_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the policy that takes each state's first of the `rows`."""
        policy = np.full(self.n_states, -1, np.int32)
        kernels.write_first_rows.select_implementation(self._size)(self.row_states, rows, policy)
        return policy

    def sort_components(self, max_feedback_count: int) -> ComponentOrder | None:
        """Sort by strong components; None if more states of one search path close a cycle."""
        arrays = self.matrix.data, self.matrix.indices, self.matrix.indptr[self.state_indptr]
        graph = sp.csr_array(arrays, shape=(self.n_states,) * 2)
        return sort_strong_components(graph, max_feedback_count, bandwidth=0)

    def compute_distances(self, goal_states: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return the fewest steps along `allowed` rows to one of the `goal_states`, or -1."""
        check_deadline()
        distances = goal_states.astype(np.int32) - 1
        search = kernels.search_backward.select_implementation(self._size)
        search(self._predecessors, allowed, distances, np.empty(self.n_states, np.uint32))
        return distances

    def compute_attractor_policy(self, goal_rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return a policy that takes a goal row with positive probability wherever one can.

        It takes the first goal row of a state, and otherwise an `allowed` row. If these come from
        `find_almost_sure_rows` and include the goal rows, the probability is 1.
        """
        distances = self.compute_distances(self.find_states_with(goal_rows), allowed)
        return self._select_attractor_rows(goal_rows, allowed, distances)

    def compute_almost_sure_policy(self, goal_rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return a policy that stays within `find_almost_sure_rows` and attains its objective."""
        allowed, distances = self._solve_almost_sure(goal_rows, allowed)
        return self._select_attractor_rows(goal_rows & allowed, allowed, distances)

    def find_invariant_rows(self, allowed: np.ndarray) -> np.ndarray:
        """Return the largest subset of `allowed` that enters only states with a row in it."""
        check_deadline()
        allowed, row_counts = allowed.copy(), self._count_rows(allowed)
        if not row_counts.all():
            prune = kernels.prune_rows.select_implementation(self._size)
            prune(self._predecessors, allowed, row_counts, np.empty(self.n_states, np.uint32))
        return allowed

    def find_almost_sure_rows(self, goal_rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return the largest invariant subset of `allowed` from which a goal row stays reachable.

        With the rows that can end the episode as `goal_rows`, this is almost-sure termination.
        """
        return self._solve_almost_sure(goal_rows, allowed)[0]

    def find_end_components(self, allowed: np.ndarray) -> EndComponents:
        """Return the maximal end components of the `allowed` rows, none of which may exit."""
        allowed = self.find_invariant_rows(allowed) if allowed.any() else allowed.copy()
        for round_index in count():
            if not allowed.any():
                break
            submatrix = clear_rows(self.matrix, ~allowed)
            _, labels = compute_component_labels(merge_row_groups(submatrix, self.state_indptr))
            rows, is_leaving = get_entry_rows(submatrix), np.zeros_like(allowed)
            is_leaving[rows[labels[self.row_states[rows]] != labels[submatrix.indices]]] = True
            if not is_leaving.any():
                return EndComponents(allowed, labels)
            allowed = self._remove_rows(allowed, is_leaving, np.zeros_like(allowed), round_index)
        return EndComponents(allowed, np.arange(self.n_states, dtype=np.int32))

    def _select_attractor_rows(
        self, goal_rows: np.ndarray, allowed: np.ndarray, distances: np.ndarray
    ) -> np.ndarray:
        policy = self.select_first_rows(goal_rows)
        threads.parallel_for(
            threads.partition_rows(0, self.n_states, self._size),
            kernels.select_attractor_rows.select_implementation(self._size),
            self.state_indptr,
            as_csr_arrays(self.matrix),
            allowed,
            distances,
            policy,
        )
        return policy

    def _solve_almost_sure(
        self, goal_rows: np.ndarray, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the almost-sure rows, and the distances along them to a goal row."""
        allowed = self.find_invariant_rows(allowed)
        for round_index in count():
            distances = self.compute_distances(self.find_states_with(goal_rows & allowed), allowed)
            if not (losing_rows := allowed & self.find_rows_of(distances < 0)).any():
                break
            allowed = self._remove_rows(allowed, losing_rows, goal_rows, round_index)
        return allowed, distances

    def _remove_rows(
        self, allowed: np.ndarray, removed: np.ndarray, goal_rows: np.ndarray, round_index: int
    ) -> np.ndarray:
        """Return an invariant subset of `allowed` without `removed`, for the next round.

        A removal can close a small set of states, whose isolation closes the next one. That would
        take a round each, so after the first rounds local searches follow such cascades.
        """
        remaining = self.find_invariant_rows(allowed & ~removed)
        if round_index < _ROUNDS_WITHOUT_LOCAL_SEARCH:
            return remaining
        is_pending = self.find_states_with(allowed & ~remaining)
        search = closed_sets.LocalSearch(
            remaining, goal_rows, is_pending, *np.zeros((3, self.n_states), np.int32)
        )
        closed_sets.isolate_closed_sets.select_implementation(self._size)(
            self.state_indptr, as_csr_arrays(self.matrix), self._predecessors, search
        )
        return self.find_invariant_rows(remaining)

    def _count_rows(self, rows: np.ndarray) -> np.ndarray:
        row_counts = np.zeros(self.n_states, np.int32)
        kernels.count_rows.select_implementation(self._size)(self.row_states, rows, row_counts)
        return row_counts

    @property
    def _size(self) -> int:
        return self.matrix.nnz + self.matrix.shape[0]

    @cached_property
    def _predecessors(self) -> kernels.Predecessors:
        indptr, rows, _ = as_csr_arrays(transpose_pattern(self.matrix))
        return kernels.Predecessors(indptr, rows, self.row_states)
