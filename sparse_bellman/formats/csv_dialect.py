"""Detect the dialect of a CSV file: its header, delimiter and decimal mark."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.paths import FileError, create_file_error
from sparse_bellman.formats.splitting import split_cells
from sparse_bellman.formats.table import Table, map_chunks, pc
from sparse_bellman.formats.text import Text

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_HEADER_LENGTH = 10_000
REWARD_COLUMNS = (
    "reward",
    "cost",
    "reward_rate",
    "cost_rate",
    "transition_reward",
    "transition_cost",
)
NUMBER_COLUMNS = ("probability", "count", "rate", *REWARD_COLUMNS)

# Headings are compared in lower case, by their letters, digits and apostrophes alone.
_SPELLINGS = {
    "state": "state from fromstate source src s currentstate idstatefrom",
    "action": "action a choice policy idaction",
    "next_state": "nextstate next to tostate target destination dst s' snext sprime sp successor "
    "idstateto",
    "probability": "probability prob p",
    "count": "count counts n freq frequency",
    "rate": "rate",
    "reward": "reward r",
    "cost": "cost",
    "reward_rate": "rewardrate",
    "cost_rate": "costrate",
    "transition_reward": "transitionreward",
    "transition_cost": "transitioncost",
    "ends": "ends done terminated",
    "note": "note notes comment comments remark remarks description id index unnamed0 episode",
    "step": "step timestep t",
}
_COLUMN_OF = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
_MAYBE_THOUSANDS = r"^[-+\x{2212}]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?$"


class NoHeaderError(FileError):
    """No line even resembles a header."""


def parse_table(text: Text, required: Sequence[str], optional: Collection[str] | None) -> Table:
    """The columns of CSV text by their standard names, with decimal points in the numbers.

    Columns that are neither required, optional nor notes are refused, unless `optional` is None.
    """
    delimiter, headings = read_header(text, required)
    try:
        names = resolve_column_names(headings, required, optional)
    except ModelError as error:
        raise text.create_error(str(error)) from None
    table = replace(split_cells(text, delimiter, names), headings=tuple(headings))
    if not len(table):
        raise text.create_error("there are no rows under the header")
    first = next(index for index, heading in enumerate(headings) if heading)
    for index, name in enumerate(names):
        # The column before the first heading may be an index.
        if not headings[index] and optional is not None and index != first - 1:
            table.require_cells(table.is_blank(name), name, "give this column a heading")
    if delimiter == "," and not text.has_remaining('"'):
        return table  # No cell can hold a comma.
    return convert_decimal_marks(table, delimiter)


def resolve_column_names(
    headings: Sequence[str], required: Sequence[str], optional: Collection[str] | None
) -> list[str]:
    """The standard name of each column, or a placeholder for one that is skipped."""
    # A result file has a column for each state variable, which may be named like any other.
    is_result = optional is None and {"state", "values", "policy"} <= set(headings)
    known = [*required, *(["probability"] if optional is None else optional)]
    names: list[str] = []
    for position, heading in enumerate(headings):
        name = (
            "note" if is_result and heading not in ("state", "policy") else get_column_name(heading)
        )
        if optional is not None and heading and name not in [*known, "note"]:
            raise ModelError(
                f"the column {heading!r} is unknown; the columns are {', '.join(known)}. Rename "
                "it, or call it 'note' to skip it"
            )
        if name in names:
            raise ModelError(f"two columns hold the {name}; remove one")
        names.append(name if name in known else f"cell in column {position + 1}")
    return names


def get_column_name(heading: str) -> str:
    word = re.sub(r"[^\w']|_", "", heading.lower().replace("\u2019", "'"))
    return _COLUMN_OF.get(word, "")


def read_header(text: Text, required: Sequence[str]) -> tuple[str, list[str]]:
    """The delimiter and the headings of the first line that has the required columns."""
    above: dict[int, str] = {}
    best_match: tuple[int, int | None, Sequence[str]] = 0, None, required
    start = text.offset
    for _ in islice(text.iter_lines(), MAX_TITLE_LINES):
        line = text.data[start : text.offset].decode().splitlines()[-1][:MAX_HEADER_LENGTH]
        start = text.offset
        for delimiter, headings in _list_header_readings(line):
            # The rows of a wide matrix pass through here, so their numbers are skipped quickly.
            names = {cell: get_column_name(cell) for cell in headings if not cell[:1].isdigit()}
            missing = [name for name in required if name not in names.values()]
            if not missing:
                _reject_rows_above(text.path, above, delimiter, headings)
                return delimiter, headings
            # Single letters are as likely to be the states of a square matrix.
            score = sum(len(cell) > 1 and name not in ("", "note") for cell, name in names.items())
            if score > best_match[0]:
                best_match = score, text.line, missing
        above[text.line] = line
    error = create_file_error(
        text.path,
        f"no header names the columns {', '.join(required)} (missing: {', '.join(best_match[2])}); "
        "put these on the first line, separated by commas",
        best_match[1],
    )
    raise error if best_match[0] > 1 else NoHeaderError(str(error))


def _list_header_readings(line: str) -> list[tuple[str, list[str]]]:
    """Each possible delimiter, and its headings. numpy.savetxt adds "# ", and may use spaces."""
    header = line.removeprefix("# ")
    readings = [(delimiter, _split_header(header, delimiter)) for delimiter in DELIMITERS]
    if header != line and all(map(get_column_name, header.split())):
        readings.append((" ", header.split()))
    return readings


def has_header(line: str, required: Sequence[str]) -> bool:
    """Whether `line` names the `required` columns."""
    readings = _list_header_readings(line[:MAX_HEADER_LENGTH])
    return any({*required} <= {*map(get_column_name, headings)} for _, headings in readings)


def _split_header(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _reject_rows_above(
    path: Path, above: dict[int, str], delimiter: str, headings: list[str]
) -> None:
    """Sorting a spreadsheet can move its header down, and those rows are no title."""
    for number, line in above.items():
        cells = _split_header(line, delimiter)
        if len(cells) == len(headings) > 2 and all(
            re.fullmatch(r"[-+\d.,/eE%]+" if name in NUMBER_COLUMNS else ".+", cell)
            for name, cell in zip(map(get_column_name, headings), cells, strict=True)
            if name not in ("", "note", "ends")
        ):
            raise create_file_error(
                path, "this row is above the header; move the header up", number
            )


def convert_decimal_marks(table: Table, delimiter: str) -> Table:
    """Determine which of point and comma is the decimal mark. The other may not occur."""
    names = [name for name in NUMBER_COLUMNS if name in table.columns]
    usual_mark, other_mark = (",", ".") if delimiter == ";" else (".", ",")
    with_other = {name: _has_mark(table, name, other_mark) for name in names}
    # 1.234 among semicolons may be a thousand and more, unless a cell such as 0.5 rules that out.
    is_other_decimal = any(
        not table.filter_rows(has).match_cells(name, _MAYBE_THOUSANDS).all()
        for name, has in with_other.items()
        if has.any()
    )
    decimal, refused = (other_mark, usual_mark) if is_other_decimal else (usual_mark, other_mark)
    for name in names:
        table.require_cells(
            ~(_has_mark(table, name, refused) if is_other_decimal else with_other[name]),
            name,
            f"that is ambiguous where the decimal mark is {decimal!r}. Use this mark "
            "throughout, and no thousands separators",
        )
    if decimal == ".":
        return table
    to_point = partial(pc.replace_substring, pattern=",", replacement=".")
    return table.with_columns(**{name: map_chunks(to_point, table.columns[name]) for name in names})


def _has_mark(table: Table, name: str, mark: str) -> np.ndarray:
    return np.asarray(map_chunks(partial(pc.match_substring, pattern=mark), table.columns[name]))
