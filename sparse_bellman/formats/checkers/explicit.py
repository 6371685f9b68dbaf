"""Read a model from the explicit files of PRISM and Storm, starting with its transitions (.tra)."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.checkers import choices
from sparse_bellman.formats.checkers.choices import ChoiceModel
from sparse_bellman.formats.checkers.explicit_entries import (
    Entries,
    combine_indices,
    parse_first_count,
    read_entries,
    require_ascending,
)
from sparse_bellman.formats.checkers.explicit_rewards import read_rewards
from sparse_bellman.formats.checkers.labels import read_states
from sparse_bellman.formats.paths import get_format_suffix
from sparse_bellman.formats.reading import ReadOptions, ReadResult
from sparse_bellman.formats.sidecar_files import ModelFiles
from sparse_bellman.formats.table import encode_dictionary, pc
from sparse_bellman.formats.text import HEADER_END, Text, parse_counts
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess

_PROBABILITY_HINT = (
    "use a number from 0 to 1; if the file is a CTMC that does not state its type, give "
    "discount_rate= (0 for no discounting)"
)


class TransitionFile(NamedTuple):
    """Line i of `entries` belongs to choice `rows[i]` of `model`, whose actions are positions."""

    model: ChoiceModel
    entries: Entries
    rows: np.ndarray
    has_counts: bool

    def list_choice_labels(self) -> tuple[np.ndarray, list[str]]:
        """For each choice an index into the distinct labels, and those. "" stands for none."""
        codes, table = np.zeros(len(self.model.states), np.int32), self.entries.table
        if "action" not in table.columns:
            return codes, [""]
        line_codes, words = encode_dictionary(table.columns["action"])
        is_word = np.asarray(pc.match_substring_regex(words, r"^($|[\pL_\[])"))
        table.require_cells(
            is_word[line_codes], "action", "that is no name, so a field is too many"
        )
        codes[self.rows] = line_codes
        return codes, words.to_pylist()

    def build_model(self, model: ChoiceModel, options: ReadOptions) -> RewardProcess | MDP:
        """Build `model`, which is `self.model` with its rewards, names and labels."""
        # PRISM's counts show that a state without lines is a deadlock. Storm's files have none.
        complete = choices.add_deadlock_loops if self.has_counts else choices.add_missing_choices
        actions = None if model.actions is None else model.actions[self.rows]
        with validation.add_line_to_sum_errors(self.entries.table, self.entries.states, actions):
            return choices.build_model(complete(model), options)


def read_model(files: ModelFiles, options: ReadOptions) -> ReadResult:
    file = read_transitions(Text(files.main), options)
    model, n_states = file.model, file.model.branches.shape[1]
    action_names = _infer_action_names(file)
    keywords: dict[str, object] = {} if model.actions is None else {"action_names": action_names}
    if files.states is not None:
        names, variables = read_states(Text(files.states), n_states)
        keywords |= {"state_names": np.array(names.to_pylist(), "T"), "state_variables": variables}
    if isinstance(files.rewards, MissingRewards):
        model = replace(model, rewards=files.rewards)
    else:
        parts = ((Text(path), get_format_suffix(path)) for path in files.rewards)
        model = replace(model, rewards=read_rewards(parts, model))
    is_unlisted = np.bincount(model.states, minlength=n_states) == 0
    built = file.build_model(replace(model, keywords=keywords), options)
    return ReadResult(built, None if file.has_counts else is_unlisted)


def has_rates(path: Path) -> bool:
    return _read_header(Text(path, stop_pattern=HEADER_END), False)[0] == "CTMC"


def read_transitions(text: Text, options: ReadOptions) -> TransitionFile:
    kind, counts = _read_header(text, options.discount_rate is not None)
    quantity = "rate" if kind == "CTMC" else "probability"
    entries = read_entries(text, quantity, kind == "MDP", counts[0] if counts else MAX_INDEX)
    table, states, positions, next_states = entries
    n_states = counts[0] if counts else 1 + int(np.max([states, next_states], initial=0))
    if counts:
        validation.require_count(table, counts[-1])
    validation.check_size(n_states, max(n_states, 1 + int(positions.max(initial=0))), len(table))
    rows, lines = _index_choices(entries.compute_choice_keys())
    if not counts:
        _check_storm_order(entries, combine_indices(rows, next_states))
    elif kind == "MDP" and len(lines) != counts[1]:
        raise text.create_error(
            f"the header counts {counts[1]:,} choices, but there are {len(lines):,}"
        )
    if kind == "CTMC":
        weights = table.parse_floats("rate")
        table.require_cells(weights >= 0, "rate", "use a number from 0")
    else:
        weights = validation.parse_probabilities(table, options.normalize_rows, _PROBABILITY_HINT)
    model = ChoiceModel(
        sp.csr_array((weights, (rows, next_states.astype(np.int32))), (len(lines), n_states)),
        states[lines],
        positions[lines] if kind == "MDP" else None,
        kind == "CTMC",
        MissingRewards(),
    )
    return TransitionFile(model, entries, rows, bool(counts))


def _read_header(text: Text, expects_rates: bool) -> tuple[str, list[int]]:
    """The type of the model, and PRISM's counts. `expects_rates` decides if no type is stated."""
    comments = text.read_comments("#")
    match = re.search(r"Transitions \((\w+)\)", " ".join(comments), re.IGNORECASE)
    stated = match[1].upper() if match else None
    if stated and stated not in choices.SUPPORTED_TYPES:
        raise _create_type_error(text, stated)
    header = text.read_header(comments, lambda line: parse_first_count(line) == 0)
    counts, first = parse_counts(header), text.get_next_line("#")
    if header.upper() in choices.SUPPORTED_TYPES:
        kind = header.upper()
    elif header.upper() in choices.OTHER_TYPES or len(counts) == 4:
        raise _create_type_error(text, "POMDP" if counts else header.upper())
    elif len(counts) in (2, 3) and counts[0] > 0:
        is_continuous = stated == "CTMC" if stated else expects_rates
        kind = "MDP" if len(counts) == 3 else "CTMC" if is_continuous else "DTMC"
    else:
        raise text.create_error(
            f"the header is {header[:60]!r}; expected PRISM's counts (states, choices if any, "
            "transitions) or Storm's word ctmc, dtmc or mdp"
        )
    if re.search(r"\[[-\d.]", first):
        raise _create_type_error(text, f"I{kind}")
    if kind == "MDP" and re.fullmatch(r"\d+\s+\d+\s+\d+(\s+[a-zA-Z_]\w*)?", first) and not stated:
        raise _create_type_error(text, "LTS")
    return kind, counts


