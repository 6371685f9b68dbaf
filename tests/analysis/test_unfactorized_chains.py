"""Long-run queries whose estimate is improved by iteration, and then verified."""

from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.linalg.selection import rules
from tests.analysis import long_run


@pytest.mark.parametrize("rtol", [1e-2, 1e-8])
def test_random_chains(rtol, force_large_model_paths, monkeypatch):
    monkeypatch.setattr(rules, "select_direct_plans", lambda *_: [])
    for process, generator in long_run.generate_processes(5):
        result = sb.evaluate_average_reward(process, rtol=rtol)
        gain = long_run.compute_gain(generator, process.rewards)
        long_run.assert_within(result.values, gain, result.error_bound)
        bias = long_run.compute_bias(generator, process.rewards)
        long_run.assert_within(result.bias, bias, result.bias_error_bound)
        start = np.eye(process.n_states)[0]
        if (expected := long_run.compute_distribution(generator, start)).sum() > 1 / 2:
            result = sb.compute_stationary_distribution(process, start, rtol=rtol)
            long_run.assert_within(result.values, expected, result.error_bound, sum)


@pytest.mark.parametrize("rtol", [1e-1, 1e-4, 1e-9])
def test_independent_queues_have_a_product_form(rtol):
    queues = [(np.full(24, load), np.ones(24)) for load in (0.7, 1.0, 1.2)]
    rates = reduce(sp.kronsum, [long_run.build_birth_death_rates(*queue) for queue in queues])
    marginals = [long_run.compute_birth_death_distribution(*queue) for queue in queues]
    expected = reduce(np.kron, marginals[::-1])
    process = sb.RewardProcess.from_rates(rates, np.cos(np.arange(len(expected))) + 1)
    result = sb.compute_stationary_distribution(process, rtol=rtol)
    assert np.abs(result.values - expected).sum() <= result.error_bound + 1e-14 <= 2 * rtol
    result = sb.evaluate_average_reward(process, rtol=rtol)
    assert abs(result.values[0] - expected @ process.rewards) <= result.error_bound + 1e-14
    assert abs(expected @ result.bias) <= result.bias_error_bound
