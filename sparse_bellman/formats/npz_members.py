"""The members of a saved .npz, and the checks of their types and lengths."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.archive import read_archive
from sparse_bellman.formats.paths import add_path_to_errors

type Members = Mapping[str, np.ndarray]

FORMAT_VERSIONS = 1, 2
VERSION_MEMBER = "format_version"
CONTINUOUS_PREFIX = "continuous_"

# The NumPy kind and the numbers of axes of each member. All are there even when empty, so that a
# lost one cannot go unnoticed.
_VERSION_1 = {
    VERSION_MEMBER: ("i", [0]),
    "kind": ("U", [0]),
    "gamma": ("f", [0]),
    "shape": ("i", [1]),
    "indptr": ("i", [1]),
    "indices": ("i", [1]),
    "data": ("f", [1]),
    "exit_probability": ("f", [1]),
    "rewards": ("f", [1, 2]),
    "names": ("u", [1]),
    "labels": ("b", [2]),
    "outcome_rows": ("i", [1]),
    "outcome_next_states": ("i", [1]),
    "outcome_probabilities": ("f", [1]),
    "outcome_rewards": ("f", [1]),
}
_VERSION_2 = {
    "states": ("i", [1]),
    "actions": ("i", [1]),
    "n_actions": ("i", [0]),
    "has_costs": ("b", [0]),
    "discount_rate": ("f", [0]),
    "terminating_rows": ("i", [1]),
    "terminating_next_states": ("i", [1]),
    "terminating_probabilities": ("f", [1]),
}


def read_members(path: Path, mapped_prefix: str | None) -> dict[str, np.ndarray]:
    """The checked members. Those whose names start with `mapped_prefix` are mapped."""
    members = read_archive(path, mapped_prefix)
    with add_path_to_errors(path):
        if VERSION_MEMBER not in members:
            raise ModelError("this is not a saved model; write one with save or convert")
        _check_types(members, {VERSION_MEMBER: _VERSION_1[VERSION_MEMBER]})
        if (version := int(members[VERSION_MEMBER])) not in FORMAT_VERSIONS:
            raise ModelError(
                f"the file has format version {version}, and this release reads up to "
                f"{FORMAT_VERSIONS[-1]}; upgrade sparse_bellman"
            )
        _check_types(members, _VERSION_1 if version == 1 else _VERSION_1 | _VERSION_2)
        _check_lengths(members, version)
    return members


def create_damage_error(cause: str) -> ModelError:
    return ModelError(f"the saved model is damaged: {cause}; save it again")


def _check_types(members: Members, types: Mapping[str, tuple[str, list[int]]]) -> None:
    for name, (kind, axes) in types.items():
        array = members.get(name)
        if array is None or array.dtype.kind != kind or array.ndim not in axes:
            raise create_damage_error(f"{name!r} is missing or of the wrong type")


def _check_lengths(members: Members, version: int) -> None:
    shape, indptr, kind = members["shape"].tolist(), members["indptr"], members["kind"].item()
    if kind.removeprefix(CONTINUOUS_PREFIX if version > 1 else "") not in ("process", "mdp"):
        raise create_damage_error(f"its kind is {kind!r}")
    if len(shape) != 2 or not 0 < shape[1] <= shape[0] == len(indptr) - 1:
        raise create_damage_error(f"the shape {shape} does not fit {len(indptr) - 1:,} rows")
    if indptr[0] != 0 or not indptr[-1] == len(members["indices"]) == len(members["data"]):
        raise create_damage_error("indptr, indices and data disagree on the number of transitions")
    expected = shape if version == 1 else [shape[0], shape[0]]
    if [len(members["exit_probability"]), len(members["rewards"])] != expected:
        raise create_damage_error(f"exit_probability or rewards does not fit the shape {shape}")
