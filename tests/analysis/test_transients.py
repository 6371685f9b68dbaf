"""Distributions, bounded reachability and first passage against exact and closed-form values."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

import sparse_bellman as sb
from tests import exact, transients
from tests.analysis.chains import generate_chains, generate_stiff_chains
from tests.control import oracles
from tests.transients import assert_within_bound


def generate_rate_matrices(seed, decades):
    rng = np.random.default_rng(seed)
    for shape in exact.SHAPES:
        yield rng, transients.generate_rates(rng, shape, decades)


def draw_masks(rng, n_states):
    return rng.random(n_states) < 0.3, rng.random(n_states) < 0.2


def test_distributions_after_steps(both_model_paths):
    for rng, matrix in generate_chains(0, repeats=1):
        process, steps = sb.RewardProcess(matrix), int(rng.integers(0, 9))
        rows = np.array(exact.to_rational_rows(matrix), object)
        stages = [np.eye(len(matrix), dtype=object)[0]]
        for _ in range(steps):
            stages.append(stages[-1] @ rows)
        assert_within_bound(sb.compute_state_distribution(process, [0], steps), stages[-1], 1e-12)
        result = sb.compute_state_distribution(process, [0], steps, keep_stages=True)
        assert_within_bound(result, stages[-1], 1e-12)
        for values, expected in zip(result.stage_values, stages, strict=True):
            assert sum(exact.compute_errors(values, expected)) <= result.error_bound


def test_a_sequence_applies_its_matrices_in_order():
    rng = np.random.default_rng(1)
    matrices = [exact.generate_transitions(rng, "dense", 3) for _ in range(4)]
    expected = np.linalg.multi_dot([np.eye(3)[1], *matrices])
    result = sb.compute_state_distribution(list(map(sb.RewardProcess, matrices)), 1)
    assert result.values == pytest.approx(expected, abs=1e-14)


def test_a_trillion_steps_of_a_periodic_chain():
    process = sb.RewardProcess([[0, 0.3, 0.7], [1, 0, 0], [1, 0, 0]])
    result = sb.compute_state_distribution(process, 0, 10**12 + 1)
    assert_within_bound(result, exact.to_rational_rows([[0, 0.3, 0.7]])[0])


@pytest.mark.parametrize("failure, repair, time", [(0.3, 2, 1.5), (1e-5, 1e5, 1e5), (2, 0, 0.0)])
def test_two_state_closed_forms(failure, repair, time):
    process = sb.RewardProcess.from_rates([[0, failure], [repair, 0]], [0, 1])
    total = failure + repair
    down = -failure / total * math.expm1(-total * time)
    result = sb.compute_state_distribution(process, 0, time=time)
    assert abs(result.values - [1 - down, down]).sum() <= result.error_bound <= 1e-8
    result = sb.reach_probability(process, 1, time=time)
    assert abs(result.values[0] + math.expm1(-failure * time)) <= result.error_bound
    result = sb.finite_horizon(process, time=time)
    assert abs(result.values[0] - (failure * time - down) / total) <= result.error_bound


def test_an_infinite_server_queue_has_a_poisson_distribution(both_model_paths):
    size, arrival_rate, time = 1200, 300.0, 0.7
    bands = [np.arange(1.0, size), np.full(size - 1, arrival_rate)]
    process = sb.RewardProcess.from_rates(sp.diags_array(bands, offsets=[-1, 1]))
    expected = stats.poisson.pmf(np.arange(size), -arrival_rate * math.expm1(-time))
    result = sb.compute_state_distribution(process, 0, time=time)
    assert abs(result.values - expected).sum() <= result.error_bound <= 1e-8


@pytest.mark.parametrize("decades", [1, 10])
def test_reach_within_a_time(decades):
    for rng, rates in generate_rate_matrices(2, decades):
        (targets, avoid), time = draw_masks(rng, len(rates)), 10 ** rng.uniform(-1, decades / 2)
        power, _ = transients.compute_exponential(rates * ~(targets | avoid)[:, None], time)
        process = sb.RewardProcess.from_rates(rates, discount_rate=1)
        result = sb.reach_probability(process, targets, avoid=avoid, time=time)
        assert_within_bound(result, power @ targets.astype(int))


def test_reach_within_steps(both_model_paths):
    for rng, matrix in generate_chains(3, repeats=1):
        (targets, avoid), steps = draw_masks(rng, len(matrix)), int(rng.integers(0, 9))
        result = sb.reach_probability(sb.RewardProcess(matrix), targets, avoid=avoid, steps=steps)
        expected = transients.compute_reach_within_steps(matrix[:, None], targets, avoid, steps)
        assert_within_bound(result, expected, 1e-12)


@pytest.mark.parametrize("select", [max, min])
def test_optimal_reach_within_steps(select):
    rng = np.random.default_rng(4)
    for steps in range(12):
        table, mdp = oracles.create_random_mdp(rng, [0, 1], gamma=0.5, decades=4)
        table[~mdp.available], (targets, avoid) = np.nan, draw_masks(rng, len(table))
        options = {"avoid": avoid, "steps": steps, "minimize": select is min}
        expected = transients.compute_reach_within_steps(table, targets, avoid, steps, select)
        assert_within_bound(sb.reach_probability(mdp, targets, **options), expected)


def test_a_terminating_transition_enters_its_state():
    process = sb.RewardProcess.from_outcomes(
        [0, 0, 1], [0, 1, 0], [0.75, 0.25, 1], ends=[False, True, False]
    )
    assert sb.compute_state_distribution(process, 0, 2).values.tolist() == [9 / 16, 3 / 16]
    assert sb.reach_probability(process, 1, steps=2).values[0] == 7 / 16
    assert sb.compute_absorption_probabilities(process, [1]).values[0] == pytest.approx(1)
    assert sb.compute_hitting_times(process, 1).values[0] == pytest.approx(4)


def test_absorption_and_hitting_times(both_model_paths):
    cases = [(rng, sb.RewardProcess(matrix), matrix, 1) for rng, matrix in generate_chains(5, 1)]
    for rng, matrix in generate_stiff_chains(5, 2):
        cases.append((rng, sb.RewardProcess(matrix), matrix, 1))
    for rng, rates in generate_rate_matrices(5, 10):
        chain = transients.convert_to_rational_chain(rates, 1)
        cases.append((rng, sb.RewardProcess.from_rates(rates, 7, discount_rate=2), *chain))
    for rng, process, matrix, step_time in cases:
        groups = rng.integers(0, 5, len(matrix))
        result = sb.compute_absorption_probabilities(process, [groups == 0, groups == 1])
        stopped = np.where((groups < 2)[:, None], 0, matrix)
        for column, bound in enumerate(result.error_bound):
            expected = transients.compute_reach_probabilities(stopped, groups == column)
            assert max(exact.compute_errors(result.values[:, column], expected)) <= bound <= 1e-8
            assert (result.values[np.equal(expected, 0), column] == 0).all()
        expected = transients.compute_rewards_until(matrix, Fraction(step_time), groups < 2)
        exact.assert_error_bound(sb.compute_hitting_times(process, groups < 2), expected)


def test_a_time_limit_ends_the_sweeps():
    process = sb.RewardProcess.from_rates(sp.eye_array(5000, k=1))
    with pytest.raises(sb.NotConverged, match="time_limit=0 "):
        sb.compute_state_distribution(process, 0, time=1e6, time_limit=0)


CHAIN = sb.RewardProcess(np.eye(2), 1, 1, state_names="ab")
RATES = sb.RewardProcess.from_rates(np.ones((2, 2)), 1)


@pytest.mark.parametrize(
    "model, options, message",
    [
        (CHAIN, {}, "steps=None is invalid"),
        (CHAIN, {"steps": 1.5}, "steps=1.5 is invalid"),
        (CHAIN, {"time": 1}, "time= needs one continuous-time model"),
        (RATES, {"steps": 1}, "give time= in place of steps="),
        (RATES, {"time": math.inf}, "time=inf is invalid"),
        (RATES, {"time": 1, "keep_stages": True}, "keep_stages=True needs steps="),
        ([], {}, "sequence of models is empty"),
        ([CHAIN, None], {}, "not NoneType"),
        ([CHAIN, CHAIN], {"steps": 3}, "there are 2 models"),
        ([CHAIN, RATES], {}, "model 1 of the sequence is in continuous time"),
        ([CHAIN, sb.RewardProcess(np.eye(2), state_names="ba")], {}, "differ in their state_names"),
    ],
)
def test_an_invalid_horizon_is_refused(model, options, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.compute_state_distribution(model, "uniform", **options)
    with pytest.raises(sb.ModelError, match=message):
        sb.finite_horizon(model, **options)


@pytest.mark.parametrize("sets, message", [("a", "a list of sets"), (["a", {0, 1}], "state 'a'")])
def test_invalid_target_sets_are_refused(sets, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.compute_absorption_probabilities(CHAIN, sets)


@pytest.mark.parametrize(
    "name, options, query",
    [
        ("s1_before_s2", {}, lambda m: sb.reach_probability(m, "s=1 & a=1", avoid="s=2 & a=1")),
        (
            "up_time",
            {"reward_structure": "rewardmodel_up"},
            lambda m: sb.reward_until(m, "label_down"),
        ),
    ],
)
def test_published_values_of_continuous_time_chains(reference, name, options, query):
    pytest.importorskip("stormpy")
    directory = reference / "qvbs-models"
    instances = json.loads((directory / "instances.json").read_text())["instances"]
    (instance,) = (instance for instance in instances if instance["property"] == name)
    model = sb.load(directory / instance["file"], constants=instance["constants"], **options)
    value = query(model).values[model.labels["init"]]
    assert value == pytest.approx(instance["published"], rel=1e-8)
