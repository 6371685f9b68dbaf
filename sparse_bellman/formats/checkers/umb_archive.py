"""The container of a UMB file: a tar, plain or compressed, of little-endian arrays."""

import gzip
import itertools
import json
import lzma
import posixpath
import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError

MEMORY_PER_BYTE = 3  # The members, and the model's arrays.
MAX_MEMBERS = 100_000
MAX_PADDING_BYTES = 1 << 24

_DAMAGE_ERRORS = tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError


class UmbArchive:
    """The members of a UMB file, in memory. Nothing is extracted to disk."""

    def __init__(self, path: Path, only_index: bool = False) -> None:
        try:
            self._members = _read_members(path, only_index)
        except _DAMAGE_ERRORS as error:
            raise create_damage_error(str(error).splitlines()[0].rstrip(":")) from None
        if "index.json" not in self._members:
            raise create_damage_error("it has no index.json")

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def read_index(self) -> dict[str, Any]:
        return json.loads(self._members["index.json"])

    def read_array(self, name: str, dtype: str, count: int) -> np.ndarray:
        """A read-only array. An absent member stands for zeros."""
        if name not in self._members:
            require_memory(count * np.dtype(dtype).itemsize, f"the array {name}")
            return np.zeros(count, dtype)
        data, byte_count = self._members[name], count * np.dtype(dtype).itemsize
        if len(data) != byte_count:
            raise create_damage_error(f"{name} has {len(data):,} bytes, not {byte_count:,}")
        return np.frombuffer(data, dtype)

    def read_mask(self, name: str, count: int) -> np.ndarray:
        packed = self.read_array(name, "u1", -(-count // 64) * 8)
        return np.unpackbits(packed, count=count, bitorder="little").view(bool)

    def read_offsets(self, name: str, count: int, total: int) -> np.ndarray:
        """CSR offsets that divide `total` items among `count`. An absent member gives one each."""
        offsets = self.read_array(name, "<u8", count + 1) if name in self else np.arange(count + 1)
        if offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
            raise create_damage_error(f"{name} does not ascend from 0 to {total:,}")
        return offsets.astype(np.int32)

    def read_indices(self, name: str, dtype: str, count: int, stop: int) -> np.ndarray:
        indices = self.read_array(name, dtype, count)
        if indices.max(initial=0) >= stop:
            raise create_damage_error(f"{name} has an index beyond {stop - 1:,}")
        return indices.astype(np.int32)

    def read_numbers(self, name: str, number_type: dict[str, Any], count: int) -> np.ndarray:
        """Doubles, or rationals rounded to them."""
        if number_type["type"] == "double" or name not in self:
            return self.read_array(name, "<f8", count)
        if number_type["type"] != "rational":
            raise ModelError(f"{name} has the type {number_type['type']}; export doubles")
        part_size = number_type.get("size", 128) // 16
        fractions = self.read_array(name, f"V{2 * part_size}", count)
        distinct, indices = np.unique(fractions, return_inverse=True)
        quotients = [
            int.from_bytes(data[:part_size], "little", signed=True)
            / int.from_bytes(data[part_size:], "little")
            for data in distinct.tolist()
        ]
        return np.array(quotients, float)[indices]

    def read_strings(self, directory: str, count: int) -> list[str]:
        data = self._members[f"{directory}/strings.bin"]
        offsets = self.read_offsets(f"{directory}/string-mapping.bin", count, len(data))
        return [data[start:stop].decode() for start, stop in itertools.pairwise(offsets.tolist())]


def create_damage_error(cause: str) -> ModelError:
    return ModelError(f"the file is damaged, truncated or not UMB ({cause}); export it again")


def _read_members(path: Path, only_index: bool) -> dict[str, bytes]:
    members, byte_count = {}, 0
    with tarfile.open(path) as archive:
        for index, member in enumerate(archive):
            byte_count += member.size
            require_memory(MEMORY_PER_BYTE * byte_count, "reading the file")
            if index == MAX_MEMBERS:
                raise create_damage_error(f"it has over {MAX_MEMBERS:,} members")
            if member.isfile() and (file := archive.extractfile(member)):
                members[posixpath.normpath(member.name).lstrip("/")] = file.read()
            if only_index and "index.json" in members:
                return members
        # tarfile stops silently at a missing header, and absent members would be read as zeros.
        # Reading to the end also verifies the checksum of compressed data.
        stream = archive.fileobj
        padding = stream.read(MAX_PADDING_BYTES)
        if padding.strip(b"\0") or stream.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise create_damage_error("the archive has no end marker")
    return members
