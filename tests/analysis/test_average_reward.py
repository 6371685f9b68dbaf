"""The gain and the bias against rational arithmetic, a linear program and published values."""

import json
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

import sparse_bellman as sb
from sparse_bellman.analysis import (
    compute_stationary_distribution,
    evaluate_average_reward,
    optimize_average_reward,
)
from sparse_bellman.bench import families
from tests import exact
from tests.analysis import long_run


def test_random_chains(both_model_paths):
    for process, generator in long_run.generate_processes(2):
        result = evaluate_average_reward(process)
        gain = long_run.compute_gain(generator, process.rewards)
        long_run.assert_within(result.values, gain, result.error_bound)
        bias = long_run.compute_bias(generator, process.rewards)
        long_run.assert_within(result.bias, bias, result.bias_error_bound)
        reward_norm = np.abs(process.rewards).max()
        assert result.error_bound <= 1e-8 * max(np.abs(result.values).max(), 1e-9 * reward_norm)
        assert result.bias_error_bound <= 1e-3 * max(np.abs(result.bias).max(), reward_norm)


@pytest.mark.parametrize("load", [0.5, 1.0, 2.0])
def test_mean_length_of_a_queue(load):
    births, deaths, lengths = np.full(2000, load), np.ones(2000), np.arange(2001.0)
    rates = long_run.build_birth_death_rates(births, deaths)
    result = evaluate_average_reward(sb.RewardProcess.from_rates(rates, costs=lengths))
    shares = long_run.compute_birth_death_distribution(births, deaths)
    assert np.abs(result.values - shares @ lengths).max() <= result.error_bound + 1e-11
    assert abs(shares @ result.bias) <= result.bias_error_bound <= 1e-8 * np.abs(result.bias).max()


def test_a_random_environment_with_barriers_of_many_decades():
    rng = np.random.default_rng(0)
    births, deaths, rewards = np.exp(rng.normal(0, 2, 2000)), np.ones(2000), rng.random(2001)
    rates = long_run.build_birth_death_rates(births, deaths)
    result = evaluate_average_reward(sb.RewardProcess.from_rates(rates, rewards))
    expected = long_run.compute_birth_death_distribution(births, deaths) @ rewards
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-15
    assert result.bias_error_bound <= 1e-4 * np.abs(result.bias).max()


def test_a_gain_that_cancels():
    result = evaluate_average_reward(sb.RewardProcess([[0, 1], [1, 0]], [1, -1], 0.5))
    assert np.abs(result.values).max() <= result.error_bound <= 1e-17
    assert result.bias == pytest.approx([0.5, -0.5])


def test_an_episode_that_ends_has_its_total_reward_as_bias():
    result = evaluate_average_reward(sb.RewardProcess([[0.5, 0.5], [0, 0]], [1, 3], None))
    assert result.values.tolist() == [0, 0]
    assert result.bias == pytest.approx([5, 3])


def test_reward_columns_are_refused():
    with pytest.raises(sb.ModelError, match="columns"):
        evaluate_average_reward(sb.RewardProcess(np.eye(3), np.ones((3, 2)), None))


@pytest.mark.parametrize(
    ("file", "constants", "reward"),
    [
        ("cluster.jani", "N=4,T=2000,t=20", "premium"),
        ("polling.8.jani", "T=16", "s1 = 1 & !(s = 1 & a = 1)"),
        ("fms.jani", "n=2", None),
        ("tandem.jani", "c=31,T=1000,t=0.2", None),
    ],
)
def test_published_long_run_values(reference, file, constants, reward):
    pytest.importorskip("stormpy")
    directory = reference / "qvbs-models"
    (instance,) = [
        instance
        for instance in json.loads((directory / "instances.json").read_text())["instances"]
        if (instance["file"], instance["constants"]) == (file, constants)
        and "LRA" in instance["formula"]
    ]
    structure = None if reward else instance["property"]
    process = sb.load(directory / file, constants=constants, reward_structure=structure)
    if reward:
        process = process.with_rewards(1.0 * process.state_mask(reward))
    result, shares = evaluate_average_reward(process), compute_stationary_distribution(process)
    # The published values are for the decimal rates, of which the model has the nearest floats.
    expected = instance["published"]
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-13 * expected
    allowed_error = (shares.error_bound + 1e-13) * process.rewards.max()
    assert shares.values @ process.rewards == pytest.approx(expected, abs=allowed_error, rel=0)


def assert_gain_optimal(result, generators, rewards, sign):
    states = np.arange(len(rewards))
    optimum = long_run.compute_optimal_gain(generators, sign * rewards)
    long_run.assert_within(sign * result.values, optimum, result.error_bound)
    chain = generators[result.policy, states], rewards[states, result.policy]
    loss = max(optimum - sign * long_run.compute_gain(*chain))
    assert loss - long_run.TRUNCATION_ERROR <= result.error_bound
    long_run.assert_within(result.bias, long_run.compute_bias(*chain), result.bias_error_bound)


