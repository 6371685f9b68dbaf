"""Powers and exponentials against high-precision arithmetic, for each algorithm."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.methods import Auto
from sparse_bellman.linalg.monitor import SolveMonitor, Tolerance
from sparse_bellman.linalg.powers import action, series, squaring
from sparse_bellman.linalg.system import LinearSystem, MMatrix
from tests import exact, transients

AUTO, TOLERANCE = Auto(), Tolerance(1e-8, 0.0)


@pytest.fixture(params=["sweeps", "implicit", "squaring"])
def algorithm(request, monkeypatch):
    entries = 0.0 if request.param == "squaring" else math.inf
    monkeypatch.setattr(action, "_MAX_POISSON_MEAN", 0 if request.param == "implicit" else 1e7)
    monkeypatch.setattr(squaring, "estimate_entries", lambda *_: entries)
    return request.param


def build_rate_system(rates, shift=0.0, is_transposed=False):
    matrix = MMatrix(sp.csr_array(rates), np.zeros(rates.shape[0]), shift=shift)
    return LinearSystem(matrix, is_transposed)


def assert_bound(solution, expected, tolerance, reduce=max):
    assert reduce(exact.compute_errors(solution.values, expected)) <= solution.error_bound
    assert solution.is_within(tolerance)


@pytest.mark.parametrize("rtol", [1e-2, 1e-9])
def test_exponentials_and_integrals_are_within_their_bounds(algorithm, rtol):
    rng, tolerance = np.random.default_rng(0), Tolerance(rtol, 0.0)
    for shape in exact.SHAPES:
        rates = transients.generate_rates(rng, shape, 2 if algorithm == "sweeps" else 14)
        time, shift = 10 ** rng.uniform(-3, 2.5), rng.choice([0.0, 0.01])
        vector = exact.generate_rewards(rng, rng.choice(exact.REWARDS), len(rates))
        power, integral = transients.compute_exponential(rates, time, vector, shift)
        arguments, fractions = (vector, time, AUTO), transients.convert_to_fractions(vector)
        system = build_rate_system(rates, shift)
        solution = action.apply_exponential(system, *arguments, tolerance, SolveMonitor(), True)
        assert_bound(solution, integral, tolerance)
        absolute = Tolerance(0.0, rtol * np.abs(vector).sum())
        solution = action.apply_exponential(system, *arguments, absolute, SolveMonitor())
        assert_bound(solution, power @ fractions, absolute)
        system = build_rate_system(rates, shift, is_transposed=True)
        solution = action.apply_exponential(system, *arguments, absolute, SolveMonitor())
        assert_bound(solution, fractions @ power, absolute, sum)


@pytest.mark.parametrize("algorithm", ["sweeps", "squaring"], indirect=True)
def test_powers_and_their_sums_are_within_their_bounds(algorithm):
    rng, absolute = np.random.default_rng(1), Tolerance(0.0, 1e-11)
    for shape in exact.SHAPES:
        matrix, steps = exact.generate_transitions(rng, shape, 4), int(rng.integers(1, 60))
        rows, vector = np.array(exact.to_rational_rows(matrix), object), rng.random(len(matrix))
        substochastic = MMatrix.from_substochastic(sp.csr_array(matrix), 1.0 * ~matrix.any(axis=1))
        row_vector, total = transients.convert_to_fractions(vector), 0
        for _ in range(steps):
            row_vector = row_vector @ rows
            total = transients.convert_to_fractions(vector) + (rows * total).sum(axis=1)
        system = LinearSystem(substochastic)
        solution = action.apply_power(system, vector, steps, TOLERANCE, SolveMonitor(), True)
        assert_bound(solution, total, TOLERANCE)
        system = LinearSystem(substochastic, is_transposed=True)
        solution = action.apply_power(system, vector, steps, absolute, SolveMonitor())
        assert_bound(solution, row_vector, absolute, sum)


def test_extrapolation_ends_a_sum_of_millions_of_terms(monkeypatch):
    monkeypatch.setattr(squaring, "MAX_SIZE", 0)
    rates, exit_rates = np.array([[0, 1.0], [3.0, 0]]), np.array([0, 1e-6])
    system = LinearSystem(MMatrix(sp.csr_array(rates), exit_rates))
    monitor = SolveMonitor(max_iter=10_000)
    solution = action.apply_exponential(system, exit_rates, 5e5, AUTO, TOLERANCE, monitor, True)
    absorbing = np.pad(np.column_stack([rates, exit_rates]), ((0, 1), (0, 0)))
    assert_bound(solution, transients.compute_exponential(absorbing, 5e5)[0][:2, 2], TOLERANCE)


def test_a_long_column_keeps_the_bound_small(force_large_model_paths):
    size, time = 5_000, 3_000.0
    rates = sp.lil_array((size, size))
    rates[1:, 0], rates[0, 1] = 1 / 1024, 1.0
    start, tolerance = np.append([0, 0], np.ones(size - 2)), Tolerance(1e-10, 0.0)
    system = build_rate_system(rates, is_transposed=True)
    solution = action.apply_exponential(system, start, time, AUTO, tolerance, SolveMonitor())
    lumped = np.array([[0, 1, 0], [1 / 1024, 0, 0], [1 / 1024, 0, 0]])
    expected = transients.compute_exponential(lumped, time)[0][2]
    expected = [*(expected[:2] * (size - 2)), *[expected[2]] * (size - 2)]
    assert_bound(solution, expected, tolerance, sum)


def test_a_large_stiff_system_agrees_with_its_independent_parts():
    rng, time = np.random.default_rng(2), 2e4
    parts = [10 ** rng.uniform(low, low + 5, (6, 6)) * (1 - np.eye(6)) for low in (-10, -5, 0, 1)]
    rates, expected = sp.csr_array((1, 1)), [1]
    for part in parts:
        rates = sp.kronsum(part, rates, "csr")
        expected = np.kron(expected, transients.compute_exponential(part, time)[0][0])
    system, start = build_rate_system(rates, is_transposed=True), np.eye(1, 6**4)[0]
    solution = action.apply_exponential(system, start, time, AUTO, TOLERANCE, SolveMonitor())
    assert_bound(solution, expected, TOLERANCE, sum)


def test_too_many_steps_of_a_large_system_are_refused(monkeypatch):
    monkeypatch.setattr(series, "_TRIAL_ENTRIES", 1e5)
    cycle = sp.csr_array(sp.eye_array(2000, k=1) + sp.eye_array(2000, k=-1999))
    system = LinearSystem(MMatrix.from_substochastic(cycle, np.zeros(2000)), is_transposed=True)
    with pytest.raises(ModelError, match=r"steps=10+ sweeps over 2,000 states"):
        action.apply_power(system, np.eye(1, 2000)[0], 10**12, TOLERANCE, SolveMonitor())


def test_a_limit_leaves_a_true_bound(algorithm):
    rates, vector = np.array([[0, 1.0], [2.0, 0]]), np.array([1.0, 0.0])
    monitor = SolveMonitor(max_iter=2)
    solution = action.apply_exponential(
        build_rate_system(rates), vector, 3.0, AUTO, TOLERANCE, monitor
    )
    expected = transients.compute_exponential(rates, 3.0)[0][:, 0]
    assert Fraction(1, 10**8) < max(exact.compute_errors(solution.values, expected))
    assert max(exact.compute_errors(solution.values, expected)) <= solution.error_bound
