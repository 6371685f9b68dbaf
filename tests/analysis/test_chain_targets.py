"""`reach_probability` and `reward_until` of chains, against exact and published results."""

import json
from itertools import chain

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.evaluation.methods import METHODS
from tests import exact
from tests.analysis.chains import generate_chains, generate_stiff_chains
from tests.control import oracles


@pytest.mark.parametrize("method", METHODS)
def test_random_chains(method, both_model_paths):
    chains = chain(generate_chains(2), generate_stiff_chains(2) if method == "auto" else [])
    for rng, transitions in chains:
        n_states = len(transitions)
        targets, rewards = np.arange(n_states) == rng.integers(n_states), rng.random(n_states)
        result = sb.reach_probability(
            sb.RewardProcess(transitions, None, None), targets, method=method
        )
        assert result.history[-1].error_bound == result.error_bound <= 1e-8
        assert result.policy is None
        expected = oracles.compute_reach_probabilities(transitions, targets)
        oracles.assert_relative_error(result.values, expected, result.error_bound)
        targets[-2:] |= rng.random() < 0.5
        for gamma in (0.9, 1):
            result = sb.reward_until(
                sb.RewardProcess(transitions, rewards, gamma), targets, method=method
            )
            exact.assert_error_bound(
                result, oracles.compute_rewards_until(transitions, rewards, gamma, targets)
            )


@pytest.mark.parametrize("model_type", [sb.RewardProcess, sb.MDP])
def test_infinity_takes_the_sign_of_the_reachable_rewards(model_type):
    # States 0 to 2 are absorbing, 3 is the target, and each other state enters one of these.
    transitions = np.eye(9)[[0, 1, 2, 3, 2, 2, 0, 1, 3]]
    model = model_type(transitions, [-1, 1, 0, 7, -1, 1, 5, -5, 4], 1)
    expected = [-np.inf, np.inf, np.inf, 0, -np.inf, np.inf, -np.inf, np.inf, 4]
    for minimize in (False, True):
        assert sb.reward_until(model, [3], minimize=minimize).values == pytest.approx(expected)
    discounted = sb.reward_until(model.with_gamma(0.5), [3])
    assert discounted.values == pytest.approx([-2, 2, 0, 0, -1, 1, 4, -4, 4], abs=1e-7)


@pytest.mark.parametrize("method", ["auto", "ilu", "gmres", "multilevel"])
@pytest.mark.parametrize(("length", "width"), [(60, 1), (400, 1), (400, 50)])
def test_tiny_probabilities_meet_rtol(method, length, width):
    """The gambler's ruin at odds of 1 to 7, times an independent random walk on a ring."""
    ruin = sp.diags_array([7 / 16, 1 / 16], offsets=[-1, 1], shape=(length + 1,) * 2)
    ring = (np.roll(np.eye(width), 1, axis=1) + np.roll(np.eye(width), -1, axis=1)) / 4
    wealth = np.arange((length + 1) * width) // width
    matrix = sp.diags_array(1.0 * (wealth % length > 0)) @ sp.kronsum(sp.csr_array(ring), ruin)
    result = sb.reach_probability(sb.RewardProcess(matrix, 0, 1), wealth == length, method=method)
    expected = np.array([(7**k - 1) / (7**length - 1) for k in range(length + 1)])[wealth]
    assert result.error_bound <= 1e-8
    assert (np.abs(result.values - expected) <= result.error_bound * expected)[
        expected > 1e-290
    ].all()


def test_published_results(reference):
    for instance in json.loads((reference / "qvbs" / "meta.json").read_text())[
        "instances"
    ].values():
        arrays = np.load(reference / "qvbs" / instance["file"])
        shape = (len(arrays["indptr"]) - 1,) * 2
        matrix = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=shape)
        if instance["kind"] == "reachability_probability":
            result = sb.reach_probability(sb.RewardProcess(matrix, None, None), arrays["target"])
        else:
            result = sb.reward_until(
                sb.RewardProcess(matrix, arrays["reward"], 1), arrays["target"]
            )
        expected = pytest.approx(float(instance["published"]["value"]), rel=1e-8)
        assert result.values[arrays["initial"]].max() == expected, instance["file"]


@pytest.mark.parametrize("n_states", [40, 400])
def test_direct_method_sums_the_entries_for_different_targets(n_states):
    """A ring exits uniformly into five absorbing states, of which three are targets."""
    matrix = np.eye(n_states, k=1) / 2
    matrix[-1, 5], matrix[:, :5] = 0.5, 0.1
    matrix[:5] = np.eye(5, n_states)
    result = sb.reach_probability(sb.RewardProcess(matrix, 0.0, 1.0), [0, 1, 2], method="direct")
    assert result.values[5:] == pytest.approx(0.6, rel=1e-12)
