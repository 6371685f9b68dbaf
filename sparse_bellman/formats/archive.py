"""NumPy's .npy and .npz files: never pickled, size-checked before reading, and mappable."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.paths import add_path_to_errors

ALIGNMENT = 64  # As in .npy headers, so that mapped data is aligned too.
MIN_MAPPED_BYTES = 4096  # Smaller members are read, which also verifies their checksums.
MAX_PADDING_RATIO = 4
STRING_BLOCK_BYTES = 1 << 22

_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and the extra field.
_ZIP64_FIELD_SIZE = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    tokenize.TokenError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write_archive(path: Path, members: Mapping[str, Any]) -> None:
    """An uncompressed .npz in which every array starts at a multiple of 64 bytes."""
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            fields = len(entry.filename.encode()) + _PADDING_FIELD.size + _ZIP64_FIELD_SIZE
            padding = -(file.tell() + _LOCAL_HEADER.size + fields) % ALIGNMENT
            entry.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def append_strings(path: Path, name: str, strings: Sequence[str]) -> None:
    """Add a string array to a .npz. NumPy pads to the longest, so much padding is compressed."""
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    dtype = np.dtype(f"<U{lengths.max(initial=1)}")
    n_bytes = dtype.itemsize * len(strings)
    require_memory(n_bytes, f"the array {name}", "shorten the longest name, or write .csv")
    is_padded = n_bytes > MAX_PADDING_RATIO * 4 * int(lengths.sum())
    compression = zipfile.ZIP_DEFLATED if is_padded else zipfile.ZIP_STORED
    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(strings),)}
    block_length = max(1, STRING_BLOCK_BYTES // dtype.itemsize)
    with (
        zipfile.ZipFile(path, "a", compression, compresslevel=1) as archive,
        archive.open(f"{name}.npy", "w", force_zip64=True) as member,
    ):
        npy.write_array_header_1_0(member, header)
        for start in range(0, len(strings), block_length):
            member.write(np.array(strings[start : start + block_length], dtype).tobytes())


def list_members(path: Path) -> list[str]:
    with _report_damage(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def read_member_size(path: Path, name: str) -> int:
    """The number of entries in one array of a .npz, from its header alone; 0 if it is missing."""
    with _report_damage(path), zipfile.ZipFile(path) as archive:
        if f"{name}.npy" not in archive.namelist():
            return 0
        with archive.open(entry := archive.getinfo(f"{name}.npy")) as member:
            return math.prod(_read_layout(member, entry.file_size)["shape"])


def read_archive(
    path: Path, mapped_prefix: str | None = None, only: str | None = None
) -> dict[str, np.ndarray]:
    """The arrays of a .npz, or `only` one.

    Large ones whose names start with `mapped_prefix` are read-only maps.
    """
    with _report_damage(path), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        entries = [
            entry for entry in archive.infolist() if only is None or entry.filename == f"{only}.npy"
        ]
        mapped = [entry for entry in entries if _is_mappable(entry, mapped_prefix)]
        n_bytes = sum(entry.file_size for entry in entries if entry not in mapped)
        require_memory(n_bytes, "reading the file", "map it with mmap=True")
        members = {}
        for entry in entries:
            with archive.open(entry) as member:
                is_mapped = entry in mapped
                array = (
                    _map_member(file, entry) if is_mapped else _read_member(member, entry.file_size)
                )
            members[entry.filename.removesuffix(".npy")] = array
        return members


def read_array(path: Path) -> np.ndarray:
    """The array of a .npy."""
    with _report_damage(path), path.open("rb") as file:
        size = path.stat().st_size
        require_memory(size, "reading the file")
        return _read_member(file, size)


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    with add_path_to_errors(path):
        try:
            yield
        except ModelError:
            raise
        except _DAMAGE_ERRORS as error:
            raise ModelError(
                f"the file is damaged, truncated or not a NumPy file ({error}); save it again"
            ) from None


def _is_mappable(entry: zipfile.ZipInfo, prefix: str | None) -> bool:
    if prefix is None or not entry.filename.startswith(prefix):
        return False
    return entry.compress_type == zipfile.ZIP_STORED and entry.file_size >= MIN_MAPPED_BYTES


def _read_layout(stream: IO[bytes], size: int) -> dict[str, Any]:
    """The header of an array that takes `size` bytes, header included."""
    start = stream.tell()
    is_short = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    try:
        shape, is_fortran, dtype = read_header(stream)
    except MemoryError:  # Python's parser raises this for deep nesting.
        raise ValueError("an array header is nested too deeply") from None
    if dtype.hasobject:
        raise ModelError("the file holds pickled objects, which are never loaded; save numbers")
    if math.prod(shape) * dtype.itemsize != size - (stream.tell() - start):
        raise ValueError(f"an array of {size:,} bytes claims the shape {shape}")
    return {"shape": shape, "dtype": dtype, "order": "F" if is_fortran else "C"}


def _read_member(stream: IO[bytes], size: int) -> np.ndarray:
    _read_layout(stream, size)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _map_member(file: IO[bytes], entry: zipfile.ZipInfo) -> np.ndarray:
    file.seek(entry.header_offset)
    file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
    layout = _read_layout(file, entry.file_size)
    return np.asarray(np.memmap(file, mode="r", offset=file.tell(), **layout))
