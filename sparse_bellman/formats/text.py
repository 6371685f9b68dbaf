"""A text file in memory: its header is read line by line, and the rest as a table."""

import codecs
import copy
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from sparse_bellman.formats.compression import read_bytes
from sparse_bellman.formats.paths import FileError, add_path_to_errors, create_file_error

# As a `stop_pattern`: the end of a line that is well past any header.
HEADER_END = re.compile(rb"\n(?<=(?s:.){500000})")

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_COUNT = re.compile(r"\d{1,30}(\.\d{0,30})?([eE]\+?\d{1,2})?", re.ASCII)


class Text:
    """UTF-8 text, compressed or not. `line` is the number of the last line that was read.

    To read only a header, give a `stop_pattern`: the text may then end before a match.
    `content` takes the place of the file's own bytes.
    """

    def __init__(
        self,
        path: Path,
        *,
        stop_pattern: re.Pattern[bytes] | None = None,
        content: bytes | None = None,
    ) -> None:
        self.path = path
        with add_path_to_errors(path):
            self.data = read_bytes(path, stop_pattern) if content is None else content
        self.offset = len(codecs.BOM_UTF8) if self.data.startswith(codecs.BOM_UTF8) else 0
        self.line = 0
        self._has_carriage_returns = b"\r" in self.data
        self._require_utf8()

    def iter_lines(self) -> Iterator[str]:
        """Read the lines that are not blank."""
        while line := self.read_line():
            yield line

    def read_line(self, comment: str = "") -> str:
        """Read the next line that is not blank and does not start with `comment`; "" at the end."""
        self._skip_lines(comment)
        while self.offset < len(self.data) and (match := _LINE.match(self.data, self.offset)):
            self.offset, self.line = match.end(), self.line + 1
            content = match[1].decode().strip()
            if content and not (comment and content.startswith(comment)):
                return content
        return ""

    def get_next_line(self, comment: str = "") -> str:
        position = self.offset, self.line
        line = self.read_line(comment)
        self.offset, self.line = position
        return line

    def read_comments(self, comment: str) -> list[str]:
        """Read the comment lines that come next."""
        lines = self._skip_lines(comment).decode().splitlines()
        return list(filter(None, map(str.strip, lines)))

    def read_header(self, comments: list[str], is_data: Callable[[str], bool]) -> str:
        """Read the next line, or if it is data, take the last comment: numpy.savetxt's header."""
        if comments and is_data(self.get_next_line()):
            return comments[-1].lstrip("# ")
        return self.read_line()

    def split_sections(
        self, header: re.Pattern[bytes]
    ) -> tuple[Text, list[tuple[re.Match[bytes], Text]]]:
        """The text before the first match of `header`, and each match with the text after it."""
        matches = list(header.finditer(self.data, self.offset))
        starts = [self.offset, *(match.end() for match in matches)]
        stops = [*(match.start() for match in matches), len(self.data)]
        sections, line, position = [], self.line, self.offset
        for start, stop in zip(starts, stops, strict=True):
            line, position = line + self.data.count(b"\n", position, start), start
            section = copy.copy(self)
            section.data, section.offset, section.line = self.data[start:stop], 0, line
            sections.append(section)
        return sections[0], list(zip(matches, sections[1:], strict=True))

    def has_remaining(self, characters: str) -> bool:
        """Whether any of these ASCII characters is in the text that has not been read."""
        return any(self.data.find(byte, self.offset) >= 0 for byte in characters.encode())

    def create_error(self, cause: str) -> FileError:
        return create_file_error(self.path, cause, self.line or None)

    def _skip_lines(self, comment: str) -> bytes:
        """Advance past blank lines and comments, without a Python loop, and return them."""
        # Excluding a single character scans several times faster.
        content = r"[^\r\n]" if self._has_carriage_returns else r"[^\n]"
        line = rf"\s*+{re.escape(comment)}{content}*+(?:\r\n?|\n|\Z)"
        comments = f"(?:{line})*+" if comment else ""
        match = re.compile(rf"{comments}(?:\s*[\r\n])?".encode()).match(self.data, self.offset)
        skipped = match[0] if match else b""
        self.offset += len(skipped)
        self.line += skipped.count(b"\n")
        if self._has_carriage_returns:
            self.line += skipped.count(b"\r") - skipped.count(b"\r\n")
        return skipped

    def _require_utf8(self) -> None:
        position = self.data.find(b"\0")  # UTF-16 and binary files have these.
        if position < 0 and not self.data.isascii():
            try:
                self.data.decode()
            except UnicodeDecodeError as error:
                position = error.start
        if position >= 0:
            raise create_file_error(
                self.path,
                f"byte 0x{self.data[position]:02x} is not UTF-8 text; save the file with the "
                'encoding UTF-8 (in a spreadsheet, as "CSV UTF-8")',
                1 + self.data.count(b"\n", 0, position),
            )


def parse_counts(line: str) -> list[int]:
    """The numbers on a line of whole numbers, such as "3 2.0e+00"; for any other line, none."""
    words = line.split(maxsplit=10)
    if not all(_COUNT.fullmatch(word) and float(word).is_integer() for word in words):
        return []
    return [int(float(word)) for word in words]
