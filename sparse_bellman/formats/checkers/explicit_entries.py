"""The lines that explicit files of transitions and of transition rewards have in common."""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.formats import validation
from sparse_bellman.formats.checkers.choices import count_previous_equal
from sparse_bellman.formats.splitting import split_at_colon, split_fields, split_lines, split_lists
from sparse_bellman.formats.table import Table, pc
from sparse_bellman.formats.text import Text, parse_counts


class Entries(NamedTuple):
    """The transitions that a file lists, with their probabilities or rewards still as text."""

    table: Table
    states: np.ndarray
    choices: np.ndarray
    next_states: np.ndarray

    def compute_choice_keys(self) -> np.ndarray:
        return combine_indices(self.states, self.choices)


def combine_indices(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """One sort key for two indices below 2^31."""
    return major.astype(np.int64) << 31 | minor


def parse_first_count(line: str) -> int | None:
    return next(iter(parse_counts("".join(line.split(maxsplit=1)[:1]))), None)


def read_entries(text: Text, quantity: str, is_mdp: bool, n_states: int) -> Entries:
    first = text.get_next_line("#")
    if ":" in first or first.isdecimal():
        return _read_row_form(text, quantity, is_mdp, n_states)
    fields = ["state", "choice", "next_state"] if is_mdp else ["state", "next_state"]
    optional = "" if quantity == "reward" else "action"
    table = split_fields(text, "#", [*fields, quantity], optional)
    choices = (
        table.parse_integers("choice", MAX_INDEX) if is_mdp else np.zeros(len(table), np.int64)
    )
    states, next_states = (
        table.parse_integers("state", n_states),
        table.parse_integers("next_state", n_states),
    )
    return Entries(table, states, choices, next_states)


def _read_row_form(text: Text, quantity: str, is_mdp: bool, n_states: int) -> Entries:
    """PRISM's `state number:next_state ... [action]`, with a line for each choice."""
    heads, words, line_indices = split_lists(split_lines(text, "#"), "state", "entry")
    states = heads.parse_integers("state", n_states)
    require_ascending(heads, states)
    if not is_mdp:
        validation.require_distinct(heads, states, "state")
    choices = count_previous_equal(states)
    is_entry = np.asarray(pc.match_substring(words.columns["entry"], ":"))
    is_last = np.diff(line_indices, append=-1) != 0
    words.require_cells(is_entry | is_last, "entry", f"expected {quantity}:next_state")
    actions = np.full(len(heads), -1)
    actions[line_indices[~is_entry]] = np.flatnonzero(~is_entry)
    line_indices = line_indices[is_entry]
    table = split_at_colon(words.filter_rows(is_entry), "entry", quantity, "next_state")
    if not is_entry.all():
        named = words.columns["entry"].take(np.ma.masked_less(actions[line_indices], 0))
        table = table.with_columns(action=named.fill_null(""))
    return Entries(
        table,
        states[line_indices],
        choices[line_indices],
        table.parse_integers("next_state", n_states),
    )


def require_ascending(table: Table, states: np.ndarray) -> None:
    table.require_cells(
        np.diff(states, prepend=0) >= 0, "state", "list the states in ascending order"
    )
