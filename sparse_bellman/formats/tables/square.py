"""Read a square matrix of probabilities, percentages, counts or rates: row i is from state i."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import validation
from sparse_bellman.formats.csv_dialect import convert_decimal_marks
from sparse_bellman.formats.csv_writer import parse_name
from sparse_bellman.formats.matrices import read_row_rewards
from sparse_bellman.formats.reading import ReadOptions, ReadResult
from sparse_bellman.formats.table import Table, pa, pc
from sparse_bellman.formats.tables.square_layout import (
    ZERO_CELLS,
    Layout,
    find_layout,
    is_numbering,
    normalize_label,
)
from sparse_bellman.formats.text import Text
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.row_sums import FULL_ROW_TOLERANCE

_TOTAL_LABELS = "total", "totals", "sum", "all", "grand total", "row total", "row sum"
_PRINTED_ROUNDING = 0.005  # The relative error that a sum of rounded numbers may have.


@dataclass(frozen=True)
class SquareMatrix:
    """`values` has a row for each line of `lines`, and a column for each state, in that order.

    `rewards` is the constructor's keyword for a column of rewards or costs, if there is one.
    """

    values: np.ndarray
    lines: Table
    names: list[str] | None
    rewards: dict[str, np.ndarray]

    @property
    def is_generator(self) -> bool:
        return bool((self.values.diagonal() < -1e-14).any())


def read_model(text: Text, reward_path: Path | None, options: ReadOptions) -> ReadResult:
    matrix = read_matrix(text, options.normalize_rows)
    row_count, n_states = matrix.values.shape
    missing = (0, n_states - row_count)
    values = np.pad(matrix.values, [missing, (0, 0)])
    keywords: dict[str, Any] = {key: np.pad(row, missing) for key, row in matrix.rewards.items()}
    if reward_path is not None:
        if keywords:
            raise ModelError("the table holds its own rewards; omit rewards=")
        keywords["rewards"] = read_row_rewards(reward_path, values.shape)
    if not keywords:
        keywords["rewards"] = MissingRewards(
            f"{text.path}: this query needs rewards, but the matrix has none; add a column "
            "'reward' to a matrix with labels, or name a file with rewards="
        )
    keywords["state_names"] = matrix.names
    if matrix.is_generator or (options.discount_rate is not None and not values.diagonal().any()):
        return ReadResult(
            RewardProcess.from_rates(values, **keywords), np.arange(n_states) >= row_count
        )
    _check_probabilities(matrix, options.normalize_rows)
    with validation.add_line_to_sum_errors(matrix.lines, np.arange(row_count)):
        process = RewardProcess(values, **keywords, **options.get_discrete_keywords())
    return ReadResult(process, process.terminal)


def read_matrix(text: Text, allows_counts: bool) -> SquareMatrix:
    layout = find_layout(text, allows_counts)
    lines = Table(text.path, {}, np.array([row.line for row in layout.rows]))
    values = _parse_cells(layout, lines, allows_counts)
    if layout.headings is None or layout.labels is None:
        matrix = SquareMatrix(values, lines, layout.headings or layout.labels, {})
    else:
        matrix = _align_columns(values, lines, layout.headings, layout.labels)
    if matrix.names is None or is_numbering(matrix.names, starts=(0,)):
        return replace(matrix, names=None)
    names = list(map(parse_name, matrix.names))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ModelError(f"the label {repeated!r} repeats; give one matrix, with distinct labels")
    return replace(matrix, names=names)


def _parse_cells(layout: Layout, lines: Table, allows_counts: bool) -> np.ndarray:
    width = len(layout.headings or layout.rows)
    column = pa.chunked_array([row.pad_cells(width) for row in layout.rows], pa.string())
    is_blank = np.asarray(pc.equal(column, "")).reshape(-1, width)
    column = pc.if_else(pc.is_in(column, pa.array(list(ZERO_CELLS))), "0", column)
    table = Table(lines.path, {"probability": column}, lines.lines.repeat(width))
    if pc.any(pc.match_substring(column, ",")).as_py() or layout.delimiter == ";":
        table = convert_decimal_marks(table, layout.delimiter)
    values = table.parse_floats("probability").reshape(-1, width)
    is_complete = any(_is_close(values.sum(axis=1), total) for total in (1, 100))
    if allows_counts and not is_complete and is_blank.any() and not values[~is_blank].all():
        cause = "an empty cell may be 0 or missing, since other cells spell out 0"
        raise lines.create_error(is_blank.any(axis=1).argmax(), f"{cause}; write its number")
    return values


def _align_columns(
    values: np.ndarray, lines: Table, headings: list[str], labels: list[str]
) -> SquareMatrix:
    """Order the columns like the rows. The states that have only a column come last."""
    has_total_column = normalize_label(headings[-1]) in _TOTAL_LABELS and _has_total_column(values)
    last_label = normalize_label(labels[-1])
    is_state = last_label in map(normalize_label, headings) and not has_total_column
    if last_label in _TOTAL_LABELS and not is_state:
        values, lines, labels = values[:-1], replace(lines, lines=lines.lines[:-1]), labels[:-1]
    if has_total_column:
        values, headings = values[:, :-1], headings[:-1]
    is_case_sensitive = len(set(map(normalize_label, headings))) < len(set(headings))
    fold = parse_name if is_case_sensitive else normalize_label
    remaining = {fold(heading): index for index, heading in enumerate(headings) if heading}
    if len(remaining) < sum(map(bool, headings)):
        raise ModelError("the label of a column repeats; give one matrix, with distinct labels")
    if (is_unlabelled := values[:, [not heading for heading in headings]].any(axis=1)).any():
        raise lines.create_error(is_unlabelled.argmax(), "a number is in a column without a label")
    order = []
    for row, label in enumerate(labels):
        if (column := remaining.pop(fold(label), None)) is None:
            cause = "repeats" if label in labels[:row] else "is not among those of the columns"
            raise lines.create_error(
                row, f"the label {label!r} {cause}; give each state one row and one column"
            )
        order.append(column)
    rewards = {
        f"{key}s": values[:, remaining.pop(key)] for key in ("reward", "cost") if key in remaining
    }
    order += remaining.values()
    names = [*labels, *(headings[column] for column in order[len(labels) :])]
    return SquareMatrix(values[:, order], lines, names, rewards)


def _check_probabilities(matrix: SquareMatrix, allows_counts: bool) -> None:
    values = matrix.values
    is_valid = (values > -1e-14) & (allows_counts | (values <= 1 + FULL_ROW_TOLERANCE))
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        cause = f"the probability is {values[row, column]:g}; {validation.PROBABILITY_HINT}"
        raise matrix.lines.create_error(row, cause)
    if not allows_counts:
        return
    # Normalizing would hide these two mistakes from the check of the row sums.
    for total in (1, 100):
        if _is_close(values.sum(axis=0), total) and not _is_close(values.sum(axis=1), total):
            raise ModelError(
                f"the columns sum to {total} and the rows do not, so entry [i, j] may be from "
                "state j to state i, or a count from i to j; transpose the matrix for the first, "
                "or divide each row by its sum for the second"
            )
    if values.shape[1] > 2 and _has_total_column(values):
        raise ModelError(
            "the last column is the sum of the others, so it may be a total or a state; label it "
            "'Total' for the first, or divide each row by its sum for the second"
        )


def _has_total_column(values: np.ndarray) -> bool:
    return _is_close(values[:, :-1].sum(axis=1), values[:, -1])


def _is_close(sums: np.ndarray, expected: Any) -> bool:
    return bool(np.allclose(sums, expected, rtol=_PRINTED_ROUNDING, atol=0))
