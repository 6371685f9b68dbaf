"""Read a matrix of transitions, from SciPy's .npz or Matrix Market, with a file of rewards."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import reward_vector, validation
from sparse_bellman.formats.archive import read_archive, read_array
from sparse_bellman.formats.matrix_market import read_matrix
from sparse_bellman.formats.matrix_metadata import PREFIX, MatrixMetadata, compute_checksum
from sparse_bellman.formats.paths import add_path_to_errors, get_format_suffix, get_stem
from sparse_bellman.formats.reading import ReadOptions
from sparse_bellman.models.arrays import as_csr, as_floats
from sparse_bellman.models.base import MissingRewards
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.outcomes import Outcomes
from sparse_bellman.models.process import RewardProcess


def read_model(
    path: Path, reward_paths: list[Path] | MissingRewards, options: ReadOptions
) -> RewardProcess | MDP:
    error_context: AbstractContextManager[None] = nullcontext()
    if get_format_suffix(path) == ".npz":
        matrix, metadata = _read_scipy(path), MatrixMetadata()
    else:
        matrix, table, metadata = read_matrix(path, "probability", options.normalize_rows)
        error_context = validation.add_line_to_sum_errors(table, matrix.row[: len(table)])
    n_rows, n_states = matrix.shape
    if n_rows % n_states:
        raise ModelError(f"the shape is {matrix.shape}; give (S, S), or (S * A, S) for an MDP")
    if metadata.shape not in (None, matrix.shape):
        raise ModelError(f"the size has changed since it was saved; delete the {PREFIX}lines")
    is_mdp = n_rows > n_states or metadata.is_mdp
    if isinstance(reward_paths, MissingRewards):
        validation.check_size(n_states, n_rows, matrix.nnz)
        rewards: Any = reward_paths
    else:
        with add_path_to_errors(reward_paths[0]):
            rewards = _read_rewards(reward_paths[0])
        n_rewards = rewards.nnz if sp.issparse(rewards) else rewards.size
        validation.check_size(n_states, n_rows, matrix.nnz + n_rewards)
        with add_path_to_errors(reward_paths[0]):
            rewards = _validate_reward_shape(rewards, matrix.shape, metadata.reward_columns)
        if metadata.has_costs and get_stem(reward_paths[0]) != f"{get_stem(path)}.rewards":
            metadata = replace(metadata, has_costs=False, outcomes={})  # These are other rewards.

    keywords: dict[str, Any] = {
        **options.get_discrete_keywords(),
        **_convert_metadata(metadata, matrix, rewards),
    }
    if options.gamma is None:
        keywords["gamma"] = metadata.gamma
    is_incomplete = isinstance(rewards, MissingRewards) and "available" not in keywords
    if is_mdp and is_incomplete:
        keywords["available"] = _infer_available_actions(matrix, keywords)
    if metadata.has_costs and not isinstance(rewards, MissingRewards):
        keywords["costs"], rewards = 0.0 - rewards, None
    with error_context:
        return (MDP if is_mdp else RewardProcess)(matrix, rewards, copy=False, **keywords)


def read_row_rewards(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The rewards in `path`, for a matrix of `shape`."""
    with add_path_to_errors(path):
        return _validate_reward_shape(_read_rewards(path), shape, None)


def _read_scipy(path: Path) -> Any:
    """Like `scipy.sparse.load_npz`, after the checks of `read_archive`."""
    members = read_archive(path)
    try:
        layout = members["format"].astype(str).item()
        if layout == "coo":
            indices = members["coords"] if "coords" in members else (members["row"], members["col"])
            parts: list[Any] = [tuple(indices)]
        else:
            keys = ["offsets"] if layout == "dia" else ["indices", "indptr"]
            parts = [members[key] for key in keys]
        n_rows, n_states = members["shape"].tolist()
        build = getattr(sp, f"{layout}_array")
        matrix = build((members["data"], *parts), shape=(n_rows, n_states))
        if layout == "bsr":  # The models check the other layouts, with better messages.
            matrix.check_format()
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ModelError(f"the SciPy matrix is damaged ({error}); save it again") from None
    if 0 in matrix.shape:
        raise ModelError("the matrix is empty; give at least one state")
    return matrix


def _read_rewards(path: Path) -> Any:
    if get_format_suffix(path) == ".npy":
        return read_array(path)
    if get_format_suffix(path) == ".mtx":
        return read_matrix(path, "reward").matrix
    return reward_vector.read_rewards(path)


def _validate_reward_shape(rewards: Any, shape: tuple[int, ...], n_columns: Any) -> np.ndarray:
    """Rewards of shape (S,) or (S, A), from those or from a vector with one for each row."""
    n_rows, n_states = shape
    n_actions = n_rows // n_states
    if rewards.shape == (n_states, n_columns) or (
        n_actions > 1 and rewards.shape == (n_states, n_actions)
    ):
        return as_floats(rewards, "rewards", copy=False)
    for length in (n_states, n_rows):
        if rewards.shape in [(length,), (length, 1), (1, length)]:
            vector = as_floats(rewards, "rewards", copy=False).ravel()
            return vector if length == n_states else vector.reshape(n_states, n_actions)
    more = f", one for each of the {n_rows} rows, or shape {n_states, n_actions}" * (n_actions > 1)
    raise ModelError(
        f"the rewards have shape {rewards.shape}; give one for each of the {n_states} states{more}"
    )


def _convert_metadata(metadata: MatrixMetadata, matrix: Any, rewards: Any) -> dict[str, Any]:
    """The keywords of the model's constructor that `metadata` supplies."""
    n_rows, n_states = matrix.shape
    labels = {name: _build_mask(states, n_states) for name, states in metadata.labels.items()}
    keywords: dict[str, Any] = {**metadata.names, "labels": labels}
    keywords["state_variables"] = metadata.variables
    keywords["terminating_transitions"] = metadata.terminating
    if metadata.exits is not None:
        keywords["exit_probability"] = np.bincount(*metadata.exits, n_rows)
    if metadata.is_mdp and metadata.unavailable_rows is not None:
        is_unavailable = _build_mask(metadata.unavailable_rows, n_rows)
        keywords["available"] = ~is_unavailable.reshape(n_states, -1)
    has_outcomes = metadata.outcomes and not isinstance(rewards, MissingRewards)
    if has_outcomes and metadata.checksum == compute_checksum(matrix, rewards):
        names = Names(n_states, n_rows // n_states if metadata.is_mdp else None)
        keywords["outcomes"] = partial(
            Outcomes.from_lists, **metadata.outcomes, names=names, n_rows=n_rows
        )
    return keywords


def _build_mask(indices: np.ndarray, length: int) -> np.ndarray:
    return np.bincount(indices, minlength=length) > 0


def _infer_available_actions(matrix: Any, keywords: dict[str, Any]) -> np.ndarray:
    """No reward of -inf marks the unavailable actions, but only they can have empty rows."""
    n_rows, n_states = matrix.shape
    row_sums = as_csr(matrix, Names(n_states, n_rows // n_states), copy=False).sum(axis=1)
    is_nonempty = (row_sums != 0).reshape(n_states, -1)
    is_ambiguous = ~is_nonempty & is_nonempty.any(axis=1, keepdims=True)
    if is_ambiguous.any() and (keywords["missing_ends_episode"] or "exit_probability" in keywords):
        raise ModelError(
            "an empty row may be an unavailable action or one that ends the episode; give "
            "rewards=, with -inf for the unavailable actions"
        )
    return ~is_ambiguous
