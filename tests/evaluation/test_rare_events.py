"""Probabilities over hundreds of decades, and nearly decomposable chains, against exact values."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import binom

import sparse_bellman as sb
from tests import exact


@pytest.fixture(params=["small", "large"])
def model_paths(request):
    if request.param == "large":
        request.getfixturevalue("force_large_model_paths")


def generate_chain(rng, decades):
    """Blocks with weak links between them. The last two states are terminal, and always reached."""
    size = int(rng.integers(3, 8))
    is_linked = (rng.random((size, size)) < 0.4) | np.eye(size, k=1, dtype=bool)
    blocks = np.arange(size) // rng.integers(1, 4)
    exponents = decades * rng.random((size, size)) * (blocks[:, None] != blocks)
    weights = is_linked * rng.uniform(0.5, 1, (size, size)) * 10**-exponents
    weights += np.diag(weights.max(axis=1) < 0.5)
    weights[-2:] = 0
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


@pytest.mark.parametrize("decades", [8, 40, 290])
def test_values_probabilities_and_occupancy(decades, model_paths):
    rng = np.random.default_rng(decades)
    for _ in range(40):
        transitions = generate_chain(rng, decades)
        size, rows = len(transitions), exact.to_rational_rows(transitions)
        process, start = sb.RewardProcess(transitions, rng.normal(size=size), 1), np.eye(size)[0]

        result = sb.reach_probability(process, np.arange(size) == size - 1)
        expected = exact.solve_rational(rows, np.eye(size)[-1], 1)
        for error, value in zip(
            exact.compute_errors(result.values, expected), expected, strict=True
        ):
            assert error <= Fraction(result.error_bound) * value or value < 1e-290

        if max(exact.solve_rational(rows, np.ones(size), 1)) < 1e307:
            exact.assert_error_bound(
                sb.evaluate(process), exact.solve_rational(rows, process.rewards, 1)
            )
            result, columns = sb.occupancy(process, start), list(zip(*rows, strict=True))
            assert (
                sum(exact.compute_errors(result.values, exact.solve_rational(columns, start, 1)))
                <= result.error_bound
            )


@pytest.mark.parametrize("rate", [2.0**-90, 1e-130, 1e-290])
def test_rarely_left_state(rate, model_paths):
    process = sb.RewardProcess([[1 - 2 * rate, rate, rate], [0, 1, 0], [0, 0, 1]], 1, 1)
    assert sb.reach_probability(process, [1]).values[0] == pytest.approx(0.5)
    assert sb.reward_until(process, [1, 2]).values[0] == pytest.approx(1 / (2 * rate))


@pytest.mark.parametrize("size", [11, 2001])
def test_symmetric_well_whose_escape_underflows(size):
    """Each step outward has probability 1e-200, so the expected steps far exceed float64."""
    outward = np.where(np.arange(size) < size // 2, 1e-200, 1.0)
    down, up = outward.copy(), outward[::-1].copy()
    down[size // 2] = up[size // 2] = 0.5
    down[-1] = up[0] = 0
    process = sb.RewardProcess(sp.diags_array([down[1:], up[:-1]], offsets=[-1, 1]), 1, 1)
    assert sb.reach_probability(process, [0]).values[1:-1] == pytest.approx(np.full(size - 2, 0.5))
    with pytest.raises(sb.ModelError, match="too large"):
        sb.evaluate(process)


def test_rewards_that_cancel_over_a_horizon_of_1e200():
    transitions = [[0, 1, 0], [1, 0, 1e-200], [0, 0, 0]]
    result = sb.evaluate(sb.RewardProcess(transitions, [1, -1, 0], 1))
    exact.assert_error_bound(
        result, exact.compute_exact_values(transitions, np.array([1.0, -1, 0]), 1)
    )


@pytest.mark.parametrize("population", [200, 700])
def test_wright_fisher_fixation_under_balancing_selection(population):
    """By symmetry, either allele fixes with probability 1/2 from the middle."""
    frequency = np.arange(population + 1) / population
    heterozygous = 3 * frequency * (1 - frequency)
    selected = (frequency**2 + heterozygous) / (
        frequency**2 + 2 * heterozygous + (1 - frequency) ** 2
    )
    process = sb.RewardProcess(
        binom.pmf(np.arange(population + 1), population, selected[:, None]), 0, 1
    )
    assert sb.reach_probability(process, [population]).values[population // 2] == pytest.approx(0.5)
