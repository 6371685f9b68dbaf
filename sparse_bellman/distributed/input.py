"""Read one rank's rows of a saved reward process."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.distributed.collectives import WORLD
from sparse_bellman.distributed.partition import RowPartition
from sparse_bellman.errors import ModelError
from sparse_bellman.formats.npz import VERSION_MEMBER, get_gamma, mapped_members
from sparse_bellman.linalg.system import MMatrix
from sparse_bellman.models.arrays import as_csr, check_count, validate_fraction
from sparse_bellman.models.names import Names
from sparse_bellman.models.row_sums import RowSumOptions
from sparse_bellman.models.states import validate_state_values
from sparse_bellman.models.transitions import validate_transitions


class LocalRows(NamedTuple):
    """This rank's rows of (I - gamma P) v = rewards, in the local columns of `partition`."""

    matrix: MMatrix
    rewards: np.ndarray
    partition: RowPartition


def read_local_rows(path: Path, gamma: float | None) -> LocalRows:
    """Read this rank's share of the rows, and validate it like a whole model."""
    members = mapped_members(path)
    n_states = len(members["rewards"])
    if members["kind"] != "process" or members["rewards"].ndim > 1:
        raise ModelError(
            f"{path}: PETSc evaluates a reward process with one reward per state; write one with "
            "`sparse-bellman convert --policy`"
        )
    if n_states < WORLD.size:
        raise ModelError(f"{path} has {n_states} states for {WORLD.size} ranks; use fewer ranks")
    check_count(n_states, "states")
    if members[VERSION_MEMBER] > 1 and np.isnan(members["rewards"][0]):
        raise ModelError(f"{path} was saved without rewards; convert it from files with rewards")
    if gamma is None and (gamma := get_gamma(members)) is None:
        raise ModelError(f"{path} was saved without a discount factor; give gamma=")
    gamma = validate_fraction(gamma, "gamma")

    start, stop = (n_states * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    rows, column_states = _compress_columns(_read_row_range(members, start, stop), start)
    names = Names(stop - start, states=column_states)
    rows, exits, _ = validate_transitions(
        rows, names, RowSumOptions(), members["exit_probability"][start:stop]
    )
    rewards = validate_state_values(members["rewards"][start:stop], names, "rewards")
    matrix = MMatrix.from_substochastic(rows, exits, gamma)
    if gamma == 1:  # An absorbing state without reward is terminal.
        is_absorbing = (np.diff(rows.indptr) == 1) & (rows.diagonal() > 0)
        matrix = matrix.with_identity_rows(is_absorbing & (rewards == 0))
    return LocalRows(matrix, rewards, RowPartition(stop - start, n_states, column_states))


def _read_row_range(members: Mapping[str, np.ndarray], start: int, stop: int) -> sp.csr_array:
    indptr, n_states = members["indptr"][start : stop + 1], len(members["rewards"])
    if not 0 <= indptr[0] <= indptr[-1] <= len(members["data"]):
        raise ModelError("the saved model is damaged: indptr is not increasing; save it again")
    check_count(int(indptr[-1] - indptr[0]), "transitions on one rank")
    entries = slice(indptr[0], indptr[-1])
    arrays = members["data"][entries], members["indices"][entries], indptr - indptr[0]
    rows = sp.csr_array(arrays, shape=(stop - start, n_states))
    return as_csr(rows, Names(n_states).select_rows(range(start, stop)), copy=False)


def _compress_columns(rows: sp.csr_array, start: int) -> tuple[sp.csr_array, np.ndarray]:
    """Return the rows with only the columns that they need, and the state of each column."""
    n_rows, columns = rows.shape[0], rows.indices - np.int32(start)
    is_ghost = (columns < 0) | (columns >= n_rows)
    ghosts, ghost_indices = np.unique(rows.indices[is_ghost], return_inverse=True)
    columns[is_ghost] = n_rows + ghost_indices
    states = np.append(np.arange(start, start + n_rows, dtype=np.int32), ghosts)
    return sp.csr_array((rows.data, columns, rows.indptr), shape=(n_rows, len(states))), states
