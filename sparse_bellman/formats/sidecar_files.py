"""Find the sidecar files of a model file: its rewards, labels and state names."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.archive import list_members
from sparse_bellman.formats.checkers.reward_structures import select_reward_files
from sparse_bellman.formats.matrix_metadata import read_metadata
from sparse_bellman.formats.npz import VERSION_MEMBER
from sparse_bellman.formats.paths import (
    CSV_SUFFIXES,
    PathLike,
    get_compression,
    get_format_suffix,
    get_stem,
)
from sparse_bellman.formats.siblings import drop_duplicates, join_names, list_siblings
from sparse_bellman.models.base import MissingRewards

RewardPaths = PathLike | Sequence[PathLike] | None
FileKind = Literal["saved", "matrix", "table", "explicit", "pexp", "umb", "storm"]

STORM_SUFFIXES = ".prism", ".nm", ".pm", ".sm", ".jani", ".drn"


@dataclass(frozen=True)
class ModelFiles:
    """The files of one model. `rewards` is empty where the main file holds them."""

    kind: FileKind
    main: Path
    rewards: list[Path] | MissingRewards
    labels: Path | None
    states: Path | None = None

    def list_reward_paths(self) -> list[Path]:
        return self.rewards if isinstance(self.rewards, list) else []

    def list_paths(self) -> list[Path]:
        paths = self.main, *self.list_reward_paths(), self.labels, self.states
        return [path for path in paths if path]


def find_model_files(
    path: Path, rewards: RewardPaths, labels: PathLike | None, reward_structure: str | None
) -> ModelFiles:
    """The files that `rewards` and `labels` name replace the sidecar files of `path`."""
    path.stat()  # A missing file is the first error to report.
    kind = detect_file_kind(path)
    given = [rewards] if isinstance(rewards, str | os.PathLike) else rewards or []
    reward_paths = [Path(file) for file in given]
    label_path = Path(labels) if labels else None
    if reward_structure is not None and (kind in ("saved", "matrix", "table") or reward_paths):
        raise ModelError(
            "reward_structure= selects among the rewards of a PRISM or Storm model; omit it for "
            "other formats, and with rewards="
        )
    if kind == "explicit":
        label_path = label_path or _find_sidecar_file(path, "lab")
        found = reward_paths or select_reward_files(path, reward_structure)
        return ModelFiles(kind, path, found, label_path, _find_sidecar_file(path, "sta"))
    if len(reward_paths) > 1:
        raise ModelError(f"this format takes one file in rewards= at most, not {len(reward_paths)}")
    if kind == "matrix":
        return ModelFiles(kind, path, reward_paths or _select_matrix_rewards(path), label_path)
    if reward_paths and kind != "table":
        raise ModelError("this format holds its own rewards; omit rewards=")
    return ModelFiles(kind, path, reward_paths, label_path)


def detect_file_kind(path: Path) -> FileKind:
    match get_format_suffix(path):
        case ".npz":
            members = list_members(path)
            if VERSION_MEMBER in members:
                return "saved"
            if "format" in members:
                return "matrix"
            listed = ", ".join(members[:5]) or "nothing"
            raise ModelError(f"this is neither a saved model nor a SciPy matrix; it holds {listed}")
        case ".mtx":
            return "matrix"
        case ".tra":
            return "explicit"
        case ".pexp":
            return "pexp"
        case ".umb":
            return "umb"
        case suffix if suffix in STORM_SUFFIXES and not get_compression(path):
            return "storm"
        case suffix if suffix in (*CSV_SUFFIXES, ".xlsx"):
            return "table"
    raise ModelError(
        "the suffix names no model format; use .npz, .mtx, .csv, .tsv, .xlsx, .tra, .pexp or .umb "
        f"(text may add .gz or .xz), or {', '.join(STORM_SUFFIXES)}"
    )


def get_default_reward_path(path: Path) -> Path:
    """The default sidecar file for the rewards of a matrix, which `save` writes."""
    suffix = ".mtx" if get_format_suffix(path) == ".mtx" else ".npy"
    return path.with_name(f"{get_stem(path)}.rewards{suffix}{get_compression(path)}")


def is_own_reward_file(path: Path) -> bool:
    """Whether the default reward file belongs to an existing matrix `path`, and to no other."""
    reward_path = get_default_reward_path(path)
    if not path.exists():
        return False
    with suppress(ModelError):
        read_metadata(reward_path)  # Raises unless it is a Matrix Market file.
        owners = [path, *_list_other_matrices(path)]
        return [file for file in owners if reward_path in _list_matrix_rewards(file)] == [path]
    return False


def _find_sidecar_file(path: Path, extension: str) -> Path | None:
    files = drop_duplicates(path, list_siblings(path, rf"\.{extension}"))
    if len(files) > 1:
        raise ModelError(f"the sidecar files {join_names(files)} differ; remove the stale one")
    return files[0] if files else None


def _list_other_matrices(path: Path) -> list[Path]:
    """The other Matrix Market and SciPy files with the stem of `path`."""
    matrices = []
    for file in list_siblings(path, r"\.(?:mtx|npz)"):
        with suppress(ModelError):
            if not file.samefile(path) and detect_file_kind(file) == "matrix":
                matrices.append(file)
    return matrices


def _is_saved_matrix(path: Path) -> bool:
    with suppress(ModelError):
        return get_format_suffix(path) == ".mtx" and read_metadata(path).shape is not None
    return False


def _list_matrix_rewards(path: Path) -> list[Path]:
    """The sidecar files that may hold the rewards of the matrix `path`."""
    default, extensions = get_default_reward_path(path), "npy|mtx|txt|csv|tsv"
    if get_format_suffix(path) == ".mtx" and (metadata := read_metadata(path)).shape is not None:
        # `save` wrote this matrix, so any other reward file is stale or another model's.
        if not metadata.has_rewards or default.exists():
            return [default] if metadata.has_rewards else []
        extensions = "mtx"
    excluded = {
        get_default_reward_path(other)
        for other in _list_other_matrices(path)
        if default.exists() or _is_saved_matrix(other)
    }
    files = list_siblings(path, rf"\.rewards\.(?:{extensions})")
    return drop_duplicates(path, [file for file in files if file not in excluded])


def _select_matrix_rewards(path: Path) -> list[Path] | MissingRewards:
    files = _list_matrix_rewards(path)
    if len(files) == 1:
        return files
    if files:
        cause = f"they are in {join_names(files)}; choose one with rewards="
    elif not _is_saved_matrix(path):
        cause = (
            f"there is no {get_stem(path)}.rewards.npy (or .mtx, .txt, .csv); create it, or name "
            "a file with rewards="
        )
    elif read_metadata(path).has_rewards:
        cause = f"{get_default_reward_path(path).name} is missing; name a file with rewards="
    else:
        cause = "the model was saved without them; name a file with rewards="
    return MissingRewards(f"{path}: this query needs rewards, but {cause}")
