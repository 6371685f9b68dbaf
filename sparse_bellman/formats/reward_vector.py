"""Read the rewards of a matrix from text: bare numbers, or a CSV table with a header."""

import re
from pathlib import Path

import numpy as np

from sparse_bellman.formats import validation
from sparse_bellman.formats.csv_dialect import has_header, parse_table
from sparse_bellman.formats.splitting import split_fields
from sparse_bellman.formats.text import Text

_BARE_NUMBERS = r"(?i)(?!,)([-+\u2212\d.,/%e\s]|inf|nan)*"


def read_rewards(path: Path) -> np.ndarray:
    """The rewards in the order of the lines, or in that of a column of state indices."""
    text = Text(path)
    comments = text.read_comments("#")
    has_savetxt_header = bool(comments) and has_header(comments[-1], ["state", "reward"])
    if not has_savetxt_header and re.fullmatch(_BARE_NUMBERS, text.get_next_line()):
        return split_fields(text, "#", ["reward"]).parse_floats("reward", allowed_infinity=-np.inf)
    table = parse_table(Text(path), ["reward"], ["state"])
    rewards = table.parse_floats("reward", allowed_infinity=-np.inf)
    if "state" not in table.columns:
        return rewards
    states = table.parse_integers("state", len(table))
    validation.require_distinct(table, states, "state")
    return rewards[np.argsort(states)]
