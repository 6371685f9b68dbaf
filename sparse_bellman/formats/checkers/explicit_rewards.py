"""Read the explicit reward files of PRISM (.srew, .trew) and Storm (.rew)."""

from collections.abc import Iterable

import numpy as np

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.checkers.choices import ChoiceModel, ChoiceRewards
from sparse_bellman.formats.checkers.explicit_entries import (
    combine_indices,
    parse_first_count,
    read_entries,
)
from sparse_bellman.formats.paths import add_path_to_errors
from sparse_bellman.formats.splitting import split_fields
from sparse_bellman.formats.table import Table
from sparse_bellman.formats.text import Text, parse_counts


def read_rewards(parts: Iterable[tuple[Text, str]], model: ChoiceModel) -> ChoiceRewards:
    """The sum of the rewards in some texts, each given with the suffix that names its format.

    The branches of `model` must be canonical CSR, and its actions the positions of the choices.
    """
    n_states = model.branches.shape[1]
    state_rewards, branch_rewards = np.zeros(n_states), np.zeros(model.branches.nnz)
    for text, suffix in parts:
        with add_path_to_errors(text.path):
            if suffix not in (".srew", ".trew", ".rew"):
                raise ModelError("rewards for a .tra are read from .srew, .trew or .rew files")
            if not text.get_next_line():
                raise ModelError("the file is empty; export it again, or delete it for no rewards")
            count = None if suffix == ".rew" else _read_count(text, n_states)
            if suffix == ".srew" or (
                suffix == ".rew" and len(text.get_next_line("#").split()) == 2
            ):
                table = split_fields(text, "#", ["state", "reward"])
                states = table.parse_integers("state", n_states)
                validation.require_distinct(table, states, "state")
                state_rewards[states] += table.parse_floats("reward")
            else:
                table, branches = _read_branch_indices(text, model)
                branch_rewards[branches] += table.parse_floats("reward")
            if count is not None:
                validation.require_count(table, count)
    return ChoiceRewards(state_rewards, branches=branch_rewards if branch_rewards.any() else None)


def _read_count(text: Text, n_states: int) -> int:
    comments = text.read_comments("#")
    counts = parse_counts(
        text.read_header(comments, lambda line: parse_first_count(line) != n_states)
    )
    if len(counts) not in (2, 3) or counts[0] != n_states:
        raise text.create_error(
            f"expected a header of counts that starts with the model's {n_states} states; "
            "check that the files belong together"
        )
    return counts[-1]


def _read_branch_indices(text: Text, model: ChoiceModel) -> tuple[Table, np.ndarray]:
    """The lines of transition rewards, and the index of each among the model's branches."""
    matrix = model.branches
    entries = read_entries(text, "reward", model.actions is not None, matrix.shape[1])
    actions = np.zeros_like(model.states) if model.actions is None else model.actions
    choice_keys = combine_indices(model.states, actions)
    rows = _find_keys(entries.table, entries.compute_choice_keys(), choice_keys)
    branch_keys = combine_indices(get_entry_rows(matrix), matrix.indices)
    branches = _find_keys(entries.table, combine_indices(rows, entries.next_states), branch_keys)
    validation.require_distinct(entries.table, branches, "transition")
    return entries.table, branches


def _find_keys(table: Table, keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    indices = np.searchsorted(sorted_keys, keys)
    exists = np.append(sorted_keys, -1)[indices] == keys
    if len(table):
        table.require_cells(exists, "next_state", "the model has no such transition")
    return indices
