"""Seeded random chains for the exact oracles."""

import numpy as np

from tests import exact


def generate_chains(seed, repeats=2):
    rng = np.random.default_rng(seed)
    for shape in exact.SHAPES * repeats:
        yield rng, exact.generate_transitions(rng, shape)


def generate_stiff_chains(seed, count=6):
    """Yield nearly decomposable chains, and chains whose probabilities span 30 decades."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((8, 8))
    for index in range(count):
        weights = rng.random((8, 8))
        if index % 2:
            weights *= np.where(rows // 3 == columns // 3, 1, 10.0 ** -rng.integers(6, 20))
        else:
            weights *= 10 ** (-30 * rng.random((8, 8)))
        weights[-2:] = np.eye(8)[-2:]
        yield rng, weights / weights.sum(axis=1, keepdims=True)
