"""Matrix Market files. SciPy writes them, but its reader takes 0,5 for 0 and 1/3 for 1."""

from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.formats import validation
from sparse_bellman.formats.compression import open_for_writing
from sparse_bellman.formats.matrix_metadata import MatrixMetadata, format_metadata, parse_metadata
from sparse_bellman.formats.paths import add_path_to_errors
from sparse_bellman.formats.splitting import split_fields
from sparse_bellman.formats.table import Table
from sparse_bellman.formats.text import Text, parse_counts
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess

_BANNER = [
    ["%%matrixmarket"],
    ["matrix", "vector"],
    ["coordinate", "array"],
    ["real", "double", "integer", "unsigned-integer", "pattern"],
    ["general", "symmetric", "skew-symmetric"],
]


class MatrixFile(NamedTuple):
    """The entries of `matrix` are the rows of `table`, followed by any mirrored ones."""

    matrix: sp.coo_array
    table: Table
    metadata: MatrixMetadata


def write_transitions(path: Path, model: RewardProcess | MDP) -> None:
    matrix = model.transitions.tocoo()
    _write_matrix(path, matrix, format_metadata(model, matrix))


def write_rewards(path: Path, model: RewardProcess | MDP) -> None:
    """Costs are negated, so that the file means the same to a program that skips the metadata."""
    _write_matrix(path, model.sign * model.rewards.reshape(model.n_states, -1), [])


def read_matrix(path: Path, quantity: str, normalize_rows: bool = False) -> MatrixFile:
    """Read a matrix whose entries are of the `quantity` "probability" or "reward"."""
    text = Text(path)
    kind, layout, field, symmetry = _read_banner(text)
    metadata = parse_metadata(text)
    is_array, axes = layout == "array", ["row"] if kind == "vector" else ["row", "column"]
    shape, n_entries = _read_size(text, axes, is_array, symmetry)
    is_pattern = field == "pattern" and not is_array
    table = split_fields(text, "%", axes * (not is_array) + [quantity] * (not is_pattern))
    with add_path_to_errors(path):
        if is_array:
            rows, columns = _compute_array_indices(table, shape, symmetry)
        else:
            validation.require_count(table, n_entries)
            rows = table.parse_integers("row", shape[0] + 1, start=1) - 1
            columns = np.zeros_like(rows)
            if "column" in axes:
                columns = table.parse_integers("column", shape[1] + 1, start=1) - 1
    if is_pattern:
        values = np.ones(len(table))
    elif quantity == "probability":
        values = validation.parse_probabilities(table, normalize_rows)
    else:
        values = table.parse_floats(quantity, allowed_infinity=-np.inf)
    if symmetry != "general":
        is_mirrored, sign = rows != columns, 1 if symmetry == "symmetric" else -1
        rows, columns = np.r_[rows, columns[is_mirrored]], np.r_[columns, rows[is_mirrored]]
        values = np.r_[values, sign * values[is_mirrored]]
    indices = rows.astype(np.int32), columns.astype(np.int32)
    return MatrixFile(sp.coo_array((values, indices), shape=shape), table, metadata)


def _write_matrix(path: Path, matrix: sp.coo_array | np.ndarray, comments: list[str]) -> None:
    from scipy.io import mmwrite

    pending = ["".join(f"{line}\n" for line in comments).encode()]
    with open_for_writing(path) as file:

        def write_block(block: bytes) -> int:
            """Insert the comments after the banner: mmwrite is slow with long ones."""
            file.write(block.replace(b"\n", b"\n" + pending.pop(), 1) if pending else block)
            return len(block)

        # Given a path, mmwrite ignores errors; given a whole file, it seeks, which xz cannot do.
        mmwrite(SimpleNamespace(write=write_block), matrix, field="real", symmetry="general")


def _read_banner(text: Text) -> list[str]:
    words = text.read_line().lower().split()
    if len(words) != len(_BANNER) or words[0] not in _BANNER[0]:
        raise text.create_error(
            "expected a banner such as %%MatrixMarket matrix coordinate real general"
        )
    for word, known in zip(words, _BANNER, strict=True):
        if word not in known:
            raise text.create_error(f"{word!r} files are not read; use one of {', '.join(known)}")
    return words[1:]


def _read_size(
    text: Text, axes: list[str], is_array: bool, symmetry: str
) -> tuple[tuple[int, int], int]:
    """The shape, and the number of entries of a coordinate file."""
    sizes = parse_counts(text.read_line())
    expected = [f"{axis}s" for axis in axes] + ["entries"] * (not is_array)
    if len(sizes) != len(expected):
        raise text.create_error(f"expected the size line: {' '.join(expected)}")
    shape = sizes[0], sizes[1] if "column" in axes else 1
    if not 0 < min(shape) <= max(shape) <= MAX_INDEX:
        raise text.create_error(f"the size is {shape}; rows and columns go from 1 to {MAX_INDEX:,}")
    if symmetry != "general" and shape[0] != shape[1]:
        raise text.create_error(f"the size is {shape}, but a {symmetry} matrix is square")
    return shape, sizes[-1]


def _compute_array_indices(
    table: Table, shape: tuple[int, int], symmetry: str
) -> tuple[np.ndarray, np.ndarray]:
    """Arrays are column-major, and hold only the lower triangle unless they are general."""
    if symmetry == "general":
        validation.require_count(table, shape[0] * shape[1])
        columns, rows = np.divmod(np.arange(len(table)), shape[0])
    else:
        offset = int(symmetry == "skew-symmetric")
        side = shape[0] - offset
        validation.require_count(table, side * (side + 1) // 2)
        columns, rows = np.triu_indices(shape[0], offset)
    return rows, columns
