"""The parts of a model that a matrix cannot hold, as JSON in Matrix Market comment lines."""

import base64
import json
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.formats.npz import JSON_ERRORS, OUTCOME_DTYPES, decode_names, get_name_lists
from sparse_bellman.formats.text import Text
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess

PREFIX = "%sparse_bellman "
OUTCOME_PREFIX = "%outcomes "  # These lines follow, with the records of random rewards in base64.
LINE_WIDTH = 1000  # Matrix Market allows 1024 characters a line.

_OUTCOME_RECORD = np.dtype(list(OUTCOME_DTYPES.items()))
_METADATA_END = re.compile(rb"\n(?:[ \t]*\d|%outcomes )")


@dataclass(frozen=True)
class MatrixMetadata:
    """The defaults describe a file from another program, for which `shape` is None."""

    shape: tuple[int, ...] | None = None
    is_mdp: bool = False
    gamma: float | None = None
    has_rewards: bool = True
    has_costs: bool = False  # The reward file then holds the negated costs.
    reward_columns: int | None = None
    variables: dict[str, np.ndarray] = field(default_factory=dict)
    names: dict[str, np.ndarray] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    exits: tuple[np.ndarray, np.ndarray] | None = None  # Rows, and their exit probabilities.
    terminating: sp.coo_array | None = None
    unavailable_rows: np.ndarray | None = None
    # Random rewards. They apply while the matrix and the mean rewards have this checksum.
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)
    checksum: int | None = None


def compute_checksum(matrix: sp.coo_array, rewards: np.ndarray) -> int:
    checksum = 0
    for array in (matrix.row, matrix.col, matrix.data, rewards + 0.0):  # -0.0 becomes 0.0.
        dtype = "<f8" if array.dtype.kind == "f" else "<i4"
        checksum = zlib.crc32(np.ascontiguousarray(array, dtype).data, checksum)
    return checksum


def format_metadata(model: RewardProcess | MDP, matrix: sp.coo_array) -> list[str]:
    """The comment lines for `model`, whose transitions are `matrix`."""
    # Without spaces, no editor can change the text by trimming its lines.
    text = json.dumps(_collect_fields(model, matrix), separators=(",", ":")).replace(" ", r"\u0020")
    lines = _wrap_text(PREFIX, text)
    if model.has_random_rewards:
        outcomes = model.outcomes()
        columns = [getattr(outcomes, name) for name in OUTCOME_DTYPES]
        records = np.rec.fromarrays(columns, _OUTCOME_RECORD)
        lines += _wrap_text(OUTCOME_PREFIX, base64.b64encode(records.tobytes()).decode())
    return lines


def read_metadata(path: Path) -> MatrixMetadata:
    """The metadata of a Matrix Market file, without reading its entries or outcomes."""
    text = Text(path, stop_pattern=_METADATA_END)
    if not text.read_line().lower().startswith("%%matrixmarket"):
        raise text.create_error(
            "expected a banner such as %%MatrixMarket matrix coordinate real general"
        )
    return parse_metadata(text)


def parse_metadata(text: Text) -> MatrixMetadata:
    """Read the comment lines that come next in `text`."""
    comments = text.read_comments("%")
    try:
        if not (document := _extract_text(PREFIX, comments)):
            return MatrixMetadata()
        records = base64.b64decode(_extract_text(OUTCOME_PREFIX, comments))
        return _convert_fields(json.loads(document), np.frombuffer(records, _OUTCOME_RECORD))
    except JSON_ERRORS:
        raise text.create_error(f"the {PREFIX}lines are damaged; save the model again") from None


def _wrap_text(prefix: str, text: str) -> list[str]:
    return [prefix + text[start : start + LINE_WIDTH] for start in range(0, len(text), LINE_WIDTH)]


def _extract_text(prefix: str, lines: list[str]) -> str:
    return "".join(line.removeprefix(prefix) for line in lines if line.startswith(prefix))


def _collect_fields(model: RewardProcess | MDP, matrix: sp.coo_array) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "kind": "mdp" if isinstance(model, MDP) else "process",
        "shape": matrix.shape,
        "gamma": model.gamma if model.has_gamma else None,
        **get_name_lists(model.names),
    }
    if model.labels:
        labels = model.labels.items()
        fields["labels"] = {name: np.flatnonzero(mask).tolist() for name, mask in labels}
    if model.state_variables:
        variables = model.state_variables.items()
        fields["state_variables"] = {name: column.tolist() for name, column in variables}
    if model.has_costs:
        fields["has_costs"] = True
    if not model.has_rewards:
        fields["has_rewards"] = False
        if isinstance(model, MDP):
            fields["unavailable_rows"] = np.flatnonzero(~model.available).tolist()
    elif model.rewards.ndim == 2:
        fields["reward_columns"] = model.rewards.shape[1]
    if model.has_random_rewards:
        fields["checksum"] = compute_checksum(matrix, model.sign * model.rewards)
    return fields | _collect_exits(model)


def _collect_exits(model: RewardProcess | MDP) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    pairs = model.pairs
    if pairs.terminating_transitions is not None:
        entries = pairs.terminating_transitions.tocoo()
        rows = pairs.compute_rows(model.names.n_actions or 1)[entries.row]
        fields["terminating"] = rows.tolist(), entries.col.tolist(), entries.data.tolist()
    if fields or pairs.exit_probability[~model.terminal[pairs.states]].any():
        # 1 minus a row's sum would lose the digits of a small exit probability.
        rows = np.flatnonzero(exits := model.exit_probability)
        fields["exits"] = rows.tolist(), exits[rows].tolist()
    return fields


def _convert_fields(fields: dict[str, Any], records: np.ndarray) -> MatrixMetadata:
    """Raises one of JSON_ERRORS for a field of the wrong type or range."""
    n_rows, n_states = map(int, fields["shape"])
    gamma, exits, unavailable = map(fields.get, ["gamma", "exits", "unavailable_rows"])
    if exits is not None:
        exits = _convert_indices(exits[0], n_rows), np.array(exits[1], float).reshape(len(exits[0]))
    if (terminating := fields.get("terminating")) is not None:
        indices = (
            _convert_indices(terminating[0], n_rows),
            _convert_indices(terminating[1], n_states),
        )
        terminating = sp.coo_array((np.array(terminating[2], float), indices), (n_rows, n_states))
    variables = fields.get("state_variables", {})
    is_mdp, labels = fields.get("kind") == "mdp", fields.get("labels", {})
    return MatrixMetadata(
        shape=(n_rows, n_states),
        is_mdp=is_mdp,
        gamma=None if gamma is None else float(gamma),
        has_rewards=bool(fields.get("has_rewards", True)),
        reward_columns=int(fields.get("reward_columns", 0)) or None,
        names=decode_names(fields, is_mdp),
        labels={name: _convert_indices(states, n_states) for name, states in labels.items()},
        has_costs=bool(fields.get("has_costs")),
        variables={name: np.array(column, np.int64) for name, column in variables.items()},
        exits=exits,
        terminating=terminating,
        unavailable_rows=None if unavailable is None else _convert_indices(unavailable, n_rows),
        outcomes={name: records[name] for name in OUTCOME_DTYPES if len(records)},
        checksum=int(fields["checksum"]) if "checksum" in fields else None,
    )


def _convert_indices(given: list[int], count: int) -> np.ndarray:
    indices = np.array(given, np.int64).reshape(len(given))
    if not ((indices >= 0) & (indices < count)).all():
        raise ValueError("an index is out of range")
    return indices
