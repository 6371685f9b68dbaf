"""Multi-elimination ILU, and the chains on which the cheaper preconditioners stagnate."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparse_bellman as sb
from sparse_bellman.bench.families import build_transition_matrix, find_neighbors
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.preconditioners.ilum import MultiEliminationILU
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from tests.linalg.test_components import generate_matrix, to_dense


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_tree_with_a_hub_is_factorized_exactly(is_transposed, force_large_model_paths):
    rng, children = np.random.default_rng(0), np.arange(1, 300)
    parents = rng.integers(children) * (children % 2)
    edges = np.r_[children, parents, children], np.r_[parents, children, children]
    weights = sp.csr_array((rng.random(3 * 299), edges))
    matrix, rhs = MMatrix(weights, rng.random(300), scale=0.7, shift=0.1), rng.normal(size=300)
    x = MultiEliminationILU(LinearSystem(matrix, is_transposed)).apply_inverse(np.append(rhs, 0))
    assert to_dense(matrix, is_transposed) @ x[:-1] == pytest.approx(rhs, abs=1e-11)


@pytest.mark.parametrize("degree", [3, 40])
def test_truncation_keeps_the_row_sums(degree, force_large_model_paths):
    matrix = generate_matrix(300, degree)
    rhs = np.append(matrix.compute_shifted_row_sums(), 0)
    assert MultiEliminationILU(LinearSystem(matrix)).apply_inverse(rhs)[:-1] == pytest.approx(1)


def test_the_set_up_ends_at_the_time_limit(force_large_model_paths):
    with SolveMonitor(time_limit=0).limit_setup():
        MultiEliminationILU(LinearSystem(generate_matrix(300, 3)))
        pytest.fail("the set-up ignored the time limit")


@pytest.mark.parametrize("seed", [1, 2, 9, 19, 24, 29, 52, 64])
def test_mixed_chains_match_a_sparse_lu(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    _, (transitions, rewards, _) = import_module("harness.mixed_chains").generate_mixed_chain(
        seed, 6_000
    )
    monkeypatch.setattr("sparse_bellman.linalg.selection.rules.select_direct_plans", lambda *_: [])
    monkeypatch.setattr("sparse_bellman.linalg.selection.thresholds.MAX_DENSE_SIZE", 0)
    result = sb.evaluate(sb.RewardProcess(transitions, rewards, 0.9999), rtol=1e-6, max_iter=600)
    expected = spsolve(sp.eye_array(len(rewards), format="csr") - 0.9999 * transitions, rewards)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-10 * expected.max()


def test_a_long_row_does_not_limit_the_tolerance():
    leaves = np.arange(1, 30_000)
    edges = np.r_[0 * leaves, leaves], np.r_[leaves, 0 * leaves]
    process = sb.RewardProcess(
        sp.csr_array((np.ones(2 * len(leaves)), edges)),
        np.r_[0.75, np.full(len(leaves), 0.375)],
        0.5,
        normalize_rows=True,
    )
    result = sb.evaluate(process, rtol=1e-14)
    assert abs(result.values[0] - 1.25) <= result.error_bound <= 1.25e-14


def test_multigrid_solves_a_grid_with_a_hub():
    neighbors = find_neighbors(np.ones((150, 150), bool))
    size, rng = len(neighbors), np.random.default_rng(0)
    moves = build_transition_matrix(np.c_[neighbors, np.zeros(size)], [0.24] * 4 + [0.04])
    transitions = sp.vstack([sp.csr_array(np.full((1, size), 1 / size)), moves[1:]], format="csr")
    expected = rng.random(size)
    process = sb.RewardProcess(transitions, expected - 0.999 * (transitions @ expected), 0.999)
    result = sb.evaluate(process, "multilevel")
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-11
