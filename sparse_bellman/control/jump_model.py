"""The embedded jump model of a reachability problem, solved with componentwise accuracy.

Whether u >= T u holds depends on the sign of r + sum_t P(t) (u(t) - u(s)) - exit * u(s) in each
row. That form ignores self-loops and the scale of a row, and its rounding error is relative to the
differences of u, so that rare transitions and tiny values keep their digits.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import clear_rows, get_entry_rows
from sparse_bellman.control.quotient import Quotient, build_quotient
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.graph.components import compute_component_labels
from sparse_bellman.graph.csr import merge_row_groups
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.rounding import SMALLEST_NORMAL


def build_jump_model(model: StateActionModel, labels: np.ndarray) -> Quotient:
    """Merge the states with equal `labels`, and condition each row on leaving its class.

    End components that the merging creates are merged too, so every policy of the result is
    proper. Some policy of `model` must be proper, and only its terminal rows may have rewards.
    """
    while True:
        check_deadline()
        entry_rows = get_entry_rows(model.matrix)
        is_jump = labels[model.matrix.indices] != labels[model.row_states[entry_rows]]
        weights = model.matrix.data * is_jump
        totals = np.bincount(entry_rows, weights, len(model.rewards)) + model.exit_probability
        divisors = np.where(totals > 0, totals, 1.0)
        arrays = weights / divisors[entry_rows], model.matrix.indices, model.matrix.indptr
        normalized = replace(
            model,
            matrix=sp.csr_array(arrays, model.matrix.shape),
            exit_probability=model.exit_probability / divisors,
        )
        check_deadline()
        quotient = build_quotient(normalized, labels, model.available & (totals > 0))
        quotient.model.matrix.eliminate_zeros()
        components = quotient.model.graph.find_end_components(quotient.model.exit_probability == 0)
        if not components.rows.any():
            return quotient
        labels = components.labels[quotient.state_indices]


def find_plateaus(
    model: StateActionModel, values: np.ndarray, max_changes: np.ndarray
) -> np.ndarray:
    """Label the strong components of the rows whose successors all have about the state's value.

    `max_changes` has the largest difference allowed for each state.
    """
    entry_rows = get_entry_rows(model.matrix)
    entry_states = model.row_states[entry_rows]
    is_different = (
        np.abs(values[model.matrix.indices] - values[entry_states]) > max_changes[entry_states]
    )
    changes_value = (model.exit_probability > 0) & (np.abs(values) > max_changes)[model.row_states]
    changes_value[entry_rows[is_different]] = True
    flat_rows = clear_rows(model.matrix, changes_value)
    return compute_component_labels(merge_row_groups(flat_rows, model.state_indptr))[1]


def bound_drift(model: StateActionModel, values: np.ndarray, entry_error: float) -> np.ndarray:
    """Bound each row's expected change of `values` from above; an exit changes them to 0.

    `entry_error` bounds the relative error of the probabilities, and of a sum along a row.
    """
    entry_rows, own_values = get_entry_rows(model.matrix), values[model.row_states]
    changes = model.matrix.data * (values[model.matrix.indices] - own_values[entry_rows])
    changes += entry_error * np.abs(changes)
    exit_changes = -model.exit_probability * own_values
    exit_changes += entry_error * np.abs(exit_changes)
    # SMALLEST_NORMAL covers the underflow of the products.
    return np.bincount(entry_rows, changes, len(own_values)) + exit_changes + SMALLEST_NORMAL
