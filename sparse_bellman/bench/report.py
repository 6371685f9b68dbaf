"""Store measurements as JSON, and format them as Markdown."""

import json
import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sparse_bellman import __version__
from sparse_bellman.backends.cpu.threads import get_threads
from sparse_bellman.backends.resources import get_memory_limit
from sparse_bellman.bench.measure import DONE, TIMED_OUT
from sparse_bellman.formats.atomic import write_atomically

Record = dict[str, Any]


class Report:
    """A JSON file that is complete after every record, so that a stopped run loses nothing."""

    def __init__(self, path: Path, **settings: Any) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.records: list[Record] = []
        self._content = {
            "machine": _describe_machine(),
            "settings": settings,
            "records": self.records,
        }

    def add_record(self, record: Record) -> None:
        self.records.append(record)
        with write_atomically(self.path) as temporary:
            temporary.write_text(json.dumps(self._content, indent=1, default=str))


def format_table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    """Return a Markdown table that ends in a newline."""
    lines = [[str(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_pivot_table(records: Iterable[Record], row: str, column: str, cell: str) -> str:
    """Tabulate the field `cell` against the fields `row` and `column`."""
    cells = {(record[row], record[column]): record[cell] for record in records}
    rows, columns = (dict.fromkeys(key[side] for key in cells) for side in (0, 1))
    return format_table(
        [row.capitalize(), *map(format_label, columns)],
        ([format_label(name), *(cells.get((name, key), "") for key in columns)] for name in rows),
    )


def format_label(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)


def format_number(number: float) -> str:
    """Format three significant digits, without an exponent for large numbers."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def format_duration(seconds: float) -> str:
    return f"{format_number(seconds * 1e3)} ms" if seconds < 1 else f"{format_number(seconds)} s"


def format_time(record: Mapping[str, Any]) -> str:
    """Format a measurement's time, or its status if it has no time."""
    if record["status"] == DONE:
        return format_duration(record["seconds"])
    return (
        f"> {format_duration(record['seconds'])}"
        if record["status"] == TIMED_OUT
        else record["status"]
    )


def format_time_and_memory(record: Mapping[str, Any]) -> str:
    if record["status"] != DONE:
        return format_time(record)
    return f"{format_time(record)}, {record['extra_bytes'] / 1e6:,.0f} MB"


def _describe_machine() -> Record:
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "threads": get_threads(),
        "memory_bytes": get_memory_limit(),
        "python": platform.python_version(),
        "sparse_bellman": __version__,
    } | {package: version(package) for package in ("numpy", "scipy", "numba")}
