"""Load a policy for an MDP."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.archive import read_archive, read_array
from sparse_bellman.formats.paths import (
    CSV_SUFFIXES,
    PathLike,
    add_path_to_errors,
    get_format_suffix,
)
from sparse_bellman.formats.validation import get_default_actions
from sparse_bellman.models.mdp import MDP


def load_policy(path: PathLike, mdp: MDP) -> np.ndarray | sp.csr_array:
    """An action per state or (S, A) probabilities, from .csv, .npy or the "policy" of a .npz.

    Args:
        path: The file. It may omit the states in which there is nothing to choose.
        mdp: The model whose states and actions the file refers to.
    """
    path = Path(path)
    with add_path_to_errors(path):
        policy = _read_policy(path, mdp)
        if policy.shape == (mdp.n_states,) and policy.dtype.kind in "if":
            policy[policy == -1] = get_default_actions(mdp, policy == -1)
        return mdp.validate_policy(policy)


def _read_policy(path: Path, mdp: MDP) -> np.ndarray | sp.csr_array:
    suffix = get_format_suffix(path)
    if suffix == ".npy":
        return read_array(path)
    if suffix == ".npz":
        if (policy := read_archive(path, only="policy").get("policy")) is None:
            raise ModelError("the file has no array called 'policy'")
        return policy
    if suffix not in CSV_SUFFIXES:
        raise ModelError("policies are read from .csv, .npy or .npz; use one of these")
    from sparse_bellman.formats import csv_policy

    return csv_policy.read_policy(path, mdp)
