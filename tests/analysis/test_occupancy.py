"""Occupancy against rational arithmetic and its duality with values."""

from fractions import Fraction
from itertools import chain, product

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.bench import families
from sparse_bellman.evaluation.methods import METHODS
from tests import exact
from tests.analysis import long_run
from tests.analysis.chains import generate_chains, generate_stiff_chains
from tests.control.oracles import clear_rows


@pytest.mark.parametrize("method", METHODS)
def test_random_chains(method, both_model_paths):
    chains = chain(generate_chains(1), generate_stiff_chains(1) if method == "auto" else [])
    for (rng, transitions), gamma in product(chains, [0.0, 0.9, 1.0]):
        start = np.eye(len(transitions))[rng.integers(len(transitions))]
        is_recurrent = exact.find_recurrent_states(transitions) & (gamma == 1)
        rows = clear_rows(exact.to_rational_rows(transitions), is_recurrent)
        visits = exact.solve_rational(list(zip(*rows, strict=True)), start, gamma)
        is_infinite = is_recurrent & exact.compute_reachability(transitions)[start.argmax()]
        expected = [np.inf if is_infinite[state] else value for state, value in enumerate(visits)]
        result = sb.occupancy(sb.RewardProcess(transitions, None, gamma), start, method=method)
        total_error = sum(exact.compute_errors(result.values, expected))
        assert total_error <= result.error_bound <= 1e-8 * result.scale
        assert result.history[-1].error_bound == result.error_bound


@pytest.mark.parametrize("discount_rate", [0.0, 1e-3, 1e4])
def test_times_in_random_rates(discount_rate, both_model_paths):
    rng = np.random.default_rng(2)
    for unit in 1e-8, 1.0, 1e8:
        rates = unit * long_run.generate_rates(rng, 5)
        rates[-1], rates[0, -1] = 0, 1e-3 * unit
        generator = long_run.build_rate_generator(rates)
        resolvent = generator.T - Fraction(discount_rate) * np.eye(5, dtype=int)
        times = long_run.apply_resolvent(resolvent, np.eye(5)[0])
        expected = [np.inf if time > 1e100 else time for time in times]
        result = sb.occupancy(sb.RewardProcess.from_rates(rates, None, discount_rate), 0)
        long_run.assert_within(result.values, expected, result.error_bound, sum)
        assert result.error_bound <= 2e-8 * result.values[np.isfinite(result.values)].sum()


@pytest.mark.parametrize("gamma", [0.5, 1.0])
def test_a_terminating_entry_counts_as_an_entry_to_a_terminal_state(gamma):
    continuing, ending = np.array([[0.5, 0.25], [0.5, 0]]), np.array([[0, 0.25], [0.125, 0.375]])
    process = sb.RewardProcess(
        continuing, None, gamma, exit_probability=ending.sum(axis=1), terminating_transitions=ending
    )
    with_terminal_copies = np.block([[continuing, ending], [np.zeros((2, 4))]])
    rows = exact.to_rational_rows(with_terminal_copies)
    visits = np.array(exact.solve_rational(list(zip(*rows, strict=True)), np.eye(4)[0], gamma))
    result = sb.occupancy(process, 0)
    assert sum(exact.compute_errors(result.values, visits[:2] + visits[2:])) <= result.error_bound


@pytest.mark.parametrize("name", families.EVALUATION)
def test_visits_times_rewards_is_the_mean_value(name):
    process = sb.RewardProcess(*families.build_workload(name, 60_000))
    visits, values = sb.occupancy(process), sb.evaluate(process)
    allowed_error = values.error_bound + visits.error_bound * np.abs(process.rewards).max()
    assert visits.values @ process.rewards == pytest.approx(values.values.mean(), abs=allowed_error)


@pytest.mark.parametrize("start", [[0.5, 0.6, 0], [-1.0, 1, 1], 3, "unknown", [0.5, 0.5]])
def test_invalid_start_is_refused(start):
    with pytest.raises(sb.ModelError, match="start"):
        sb.occupancy(sb.RewardProcess(np.eye(3), 0, 0.5), start)
