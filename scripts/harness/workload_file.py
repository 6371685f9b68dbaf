"""Store a workload's raw arrays, in a form that is independent of the version under test."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp


def save_arrays(path: Path, matrix: sp.csr_array, rewards: np.ndarray, gamma: float) -> None:
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    with path.open("wb") as file:
        np.savez(file, **arrays, rewards=rewards, gamma=gamma)


def load_arrays(path: Path | str) -> tuple[sp.csr_array, np.ndarray, float]:
    """Return (transitions, rewards, gamma)."""
    with np.load(path) as file:
        arrays, rewards = (file["data"], file["indices"], file["indptr"]), file["rewards"]
        matrix = sp.csr_array(arrays, shape=(rewards.size, len(rewards)))
        return matrix, rewards, float(file["gamma"])
