"""Operators, transforms and sweeps, each against dense algebra."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import allocate_vectors
from sparse_bellman.bench.families import build_transition_matrix
from sparse_bellman.graph.coloring import compute_greedy_coloring
from sparse_bellman.linalg.convergence import ConvergenceMonitor, StagnationCriterion
from sparse_bellman.linalg.interfaces import SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.operators import MatrixOperator
from sparse_bellman.linalg.preconditioners.deflation import DeflatedOperator
from sparse_bellman.linalg.preconditioners.eisenstat import EisenstatOperator
from sparse_bellman.linalg.preconditioners.ilu import factorize_milu
from sparse_bellman.linalg.solvers.sor import SORSolver
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from sparse_bellman.linalg.transforms.schur import build_reduced_solver

OPERATORS = {
    "matrix": MatrixOperator,
    "Gauss-Seidel": lambda system: EisenstatOperator(factorize_milu(system, np.float64, 0.0)),
    "MILU": lambda system: EisenstatOperator(factorize_milu(system, np.float64, 0.9)),
    "deflated": lambda system: DeflatedOperator(MatrixOperator(system), system.matrix),
}


def generate_matrix(bandwidth, degree, size=300):
    rng = np.random.default_rng(bandwidth)
    steps = rng.integers(-bandwidth, bandwidth + 1, (size, degree))
    weights = build_transition_matrix(
        (np.arange(size)[:, None] + steps).clip(0, size - 1), rng.random((size, degree))
    )
    return MMatrix(weights, rng.random(size), scale=0.7, shift=0.1)


def to_dense(matrix, is_transposed=False):
    weights = matrix.off_diagonal.toarray()
    unscaled = np.diag(matrix.row_sums + weights.sum(axis=1)) - weights
    dense = matrix.shift * np.eye(matrix.size) + matrix.scale * unscaled
    return dense.T if is_transposed else dense


@pytest.mark.parametrize("has_long_rows", [False, True])
@pytest.mark.parametrize(
    ("name", "is_transposed"), [*((name, False) for name in OPERATORS), ("MILU", True)]
)
def test_operator_is_equivalent_to_the_system(
    name, is_transposed, has_long_rows, force_large_model_paths
):
    matrix = generate_matrix(300, 2)
    if has_long_rows:
        weights = matrix.off_diagonal.tolil()
        weights[[1, 7, 299]] = 0.01
        matrix = MMatrix(sp.csr_array(weights), matrix.row_sums)
    operator = OPERATORS[name](LinearSystem(matrix, is_transposed))
    y, product, expected = allocate_vectors(3, 300, np.float64)
    y[:-1] = np.random.default_rng(0).normal(size=300)
    operator.apply_matrix(y, product, None, None)
    operator.transform_rhs(
        to_dense(matrix, is_transposed) @ operator.recover_solution(y, 1.0), 1.0, expected
    )
    assert product == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("bandwidth", "degree"), [(1, 2), (9, 4), (70, 3), (300, 200)])
def test_multicolor_sweep_equals_a_sequential_one(
    bandwidth, degree, is_transposed, force_large_model_paths
):
    matrix, rhs = generate_matrix(bandwidth, degree), np.random.default_rng(0).normal(size=300)
    dense, x, expected = to_dense(matrix, is_transposed), np.zeros(301), np.zeros(300)
    solver = SORSolver(
        LinearSystem(matrix, is_transposed), np.float64, True, 1.1, StagnationCriterion(9, 90)
    )
    for _ in range(2):
        solver.apply_sweep(rhs / dense.diagonal(), x)
        for row in np.argsort(compute_greedy_coloring(matrix.off_diagonal), kind="stable"):
            expected[row] += 1.1 * (rhs[row] - dense[row] @ expected) / dense[row, row]
    assert x[:-1] == pytest.approx(expected, rel=1e-9)


def test_schur_complement_is_exact(force_large_model_paths):
    rows, rng = np.arange(300), np.random.default_rng(0)
    weights = build_transition_matrix(
        np.column_stack([rows, (rows + 1) % 300, (rows - 1) % 300]), rng.random((300, 3))
    )
    matrix, build_inner = MMatrix(weights, rng.random(300), scale=0.7, shift=0.1), Mock()
    build_reduced_solver(LinearSystem(matrix), rows % 2 == 1, build_inner)
    dense = to_dense(matrix)
    expected = dense[::2, ::2] - dense[::2, 1::2] @ np.linalg.solve(
        dense[1::2, 1::2], dense[1::2, ::2]
    )
    assert to_dense(build_inner.call_args.args[0].matrix) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (0.5, SolveStatus.COMPLETED),
        (0.88, SolveStatus.COMPLETED),
        (0.93, SolveStatus.STAGNATED),
        (np.nan, SolveStatus.STAGNATED),
    ],
)
def test_convergence_monitor_reports_its_status(rate, expected):
    convergence, norm = ConvergenceMonitor(StagnationCriterion(10, 100), 1e-6, SolveMonitor()), 1.0
    while convergence.should_continue(norm):
        norm *= rate
    assert convergence.status is expected
