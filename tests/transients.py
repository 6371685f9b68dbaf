"""Independent truth for finite horizons and rates: decimal and rational arithmetic."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from tests import exact


def generate_rates(rng, shape, decades=0):
    """Rates without a diagonal, whose magnitudes span `decades`."""
    rates = exact.generate_transitions(rng, shape, n_states=int(rng.integers(2, 7)))
    np.fill_diagonal(rates, 0)
    return rates * 10 ** (decades * (rng.random(rates.shape) - 0.5))


def convert_to_fractions(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array, object))


def convert_to_rational_chain(rates, rewards, discount_rate=0):
    """The rows and rewards, at gamma 1, of a chain with the same values."""
    rates, discount_rate = convert_to_fractions(rates), Fraction(discount_rate)
    step_rate = rates.sum() + discount_rate + 1
    generator = rates - np.diag(rates.sum(axis=1) + discount_rate)
    rows = np.eye(len(rates), dtype=object) + generator / step_rate
    return rows, convert_to_fractions(rewards) / step_rate


def compute_exponential(rates, time, rewards=0.0, discount_rate=0.0):
    """exp(time (Q - discount_rate I)) and its integral times `rewards`, to 60 digits or more."""
    size = len(rates)
    with localcontext(prec=120):
        matrix = np.zeros((size + 1, size + 1))
        matrix[:size, :size], matrix[:size, size] = rates, rewards
        squaring_count = 30 + math.ceil(math.log2(2 + time * (abs(matrix).sum() + discount_rate)))
        matrix = np.frompyfunc(Decimal, 1, 1)(matrix.astype(object))
        matrix[range(size), range(size)] -= matrix[:size, :size].sum(axis=1) + Decimal(
            discount_rate
        )
        matrix *= Decimal(time) / 2**squaring_count
        power = identity = np.eye(size + 1, dtype=object)
        for degree in range(10, 0, -1):
            power = identity + matrix @ power / degree
        for _ in range(squaring_count):
            power = power @ power
        power = np.frompyfunc(lambda x: Fraction(x) if abs(x) > 1e-300 else Fraction(0), 1, 1)(
            power
        )
    return power[:size, :size], power[:size, size]


def compute_reach_within_steps(table, targets, avoid, steps, select=max):
    """For a table (S, A, S), in which a row of NaN is an unavailable action."""
    choices = [exact.to_rational_rows(rows[~np.isnan(rows[:, 0])]) for rows in table]
    values = targets.astype(int).astype(object)
    for _ in range(steps):
        backups = [select(np.dot(row, values) for row in rows) for rows in choices]
        values = np.where(targets | avoid, values, np.array(backups, object))
    return values


def normalize_rows(matrix):
    rows = convert_to_fractions(matrix)
    return rows / np.array([total or 1 for total in rows.sum(axis=1)], object)[:, None]


def compute_reach_probabilities(matrix, targets):
    """For a matrix of floats or fractions, in which an empty row is terminal."""
    is_zero = ~exact.compute_reachability(matrix)[:, targets].any(axis=1)
    rows = np.where((is_zero | targets)[:, None], 0, normalize_rows(matrix))
    return exact.solve_rational(rows, targets.astype(int).tolist(), 1)


def compute_rewards_until(matrix, rewards, targets):
    """For positive rewards, at gamma 1."""
    may_miss = np.less(compute_reach_probabilities(matrix, targets), 1).astype(bool)
    rows = np.where((may_miss | targets)[:, None], 0, normalize_rows(matrix))
    values = exact.solve_rational(rows, np.where(targets, 0, np.asarray(rewards, object)), 1)
    return np.where(may_miss, np.inf, np.array(values, object))


def assert_within_bound(result, expected, rtol=1e-8):
    errors = exact.compute_errors(result.values, expected)
    assert (sum(errors) if result.norm == "sum" else max(errors)) <= result.error_bound
    assert result.error_bound <= rtol * result.scale
