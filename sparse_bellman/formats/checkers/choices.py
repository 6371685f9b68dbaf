"""The form in which model checkers store a model: states have choices, and choices branches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import get_entry_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.reading import ReadOptions
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess

UNLABELLED_ACTION = "[]"  # As in PRISM's language.

SUPPORTED_TYPES = "DTMC", "CTMC", "MDP"
OTHER_TYPES = {
    "MA": "a Markov automaton",
    "POMDP": "a partially observable MDP",
    "LTS": "a labelled transition system",
    "IDTMC": "an interval chain",
    "ICTMC": "an interval chain",
    "IMDP": "an interval MDP",
    "SMG": "a stochastic game",
    "PTA": "a probabilistic timed automaton",
}


@dataclass(frozen=True)
class ChoiceRewards:
    """The parts of a reward structure, which add up. In continuous time, `states` is a rate."""

    states: np.ndarray | None = None
    choices: np.ndarray | None = None
    branches: np.ndarray | None = None


@dataclass(frozen=True)
class ChoiceModel:
    """L choices, sorted by state. A state may have none.

    Attributes:
        branches: (L, S) probabilities, or rates. Columns may repeat, in any order.
        states: The state of each choice.
        actions: The action of each choice, or None for a chain.
        keywords: Names, labels and state variables, for the model's constructor.
    """

    branches: sp.csr_array
    states: np.ndarray
    actions: np.ndarray | None
    is_continuous: bool
    rewards: ChoiceRewards | MissingRewards
    keywords: dict[str, Any] = field(default_factory=dict)


def describe_unsupported_type(kind: str) -> str:
    described = OTHER_TYPES.get(kind, "another type of model")
    return f"this is {described} ({kind}); only DTMCs, CTMCs and MDPs are read"


def select_reward_structure(
    path: Path, names: Sequence[str], selection: str | None, accepts_numbers: bool = True
) -> int | MissingRewards:
    """The index of the structure with this name or number (from 1), or of the only one."""
    numbers = [str(number) for number in range(1, len(names) + 1)]
    listed = ", ".join(
        number if accepts_numbers and not name else repr(name)
        for name, number in zip(names, numbers, strict=True)
    )
    if selection is not None:
        for keys in (list(names), numbers if accepts_numbers else []):
            if str(selection) in keys:
                return keys.index(str(selection))
        raise ModelError(
            f"reward_structure={selection!r} is not in the file, which has {listed or 'none'}"
        )
    if len(names) == 1:
        return 0
    cause = f"{len(names)} reward structures ({listed}); choose with reward_structure="
    return MissingRewards(
        f"{path}: this query needs rewards, but the file has "
        + (cause if names else "no reward structure; add one to the model")
    )


def index_actions(
    states: np.ndarray, codes: np.ndarray, labels: Sequence[str]
) -> tuple[np.ndarray, list[str] | None]:
    """The action of each choice, whose label is `labels[codes[i]]`, and the actions' names.

    A label's second choice in a state is the action "label#2". Without labels, an action is the
    position of a choice within its state.
    """
    if not any(labels):
        return count_previous_equal(states), None
    distinct = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    codes = np.array([distinct[label] for label in labels], np.int32)[codes]
    keys = states * np.int64(len(distinct)) + codes
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.int32)
    repeats[order] = count_previous_equal(keys[order])
    counts = np.zeros(len(distinct), np.int32)
    np.maximum.at(counts, codes, repeats + 1)
    names = [
        (label or UNLABELLED_ACTION) + (f"#{repeat + 1}" if repeat else "")
        for label, count in zip(distinct, counts.tolist(), strict=True)
        for repeat in range(count)
    ]
    return (np.cumsum(counts, dtype=np.int32) - counts)[codes] + repeats, names


def count_previous_equal(keys: np.ndarray) -> np.ndarray:
    """For each of the sorted `keys`, the number of equal ones before it."""
    indices = np.arange(len(keys), dtype=np.int32)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return indices - np.maximum.accumulate(indices * is_first)


def add_missing_choices(model: ChoiceModel) -> ChoiceModel:
    """Give each state without a choice one that has no branches."""
    matrix, rewards = model.branches, model.rewards
    missing = np.flatnonzero(np.bincount(model.states, minlength=matrix.shape[1]) == 0)
    if not len(missing):
        return model
    indices = np.searchsorted(model.states, missing)
    indptr = np.insert(matrix.indptr, indices, matrix.indptr[indices])
    if isinstance(rewards, ChoiceRewards) and rewards.choices is not None:
        rewards = replace(rewards, choices=np.insert(rewards.choices, indices, 0))
    return replace(
        model,
        branches=_build_csr(matrix.data, matrix.indices, indptr, matrix.shape[1]),
        states=np.insert(model.states, indices, missing),
        actions=None if model.actions is None else np.insert(model.actions, indices, 0),
        rewards=rewards,
    )


def add_deadlock_loops(model: ChoiceModel) -> ChoiceModel:
    """Give each state without a branch a self-loop, as PRISM and Storm do."""
    model = add_missing_choices(model)
    matrix, rewards = model.branches, model.rewards
    is_empty = np.diff(matrix.indptr) == 0
    if model.is_continuous or not is_empty.any():
        return model
    is_empty &= np.bincount(model.states)[model.states] == 1
    indices = matrix.indptr[:-1][is_empty]
    if isinstance(rewards, ChoiceRewards) and rewards.branches is not None:
        rewards = replace(rewards, branches=np.insert(rewards.branches, indices, 0))
    matrix = _build_csr(
        np.insert(matrix.data, indices, 1),
        np.insert(matrix.indices, indices, model.states[is_empty]),
        matrix.indptr + np.cumsum(np.append(False, is_empty), dtype=np.int32),
        matrix.shape[1],
    )
    return replace(model, branches=matrix, rewards=rewards)


def build_model(model: ChoiceModel, options: ReadOptions) -> RewardProcess | MDP:
    """Build from choices of which every state has at least one."""
    if model.is_continuous:
        return _build_continuous_model(model)
    matrix, keywords = model.branches, model.keywords | options.get_discrete_keywords()
    rewards: Any = model.rewards
    if isinstance(rewards, ChoiceRewards):
        rewards, branch_rewards = _collect_rewards(model, rewards, options.missing_ends_episode)
        if branch_rewards is not None and _has_repeated_targets(matrix):
            return _build_from_outcomes(model, rewards, branch_rewards, keywords)
        if branch_rewards is not None:
            keywords["transition_rewards"] = _replace_data(matrix, branch_rewards)
    if not options.missing_ends_episode:  # A listed row is full, even if it lists only zeros.
        keywords["exit_probability"] = np.diff(matrix.indptr) == 0
    if model.actions is None:
        return RewardProcess(matrix, rewards, copy=False, **keywords)
    return MDP.from_pairs(model.states, model.actions, matrix, rewards, copy=False, **keywords)


def _collect_rewards(
    model: ChoiceModel, rewards: ChoiceRewards, has_exits: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The reward of each choice, and of each branch unless they depend on the choice alone."""
    total = np.zeros(len(model.states)) if rewards.states is None else rewards.states[model.states]
    if rewards.choices is not None:
        total += rewards.choices
    if rewards.branches is None or has_exits:
        return total, rewards.branches
    rows, by_choice = get_entry_rows(model.branches), np.zeros(len(total))
    by_choice[rows] = rewards.branches
    if (by_choice[rows] == rewards.branches).all():
        return total + by_choice, None
    return total, rewards.branches


