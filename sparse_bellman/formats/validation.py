"""Checks that the readers of models and policies share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError, RowSumError
from sparse_bellman.models.arrays import check_count
from sparse_bellman.models.base import Model
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import Pairs
from sparse_bellman.models.rates import ContinuousModel
from sparse_bellman.models.row_sums import FULL_ROW_TOLERANCE, remove_negative_rounding

if TYPE_CHECKING:
    from sparse_bellman.formats.table import Table

# A model with more rows than this, beyond those that its entries explain, is taken for a mistake.
UNEXPLAINED_ROWS = 1_000_000
ROWS_PER_ENTRY = 100
# Peak memory while a model is built.
BYTES_PER_ROW, BYTES_PER_ENTRY = 64, 64

PROBABILITY_HINT = "use a number from 0 to 1, or normalize_rows=True for counts and percentages"


def check_size(n_states: int, n_rows: int, n_entries: int) -> None:
    """Refuse, before anything is allocated, a size that is absurd or exceeds memory."""
    size = f"{n_states:,} states" + (f" and {n_rows:,} rows" if n_rows > n_states else "")
    n_rows = max(n_rows, n_states)
    if n_rows > UNEXPLAINED_ROWS + ROWS_PER_ENTRY * n_entries:
        raise ModelError(
            f"{size} are too many for {n_entries:,} entries; check the size, and index states "
            "and actions from 0 without large gaps"
        )
    check_count(n_rows, "rows")
    require_memory(BYTES_PER_ROW * n_rows + BYTES_PER_ENTRY * n_entries, f"a model of {size}")


def parse_probabilities(
    table: Table, allows_weights: bool, hint: str = PROBABILITY_HINT
) -> np.ndarray:
    """The column "probability". With `allows_weights`, its numbers may exceed 1."""
    values = table.parse_floats("probability")
    values = remove_negative_rounding(values, values.dtype)
    limit = np.inf if allows_weights else 1 + FULL_ROW_TOLERANCE
    table.require_cells((values >= 0) & (values <= limit), "probability", hint)
    return values


def require_count(table: Table, expected_count: int) -> None:
    header = f"the header counts {expected_count:,} entries"
    if len(table) > expected_count:
        raise table.create_error(expected_count, f"{header}, and this is one more")
    if len(table) < expected_count:
        raise ModelError(
            f"{header}, but there are {len(table):,}; the file is truncated or the header is wrong"
        )


def require_distinct(table: Table, keys: np.ndarray, key_name: str) -> None:
    if (keys[1:] > keys[:-1]).all():
        return
    order = np.argsort(keys, kind="stable")
    repeats = order[1:][np.diff(keys[order]) == 0]
    if len(repeats):
        first = table.lines[np.argmax(keys == keys[repeats.min()])]
        raise table.create_error(
            repeats.min(), f"this {key_name} is on line {first} too; list it once"
        )


def get_default_actions(mdp: MDP, omitted: np.ndarray) -> np.ndarray:
    """An action for each state that a policy leaves out. The choice there must not matter."""
    pairs = get_pairs(mdp)
    has_choice = omitted & (np.diff(pairs.state_indptr) > 1) & ~mdp.find_choiceless_states()
    if has_choice.any():
        raise ModelError(f"the policy has no action for {mdp.names.describe_states(has_choice)}")
    return pairs.actions[pairs.state_indptr[:-1][omitted]]


def get_pairs(model: Model) -> Pairs:
    """The pairs of `model`, or in continuous time those of its jumps."""
    return model.jump_model.pairs if isinstance(model, ContinuousModel) else model.pairs


@contextmanager
def add_line_to_sum_errors(
    table: Table, states: np.ndarray, actions: np.ndarray | None = None
) -> Iterator[None]:
    """Add the line number to an error about a row sum, given each line's state and action."""
    try:
        yield
    except RowSumError as error:
        rows = states if actions is None else states * (1 + np.int64(actions.max())) + actions
        if not (is_in_row := rows == error.row).any():
            raise
        raise table.create_error(np.argmax(is_in_row), str(error)) from None
