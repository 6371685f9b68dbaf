"""Read UMB, the unified Markov binary format of PRISM, Storm and Modest (pmc-tools/umb)."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.checkers import choices
from sparse_bellman.formats.checkers.choices import ChoiceModel, ChoiceRewards
from sparse_bellman.formats.checkers.umb_archive import UmbArchive, create_damage_error
from sparse_bellman.formats.checkers.umb_valuations import read_state_variables
from sparse_bellman.formats.npz import JSON_ERRORS
from sparse_bellman.formats.reading import ReadOptions
from sparse_bellman.models.arrays import check_count
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess

FORMAT_VERSION = 1


def read_model(
    path: Path, options: ReadOptions, archive: UmbArchive | None = None
) -> RewardProcess | MDP:
    """Read the UMB file `path`, or the `archive` that was built from `path`."""
    if options.missing_ends_episode:
        raise ModelError("the rows of this format are complete; omit missing_ends_episode=True")
    with _convert_index_errors():
        model = _read_choices(path, archive or UmbArchive(path), options.reward_structure)
    return choices.build_model(choices.add_deadlock_loops(model), options)


def has_rates(path: Path) -> bool:
    with _convert_index_errors():
        system = UmbArchive(path, only_index=True).read_index()["transition-system"]
        return bool(system["time"] != "discrete")


@contextmanager
def _convert_index_errors() -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except (*JSON_ERRORS, ZeroDivisionError) as error:
        raise create_damage_error(f"{type(error).__name__}: {error}") from None


def _read_choices(path: Path, archive: UmbArchive, reward_structure: str | None) -> ChoiceModel:
    index = archive.read_index()
    if index["format-version"] > FORMAT_VERSION:
        raise ModelError(
            f"the file has UMB version {index['format-version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade sparse_bellman"
        )
    system = index["transition-system"]
    _check_model_type(system)
    n_states, n_choices, n_branches = (
        system[f"#{key}"] for key in ("states", "choices", "branches")
    )
    validation.check_size(n_states, n_choices, n_branches)
    check_count(n_branches, "transitions")
    state_indptr = archive.read_offsets("state-to-choices.bin", n_states, n_choices)
    states = np.repeat(np.arange(n_states, dtype=np.int32), np.diff(state_indptr))
    labels = _read_labels(archive, index)
    variables = read_state_variables(archive, index)
    # Storm lists the Boolean transient variables of JANI both as labels and as variables.
    for name in labels.keys() & variables.keys():
        if np.array_equal(labels[name], variables[name]):
            del variables[name]
    keywords: dict[str, Any] = {"labels": labels, "state_variables": variables or None}
    actions = None
    if system["#players"]:
        actions, keywords["action_names"] = _read_actions(archive, system, states)
    elif (np.diff(state_indptr) > 1).any():
        raise create_damage_error("a state of a chain has several choices")
    rewards = _read_rewards(path, archive, index, reward_structure)
    branches = _read_branches(archive, system, states)
    return ChoiceModel(branches, states, actions, system["time"] != "discrete", rewards, keywords)


def _check_model_type(system: dict[str, Any]) -> None:
    number_type = system.get("branch-probability-type", {}).get("type")
    chain = "DTMC" if system["time"] == "discrete" else "CTMC"
    conditions = {
        "SMG": system["#players"] > 1,
        "LTS": number_type is None,
        "POMDP": system.get("#observations", 0) > 0,
        "MA": system["time"] not in ("discrete", "stochastic"),
        "IMDP" if system["#players"] else f"I{chain}": "interval" in str(number_type),
    }
    for kind, is_match in conditions.items():
        if is_match:
            raise ModelError(choices.describe_unsupported_type(kind))


def _read_branches(archive: UmbArchive, system: dict[str, Any], states: np.ndarray) -> sp.csr_array:
    n_states, n_branches = system["#states"], system["#branches"]
    indptr = archive.read_offsets("choice-to-branches.bin", len(states), n_branches)
    targets = archive.read_indices("branch-to-target.bin", "<u8", n_branches, n_states)
    number_type = system["branch-probability-type"]
    weights = archive.read_numbers("branch-to-probability.bin", number_type, n_branches)
    if system["time"] != "discrete":
        rates = archive.read_numbers("state-to-exit-rate.bin", system["exit-rate-type"], n_states)
        weights = weights * np.repeat(rates[states], np.diff(indptr))
    return sp.csr_array((weights, targets, indptr), shape=(len(states), n_states))


def _read_actions(
    archive: UmbArchive, system: dict[str, Any], states: np.ndarray
) -> tuple[np.ndarray, list[str] | None]:
    directory, count = "actions/choices", system.get("#choice-actions", 0)
    if not count or f"{directory}/strings.bin" not in archive:
        return choices.count_previous_equal(states), None
    codes = archive.read_indices(f"{directory}/values.bin", "<u4", len(states), count)
    return choices.index_actions(states, codes, archive.read_strings(directory, count))


def _read_labels(archive: UmbArchive, index: dict[str, Any]) -> dict[str, np.ndarray]:
    n_states = index["transition-system"]["#states"]
    labels = {"init": archive.read_mask("state-is-initial.bin", n_states)}
    for key, annotation in index.get("annotations", {}).get("aps", {}).items():
        member = f"annotations/aps/{key}/states/values.bin"
        labels[annotation.get("alias", key)] = archive.read_mask(member, n_states)
    return labels


def _read_rewards(
    path: Path, archive: UmbArchive, index: dict[str, Any], selection: str | None
) -> ChoiceRewards | MissingRewards:
    structures = list(index.get("annotations", {}).get("rewards", {}).items())
    names = [annotation.get("alias", key) for key, annotation in structures]
    # Storm sorts the structures by name, so a number would not be that of the source model.
    selected = choices.select_reward_structure(path, names, selection, accepts_numbers=False)
    if isinstance(selected, MissingRewards):
        return selected
    key, annotation = structures[selected]
    if "probability-type" in annotation:
        raise ModelError(f"the rewards {names[selected]!r} are distributions; export their means")
    parts = {
        entity: archive.read_numbers(
            f"annotations/rewards/{key}/{entity}/values.bin",
            annotation["type"],
            index["transition-system"][f"#{entity}"],
        )
        for entity in annotation["applies-to"]
    }
    return ChoiceRewards(**parts)
