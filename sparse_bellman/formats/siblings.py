"""List the files whose names extend the stem of a model file."""

import re
from collections.abc import Iterable
from pathlib import Path

from sparse_bellman.formats.compression import read_bytes
from sparse_bellman.formats.paths import (
    add_path_to_errors,
    get_compression,
    get_stem,
    strip_compression,
)


def list_siblings(path: Path, pattern: str) -> list[Path]:
    """The files named like the stem of `path` and then `pattern`, compressed or not."""
    search = re.compile(rf"{re.escape(get_stem(path))}(?i:(?:{pattern})(?:\.gz|\.xz)?)")
    return sorted(file for file in path.parent.iterdir() if search.fullmatch(file.name))


def drop_duplicates(path: Path, files: Iterable[Path]) -> list[Path]:
    """Keep one of the files that differ only in compression, unless their contents conflict.

    Where the model `path` exists in several compressions too, each has the files in its own.
    """
    groups: dict[Path, list[Path]] = {}
    for file in files:
        groups.setdefault(strip_compression(file), []).append(file)
    kept = []
    for group in groups.values():
        if len(group) > 1 and get_compression(path) in map(get_compression, group):
            models = list_siblings(path, re.escape(strip_compression(path).suffix))
            others = set(map(get_compression, models)) - {get_compression(path)}
            group = [file for file in group if get_compression(file) not in others]
        is_unique = len(group) == 1 or len(set(map(_read_content, group))) == 1
        kept += group[:1] if is_unique else group
    return kept


def join_names(files: Iterable[Path]) -> str:
    return " and ".join(file.name for file in files)


def _read_content(path: Path) -> bytes:
    with add_path_to_errors(path):
        return read_bytes(path)
