"""Parse the columns of a table of transitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.csv_dialect import REWARD_COLUMNS
from sparse_bellman.formats.csv_writer import parse_name
from sparse_bellman.formats.table import Column, Table, encode_dictionary, pa, pc, try_parse_indices

_TRUE = r"(?i)^(true|yes|1([.,]0*)?(e[+-]?0+)?)$"
_FALSE = r"(?i)^(false|no|0([.,]0*)?(e[+-]?0+)?|)$"


@dataclass(frozen=True)
class RewardColumns:
    """The columns of rewards or costs by name, and a mask of the lines of available actions."""

    values: dict[str, np.ndarray]
    is_available: np.ndarray

    @property
    def keyword(self) -> str:
        """The keyword of the constructor that takes them."""
        return "costs" if any("cost" in name for name in self.values) else "rewards"


def parse_weights(table: Table, name: str | None, allows_counts: bool) -> np.ndarray:
    """The column `name` of probabilities, counts or rates. A sample has no column, and counts 1."""
    if name is None:
        return np.ones(len(table))
    if name == "probability":
        return validation.parse_probabilities(table, allows_counts)
    weights = table.parse_floats(name)
    if name == "count":
        table.require_cells(weights >= 0, name, "use a number from 0")
    return weights


def parse_rewards(table: Table) -> RewardColumns:
    """A reward of -inf or a cost of inf marks an action unavailable, also in a blank column."""
    names = [name for name in REWARD_COLUMNS if name in table.columns]
    if len({"cost" in name for name in names}) > 1:
        raise ModelError(f"there are rewards and costs ({', '.join(names)}); give one of the two")
    values, is_available = {}, np.ones(len(table), bool)
    for name in names:
        marker = np.inf if "cost" in name else -np.inf
        marker = marker if "action" in table.columns else np.nan
        is_given = ~table.is_blank(name)
        numbers = np.full(len(table), np.nan)
        given = table.filter_rows(is_given)
        numbers[is_given] = given.parse_floats(name, allowed_infinity=marker)
        is_available &= numbers != marker
        if is_given.any() and not is_given.all() and np.isinf(numbers[is_given]).all():
            continue
        if not name.endswith("_rate"):  # That belongs to the state, so one line may give it.
            table.require_cells(is_given, name, "write a finite number, such as 0, 0.25 or 1/3")
        values[name] = numbers
    return RewardColumns(values, is_available)


def select_available_lines(
    table: Table, states: np.ndarray, rows: np.ndarray, is_available: np.ndarray
) -> Any:
    """An index that omits the lines that mark an action unavailable."""
    if is_available.all():
        return slice(None)
    name = next(name for name in REWARD_COLUMNS if name in table.columns)
    hint = "that marks the action unavailable, but"
    is_consistent = is_available | ~np.isin(rows, rows[is_available])
    table.require_cells(is_consistent, name, f"{hint} other lines use it")
    has_action = np.isin(states, states[is_available])
    table.require_cells(has_action, name, f"{hint} the state has no other")
    return is_available


def parse_ends(table: Table) -> np.ndarray:
    if "ends" not in table.columns:
        return np.zeros(len(table), bool)
    indices, cells = encode_dictionary(table.columns["ends"])
    is_true, is_false = (np.asarray(pc.match_substring_regex(cells, p)) for p in (_TRUE, _FALSE))
    table.require_cells((is_true | is_false)[indices], "ends", "write true or false")
    return is_true[indices]


def parse_states(table: Table, allows_blank: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The states and next states as two rows, and their names. A blank next state is the state."""
    table.require_cells(~table.is_blank("state"), "state", "give its index or name on every line")
    is_blank = table.is_blank("next_state")
    hint = "give one, or write true in a column 'ends' if the episode ends here"
    table.require_cells(~is_blank | allows_blank, "next_state", hint)
    sources, targets = table.columns["state"], table.columns["next_state"]
    if is_blank.any():
        targets = pc.if_else(is_blank, sources, targets)
    indices, names = _encode_column(pa.chunked_array(sources.chunks + targets.chunks))
    return indices.reshape(2, -1), names


def parse_actions(table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    if "action" not in table.columns:
        return np.zeros(len(table), np.int8), None
    table.require_cells(~table.is_blank("action"), "action", "give its index or name")
    return _encode_column(table.columns["action"])


def _encode_column(column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    """The indices in a column, and None; or indices in order of appearance, and their names."""
    if (indices := try_parse_indices(column)) is not None:
        return indices, None
    indices, cells = encode_dictionary(column)
    names = cells.to_pylist()
    if pc.any(pc.starts_with(cells, "'")).as_py():
        merged, cells = encode_dictionary(pa.chunked_array([list(map(parse_name, names))]))
        indices, names = merged[indices], cells.to_pylist()
    return indices.astype(np.int64), np.array(names, "T")
