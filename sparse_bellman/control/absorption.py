"""A reachability problem in which the states of probability 0, and of 1, are one state each."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import select_rows
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.graph.reachability import Prob01
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.rounding import bound_row_sum_error


def redirect_terminations(pairs: Pairs, targets: np.ndarray) -> Pairs:
    """Return the pairs in which ending the episode in one of the `targets` is a transition to it.

    A row may then have two entries for one target: their sum would be rounded.
    """
    terminating = pairs.terminating_transitions
    if terminating is None or not (is_redirected := targets[terminating.indices]).any():
        return pairs
    redirected = terminating.copy()
    redirected.data *= is_redirected
    redirected.eliminate_zeros()
    stacked = sp.hstack([pairs.transitions, redirected], format="csr")
    arrays = stacked.data, stacked.indices % len(targets), stacked.indptr
    # What is left of the exit probability after rounding must not make a certain event uncertain.
    unassigned = pairs.exit_probability - terminating.sum(axis=1)
    relative_error = bound_row_sum_error(np.diff(terminating.indptr).max())
    unassigned[unassigned <= relative_error * pairs.exit_probability] = 0.0
    return replace(
        pairs,
        transitions=sp.csr_array(arrays, shape=terminating.shape),
        exit_probability=unassigned + terminating @ (~targets).astype(float),
        terminating_transitions=terminating - redirected,
    )


def restrict_to_uncertain_states(
    matrix: sp.csr_array, exit_probability: np.ndarray, rows: np.ndarray, prob01: Prob01
) -> tuple[sp.csr_array, np.ndarray]:
    """Return the transitions and exit probabilities of `rows`, then of failure and of success.

    The columns are the states outside `prob01`, followed by those two terminal states.
    """
    is_uncertain, selected = ~(prob01.is_zero | prob01.is_one), select_rows(matrix, rows)
    uncertain_count = np.count_nonzero(is_uncertain)
    state_indices = np.add(prob01.is_one, uncertain_count, dtype=np.int32)
    state_indices[is_uncertain] = np.arange(uncertain_count, dtype=np.int32)
    # Entries for one terminal state stay apart, since their sum would be rounded.
    arrays = (
        selected.data,
        state_indices.take(selected.indices),
        np.pad(selected.indptr, (0, 2), "edge"),
    )
    restricted = sp.csr_array(arrays, shape=(len(rows) + 2, uncertain_count + 2))
    return restricted, np.append(exit_probability[rows], [1.0, 1.0])


def solve_success_probabilities(
    matrix: sp.csr_array,
    exit_probability: np.ndarray,
    options: SolverOptions,
    warm_start: np.ndarray | None = None,
) -> Solution:
    """Return the probabilities of reaching the last state, with a relative error bound."""
    rhs = np.zeros(matrix.shape[0])
    rhs[-1] = 1.0
    system = LinearSystem(MMatrix.from_substochastic(matrix, exit_probability))
    solver = IterativeRefinement(system, options.method)
    return solver.solve_system(rhs, options.tolerance, options.monitor, warm_start, "relative")
