"""Build a model from a table with a line for each transition, or for each logged sample."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.csv_dialect import REWARD_COLUMNS
from sparse_bellman.formats.reading import ReadOptions, ReadResult
from sparse_bellman.formats.table import Table
from sparse_bellman.formats.tables import columns
from sparse_bellman.formats.tables.similar_names import check_similar_actions, check_similar_states
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess

REQUIRED_COLUMNS = "state", "next_state"
WEIGHT_COLUMNS = "probability", "count", "rate"
OPTIONAL_COLUMNS = "action", *WEIGHT_COLUMNS, *REWARD_COLUMNS, "ends", "step"

# The columns that go with each column of weights. A table of samples has none.
_DISCRETE_COLUMNS = {"reward", "cost", "ends"}
_ALLOWED_COLUMNS = {
    "probability": _DISCRETE_COLUMNS,
    "count": _DISCRETE_COLUMNS,
    "rate": set(REWARD_COLUMNS),
    None: _DISCRETE_COLUMNS | {"step"},
}


@dataclass(frozen=True)
class _Lines:
    """The parsed columns, without the lines of unavailable actions. A blank next state is -1."""

    table: Table
    names: Names
    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    weights: np.ndarray
    ends: np.ndarray
    rewards: Mapping[str, np.ndarray]


def build_model(table: Table, options: ReadOptions) -> ReadResult:
    weight_name = _get_weight_name(table)
    if weight_name in ("count", None):
        if options.missing_ends_episode:
            raise ModelError(
                "counts and samples give complete rows; omit missing_ends_episode=True"
            )
        options = replace(options, normalize_rows=True)
    rewards = columns.parse_rewards(table)
    lines = _parse_lines(table, weight_name, rewards, options)
    keywords: dict[str, Any] = {"state_names": lines.names.states}
    if lines.names.n_actions is not None:
        keywords["action_names"] = lines.names.actions
    if not rewards.values:
        keywords["rewards"] = MissingRewards(
            f"{f'{table.path}: ' if table.path else ''}this query needs rewards, but the table has "
            f"none; add a column {'reward_rate' if weight_name == 'rate' else 'reward'!r}"
        )
    if weight_name == "rate":
        model = _build_from_rates(lines, rewards.keyword, keywords)
    else:
        if lines.rewards:
            [keywords[rewards.keyword]] = lines.rewards.values()
        model = _build_from_outcomes(lines, weight_name is None, keywords, options)
    is_undeclared = _find_undeclared_states(lines)
    if weight_name is None:
        _report_unsampled_states(lines, is_undeclared)
        return ReadResult(model)
    return ReadResult(model, is_undeclared)


def _get_weight_name(table: Table) -> str | None:
    names = [name for name in WEIGHT_COLUMNS if name in table.columns]
    if len(names) > 1:
        raise ModelError(
            f"the transitions may be given by the column {names[0]!r} or by {names[1]!r}; remove "
            "one, or call it 'note'"
        )
    weight_name = names[0] if names else None
    for name in table.columns.keys() & {*REWARD_COLUMNS, "ends", "step"}:
        if name not in _ALLOWED_COLUMNS[weight_name]:
            described = f"the column {weight_name!r}" if weight_name else "a table of samples"
            raise ModelError(
                f"the column {name!r} does not go with {described}; rename it, or call it 'note' "
                "to skip it"
            )
    return weight_name


def _parse_lines(
    table: Table, weight_name: str | None, rewards: columns.RewardColumns, options: ReadOptions
) -> _Lines:
    weights = columns.parse_weights(table, weight_name, options.normalize_rows)
    ends = columns.parse_ends(table)
    (states, next_states), state_names = columns.parse_states(table, ends | ~rewards.is_available)
    actions, action_names = columns.parse_actions(table)
    n_states, n_actions = 1 + int(max(states.max(), next_states.max())), 1 + int(actions.max())
    validation.check_size(n_states, max(n_states, n_actions), len(table))
    is_mdp = "action" in table.columns
    names = Names(n_states, n_actions if is_mdp else None, state_names, action_names)
    rows = states * n_actions + actions
    is_sum_checked = not (
        options.missing_ends_episode or options.normalize_rows or weight_name == "rate"
    )
    check_similar_states(table, rows, next_states, names, is_sum_checked)
    check_similar_actions(table, actions, names, is_sum_checked)
    kept = columns.select_available_lines(table, states, rows, rewards.is_available)
    if weight_name == "count" and not weights.all():  # A pair that was never seen is unavailable.
        kept = rewards.is_available & np.isin(rows, rows[weights > 0])
        if not kept.any():
            raise ModelError("every count is 0; give at least one transition")
    if ends.any():
        next_states = np.where(table.is_blank("next_state"), -1, next_states)
    return _Lines(
        Table(table.path, {}, table.lines[kept], table.headings),
        names,
        states[kept],
        actions[kept],
        next_states[kept],
        weights[kept],
        ends[kept],
        {name: values[kept] for name, values in rewards.values.items()},
    )


def _build_from_outcomes(
    lines: _Lines, are_samples: bool, keywords: dict[str, Any], options: ReadOptions
) -> RewardProcess | MDP:
    keywords = keywords | {"n_states": lines.names.n_states}
    keywords["ends"] = lines.ends if lines.ends.any() else None
    cls: Any = RewardProcess
    arrays = [lines.states, lines.next_states]
    if lines.names.n_actions is not None:
        cls, keywords["n_actions"] = MDP, lines.names.n_actions
        arrays.insert(1, lines.actions)
    if are_samples:
        return cls.from_samples(*arrays, gamma=options.gamma, **keywords)
    rows = lines.states * (lines.names.n_actions or 1) + lines.actions
    with validation.add_line_to_sum_errors(lines.table, rows):
        return cls.from_outcomes(
            *arrays, lines.weights, **keywords, **options.get_discrete_keywords()
        )


def _build_from_rates(
    lines: _Lines, reward_keyword: str, keywords: dict[str, Any]
) -> RewardProcess | MDP:
    n_states, n_actions = lines.names.n_states, lines.names.n_actions
    is_valid = (lines.weights >= 0) | (lines.states == lines.next_states)  # As in a generator.
    if not is_valid.all():
        raise lines.table.create_error(is_valid.argmin(), "the rate is negative; use one from 0")
    rows, row_count = lines.states, n_states
    if n_actions is not None:
        keys, rows = np.unique(lines.states * n_actions + lines.actions, return_inverse=True)
        row_count = len(keys)
        keywords = keywords | {"states": keys // n_actions, "actions": keys % n_actions}
    if lines.rewards:
        keywords = keywords | {reward_keyword: _compute_reward_rates(lines, rows, row_count)}
    rates = sp.csr_array((lines.weights, (rows, lines.next_states)), (row_count, n_states))
    return (RewardProcess if n_actions is None else MDP).from_rates(rates, **keywords)


def _compute_reward_rates(lines: _Lines, rows: np.ndarray, row_count: int) -> np.ndarray:
    """The reward of each row per unit of time, with that of its jumps."""
    total = np.zeros(row_count)
    for name, values in lines.rewards.items():
        is_given, by_row = ~np.isnan(values), np.zeros(row_count)
        by_row[rows[is_given]] = values[is_given]
        is_different = is_given & (by_row[rows] != values)
        if name.endswith("_rate"):
            if is_different.any():
                cause = f"the {name} differs on another line from here; give it one value"
                raise lines.table.create_error(is_different.argmax(), cause)
            total += by_row
        elif name.startswith("transition_") or is_different.any() or not values.any():
            total += np.bincount(rows, np.maximum(lines.weights, 0) * values, row_count)
        else:
            raise ModelError(
                f"the column {name!r} may be per unit of time or per jump; call it '{name}_rate' "
                f"for the first, or 'transition_{name}' for the second"
            )
    return total


def _find_undeclared_states(lines: _Lines) -> np.ndarray:
    """The states without lines, except those that are entered only where `ends` is true."""
    # Tools that write "idstatefrom" count from 0 or from 1, so an index may be unused.
    has_ids = "idstatefrom" in (heading.lower() for heading in lines.table.headings)
    is_undeclared = np.full(lines.names.n_states, not has_ids)
    is_undeclared[lines.next_states[lines.ends & (lines.next_states >= 0)]] = False
    is_undeclared[lines.next_states[~lines.ends]] = True
    is_undeclared[lines.states] = False
    return is_undeclared


def _report_unsampled_states(lines: _Lines, is_undeclared: np.ndarray) -> None:
    is_entered = np.bincount(lines.next_states[~lines.ends], minlength=len(is_undeclared)) > 0
    if (is_unsampled := is_undeclared & is_entered).any():
        logging.getLogger("sparse_bellman.formats").warning(
            "no sample starts from %s; such a state is terminal",
            lines.names.describe_states(is_unsampled),
        )
