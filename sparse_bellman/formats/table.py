"""Columns of text with their line numbers, and their conversion to numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.formats.paths import create_file_error


class LazyModule:
    """A part of pyarrow, imported on first use, so that the writers work without it."""

    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        return getattr(import_extra(self._module_name, "text"), name)


pa, pc = LazyModule("pyarrow"), LazyModule("pyarrow.compute")

Column = Any  # A pyarrow.ChunkedArray of strings, or from a DataFrame of numbers.

_INDEX = r"^(-?0|[1-9]\d{0,17})([.,]\d*)?([eE][+-]?\d{1,3})?$"  # Not 007, which is a name.
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_NUMBER = (
    rf"(?i)^\+?(?P<numerator>-?(?:{_DECIMAL}|inf|infinity))"
    rf"(?: ?/ ?(?P<denominator>{_DECIMAL})| ?(?P<percent>%))?$"
)


@dataclass(frozen=True)
class Table:
    """Named columns of a file. Row i came from line `lines[i]`.

    A DataFrame has no `path`, and its `lines` are row positions.
    """

    path: Path | None
    columns: dict[str, Column]
    lines: np.ndarray
    headings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def filter_rows(self, kept: np.ndarray) -> Table:
        if kept.all():
            return self
        columns = {name: column.filter(kept) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept])

    def with_columns(self, **columns: Column) -> Table:
        return replace(self, columns=self.columns | columns)

    def create_error(self, row: Any, cause: str) -> ModelError:
        if self.path is None:
            return ModelError(f"row {self.lines[row]} of the DataFrame: {cause}")
        return create_file_error(self.path, cause, int(self.lines[row]))

    def require_cells(self, is_valid: Any, name: str, hint: str) -> None:
        """Refuse the first row for which `is_valid` is false, and quote its cell of a column."""
        if not (is_valid := np.asarray(is_valid)).all():
            row = int(np.argmin(is_valid))
            cell = str(self.columns[name][row].as_py())
            shown = repr(cell[:60]) if cell else "empty"
            raise self.create_error(row, f"the {name.replace('_', ' ')} is {shown}; {hint}")

    def is_blank(self, name: str) -> np.ndarray:
        if self.columns[name].type != pa.string():
            return np.zeros(len(self), bool)
        return np.asarray(pc.binary_length(self.columns[name])) == 0

    def match_cells(self, name: str, pattern: str) -> np.ndarray:
        search = partial(pc.match_substring_regex, pattern=pattern)
        return np.asarray(map_chunks(search, self.columns[name]))

    def parse_integers(self, name: str, stop: int, start: int = 0) -> np.ndarray:
        """Whole numbers from `start` up to, but not including, `stop`."""
        hint = f"use a whole number from {start} to {stop - 1}"
        numbers = try_cast(self.columns[name], "int64")
        if numbers is None:
            numbers = _parse_float_indices(self.columns[name])
        self.require_cells((numbers >= start) & (numbers < stop), name, hint)
        return numbers

    def parse_floats(self, name: str, *, allowed_infinity: float = np.nan) -> np.ndarray:
        """Finite numbers, written as decimals, fractions or percentages.

        `allowed_infinity`, which is -inf or inf, is accepted too.
        """
        numbers = try_cast(self.columns[name], "float64")
        if numbers is None:
            numbers = np.asarray(map_chunks(_parse_number_literals, self.columns[name]))
        is_valid = np.isfinite(numbers) | (numbers == allowed_infinity)
        self.require_cells(is_valid, name, "write a finite number, such as 0.25, -1e3 or 1/3")
        return numbers


def map_chunks(function: Callable[[Any], Any], column: Column) -> Column:
    """Apply a pyarrow function to a column on all threads."""
    chunks = column.chunks or [column.combine_chunks()]
    parts = threads.parallel_for(
        threads.partition_rows(0, len(chunks), len(column)),
        lambda start, stop: [function(chunk) for chunk in chunks[start:stop]],
    )
    return pa.chunked_array([chunk for part in parts for chunk in part])


def try_cast(column: Column, kind: str) -> np.ndarray | None:
    """The column as plain numbers, or None if some cell is anything else."""
    try:
        column.slice(0, 100).cast(kind)  # A cast is slow to fail on many cells.
        return np.asarray(map_chunks(partial(pc.cast, target_type=kind), column))
    except pa.ArrowInvalid:
        return None


def try_parse_indices(column: Column) -> np.ndarray | None:
    """The column as whole numbers from 0, such as 3 and 3.0e+00, or None if it holds names."""
    if column.type == pa.int64():
        return np.asarray(column)
    indices = try_cast(column, "int64")
    if indices is not None:
        has_zero_prefix = np.asarray(pc.starts_with(column, "0"))  # As in 007 and 0x7.
        if (np.asarray(pc.binary_length(column))[has_zero_prefix] > 1).any():
            return None
    elif _parse_float_indices(column.slice(0, 100)).min() >= 0:
        indices = _parse_float_indices(column)
    return indices if indices is not None and indices.min() >= 0 else None


def encode_dictionary(column: Column) -> tuple[np.ndarray, Any]:
    """Each cell's index among the distinct cells, and those in order of appearance."""
    encoded = column.dictionary_encode().combine_chunks()
    return np.asarray(encoded.indices), encoded.dictionary


def _parse_float_indices(column: Column) -> np.ndarray:
    """Whole numbers from 0 that may be written as floats, with -1 for any other cell."""
    indices, cells = encode_dictionary(column)
    is_valid = pc.match_substring_regex(cells, _INDEX)
    if pc.any(pc.match_substring_regex(cells, r"^\d{3}$")).as_py():
        # After 999, the cell 1.000 may have a thousands separator.
        is_valid = pc.and_not(is_valid, pc.match_substring_regex(cells, r"^[1-9]\d{0,2}[.,]000$"))
    literals = pc.if_else(is_valid, pc.replace_substring(cells, ",", "."), "-1")
    values = np.asarray(literals.cast("float64"))
    is_whole = (values == np.floor(values)) & (values < 2**53)
    return np.where(is_whole, values, -1).astype(np.int64)[indices]


def _parse_number_literals(cells: Any) -> Any:
    """NaN stands for a cell that is no number."""
    encoded = cells.dictionary_encode()
    parts = pc.extract_regex(pc.replace_substring(encoded.dictionary, "\u2212", "-"), _NUMBER)
    numerator, denominator, percent = parts.flatten()
    default = pc.if_else(pc.equal(percent, "%"), "100", "1")
    denominator = pc.if_else(pc.equal(denominator, ""), default, denominator)
    dividends, divisors = (np.asarray(part.cast("float64")) for part in (numerator, denominator))
    with np.errstate(all="ignore"):
        quotients = np.where((divisors > 0) & (divisors < np.inf), dividends / divisors, np.nan)
    return pa.array(quotients[np.asarray(encoded.indices)])
