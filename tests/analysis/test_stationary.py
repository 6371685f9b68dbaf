"""The stationary distribution against rational arithmetic and closed forms."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.analysis import compute_stationary_distribution
from sparse_bellman.bench import families
from tests.analysis import long_run


def test_random_chains(both_model_paths):
    for process, generator in long_run.generate_processes(1):
        start = np.linspace(0, 1, process.n_states + 1)[1:]
        start /= start.sum()
        expected = long_run.compute_distribution(generator, start)
        if expected.sum() < long_run.TRUNCATION_ERROR:
            with pytest.raises(sb.ModelError, match="every episode ends"):
                compute_stationary_distribution(process, start)
            continue
        result = compute_stationary_distribution(process, start)
        long_run.assert_within(result.values, expected, result.error_bound, sum)
        assert result.norm == "sum" and result.history[-1].error_bound == result.error_bound <= 1e-8


@pytest.mark.parametrize(
    ("births", "deaths"),
    [
        pytest.param(np.full(3000, 0.9), np.ones(3000), id="M/M/1/K"),
        pytest.param(np.full(3000, 2.0), np.ones(3000), id="overloaded M/M/1/K"),
        pytest.param(np.arange(3000, 0, -1), 3 * np.arange(1, 3001), id="Ehrenfest"),
        pytest.param(np.repeat([1, 4], [60, 700]), np.full(760, 2), id="two wells"),
    ],
)
def test_birth_death_chains(births, deaths):
    process = sb.RewardProcess.from_rates(long_run.build_birth_death_rates(births, deaths))
    result = compute_stationary_distribution(process)
    expected = long_run.compute_birth_death_distribution(births, deaths)
    assert np.abs(result.values - expected).sum() <= result.error_bound + 1e-15 <= 1e-8


def test_the_deep_well_is_found_although_most_states_lead_to_the_shallow_one():
    births, deaths = np.repeat([1, 1e20], [200, 30]), np.repeat([1.5, 1], [200, 30])
    process = sb.RewardProcess.from_rates(long_run.build_birth_death_rates(births, deaths))
    result = compute_stationary_distribution(process)
    expected = long_run.compute_birth_death_distribution(births, deaths)
    assert np.abs(result.values - expected).sum() <= result.error_bound + 1e-15 <= 1e-8


@pytest.mark.parametrize("method", ["direct", "gauss-seidel", "multilevel"])
def test_a_walk_visits_each_state_in_proportion_to_its_degree(method):
    edges = sp.random_array((300, 300), density=0.03, rng=0) + sp.eye_array(300, k=1)
    weights = (edges + edges.T).tocsr()
    degrees = weights.sum(axis=1)
    process = sb.RewardProcess(weights / degrees[:, None], None, None)
    result = compute_stationary_distribution(process, method=method)
    assert np.abs(result.values - degrees / degrees.sum()).sum() <= result.error_bound + 1e-14


def test_absorption_after_very_many_steps():
    transitions = [[0, 1, 1e-20, 0], [1, 0, 0, 3e-20], [0, 0, 1, 0], [0, 0, 0, 1]]
    result = compute_stationary_distribution(sb.RewardProcess(transitions, None, None), 0)
    assert result.values == pytest.approx([0, 0, 0.25, 0.75], abs=1e-12)


def test_several_closed_classes_need_a_start():
    process = sb.RewardProcess(np.eye(3)[[1, 0, 2]], None, None, state_names=["a", "b", "c"])
    with pytest.raises(sb.ModelError, match=r"2 closed classes .*a.*b.*; .*c.*give start="):
        compute_stationary_distribution(process)
    assert compute_stationary_distribution(process, "a").values == pytest.approx([0.5, 0.5, 0])


def test_an_exit_needs_a_start():
    process = sb.RewardProcess([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 0]], None, None)
    with pytest.raises(sb.ModelError, match=r"episodes can end in state 2; give start="):
        compute_stationary_distribution(process)
    assert compute_stationary_distribution(process, 0).values == pytest.approx([0, 0.25, 0])


def test_a_limit_leaves_a_true_bound():
    process = sb.RewardProcess(*families.build_workload("tandem-0.999", 15_000))
    with pytest.raises(sb.NotConverged, match="max_iter") as caught:
        compute_stationary_distribution(process, max_iter=3)
    partial, expected = caught.value.result, compute_stationary_distribution(process)
    assert np.abs(partial.values - expected.values).sum() <= partial.error_bound
