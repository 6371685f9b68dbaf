"""The return variance against rational arithmetic, closed forms and simulation."""

from fractions import Fraction
from itertools import chain, product

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparse_bellman as sb
from sparse_bellman.bench import families
from tests import exact
from tests.analysis.chains import generate_chains, generate_stiff_chains
from tests.control.oracles import clear_rows


def compute_exact_variances(transitions, rewards, gamma):
    is_recurrent = exact.find_recurrent_states(transitions) & (gamma == 1)
    rows = clear_rows(exact.to_rational_rows(transitions), is_recurrent)
    means = exact.solve_rational(rows, rewards, gamma)
    # E[G^2] = r^2 + 2 r (v - r) + gamma^2 E[G'^2]
    rhs = [r * (2 * v - r) for r, v in zip(map(Fraction, rewards), means, strict=True)]
    second_moments = exact.solve_rational(rows, rhs, Fraction(gamma) ** 2)
    return [moment - v * v for moment, v in zip(second_moments, means, strict=True)], means


@pytest.mark.parametrize("rtol", [0.3, 1e-3, 1e-8])
@pytest.mark.parametrize("method", ["auto", "jacobi", "ilu"])
def test_random_chains(method, rtol, both_model_paths):
    chains = chain(generate_chains(3), generate_stiff_chains(3) if method == "auto" else [])
    for (rng, transitions), gamma in product(chains, [0.0, 0.9, 1.0]):
        rewards = rng.normal(size=len(transitions)) * ~(
            exact.find_recurrent_states(transitions) & (gamma == 1)
        )
        expected, means = compute_exact_variances(transitions, rewards, gamma)
        process = sb.RewardProcess(transitions, rewards, gamma)
        result = sb.return_variance(process, method=method, rtol=rtol)
        assert (
            max(exact.compute_errors(result.values, expected))
            <= result.error_bound
            <= rtol * result.scale
        )
        assert result.history[-1][2:] == (result.error_bound, rtol * result.scale)
        if max(expected) > 1e-6 * max(mean**2 for mean in means):
            assert result.scale == pytest.approx(float(max(expected)), 2 * rtol)


@pytest.mark.parametrize("max_iter", [5, 20, 80, 320])
def test_bound_is_true_at_max_iter(max_iter):
    """Two states that seldom switch, so that the residuals of the values add up over many steps."""
    switch, gamma = 0.05, 0.95
    process = sb.RewardProcess([[1 - switch, switch], [switch, 1 - switch]], [1, -1], gamma)
    value = 1 / (1 - gamma * (1 - 2 * switch))
    expected = 4 * switch * (1 - switch) * (gamma * value) ** 2 / (1 - gamma**2)
    try:
        result = sb.return_variance(process, method="jacobi", max_iter=max_iter)
    except sb.NotConverged as error:
        result = error.result
    assert np.abs(result.values - expected).max() <= result.error_bound < np.inf


def test_geometric_number_of_steps():
    result = sb.return_variance(sb.RewardProcess([[0.75]], 1, 1, missing_ends_episode=True))
    assert result.values[0] == pytest.approx(0.75 / 0.25**2, abs=result.error_bound)


@pytest.mark.parametrize("rate", [1e-20, 1e-40, 1e-130])
@pytest.mark.parametrize("has_random_rewards", [False, True])
def test_rarely_left_state(rate, has_random_rewards):
    rewards = [1, 3 if has_random_rewards else 1, 0]
    process = sb.RewardProcess.from_outcomes([0, 0, 0], [0, 0, 1], [0.5, 0.5, rate], rewards, 1)
    if not has_random_rewards:
        process = process.with_rewards([1, 0])
    result = sb.return_variance(process)
    expected = (process.rewards[0] / rate) ** 2
    assert result.values == pytest.approx([expected, 0], abs=result.error_bound + 1e-15 * expected)


def test_deterministic_return_has_a_variance_near_zero():
    result = sb.return_variance(sb.RewardProcess(np.full((3, 3), 1 / 3), 1, 0.99))
    assert result.values.max() <= result.error_bound < 1e-15


def test_unreachable_rtol_is_not_loosened_to_the_squared_values():
    process = sb.RewardProcess(np.full((2, 2), 0.5), [100, 101], 0.9)
    with pytest.raises(sb.NotConverged) as raised:
        sb.return_variance(process, rtol=1e-14)
    assert raised.value.result.scale == pytest.approx(0.25 * 0.81 / 0.19)


def test_variance_and_occupancy_match_a_simulation():
    rng, episode_count = np.random.default_rng(4), 100_000
    table, rewards = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2, 4))
    policy = rng.dirichlet(np.ones(2), 4)
    mdp = sb.MDP.from_dense(table, None, 0.7, axes="state,action,next", transition_rewards=rewards)
    states, returns, visits = np.zeros(episode_count, int), np.zeros(episode_count), np.zeros(4)
    for step in range(30):
        visits += 0.7**step * np.bincount(states, minlength=4) / episode_count
        actions = (rng.random(episode_count) > policy[states, 0]).astype(int)
        thresholds = table[states, actions].cumsum(axis=1)
        next_states = (rng.random((episode_count, 1)) > thresholds).sum(axis=1)
        returns += 0.7**step * rewards[states, actions, next_states]
        states = next_states
    assert sb.return_variance(mdp.under(policy)).values[0] == pytest.approx(returns.var(), rel=0.02)
    assert sb.occupancy(mdp.under(policy), 0).values == pytest.approx(visits, rel=0.02)


def test_larger_model_matches_sparse_lu():
    process = sb.RewardProcess(*families.build_workload("slippery-0.999", 20_000))
    matrix, rewards, identity = process.transitions, process.rewards, sp.eye_array(process.n_states)
    means = spsolve((identity - 0.999 * matrix).tocsc(), rewards)
    moments = spsolve((identity - 0.999**2 * matrix).tocsc(), rewards * (2 * means - rewards))
    result = sb.return_variance(process)
    assert result.values == pytest.approx(moments - means**2, abs=result.error_bound + 1e-8)
