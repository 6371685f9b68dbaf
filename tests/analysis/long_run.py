"""The long run in rational arithmetic, as the limit of a vanishing discount rate."""

from fractions import Fraction
from itertools import cycle, product

import numpy as np
import scipy.sparse as sp

import sparse_bellman as sb
from tests import exact

# The tests' chains mix within 1e50 steps, so the limit is exact to more than 60 digits.
DISCOUNT_RATE = Fraction(1, 2**700)
TRUNCATION_ERROR = Fraction(1, 10**60)


def build_generator(transitions):
    """Q = P - I. An empty row ends the episode."""
    return np.array(exact.to_rational_rows(transitions), object) - np.eye(
        len(transitions), dtype=int
    )


def build_rate_generator(rates):
    generator = np.array([[Fraction(rate) for rate in row] for row in rates.tolist()], object)
    return generator - np.diag(generator.sum(axis=1))


def apply_resolvent(generator, rhs):
    """(beta I - Q)^-1 rhs."""
    rows = generator + (1 - DISCOUNT_RATE) * np.eye(len(rhs), dtype=int)
    return np.array(exact.solve_rational(rows.tolist(), list(rhs), 1), object)


def compute_gain(generator, rewards):
    return DISCOUNT_RATE * apply_resolvent(generator, rewards)


def compute_bias(generator, rewards):
    """The resolvent is g / beta + h + O(beta), and beta times its square is g / beta + O(beta)."""
    values = apply_resolvent(generator, rewards)
    return values - DISCOUNT_RATE * apply_resolvent(generator, values)


def compute_distribution(generator, start):
    return compute_gain(generator.T, start)


def compute_optimal_gain(generators, rewards):
    """The best gain of each state over all policies, for one generator for each action."""
    states = np.arange(len(rewards))
    policies = product(range(len(generators)), repeat=len(rewards))
    gains = [
        compute_gain(generators[policy, states], rewards[states, policy]) for policy in policies
    ]
    return np.max(gains, axis=0)


def assert_within(values, expected, bound, norm=max):
    assert norm(exact.compute_errors(values, expected)) - TRUNCATION_ERROR <= bound


def generate_stiff_transitions(rng, n_states, coupling):
    """Pairs of states, which a step leaves with a probability of about `coupling`."""
    rows, columns = np.indices((n_states, n_states))
    weights = rng.random((n_states, n_states)) * np.where(rows // 2 == columns // 2, 1, coupling)
    return weights / weights.sum(axis=1, keepdims=True)


def generate_rates(rng, n_states):
    """A sparse matrix of rates that span ten decades."""
    has_rate = (rng.random((n_states, n_states)) < 0.5) & ~np.eye(n_states, dtype=bool)
    return has_rate * 10.0 ** rng.uniform(-5, 5, has_rate.shape)


def generate_processes(seed):
    """Yield a process with its exact generator: all shapes, nearly decomposable, and in rates."""
    rng = np.random.default_rng(seed)
    chains = [exact.generate_transitions(rng, shape, 6) for shape in exact.SHAPES * 2]
    chains += [generate_stiff_transitions(rng, 6, 10.0**-digits) for digits in (6, 12, 20, 40)]
    for transitions, kind in zip(chains, cycle(exact.REWARDS)):
        rewards = exact.generate_rewards(rng, kind, len(transitions))
        yield sb.RewardProcess(transitions, rewards, None), build_generator(transitions)
    for _ in range(6):
        rates = generate_rates(rng, 5)
        yield sb.RewardProcess.from_rates(rates, rng.normal(size=5)), build_rate_generator(rates)


def build_birth_death_rates(births, deaths):
    return sp.diags_array([births, deaths], offsets=[1, -1], format="csr", dtype=float)


def compute_birth_death_distribution(births, deaths):
    """The product form, summed outward from the mode so that rounding stays negligible."""
    steps = np.log(np.asarray(births, np.longdouble) / deaths)
    mode = np.append(0, steps.cumsum()).argmax()
    weights = np.exp(np.r_[-steps[:mode][::-1].cumsum()[::-1], 0, steps[mode:].cumsum()])
    return (weights / weights.sum()).astype(float)
