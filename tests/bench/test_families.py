"""The benchmark's models are valid and repeatable."""

import numpy as np
import pytest

from sparse_bellman import ModelError
from sparse_bellman.bench.families import FAMILIES, build_workload, find_neighbors


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_a_seeded_model_of_about_the_requested_size(name):
    matrix, rewards, gamma = build_workload(name, 3000, seed=1)
    sums = matrix.sum(axis=1)
    assert matrix.shape == (rewards.size, len(rewards))
    assert len(rewards) == pytest.approx(3000, rel=0.15)
    assert np.all(np.isclose(sums, 1) | (sums == 0))
    assert gamma == float(name.rpartition("-")[2])
    assert (build_workload(name, 3000, seed=1).transitions != matrix).nnz == 0


def test_a_blocked_step_is_a_self_loop():
    free = np.array([[True, True], [True, False]])
    assert find_neighbors(free).tolist() == [[0, 2, 0, 1], [1, 1, 0, 1], [0, 2, 2, 2]]


def test_an_unknown_family_is_refused():
    with pytest.raises(ModelError, match="choose from walk"):
        build_workload("unknown")
