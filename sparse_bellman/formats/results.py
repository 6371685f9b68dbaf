"""Write values, policies and Q-values."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sparse_bellman.evaluation.columns import build_columns
from sparse_bellman.formats.archive import append_strings, write_archive
from sparse_bellman.formats.atomic import write_atomically
from sparse_bellman.formats.csv_writer import format_indices, write_csv
from sparse_bellman.formats.paths import (
    PathLike,
    add_path_to_errors,
    create_file_error,
    get_format_suffix,
)

RESULT_SUFFIXES = ".npy", ".npz", ".csv"


def write_results(
    path: PathLike,
    arrays: Mapping[str, ArrayLike],
    *,
    state_names: Collection[str] | None = None,
    action_names: Collection[str] | None = None,
    state_variables: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write arrays of shape (S,) or (S, A) atomically and without rounding.

    Args:
        path: A .npy holds the first array. A .npz holds all of them, and the names. A .csv has a
            line for each state.
        arrays: The arrays by name. In a .csv, "policy" shows action names, and nothing for -1.
        state_names: One name for each state.
        action_names: One name for each action.
        state_variables: Integer columns by name, which a .csv shows after the state.
    """
    path = Path(path)
    if (suffix := get_format_suffix(path)) not in RESULT_SUFFIXES:
        raise create_file_error(path, "results are written as .npy, .npz or .csv; use one of these")
    given = {name: np.asarray(array) for name, array in arrays.items()}
    with add_path_to_errors(path), write_atomically(path) as temporary:
        if suffix == ".csv":
            variables = state_variables or {}
            columns = build_columns(given, state_names, action_names, variables, format_indices)
            write_csv(temporary, columns)
        elif suffix == ".npz":
            write_archive(temporary, given)
            for member, names in [("state_names", state_names), ("action_names", action_names)]:
                if names is not None:
                    append_strings(temporary, member, list(map(str, names)))
        else:
            with temporary.open("wb") as file:
                np.save(file, next(iter(given.values())), allow_pickle=False)
