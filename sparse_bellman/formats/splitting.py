"""Split the rest of a text into a table, at a delimiter or at white space."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.formats.paths import create_file_error
from sparse_bellman.formats.table import Column, LazyModule, Table, map_chunks, pa, pc
from sparse_bellman.formats.text import Text

arrow_csv = LazyModule("pyarrow.csv")

BLOCK_SIZE = 1 << 22  # No line may be longer.
MAX_SKIPPED_ROWS = 200_000  # Blank rows with the wrong number of cells each cost a Python call.


def split_cells(text: Text, delimiter: str, names: Sequence[str]) -> Table:
    """CSV cells without the space around them. Blank rows are left out."""
    table = _parse_rows(text, names, delimiter=delimiter)
    if text.has_remaining('"'):
        for name, column in table.columns.items():
            has_break = map_chunks(partial(pc.match_substring, pattern="\n"), column)
            hint = "close its quotation marks on the same line"
            table.require_cells(~np.asarray(has_break), name, hint)
    if text.has_remaining(" \t".replace(delimiter, "")) or not text.data.isascii():
        trim = partial(map_chunks, pc.utf8_trim_whitespace)
        table = table.with_columns(**{name: trim(table.columns[name]) for name in names})
    return table.filter_rows(~np.logical_and.reduce([table.is_blank(name) for name in names]))


def split_lines(text: Text, comment: str) -> Table:
    """A column "line" of the lines that are neither blank nor comments."""
    table = _parse_rows(text, ["line"], delimiter="\x1f", quote_char=False)
    lines = map_chunks(pc.ascii_trim_whitespace, table.columns["line"])
    table = table.with_columns(line=lines)
    is_skipped = table.is_blank("line")
    if text.has_remaining(comment):
        is_skipped |= np.asarray(pc.starts_with(lines, comment))
    return table.filter_rows(~is_skipped)


def split_fields(text: Text, comment: str, names: Sequence[str], optional: str = "") -> Table:
    """Lines with a field for each name, and perhaps an `optional` one that is otherwise blank."""
    table = split_lines(text, comment)
    words = map_chunks(pc.ascii_split_whitespace, table.columns["line"])
    extra = np.asarray(pc.list_value_length(words)) - len(names)
    expected = " ".join(names) + (f" [{optional}]" if optional else "")
    table.require_cells((extra >= 0) & (extra <= bool(optional)), "line", f"expected: {expected}")
    field_names = [*names, optional] if extra.any() else names
    columns = {
        name: map_chunks(partial(_extract_field, index), words)
        for index, name in enumerate(field_names)
    }
    return Table(table.path, columns, table.lines)


def split_lists(lines: Table, first: str, rest: str) -> tuple[Table, Table, np.ndarray]:
    """Each line's first word, all further words, and for each of those its row in the first."""
    words = map_chunks(pc.ascii_split_whitespace, lines.columns["line"])
    counts = np.asarray(pc.list_value_length(words))
    heads = Table(lines.path, {first: map_chunks(partial(_extract_field, 0), words)}, lines.lines)
    line_indices = np.repeat(np.arange(len(lines)), counts - 1)
    further = map_chunks(lambda chunk: pc.list_slice(chunk, 1).flatten(), words)
    return heads, Table(lines.path, {rest: further}, lines.lines[line_indices]), line_indices


def split_at_colon(table: Table, name: str, left: str, right: str) -> Table:
    """Two more columns, with what is before and after the first colon in a column."""
    halves = map_chunks(partial(pc.split_pattern, pattern=":", max_splits=1), table.columns[name])
    before, after = (map_chunks(partial(_extract_field, index), halves) for index in (0, 1))
    return table.with_columns(**{left: before, right: after})


def _extract_field(position: int, words: Any) -> Column:
    offsets = np.asarray(words.offsets)
    chosen = offsets[:-1] + position
    if (is_absent := chosen >= offsets[1:]).any():
        return words.values.take(pa.array(chosen, mask=is_absent)).fill_null("")
    return words.values.take(chosen)


@contextmanager
def _limit_arrow_threads() -> Iterator[None]:
    """Arrow's thread pool is global, so its size is restored for the rest of the program."""
    previous_count = pa.cpu_count()
    pa.set_cpu_count(min(previous_count, threads.get_threads()))
    try:
        yield
    finally:
        pa.set_cpu_count(previous_count)


def _parse_rows(text: Text, names: Sequence[str], **dialect: Any) -> Table:
    """A row for every line, so that row indices give line numbers."""
    invalid_rows: list[Any] = []

    def read_table(use_threads: bool) -> Any:
        def handle_invalid_row(row: Any) -> str:
            invalid_rows.append(row)
            is_blank = not row.text.strip(dialect["delimiter"] + ' \t"')
            return "skip" if is_blank and len(invalid_rows) <= MAX_SKIPPED_ROWS else "error"

        return arrow_csv.read_csv(
            pa.py_buffer(text.data)[text.offset :] or pa.py_buffer(b"\n"),
            arrow_csv.ReadOptions(
                use_threads=use_threads, block_size=BLOCK_SIZE, column_names=names
            ),
            arrow_csv.ParseOptions(
                ignore_empty_lines=False,
                invalid_row_handler=None if use_threads else handle_invalid_row,
                **dialect,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )

    # Only a single thread knows the number of a row with too few or too many cells.
    for use_threads in [True, False] if len(text.data) > BLOCK_SIZE else [False]:
        try:
            with _limit_arrow_threads():
                parsed = read_table(use_threads and threads.get_threads() > 1)
        except pa.ArrowInvalid as error:
            failure = str(error)
            invalid_rows = [] if use_threads else invalid_rows
        else:
            lines = np.arange(text.line + 1, text.line + 1 + len(parsed) + len(invalid_rows))
            if invalid_rows:
                lines = np.delete(lines, [row.number - 1 for row in invalid_rows])
            return Table(text.path, dict(zip(names, parsed.columns, strict=True)), lines)
    if not invalid_rows:
        raise create_file_error(text.path, f"the text cannot be split into rows ({failure})")
    if len(invalid_rows) > MAX_SKIPPED_ROWS:
        raise create_file_error(text.path, f"over {MAX_SKIPPED_ROWS:,} rows are blank; remove them")
    row = invalid_rows[-1]
    raise create_file_error(
        text.path,
        f"{row.text[:60]!r} has {row.actual_columns} cells, not {row.expected_columns}; give one "
        "for each column, and quote any that holds the delimiter",
        text.line + row.number,
    )
