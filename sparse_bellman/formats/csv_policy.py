"""Read a policy from a CSV table of states, actions and perhaps probabilities."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.csv_dialect import parse_table
from sparse_bellman.formats.csv_writer import parse_name
from sparse_bellman.formats.table import Table, encode_dictionary, pa, pc, try_parse_indices
from sparse_bellman.formats.text import Text
from sparse_bellman.models.mdp import MDP

_NUMERIC_NAME = r"^\d+([.,]0*)?([eE]\+\d+)?$"


def read_policy(path: Path, mdp: MDP) -> np.ndarray | sp.csr_array:
    """An action per state, with -1 where the file has none, or an (S, A) table."""
    table = parse_table(Text(path), ["state", "action"], optional=None)
    table.require_cells(~table.is_blank("state"), "state", "give its index or name on every line")
    if "probability" not in table.columns:
        table = table.filter_rows(~table.is_blank("action"))
    states = _find_indices(table, "state", mdp.state_names, mdp.n_states)
    actions = _find_indices(table, "action", mdp.action_names, mdp.n_actions)
    is_allowed = validation.get_pairs(mdp).find_indices(states, actions) >= 0
    hint = "this state does not have that action"
    if "probability" not in table.columns:
        table.require_cells(is_allowed, "action", hint)
        validation.require_distinct(table, states, "state")
        policy = np.full(mdp.n_states, -1)
        policy[states] = actions
        return policy

    probabilities = validation.parse_probabilities(table, False, "use a number from 0 to 1")
    table.require_cells(is_allowed | (probabilities == 0), "action", hint)
    validation.require_distinct(table, states * mdp.n_actions + actions, "state and action")
    omitted = np.bincount(states, minlength=mdp.n_states) == 0
    defaults = validation.get_default_actions(mdp, omitted)
    indices = np.r_[states, np.flatnonzero(omitted)], np.r_[actions, defaults]
    weights = np.r_[probabilities, np.ones(len(defaults))]
    probability_table = sp.csr_array((weights, indices), (mdp.n_states, mdp.n_actions))
    with validation.add_line_to_sum_errors(table, states):
        return mdp.validate_policy(probability_table)


def _find_indices(table: Table, column: str, names: np.ndarray | None, count: int) -> np.ndarray:
    """The model's indices for a column of names or indices."""
    if not len(table):
        return np.empty(0, np.int64)
    if names is None:
        return table.parse_integers(column, count)
    numbers, known = try_parse_indices(table.columns[column]), pa.array(names.tolist())
    # Where some names are numbers themselves, a number in the file is a name.
    if numbers is not None and not pc.any(pc.match_substring_regex(known, _NUMERIC_NAME)).as_py():
        return table.parse_integers(column, count)
    if len(known.unique()) < count:
        raise ModelError(f"the model's {column} names repeat; give the policy as .npy")
    codes, cells = encode_dictionary(table.columns[column])
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pa.array(list(map(parse_name, cells.to_pylist())))
    indices = pc.index_in(cells, known).take(codes)
    if numbers is not None:  # The cell 3.0 matches the name 3.
        indices = indices.fill_null(pc.index_in(pa.array(numbers).cast("string"), known))
    examples = ", ".join(map(repr, names[:5].tolist()))
    hint = f"the model has no such name (it has {examples}, ...)"
    table.require_cells(indices.is_valid(), column, hint)
    return np.asarray(indices).astype(np.int64)
