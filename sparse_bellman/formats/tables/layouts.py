"""Decide whether a CSV file or a sheet is a table of transitions or a square matrix."""

import copy
from contextlib import suppress
from pathlib import Path

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import csv_dialect
from sparse_bellman.formats.csv_dialect import NoHeaderError
from sparse_bellman.formats.paths import create_file_error, get_format_suffix
from sparse_bellman.formats.reading import ReadOptions, ReadResult
from sparse_bellman.formats.tables import square, square_layout, transitions
from sparse_bellman.formats.tables.workbook import read_sheet
from sparse_bellman.formats.text import HEADER_END, Text


def read_text(path: Path, sheet: str | None = None) -> Text:
    if get_format_suffix(path) == ".xlsx":
        return Text(path, content=read_sheet(path, sheet))
    return Text(path)


def read_model(text: Text, reward_path: Path | None, options: ReadOptions) -> ReadResult:
    try:
        table = csv_dialect.parse_table(
            copy.copy(text), transitions.REQUIRED_COLUMNS, transitions.OPTIONAL_COLUMNS
        )
    except ModelError as error:
        # A title such as "From,To" or the states of a labelled matrix may look like a header.
        if not isinstance(error, NoHeaderError) and not _is_labelled_matrix(text, options):
            raise
        return square.read_model(text, reward_path, options)
    if not table.columns.keys() & set(transitions.WEIGHT_COLUMNS) and _is_matrix(text, options):
        raise create_file_error(
            text.path,
            "this may be a table of samples, or a square matrix whose states are named like its "
            "columns; add a column 'count' for the first, or rename the states for the second",
        )
    if reward_path is not None:
        raise ModelError("a table of transitions holds its own rewards; omit rewards=")
    return transitions.build_model(table, options)


def has_rates(path: Path, sheet: str | None) -> bool:
    """Whether the table has a column of rates, or is a generator matrix."""
    is_workbook = get_format_suffix(path) == ".xlsx"
    start = read_text(path, sheet) if is_workbook else Text(path, stop_pattern=HEADER_END)
    with suppress(ModelError):
        _, headings = csv_dialect.read_header(copy.copy(start), transitions.REQUIRED_COLUMNS)
        return "rate" in map(csv_dialect.get_column_name, headings)
    with suppress(ModelError):
        return square.read_matrix(start if is_workbook else Text(path), False).is_generator
    return False


def _is_labelled_matrix(text: Text, options: ReadOptions) -> bool:
    with suppress(ModelError):
        return square_layout.find_layout(text, options.normalize_rows).has_both_labels
    return False


def _is_matrix(text: Text, options: ReadOptions) -> bool:
    with suppress(ModelError):
        is_labelled = _is_labelled_matrix(text, options)
        square.read_model(text, None, ReadOptions(normalize_rows=is_labelled))
        return True
    return False
