"""The parts of a file name, and errors that name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparse_bellman.errors import ModelError

PathLike = str | os.PathLike[str]
CSV_SUFFIXES = ".csv", ".tsv"


class FileError(ModelError):
    """A ModelError whose message already names the file."""


def create_file_error(path: Path, cause: str, line: int | None = None) -> FileError:
    return FileError(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Put the file's name before the errors of the models and of the operating system."""
    try:
        yield
    except FileError:
        raise
    except ModelError as error:
        raise create_file_error(path, str(error)) from None
    except OSError as error:
        raise create_file_error(path, error.strerror or str(error)) from None


def get_compression(path: Path) -> str:
    """The suffix ".gz" or ".xz", or "" for a file that is not compressed."""
    return suffix if (suffix := path.suffix.lower()) in (".gz", ".xz") else ""


def strip_compression(path: Path) -> Path:
    return path.with_suffix("") if get_compression(path) else path


def get_stem(path: Path) -> str:
    """The name without the format's suffix: "dice" for dice.tra.gz."""
    return strip_compression(path).stem


def get_format_suffix(path: Path) -> str:
    """The format's suffix in lower case: ".tra" for dice.tra.gz. Only text can be compressed."""
    suffix = strip_compression(path).suffix.lower()
    return suffix + get_compression(path) if suffix in (".npy", ".npz", ".xlsx") else suffix
