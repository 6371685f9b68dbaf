"""Write CSV with exact floats and escaped names. It needs no pyarrow, which is optional."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.formats.compression import open_for_writing

ROWS_PER_WRITE = 50_000

# What a spreadsheet might run as a formula, or turn into a number, a truth value or a date.
# Apostrophes in front are skipped, so that adding one can always be undone.
_CONVERTIBLE = re.compile(
    r"'*+([\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)",
    re.IGNORECASE,
)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def format_name_cell(name: str) -> str:
    """A CSV cell that stays text: an apostrophe goes before names such as =A1, 007 and Mar-1."""
    cell = f"'{name}" if _CONVERTIBLE.match(name) else name
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def parse_name(cell: str) -> str:
    """The name in a cell that has been parsed, without the apostrophe of `format_name_cell`."""
    return cell[1:] if cell.startswith("'") and _CONVERTIBLE.match(cell) else cell


def format_indices(indices: np.ndarray, names: Any) -> np.ndarray:
    """States or actions, by name if they have names. The index -1 gives an empty cell."""
    if names is not None:
        return np.array([*(format_name_cell(str(name)) for name in names), ""], object)[indices]
    if indices.min(initial=0) >= 0:
        return indices
    return np.where(indices < 0, "", indices.astype(object))


def write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    """Write columns of numbers, or of cells that are already escaped, under their headings."""
    header, arrays = ",".join(map(format_name_cell, columns)), list(columns.values())
    texts = ["".join(column) for column in arrays if _has_names(column)]
    # Excel reads UTF-8 only after a byte order mark, which plain ASCII does not need.
    mark = "" if all(text.isascii() for text in [header, *texts]) else "\ufeff"
    with open_for_writing(path) as file:
        file.write(f"{mark}{header}\n".encode())
        for start in range(0, len(arrays[0]), ROWS_PER_WRITE):
            parts = [_format_cells(array[start : start + ROWS_PER_WRITE]) for array in arrays]
            file.write("\n".join([*map(",".join, zip(*parts, strict=True)), ""]).encode())


def _format_cells(cells: np.ndarray) -> list[str]:
    """States and probabilities repeat, so each distinct number is printed once."""
    if cells.dtype.kind not in "iuf":
        return list(map(str, cells.tolist()))
    bits, indices = np.unique(cells.view(f"i{cells.itemsize}"), return_inverse=True)
    return np.array(list(map(str, bits.view(cells.dtype).tolist())), object)[indices].tolist()


def _has_names(column: np.ndarray) -> bool:
    return column.dtype == object and all(isinstance(cell, str) for cell in column)
