"""The error bound of every method, checked against rational arithmetic."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.evaluation.methods import METHODS
from tests import exact

VARIANTS = [
    *METHODS.values(),
    sb.Jacobi(shift=True),
    sb.GaussSeidel("natural", relaxation=0.8),
    sb.GaussSeidel("reverse"),
    sb.GaussSeidel("flow"),
    sb.GMRES(preconditioner=None),
    sb.GMRES(restart=5, preconditioner="multilevel"),
]
FOUR_STATES = [[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]], [-1, 0, 1, 0]


def generate_cases(seed, gammas=exact.GAMMAS):
    rng = np.random.default_rng(seed)
    for shape, kind, gamma in product(exact.SHAPES, exact.REWARDS, gammas):
        transitions = exact.generate_transitions(rng, shape)
        yield transitions, exact.generate_rewards(rng, kind, len(transitions)), gamma


def check_bound(transitions, rewards, gamma, method, rtol=1e-8):
    expected = exact.compute_exact_values(transitions, rewards, gamma)
    process = sb.RewardProcess(transitions, rewards, gamma)
    if expected is None:
        with pytest.raises(sb.ModelError, match=r"states? \d.* undefined"):
            sb.evaluate(process, method)
    else:
        exact.assert_error_bound(sb.evaluate(process, method, rtol=rtol), expected, rtol)


@pytest.mark.parametrize("method", VARIANTS, ids=repr)
def test_four_state_example(method):
    result = sb.evaluate(sb.RewardProcess(*FOUR_STATES, 0.9), method)
    assert result.values == pytest.approx([-119 / 110, 0.9, 1, 0], abs=2e-8)


@pytest.mark.parametrize("method", VARIANTS, ids=repr)
def test_random_models(method):
    for case in generate_cases(seed=1, gammas=[0.0, 0.3, 0.9, 0.99, 1.0]):
        check_bound(*case, method)


@pytest.mark.parametrize("method", ["auto", "direct", "ilu", "multilevel", "gmres"])
def test_random_models_on_several_threads(method, force_large_model_paths):
    for case in generate_cases(seed=2):
        check_bound(*case, method)


@pytest.mark.parametrize("method", ["jacobi", "gauss-seidel"])
def test_sweeps_on_several_threads(method, force_large_model_paths):
    for case in generate_cases(seed=3, gammas=[0.6]):
        check_bound(*case, method)


@pytest.mark.parametrize("method", ["auto", "direct", "ilu", "multilevel"])
@pytest.mark.parametrize("rtol", [1e-2, 1e-8, 1e-13])
def test_very_long_horizons_and_tight_tolerances(method, rtol):
    for case in generate_cases(seed=4, gammas=[1 - 1e-9, 1.0]):
        check_bound(*case, method, rtol)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("max_iter", [0, 1, 3])
def test_a_missed_tolerance_still_has_a_true_bound(method, max_iter):
    failure_count = 0
    for transitions, rewards, gamma in generate_cases(seed=5, gammas=[0.99, 1.0]):
        if (expected := exact.compute_exact_values(transitions, rewards, gamma)) is None:
            continue
        process = sb.RewardProcess(transitions, rewards, gamma)
        try:
            result = sb.evaluate(process, method, rtol=1e-14, max_iter=max_iter)
        except sb.NotConverged as error:
            result, failure_count = error.result, failure_count + 1
        assert result.iterations <= max_iter
        assert max(exact.compute_errors(result.values, expected)) <= result.error_bound
    assert failure_count or (max_iter == 3 and method in ("auto", "direct"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e40, 1e300])
def test_rewards_of_any_size(method, scale):
    check_bound(FOUR_STATES[0], scale * np.array(FOUR_STATES[1]), 0.9, method)


def test_values_that_overflow_are_refused():
    with pytest.raises(sb.ModelError, match="too large"):
        sb.evaluate(sb.RewardProcess([[1]], [1e308], 0.9))


@pytest.mark.parametrize("method", METHODS)
def test_an_unreachable_tolerance_ends_with_the_best_values(method):
    with pytest.raises(sb.NotConverged, match="increase rtol=") as raised:
        sb.evaluate(sb.RewardProcess(*FOUR_STATES, 0.9), method, rtol=1e-20)
    expected = exact.compute_exact_values(FOUR_STATES[0], FOUR_STATES[1], 0.9)
    exact.assert_error_bound(raised.value.result, expected, rtol=1e-13)


@pytest.mark.parametrize("method", METHODS)
def test_absolute_tolerance(method):
    result = sb.evaluate(sb.RewardProcess(*FOUR_STATES, 0.9), method, rtol=0, atol=1e-5)
    exact.assert_error_bound(
        result, exact.compute_exact_values(*FOUR_STATES, 0.9), rtol=0, atol=1e-5
    )


def test_a_small_deficit_is_an_exit_when_stated():
    stay = 1 - 1e-12
    process = sb.RewardProcess([[stay]], [1.0], 1.0, missing_ends_episode=True)
    exact.assert_error_bound(sb.evaluate(process), [1 / (1 - Fraction(stay))])


@pytest.mark.parametrize("n_states", [40, 150, 20_000])
@pytest.mark.parametrize("method", ["auto", "direct"])
def test_horizons_beyond_any_residual(method, n_states):
    """A walk that is pushed away from its exit over the first 38 states takes about 9^38 steps."""
    down = np.where(np.arange(n_states) < 39, 0.1, 0.5)
    up = 1 - down
    down[-1] = 1
    up[0] = 0
    transitions = sp.diags_array([down[1:], up[:-1]], offsets=[-1, 1])
    result = sb.evaluate(sb.RewardProcess(transitions, np.arange(n_states) > 0, 1.0), method)
    passages = [Fraction(1)]  # The steps from k to k - 1, from the top down.
    for k in range(n_states - 2, 0, -1):
        p, q = Fraction(up[k]), Fraction(down[k])
        passages.append((p + q + p * passages[-1]) / q)
    assert result.values[1] > 1e35
    assert abs(Fraction(result.values[1]) - passages[-1]) <= result.error_bound
    assert result.error_bound <= 1e-8 * result.values.max()