def _has_repeated_targets(matrix: sp.csr_array) -> bool:
    return not matrix.sorted_indices().has_canonical_format


def _build_from_outcomes(
    model: ChoiceModel, rewards: np.ndarray, branch_rewards: np.ndarray, keywords: dict[str, Any]
) -> RewardProcess | MDP:
    """A matrix of rewards cannot hold two for one target, which the return variance needs."""
    matrix, rows = model.branches, get_entry_rows(model.branches)
    outcomes = matrix.indices, matrix.data, rewards[rows] + branch_rewards
    if model.actions is None:
        return RewardProcess.from_outcomes(rows, *outcomes, n_states=matrix.shape[1], **keywords)
    return MDP.from_outcomes(
        model.states[rows], model.actions[rows], *outcomes, n_states=matrix.shape[1], **keywords
    )


def _build_continuous_model(model: ChoiceModel) -> RewardProcess | MDP:
    rates, keywords = model.branches, model.keywords
    rewards: Any = model.rewards
    if isinstance(rewards, ChoiceRewards):
        parts, rewards = rewards, np.zeros(len(model.states))
        if parts.states is not None:
            rewards += parts.states[model.states]
        if parts.choices is not None:
            rewards += parts.choices * rates.sum(axis=1)
        if parts.branches is not None:
            rewards += _replace_data(rates, rates.data * parts.branches).sum(axis=1)
    if model.actions is None:
        return RewardProcess.from_rates(rates, rewards, **keywords)
    return MDP.from_rates(rates, rewards, states=model.states, actions=model.actions, **keywords)


def _build_csr(data: Any, indices: Any, indptr: Any, n_states: int) -> sp.csr_array:
    return sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n_states))


def _replace_data(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    return _build_csr(data, matrix.indices.copy(), matrix.indptr.copy(), matrix.shape[1])