def _create_type_error(text: Text, kind: str) -> ModelError:
    return text.create_error(choices.describe_unsupported_type(kind))


def _index_choices(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each line's choice among the sorted choices, and the first line of each."""
    steps = np.diff(keys, prepend=-1)
    if steps.min(initial=0) >= 0:
        return np.cumsum(steps > 0, dtype=np.int32) - 1, np.flatnonzero(steps)
    _, lines, rows = np.unique(keys, return_index=True, return_inverse=True)
    return rows.astype(np.int32), lines


def _check_storm_order(entries: Entries, keys: np.ndarray) -> None:
    if not len(keys):
        raise ModelError("the file lists no transitions")
    require_ascending(entries.table, entries.states)
    validation.require_distinct(entries.table, keys, "transition")


def _infer_action_names(file: TransitionFile) -> list[str] | None:
    """A choice is an index within its state. It has a name if that is the same in all states."""
    codes, labels = file.list_choice_labels()
    if (positions := file.model.actions) is None:
        return None
    code_by_position = np.zeros(1 + positions.max(initial=0), np.int32)
    code_by_position[positions] = codes
    names = [labels[code] for code in code_by_position.tolist()]
    is_consistent = (code_by_position[positions] == codes).all()
    return names if is_consistent and all(names) and len(set(names)) == len(names) else None
