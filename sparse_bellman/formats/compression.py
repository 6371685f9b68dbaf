"""Read and write files that are compressed according to their suffix: .gz, .xz or neither."""

import gzip
import lzma
import re
import zlib
from pathlib import Path
from typing import IO, cast

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.paths import get_compression

MEMORY_PER_BYTE = 8  # The text, its cells, and the numbers in them.
BLOCK_SIZE = 1 << 20
MAX_BLANK_LINES = 2_000_000  # A spreadsheet can append up to 2^20 blank rows.
MAX_BLANK_BYTES = 32 << 20

_MEMORY_HINT = "convert it to .npz on a larger machine"


def open_for_writing(path: Path) -> IO[bytes]:
    match get_compression(path):
        case ".gz":
            return cast(IO[bytes], gzip.open(path, "wb", compresslevel=4))
        case ".xz":
            return lzma.open(path, "wb", preset=1)
    return path.open("wb")


def read_bytes(path: Path, stop_pattern: re.Pattern[bytes] | None = None) -> bytes:
    """The decompressed content of `path`, up to a match of `stop_pattern` if there is one."""
    compression = get_compression(path)
    if not compression and stop_pattern is None:
        require_memory(MEMORY_PER_BYTE * path.stat().st_size, "reading the file", _MEMORY_HINT)
        return path.read_bytes()
    blocks: list[bytes] = []
    blank_lines = blank_bytes = 0
    open_file = {".gz": gzip.open, ".xz": lzma.open}.get(compression, open)
    try:
        with open_file(path, "rb") as file:  # type: ignore[operator]
            while block := file.read(BLOCK_SIZE):
                if stop_pattern and (match := stop_pattern.search(block)):
                    blocks.append(block[: match.start()])
                    break
                n_bytes = MEMORY_PER_BYTE * BLOCK_SIZE * len(blocks)
                require_memory(n_bytes, "decompressing the file", _MEMORY_HINT)
                line_count, byte_count = _estimate_blank_text(block)
                blank_lines, blank_bytes = blank_lines + line_count, blank_bytes + byte_count
                if blank_lines > MAX_BLANK_LINES or blank_bytes > MAX_BLANK_BYTES:
                    raise ModelError(
                        f"the file has over {MAX_BLANK_LINES:,} lines or {MAX_BLANK_BYTES >> 20} "
                        "MiB without data; remove the blank lines"
                    )
                blocks.append(block)
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ModelError(f"the {compression} data is damaged or truncated ({error})") from None
    return b"".join(blocks)


def _estimate_blank_text(block: bytes) -> tuple[int, int]:
    """Lower bounds on the lines without data, and on the bytes that are only padding."""
    codes = np.frombuffer(block, np.uint8)
    # White space, quotes, comment marks and the other delimiters come before "0" in ASCII.
    is_data = (codes >= ord("0")) & (codes != ord(";")) & (codes != ord("|"))
    data_count = int(np.count_nonzero(is_data))
    line_count = max(int(np.count_nonzero(codes == ord(end))) for end in "\n\r")
    return max(0, line_count - data_count), max(0, len(block) - 64 * data_count)
