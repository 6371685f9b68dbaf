"""Renew the sections of docs/benchmark-tables.md from the JSON reports of the benchmark scripts.

The report NAME.json replaces the text between `<!-- begin NAME -->` and `<!-- end NAME -->`.
"""

import json
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

from sparse_bellman.bench.report import Record

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmark-tables.md"


def format_section(report: Record) -> str:
    """Return the command, the environment and the tables of a report."""
    settings, machine = report["settings"], report["machine"]
    if "script" not in settings:
        sys.exit("the report names no script; give one that a script in scripts/ wrote")
    tables = import_module(settings["script"]).format_tables(report["records"])
    return (
        f"```sh\n{settings['command']}\n```\n\n"
        f"Measured on version {machine['sparse_bellman']} with {machine['threads']} threads, "
        f"Python {machine['python']} and Numba {machine['numba']}.\n\n{tables}"
    )


def update_section(page_path: Path, report_path: Path) -> None:
    """Replace the report's section of the page, and nothing else."""
    begin, end = (f"<!-- {marker} {report_path.stem} -->\n" for marker in ("begin", "end"))
    before, _, remainder = page_path.read_text(encoding="utf-8").partition(begin)
    _, has_end, after = remainder.partition(end)
    if not has_end:
        sys.exit(f"{page_path} has no section {report_path.stem}; add the lines\n{begin}{end}")
    section = format_section(json.loads(report_path.read_text(encoding="utf-8")))
    page_path.write_text(f"{before}{begin}\n{section}\n{end}{after}", encoding="utf-8")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="such as bench-results/startup.json")
    for report_path in parser.parse_args().reports:
        update_section(PAGE, report_path)


if __name__ == "__main__":
    main()
