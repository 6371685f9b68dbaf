"""Find a square matrix and its labels among the cells of a file, between any title and notes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import compress
from typing import NamedTuple

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.csv_dialect import DELIMITERS, MAX_TITLE_LINES, get_column_name
from sparse_bellman.formats.csv_writer import parse_name
from sparse_bellman.formats.text import Text

# Printed tables show a probability of 0 as one of these.
ZERO_CELLS = frozenset(["", "-", "\u2013", "\u2014"])

_BYTES_PER_CELL = 100
_MAX_LABEL_COLUMNS = 10
_SAMPLE_BYTES = 1 << 16
_NUMBER = re.compile(
    r"[-+\u2212]?[.,]?\d([\d.,]*\d|\.)?(e[-+]?\d+)?( ?/ ?\d+|\s?%)?", re.IGNORECASE
)
_LABEL_PREFIX = re.compile(r"^(from|to)[\s_:.]+")
_TRANSPOSED_CORNER = re.compile(r"(to|next)\W+(from|current)", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of a line, without the blank ones at its end."""

    line: int
    cells: list[str]

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""

    def pad_cells(self, width: int) -> list[str]:
        return self.cells + [""] * (width - len(self.cells))

    def has_number(self) -> bool:
        return any(map(_is_number, self.cells))


class Layout(NamedTuple):
    """`rows` hold only the matrix. `headings` label the columns and `labels` the rows, or None."""

    delimiter: str
    rows: list[Row]
    headings: list[str] | None
    labels: list[str] | None

    @property
    def has_both_labels(self) -> bool:
        return self.headings is not None and self.labels is not None


def find_layout(text: Text, allows_counts: bool) -> Layout:
    """With `allows_counts`, the row sums cannot show whether a row of numbers holds labels."""
    delimiter = _detect_delimiter(text)
    rows = _read_rows(text, delimiter)
    if not any(row.has_number() for row in rows):
        raise _create_shape_error("there are no numbers")
    if (position := _find_header(rows)) is None:
        return _split_partly_labelled(delimiter, rows, allows_counts)
    index, header, column = position
    if _TRANSPOSED_CORNER.fullmatch(corner := header.get_cell(column)):
        raise ModelError(
            f"the corner {corner!r} says that a row is a next state; transpose the matrix, so "
            "that entry [i, j] is from state i to state j"
        )
    layout = _split_labelled(delimiter, header, rows[index + 1 :], column)
    headings = layout.headings or []
    may_be_counts = allows_counts and not corner and all(map(_is_number, headings))
    if may_be_counts and not is_numbering(headings) and any("" in row.cells for row in layout.rows):
        raise _create_ambiguity_error()
    return layout


def normalize_label(label: str) -> str:
    """What the labels of one state have in common, as in "From Sun" and "to sun"."""
    return _LABEL_PREFIX.sub("", parse_name(label).casefold())


def is_numbering(labels: list[str], starts: tuple[int, ...] = (0, 1)) -> bool:
    """Whether `labels` count from one of `starts`."""
    return any(labels == [str(start + index) for index in range(len(labels))] for start in starts)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _split_lines(content: bytes, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "ignore", newline=""),
        delimiter=delimiter,
        skipinitialspace=True,
    )
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise ModelError(f"line {reader.line_num} cannot be split into cells ({error})") from None


def _detect_delimiter(text: Text) -> str:
    """The delimiter that separates the most numbers. A comma may as well be a decimal mark."""
    sample = text.data[:_SAMPLE_BYTES]

    def count_numbers(delimiter: str) -> int:
        rows = (row.cells for row in _split_lines(sample, delimiter) if len(row.cells) > 1)
        # After a decimal comma is taken for the delimiter, cells hold the real one.
        clean_rows = (cells for cells in rows if not re.search(r"\d[;\t|]", " ".join(cells)))
        return sum(sum(map(_is_number, cells)) for cells in clean_rows)

    return max(DELIMITERS + " ", key=count_numbers)


def _read_rows(text: Text, delimiter: str) -> list[Row]:
    """The lines that are not blank, without the columns at the left that are."""
    rows, width = [], 0
    for row in _split_lines(text.data, delimiter):
        if row.cells[0] == "#" or row.cells[0].startswith("# "):  # The header of numpy.savetxt.
            first = row.cells[0].lstrip("# ")
            row = Row(row.line, [first] * (delimiter != " ") + row.cells[1:])
        rows.append(row)
        if len(rows) > (width := max(width, len(row.cells))) + 2 * MAX_TITLE_LINES:
            raise _create_shape_error(f"there are far more rows than the {width} columns")
        require_memory(_BYTES_PER_CELL * width * len(rows), "the matrix", "list its transitions")
    indents = (
        next(i for i, cell in enumerate(row.cells) if cell) for row in rows if row.has_number()
    )
    indent = min(indents, default=0)
    return [Row(row.line, row.cells[indent:]) for row in rows] if indent else rows


