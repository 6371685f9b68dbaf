"""The table with one row for each job of a batch."""

from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.formats.csv_writer import format_name_cell, write_csv
from sparse_bellman.queries.result import encode_json

Rows = list[dict[str, Any]]


def _write_csv(path: Path, rows: Rows) -> None:
    titles = dict.fromkeys(title for row in rows for title in row)
    write_csv(
        path,
        {
            title: np.array([_format_cell(row.get(title)) for row in rows], object)
            for title in titles
        },
    )


def _format_cell(value: Any) -> str:
    if isinstance(value, tuple):
        value = " ".join(map(str, value))
    if isinstance(value, str):
        return format_name_cell(value)
    return "" if value is None else str(value)


def _write_json(path: Path, rows: Rows) -> None:
    path.write_text(encode_json(rows) + "\n")


SUMMARY_WRITERS = {"summary.csv": _write_csv, "summary.json": _write_json}
