"""Grids as text, one character to a cell: layouts, MovingAI maps and arrows."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.worlds.dynamics import Dynamics
from sparse_bellman.worlds.limits import BYTES_PER_CELL, check_memory
from sparse_bellman.worlds.rules import Cell

LAYOUT_SYMBOLS = {".": Cell.ORDINARY, "#": Cell.WALL, "Ff": Cell.FORBIDDEN, "Tt": Cell.TARGET}
# G is ground, not a goal. Water cannot be entered from land, which makes it a wall.
MAP_SYMBOLS = {".GS": Cell.ORDINARY, "@OTW": Cell.WALL}
OTHER_ARROWS = {"^": "↑", ">": "→", "v": "V↓", "<": "←", "o": "O○"}
NO_ARROW = "#.TtFf"
UNKNOWN = 255


@dataclass(frozen=True)
class Text:
    """The lines that are not blank, with their line numbers, and their source's name for errors."""

    source: str
    lines: list[tuple[int, str]]

    @classmethod
    def from_string(cls, text: str | Iterable[str], source: str) -> Text:
        rows = list(text) if np.iterable(text) and not isinstance(text, str) else [text]
        if not all(isinstance(row, str) for row in rows):
            raise ModelError(f"{source} must be a string, or a list with one string for each row")
        stripped = map(str.strip, "\n".join(rows).splitlines())  # type: ignore[arg-type]
        lines = [(number, line) for number, line in enumerate(stripped, 1) if line]
        if not lines:
            raise ModelError(f"{source} is empty; give one line for each row of the grid")
        return cls(source, lines)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Text:
        try:
            check_memory(os.path.getsize(path) * BYTES_PER_CELL, f"the grid in {path}")
            return cls.from_string(Path(path).read_text(encoding="utf-8-sig"), str(path))
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ModelError(f"{path} is not UTF-8 text; save it as UTF-8") from None

    def create_error(self, row: int, problem: str) -> ModelError:
        return ModelError(f"{self.source}, line {self.lines[row][0]}: {problem}")

    def decode_cells(
        self, symbols: Mapping[str, int], legend: str, width: int | None
    ) -> np.ndarray:
        """The code of each cell. Each key of `symbols` lists the characters that share a code."""
        table = np.full(max(map(ord, "".join(symbols))) + 2, UNKNOWN, np.uint8)
        for characters, code in symbols.items():
            table[list(map(ord, characters))] = code
        rows = []
        for row, (_, line) in enumerate(self.lines):
            # Spaces may separate all the cells of a line. Any other space might be meant as a cell.
            if max(map(len, words := line.split())) == 1:
                line = "".join(words)
            codes = table.take(np.array([line]).view(np.uint32), mode="clip")
            if codes.max() == UNKNOWN:
                column = int(codes.argmax())
                raise self.create_error(row, f"cell {column + 1} is {line[column]!r}; use {legend}")
            if len(codes) != (width := width or len(codes)):
                raise self.create_error(
                    row, f"the row has {len(codes)} cells; give every row {width}"
                )
            rows.append(codes)
        return np.stack(rows)


def parse_cells(text: Text) -> np.ndarray:
    """The cells of a layout, or of a MovingAI map, as its header or its suffix indicates."""
    if text.lines[0][1].lower().startswith("type") or text.source.lower().endswith(".map"):
        return _parse_map(text)
    return text.decode_cells(
        LAYOUT_SYMBOLS, ". (ordinary), # (wall), F (forbidden) or T (target)", None
    )


def parse_arrows(text: Text, dynamics: Dynamics) -> np.ndarray:
    """An action per state. Cells where no action makes a difference need no arrow."""
    height, width = dynamics.cells.shape
    arrows = [action.arrow for action in dynamics.rules.actions]
    symbols = {arrow + OTHER_ARROWS.get(arrow, ""): code for code, arrow in enumerate(arrows)}
    legend = f"one of {' '.join(arrows)}, as this world has {len(arrows)} moves, or # on a wall"
    grid = text.decode_cells(symbols | {NO_ARROW: len(arrows)}, legend, width)
    if len(grid) != height:
        raise text.create_error(
            -1, f"the arrows end after {len(grid)} rows; give the grid's {height}"
        )
    actions = grid[dynamics.cells != Cell.WALL].astype(np.int64)
    blank = np.flatnonzero(actions == len(arrows))
    missing = np.setdiff1d(blank[~dynamics.is_terminal(blank)], dynamics.jump_sources)
    if len(missing):
        row, column = dynamics.get_position(missing[0])
        raise text.create_error(row, f"cell {column + 1} is free but has no arrow; use {legend}")
    actions[blank] = 0
    return actions


def _parse_map(text: Text) -> np.ndarray:
    match [line.lower().split() for _, line in text.lines[:4]]:
        case [["type", "octile"], ["height", rows], ["width", columns], ["map"]] if all(
            side.isdecimal() and len(side) < 20 and int(side) > 0 for side in (rows, columns)
        ):
            height, width = int(rows), int(columns)
        case _:
            raise text.create_error(
                0,
                "a MovingAI map starts with the four lines 'type octile', 'height H', 'width W' "
                "and 'map', with H and W from 1; name a plain layout .txt",
            )
    if (found := len(text.lines) - 4) != height:
        raise text.create_error(
            1, f"the height is {height:,}, but {found:,} rows follow; correct one"
        )
    body = replace(text, lines=text.lines[4:])
    return body.decode_cells(MAP_SYMBOLS, "one of . G S (passable) or @ O T W (blocked)", width)
