"""Convert a sheet of an .xlsx workbook to CSV, so that both are read by the same code."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra

MEMORY_PER_BYTE = 8  # Of the decompressed XML.

# A formula without a result, as openpyxl writes it. The reader would take it for a blank cell.
_UNCOMPUTED_CELL = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_sheet(path: Path, sheet: str | None) -> bytes:
    """The sheet named `sheet`, or the only one with a table. Each row becomes one line."""
    calamine = import_extra("python_calamine", "excel", "pip install python-calamine")
    try:
        _check_archive(path)
        with calamine.CalamineWorkbook.from_path(path) as workbook:
            selected = _select_sheet(calamine, workbook, sheet)
            rows = selected.to_python(skip_empty_area=False, preserve_errors=True)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(
            f"the workbook is damaged, encrypted or not .xlsx ({error}); save it again"
        ) from None
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return content.getvalue().encode()


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(entry.file_size for entry in archive.infolist())
        require_memory(MEMORY_PER_BYTE * byte_count, "reading the workbook", "save it as CSV")
        for name in archive.namelist():
            if "worksheets/" in name and (match := _UNCOMPUTED_CELL.search(archive.read(name))):
                raise ModelError(
                    f"the formula in cell {match[1].decode()} has no stored result; open the "
                    "workbook in a spreadsheet program, and save it"
                )


def _select_sheet(calamine: Any, workbook: Any, name: str | None) -> Any:
    listed = ", ".join(map(repr, workbook.sheet_names))
    if name is not None:
        if name not in workbook.sheet_names:
            raise ModelError(f"sheet={name!r} is not in the workbook, which has {listed}")
        return workbook.get_sheet_by_name(name, load_merged_cells=False)
    visible = (
        workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        for metadata in workbook.sheets_metadata
        if metadata.visible == calamine.SheetVisibleEnum.Visible
    )
    sheets = [sheet for sheet in visible if min(sheet.height, sheet.width) > 1]
    if len(sheets) != 1:
        raise ModelError(f"{len(sheets)} of the sheets {listed} hold a table; choose with sheet=")
    return sheets[0]


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # An error has a `value`.
