"""Iterative refinement on M-matrices of rates, against rational arithmetic."""

import weakref
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.bench.families import build_workload
from sparse_bellman.evaluation.methods import METHODS, Auto
from sparse_bellman.graph import downwind
from sparse_bellman.linalg.interfaces import SolverStage, StageDescription
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.refinement import IterativeRefinement
from sparse_bellman.linalg.selection import factory
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.sequence import SolverSequence
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from tests import exact


def generate_rate_matrix(rng, decades):
    size = int(rng.integers(2, 9))
    weights = (rng.random((size, size)) < 0.4) * 10 ** (
        decades * rng.uniform(-0.5, 0.5, (size, size))
    )
    weights[np.arange(1, size), np.arange(size - 1)] += 1  # Every row reaches row 0.
    row_sums = np.eye(1, size)[0] * rng.random()
    return MMatrix(sp.csr_array(weights), row_sums, rng.choice([1, 0.3]), rng.choice([0, 1e-3]))


def solve_exactly(system, rhs):
    matrix = system.matrix
    scale, shift = Fraction(matrix.scale), Fraction(matrix.shift)
    rows = [[scale * Fraction(weight) for weight in row] for row in matrix.off_diagonal.toarray()]
    for index, row in enumerate(rows):  # I - rows is then the matrix.
        row[index] += 1 - shift - scale * Fraction(matrix.row_sums[index]) - sum(row)
    return exact.solve_rational(
        list(zip(*rows, strict=True)) if system.is_transposed else rows, rhs, 1
    )


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("method", "decades"), [("auto", 2), ("auto", 12), ("ilu", 2), ("multilevel", 2)]
)
def test_bound_covers_the_error(method, decades, is_large, is_transposed, request):
    if is_large:
        request.getfixturevalue("force_large_model_paths")
    rng, combine_errors = np.random.default_rng(decades), sum if is_transposed else max
    for tolerance in [Tolerance(1e-4, 0), Tolerance(1e-13, 0)] * 10:
        system = LinearSystem(generate_rate_matrix(rng, decades), is_transposed)
        rhs = rng.normal(size=system.size)
        solution = IterativeRefinement(system, METHODS[method]).solve_system(
            rhs, tolerance, SolveMonitor(), norm="sum" if is_transposed else "max"
        )
        assert (
            combine_errors(exact.compute_errors(solution.values, solve_exactly(system, rhs)))
            <= solution.error_bound
        )
        assert solution.is_within(tolerance)


def test_updated_system_keeps_its_ordering(force_large_model_paths, monkeypatch):
    transitions, rewards, gamma = build_workload("slippery-0.999", 3_000)
    exits, orderings = 1.0 * (np.diff(transitions.indptr) == 0), []

    def record_ordering(graph):
        orderings.append(downwind.compute_downwind_ordering(graph))
        return orderings[-1]

    monkeypatch.setitem(factory._ORDERINGS, "downwind", record_ordering)
    matrix = MMatrix.from_substochastic(transitions, exits, gamma)
    refinement = IterativeRefinement(LinearSystem(matrix), METHODS["ilu"])
    first = refinement.solve_system(rewards, Tolerance(1e-8, 0), SolveMonitor())
    updated = matrix.with_identity_rows(np.arange(matrix.size) % 100 == 0)
    refinement.update_system(LinearSystem(updated))
    second = refinement.solve_system(rewards, Tolerance(1e-8, 0), SolveMonitor(), first.values)
    expected = np.linalg.solve(
        np.eye(matrix.size) - gamma * updated.off_diagonal.toarray(), rewards
    )
    assert np.abs(second.values - expected).max() <= second.error_bound + 1e-10
    assert second.is_within(Tolerance(1e-8, 0)) and len(orderings) == 1


def test_a_solver_is_freed_before_the_next_is_set_up():
    references = []

    class TwoStages:
        def iter_stages(self, system):
            return iter([SolverStage(StageDescription("direct", ""), check_and_build)] * 2)

    def check_and_build(system):
        build = factory.SolverFactory(SolverPlan("krylov", "BiCGStab")).build_solver
        assert not any(reference() for reference in references)
        references.append(weakref.ref(solver := build(system)))
        return solver

    sequence = SolverSequence(LinearSystem(MMatrix(sp.csr_array((1, 1)), np.ones(1))), TwoStages())
    assert [sequence.advance_stage() for _ in range(3)] == [True, True, False]


def test_set_up_can_be_repeated_after_an_interrupt(force_large_model_paths, monkeypatch):
    transitions, rewards, gamma = build_workload("walk-0.9999", 6_000)
    matrix = MMatrix.from_substochastic(transitions, np.zeros(len(rewards)), gamma)
    refinement = IterativeRefinement(LinearSystem(matrix), Auto())

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(factory.SolverFactory, "build_solver", raise_interrupt)
        refinement.solve_system(rewards, Tolerance(1e-8, 0), SolveMonitor())
    solution = refinement.solve_system(rewards, Tolerance(1e-8, 0), SolveMonitor())
    expected = sp.linalg.spsolve(
        (sp.eye_array(len(rewards)) - gamma * transitions).tocsc(), rewards
    )
    assert np.abs(solution.values - expected).max() <= solution.error_bound + 1e-9 < 1e-4
