"""Refuse two spellings of one name in a table: Worn and worn, 01 and 1, two Unicode forms.

Such names are legal (the genotypes AA and Aa), so they pass where the table shows them to be
distinct: two states that each have a complete row for the same action cannot be one.
"""

import numpy as np

from sparse_bellman.formats.table import Table, encode_dictionary, pa, pc
from sparse_bellman.models.names import Names

_HINT = "spell the two alike, or give them clearly different names"


def check_similar_states(
    table: Table, rows: np.ndarray, next_states: np.ndarray, names: Names, is_sum_checked: bool
) -> None:
    """Line i of `table` is a transition from row `rows[i]` of the model to `next_states[i]`."""
    if (groups := _group_similar_names(names.states)) is None:
        return
    n_actions = names.n_actions or 1
    states = rows // n_actions
    listed_states, listed_actions = np.divmod(np.unique(rows), n_actions)
    merged_rows = groups[listed_states].astype(np.int64) * n_actions + listed_actions
    is_listed = np.bincount(states, minlength=names.n_states) > 0
    # A state without lines has to be declared terminal, which shows that it is meant.
    is_distinct = np.bincount(groups, is_listed)[groups] <= 1
    _, merged_indices, counts = np.unique(merged_rows, return_inverse=True, return_counts=True)
    is_evidence = counts[merged_indices] > 1
    if not is_sum_checked:  # Two parts of one row would pass for complete rows.
        is_entered = np.bincount(next_states, minlength=names.n_states) > 0
        is_evidence &= is_entered[listed_states]
    is_distinct[listed_states[is_evidence]] = True
    table.require_cells(is_distinct[states], "state", f"it resembles another state; {_HINT}")


def check_similar_actions(
    table: Table, actions: np.ndarray, names: Names, is_sum_checked: bool
) -> None:
    """Where every row sums to 1, the spelling of an action changes no value."""
    if not is_sum_checked and (groups := _group_similar_names(names.actions)) is not None:
        is_distinct = np.bincount(groups)[groups] == 1
        table.require_cells(is_distinct[actions], "action", f"it resembles another one; {_HINT}")


def _group_similar_names(names: np.ndarray | None) -> np.ndarray | None:
    """A group index for each name, or None if no two differ only in case, form or padding."""
    if names is None:
        return None
    folded = pc.utf8_lower(pc.utf8_normalize(pa.array(names.tolist()), "NFKC"))
    trimmed = pc.utf8_ltrim(pc.utf8_rtrim(pc.utf8_trim(folded, "\"' "), ".,;:"), "0")
    groups, keys = encode_dictionary(pa.chunked_array([trimmed]))
    return groups if len(keys) < len(names) else None
