"""Write a model as a CSV table with a line for each transition."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows, list_entries
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.csv_writer import format_indices, write_csv
from sparse_bellman.formats.npz import get_name_lists
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel
from sparse_bellman.rounding import EPSILON


class _Lines(NamedTuple):
    """The columns as numbers. A next state of -1 is blank."""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    weights: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray


def write_model(path: Path, model: RewardProcess | MDP) -> None:
    """Write a line for each outcome, in the order of the states and actions."""
    _check_writable_names(model)
    for kind, names in [("labels", model.labels), ("state variables", model.state_variables)]:
        if names:
            logging.getLogger("sparse_bellman.formats").warning(
                ".csv holds no %s (%s); use .npz to keep them", kind, ", ".join(names)
            )
    rewarded = model if model.has_rewards else model.with_rewards(0.0)
    lines = (
        _list_rates(rewarded) if isinstance(rewarded, ContinuousModel) else _list_outcomes(rewarded)
    )
    lines = _add_unavailable_actions(lines, model.names.n_actions or 1, -rewarded.sign * np.inf)
    cells = format_indices(np.stack([lines.states, lines.next_states]), model.state_names)
    columns = {"state": cells[0]}
    if isinstance(model, MDP):
        columns["action"] = format_indices(lines.actions, model.action_names)
    columns["next_state"] = cells[1]
    columns["rate" if model.is_continuous else "probability"] = lines.weights
    heading = ("cost" if rewarded.has_costs else "reward") + "_rate" * model.is_continuous
    if model.has_rewards:
        columns[heading] = lines.rewards
    elif (is_unavailable := np.isinf(lines.rewards)).any():
        columns[heading] = np.array(["", "-inf"], object)[is_unavailable.view(np.int8)]
    if lines.ends.any():
        columns["ends"] = np.array(["false", "true"], object)[lines.ends.view(np.int8)]
    write_csv(path, columns)


def _list_outcomes(model: RewardProcess | MDP) -> _Lines:
    pairs, outcomes = model.pairs, model.list_pair_outcomes()
    arrays = [outcomes.rows, outcomes.next_states, outcomes.probabilities, outcomes.rewards]
    ends = outcomes.next_states == model.n_states
    if pairs.terminating_transitions is not None:
        # An outcome that ends the episode is divided among the states in which its pair can end.
        ending, exits = np.flatnonzero(ends), _list_exits(pairs)
        owners, entries = list_entries(exits.indptr, outcomes.rows[ending])
        rows, _, probabilities, rewards = (array[ending[owners]] for array in arrays)
        shares = probabilities / pairs.exit_probability[rows]
        divided = rows, exits.indices[entries], shares * exits.data[entries], rewards
        arrays = [np.r_[array[~ends], part] for array, part in zip(arrays, divided, strict=True)]
        ends = np.arange(len(arrays[0])) >= len(ends) - len(ending)
    rows, next_states, probabilities, rewards = arrays
    next_states = np.where(next_states == model.n_states, -1, next_states)
    return _Lines(
        pairs.states[rows], pairs.actions[rows], next_states, probabilities, rewards, ends
    )


def _list_exits(pairs: Pairs) -> sp.csr_array:
    """The terminating transitions, and in one more column the exits that enter no state."""
    entering: Any = pairs.terminating_transitions
    rest = pairs.exit_probability - entering.sum(axis=1)
    rest[rest <= (np.diff(entering.indptr) + 4) * EPSILON * pairs.exit_probability] = 0
    return sp.hstack([entering, sp.csr_array(rest[:, None])], format="csr")


def _list_rates(model: ContinuousModel) -> _Lines:
    """An absorbing state has a line to itself with rate 0."""
    if model.discount_rate:
        raise ModelError(
            "CSV holds no discount rate, so the model would load undiscounted; save it as .npz, "
            "or with discount_rate=0"
        )
    if model.has_rewards and model.reward_rates.ndim > 1:
        raise ModelError("CSV holds one reward per state, but the rewards have columns; use .npz")
    rates, pairs = model.rates, model.jump_model.pairs
    absorbing = np.flatnonzero(np.diff(rates.indptr) == 0)
    rows = np.r_[get_entry_rows(rates), absorbing]
    return _Lines(
        pairs.states[rows],
        pairs.actions[rows],
        np.r_[rates.indices, pairs.states[absorbing]],
        np.r_[rates.data, np.zeros(len(absorbing))],
        model.sign * model.reward_rates[rows] + 0.0,
        np.zeros(len(rows), bool),
    )


def _add_unavailable_actions(lines: _Lines, n_actions: int, marker: float) -> _Lines:
    """Sort the lines. Actions are indexed as they first appear, so state 0 lists all of them."""
    actions = np.setdiff1d(np.arange(n_actions), lines.actions[lines.states == 0])
    added = _Lines(*np.broadcast_arrays(0, actions, -1, 0.0, marker, False))
    lines = _Lines(*map(np.append, lines, added, strict=True))
    order = np.argsort(lines.states * n_actions + lines.actions, kind="stable")
    return _Lines(*(column[order] for column in lines))


def _check_writable_names(model: RewardProcess | MDP) -> None:
    for keyword, names in get_name_lists(model.names).items():
        for name in names:
            if not name or name[-1].isspace() or "\n" in name or "\r" in name or "\0" in name:
                raise ModelError(f"CSV cannot hold the name {name!r}; change it, or save as .npz")
        if len(set(names)) < len(names):
            description = keyword.replace("_", " ")
            raise ModelError(f"some {description} repeat, which CSV cannot hold; save as .npz")
