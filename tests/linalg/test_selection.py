"""Features against the known structure of graphs, and rules on hand-made features."""

import math
from dataclasses import replace

import numpy as np
import pytest

from sparse_bellman.bench.families import build_transition_matrix, find_neighbors
from sparse_bellman.linalg.selection import rules
from sparse_bellman.linalg.selection.features import MatrixFeatures, sample_matrix_features
from sparse_bellman.linalg.system import LinearSystem, MMatrix

GRID = MatrixFeatures(
    size=10**6,
    is_transposed=False,
    condition=1e3,
    shift_fraction=1.0,
    mean_degree=4.0,
    empty_fraction=0.0,
    asymmetry=0.0,
    dominant_fraction=0.0,
    non_dominant_weight=0.75,
    distant_fraction=0.0,
    triangle_fraction=0.0,
    fill_weight=0.25,
    off_block_weight=0.001,
    dimension=2.0,
    girth=2,
    is_homogeneous=False,
)
FLOW = replace(GRID, asymmetry=0.8, dominant_fraction=1.0, non_dominant_weight=0.1)
EXPANDER = replace(GRID, asymmetry=1.0, distant_fraction=0.9, dimension=6.0, girth=math.inf)
DOWNWIND = "BiCGStab with MILU, relaxation 0.95, downwind ordering"


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (replace(GRID, condition=100), "SOR, multicolor ordering, float32"),
        (GRID, "CG with MILU, relaxation 0.4, red-black reduction, float32"),
        (replace(GRID, condition=1e4), "CG with AMG, red-black reduction"),
        (
            replace(GRID, condition=1e4, triangle_fraction=1, distant_fraction=0.9),
            "CG with AMG, breadth-first ordering",
        ),
        (
            replace(GRID, asymmetry=0.5),
            "BiCGStab with MILU, relaxation 0.95, red-black reduction, float32",
        ),
        (
            replace(GRID, empty_fraction=0.9),
            "CG with MILU, relaxation 0.4, empty-row reduction, float32",
        ),
        (replace(FLOW, condition=math.inf, shift_fraction=0), f"{DOWNWIND}, float32"),
        (
            replace(FLOW, condition=math.inf),
            "BiCGStab with MILU, relaxation 0.95, rank-one deflation, downwind ordering, float32",
        ),
        (
            replace(GRID, asymmetry=0.5, condition=1e6, dimension=3),
            "BiCGStab with MILU, relaxation 0.95, rank-one deflation, red-black reduction, float32",
        ),
        (
            replace(FLOW, fill_weight=0.0, girth=math.inf),
            "BiCGStab with MILU, relaxation 0, float32",
        ),
        (
            replace(FLOW, fill_weight=0.0, off_block_weight=0.1),
            "BiCGStab with MILU, relaxation 0, one block, float32",
        ),
        (EXPANDER, "block Gauss-Seidel, rank-one deflation, float32"),
        (
            replace(EXPANDER, asymmetry=0.4, girth=2),
            "BiCGStab with MILU, relaxation 0.4, rank-one deflation, float32",
        ),
        (replace(GRID, is_homogeneous=True, mean_degree=19, dimension=5), "CG, rank-one deflation"),
    ],
)
def test_first_plan(features, expected):
    assert str(rules.select_iterative_plans(features)[0]) == expected


@pytest.mark.parametrize("features", [GRID, FLOW, EXPANDER])
def test_plans_end_with_float64_and_include_ilum(features):
    plans = rules.select_iterative_plans(features)
    assert plans[-1].precision == "float64" and not plans[-1].relaxation
    assert "ILUM" in {plan.preconditioner for plan in plans}


def test_a_solver_is_abandoned_sooner_if_its_successor_is_cheaper():
    before_amg, before_ilum = (
        rules.select_iterative_plans(replace(GRID, dimension=dimension))[0] for dimension in (2, 6)
    )
    assert before_amg.stagnation.max_remaining < before_ilum.stagnation.max_remaining


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (10, ["dense LU"]),
        (1_000, ["sparse LU", "dense LU"]),
        (5_000, ["sparse LU", "GTH"]),
        (10**6, ["GTH"]),
    ],
)
def test_direct_plans_depend_on_the_size(size, expected):
    assert [plan.algorithm for plan in rules.select_direct_plans(size, 4 * size)] == expected


def sample_features(weights, gamma=0.999):
    exits = 1.0 * (np.diff(weights.indptr) == 0)
    return sample_matrix_features(LinearSystem(MMatrix.from_substochastic(weights, exits, gamma)))


@pytest.mark.parametrize("shape", [(40_000,), (400, 400), (70, 70, 70)])
def test_features_of_a_grid(shape):
    features = sample_features(
        build_transition_matrix(find_neighbors(np.ones(shape, bool)), 0.5 / len(shape))
    )
    assert features.dimension == pytest.approx(len(shape), abs=0.5)
    assert features.mean_degree == pytest.approx(2 * len(shape), rel=0.05)
    assert (features.asymmetry, features.triangle_fraction, features.girth) == (0, 0, 2)
    assert features.condition == pytest.approx(1000)


def test_features_of_a_random_graph():
    features = sample_features(
        build_transition_matrix(np.random.default_rng(0).integers(10**5, size=(10**5, 5)), 0.2)
    )
    assert rules.is_rapidly_mixing(features) and features.asymmetry > 0.99


def test_exits_on_a_boundary_do_not_lower_the_condition():
    row, column = np.divmod(np.arange(400**2), 400)
    moves, is_scattered_exit = (
        find_neighbors(np.ones((400, 400), bool)),
        np.arange(400**2) % 101 == 0,
    )
    on_boundary = sample_features(
        build_transition_matrix(moves, 0.25 * (row * column > 0)[:, None]), 1.0
    )
    scattered = sample_features(
        build_transition_matrix(moves, 0.25 * ~is_scattered_exit[:, None]), 1.0
    )
    assert on_boundary.condition > 1e6 and scattered.condition == pytest.approx(101, rel=0.01)