def test_random_mdps(both_model_paths):
    rng = np.random.default_rng(3)
    for shape, is_multichain in product([*exact.SHAPES, "decomposable"], [False, True]):
        tables = np.array(
            [
                long_run.generate_stiff_transitions(rng, 4, 1e-6)
                if shape == "decomposable"
                else exact.generate_transitions(rng, shape, 4)
                for _ in range(2)
            ]
        )
        n_states = tables.shape[1]
        if is_multichain:
            tables[:, :2] = np.eye(n_states)[:2]
        rewards, sign = rng.normal(size=(n_states, 2)), rng.choice([-1, 1])
        rows = tables.transpose(1, 0, 2).reshape(-1, n_states)
        mdp = sb.MDP(rows, rewards, None, exit_probability=1.0 * ~tables.any(axis=2).T)
        result = optimize_average_reward(mdp, minimize=sign < 0)
        generators = np.array([long_run.build_generator(table) for table in tables])
        assert_gain_optimal(result, generators, rewards, sign)


def test_random_mdps_in_rates_with_costs(both_model_paths):
    rng = np.random.default_rng(4)
    for _ in range(8):
        tables, costs = [long_run.generate_rates(rng, 4) for _ in range(2)], rng.random((4, 2))
        result = optimize_average_reward(sb.MDP.from_rates(tables, costs=costs))
        generators = np.array([long_run.build_rate_generator(table) for table in tables])
        assert_gain_optimal(result, generators, costs, -1)


def solve_linear_program(transitions, rewards):
    """Minimize sum g subject to g >= P g and g + h >= r + P h. Puterman, section 9.3."""
    n_states, n_actions = rewards.shape
    owners = sp.kron(sp.eye_array(n_states), np.ones((n_actions, 1)))
    constraints = sp.block_array([[transitions - owners, None], [-owners, transitions - owners]])
    limits = np.append(np.zeros(rewards.size), -rewards.ravel())
    objective = np.repeat([1.0, 0.0], n_states)
    return linprog(objective, constraints, limits, bounds=(None, None)).x[:n_states]


@pytest.mark.parametrize(("part_count", "width"), [(1, 1), (1, 3), (10, 1), (10, 2)])
def test_optimal_gain_solves_the_linear_program(part_count, width):
    """Each part leads to itself and rarely to later parts; the last three parts are closed."""
    rng, n_states = np.random.default_rng(5), 150
    size, parts = n_states // part_count, np.arange(3 * n_states)[:, None] * part_count // 450
    leaves = (rng.random((450, width)) < 0.1) & (parts < part_count - 3)
    parts = np.where(leaves, rng.integers(parts, part_count, leaves.shape), parts)
    successors = parts * size + rng.integers(size, size=leaves.shape)
    transitions = families.build_transition_matrix(successors, 1 / width, n_states)
    rewards = rng.normal(size=(n_states, 3))
    result = optimize_average_reward(sb.MDP(transitions, rewards, None))
    assert result.values == pytest.approx(solve_linear_program(transitions, rewards), abs=1e-7)
    assert (np.ptp(result.values) > 1e-3) == (part_count > 1)


def test_the_bias_of_navigation_is_the_least_total_cost():
    transitions, rewards, _ = families.build_workload("control-slippery-0.999", 400)
    mdp = sb.MDP(transitions, rewards, 1.0)
    result = optimize_average_reward(mdp)
    assert not result.values.any()
    assert result.bias == pytest.approx(sb.optimize(mdp).values, rel=1e-7)


def test_optimal_service_has_the_cost_of_the_best_threshold():
    births, lengths = np.full(600, 0.3), np.arange(601.0)
    rates = [long_run.build_birth_death_rates(births, np.full(600, rate)) for rate in (0.2, 0.5)]
    result = optimize_average_reward(sb.MDP.from_rates(rates, costs=lengths[:, None] + [0, 400]))
    threshold_costs = []
    for is_fast in lengths >= lengths[:, None]:
        shares = long_run.compute_birth_death_distribution(births, np.where(is_fast, 0.5, 0.2)[1:])
        threshold_costs.append(shares @ (lengths + 400 * is_fast))
    assert np.abs(result.values - min(threshold_costs)).max() <= result.error_bound + 1e-12


def test_a_reward_that_discounting_would_miss():
    """State 0 earns 1 for ever, or nothing for 1e9 steps and then 1.001."""
    transitions = [[1, 0], [1 - 1e-9, 1e-9], [0, 1], [0, 1]]
    result = optimize_average_reward(sb.MDP(transitions, [[1, 0], [1.001, 0]], 0.9))
    assert result.policy.tolist() == [1, 0]
    assert result.values == pytest.approx([1.001, 1.001])


@pytest.mark.parametrize("max_iter", [0, 10])
@pytest.mark.parametrize(
    ("query", "family"),
    [(evaluate_average_reward, "tandem-0.999"), (optimize_average_reward, "control-garnet-0.99")],
)
def test_a_limit_leaves_a_true_bound(query, family, max_iter, force_large_model_paths):
    workload = families.build_workload(family, 1000)
    model = (sb.MDP if workload.rewards.ndim == 2 else sb.RewardProcess)(*workload)
    with pytest.raises(sb.NotConverged, match="max_iter") as caught:
        query(model, max_iter=max_iter)
    partial, expected = caught.value.result, query(model)
    assert np.abs(partial.values - expected.values).max() <= partial.error_bound + 1e-7
    assert np.abs(partial.bias - expected.bias).max() <= partial.bias_error_bound + 1e-5