def _find_header(rows: list[Row]) -> tuple[int, Row, int] | None:
    """The first row whose cells reappear in a column below it: its index, itself and the column."""
    numeric = [(index, row) for index, row in enumerate(rows) if row.has_number()]
    # The labels are in one of the first two columns, or in one that holds text.
    middle_row = numeric[len(numeric) // 2][1]
    columns = {0, 1, *(i for i, cell in enumerate(middle_row.cells) if _has_only_names([cell]))}
    normalize = cache(normalize_label)
    for index, header in enumerate(rows[:MAX_TITLE_LINES]):
        below = [row for row_index, row in numeric if row_index > index]
        is_short = len(header.cells) + 1 == max((len(row.cells) for row in below), default=0)
        if is_short and any(row.cells[:1] == header.cells[:1] for row in below):
            header = Row(header.line, ["", *header.cells])  # R writes no cell in the corner.
        if _is_number(header.get_cell(0)):
            continue
        for column in sorted(columns)[:_MAX_LABEL_COLUMNS]:
            if _is_number(header.get_cell(column)):
                continue
            others = header.cells[:column] + header.cells[column + 1 :]
            labels = {normalize(row.get_cell(column)) for row in below}
            if len(labels.intersection(map(normalize, others)) - {""}) > len(labels) / 2:
                return index, header, column
    return None


def _split_labelled(delimiter: str, header: Row, below: list[Row], label_column: int) -> Layout:
    # A line with a single cell is a note, or a state without transitions.
    body = [row for row in below if len(row.cells) - row.cells.count("") > 1]
    known = set(map(normalize_label, header.cells)) - {""}
    while body and not (
        body[-1].has_number() or normalize_label(body[-1].get_cell(label_column)) in known
    ):
        body.pop()
    if not body:
        raise _create_shape_error("there are no rows of numbers")
    labels = [row.get_cell(label_column) for row in body]
    state_labels = set(map(normalize_label, labels))

    def is_skipped(column: int) -> bool:
        """Whether the column holds the labels, an index, a merged cell or notes."""
        heading, cells = header.get_cell(column), (row.get_cell(column) for row in body)
        if column == label_column or not heading:
            return column <= label_column or not any(map(_is_number, cells))
        if normalize_label(heading) in state_labels:
            return False
        return get_column_name(heading) == "note" or _has_only_names(cells)

    width = max(len(row.cells) for row in (header, *body))
    is_kept = [not is_skipped(column) for column in range(width)]
    header, *body = (
        Row(row.line, list(compress(row.pad_cells(width), is_kept))) for row in (header, *body)
    )
    return Layout(delimiter, body, header.cells, labels)


def _split_partly_labelled(delimiter: str, rows: list[Row], allows_counts: bool) -> Layout:
    """At most one side has names. The other has nothing, or the numbers that pandas and R write."""
    numeric = [index for index, row in enumerate(rows) if row.has_number()]
    body = rows[numeric[0] : numeric[-1] + 1]
    headings = rows[numeric[0] - 1].cells if numeric[0] else []
    width, first_row = max(len(row.cells) for row in body), body[0].cells
    if len(body) == width + 1 and is_numbering(first_row):
        return Layout(delimiter, body[1:], first_row, None)
    if len(body) == width > 2 and is_numbering(first_row[1:]):
        if first_row[0] in ZERO_CELLS and _has_only_names([row.get_cell(0) for row in body[1:]]):
            body = body[1:]
        elif allows_counts and first_row[1:] == [row.get_cell(0) for row in body[1:]]:
            raise _create_ambiguity_error()
    labels: list[str] | None = None
    first_column = [row.get_cell(0) for row in body]
    if _has_only_names(first_column) or (len(body) + 1 == width and is_numbering(first_column)):
        body, width = [Row(row.line, row.cells[1:]) for row in body], width - 1
        headings = headings[1:] if len(headings) == len(body) + 1 else headings
        labels = first_column
    has_headings = len(headings) == len(body) and all(headings)
    # Blank cells at the end of a line are 0, but a whole blank column is likelier a missing one.
    if width > len(body) or (width < len(body) and not has_headings):
        raise _create_shape_error(f"the numbers have {len(body)} rows and {width} columns")
    if has_headings and not _has_only_names(first_column):
        labels = None
    return Layout(delimiter, body, headings if has_headings else None, labels)


def _has_only_names(cells: Iterable[str]) -> bool:
    return not any(_is_number(cell) or cell in ZERO_CELLS for cell in cells)


def _create_shape_error(cause: str) -> ModelError:
    return ModelError(
        f"no header names the columns state, next_state and probability, and {cause}; add that "
        "header, or give a square matrix"
    )


def _create_ambiguity_error() -> ModelError:
    return ModelError(
        "the first row and column may be the labels of the states, or counts; write a word such "
        "as 'from' in the corner for the first, or add labels for the second"
    )
