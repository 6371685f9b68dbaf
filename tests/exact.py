"""Independent truth: seeded random models, and their values in rational arithmetic."""

from fractions import Fraction

import numpy as np

SHAPES = ["dense", "sparse", "periodic", "reducible", "absorbing", "terminal", "one state", "stiff"]
REWARDS = ["zero", "constant", "mixed", "positive", "lone", "wide"]
GAMMAS = [0.0, 0.3, 0.9, 0.999, 1.0]


def generate_transitions(rng, shape, n_states=None):
    n = 1 if shape == "one state" else n_states or int(rng.integers(2, 10))
    weights = rng.random((n, n))
    rows, columns = np.indices((n, n))
    if shape == "periodic":
        weights *= (columns - rows) % min(n, 3) == 1
    elif shape == "reducible":
        weights *= columns // 2 >= rows // 2
    elif shape != "dense":
        weights *= rng.random((n, n)) < 2.5 / n
    if shape == "stiff":
        weights *= 10.0 ** rng.integers(-2, 1, (n, n))
    if shape == "absorbing":
        weights[-1] = np.eye(n)[-1]
    elif shape == "terminal":
        weights[-1] = 0
    sums = weights.sum(axis=1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def generate_rewards(rng, kind, n):
    return {
        "zero": np.zeros(n),
        "constant": np.full(n, -0.7),
        "mixed": rng.normal(size=n),
        "positive": rng.random(n),
        "lone": np.eye(n)[rng.integers(n)],
        "wide": rng.normal(size=n) * 10.0 ** rng.integers(-8, 8, n),
    }[kind]


def to_rational_rows(transitions):
    """Each row that is not empty, scaled to sum to exactly 1."""
    rows = [[Fraction(p) for p in row] for row in np.asarray(transitions, float).tolist()]
    return [[p / sum(row) for p in row] if any(row) else row for row in rows]


def solve_rational(rows, rewards, gamma):
    """The solution of v = r + gamma P v by Gauss-Jordan elimination."""
    n, gamma = len(rows), Fraction(gamma)
    table = [
        [(i == j) - gamma * rows[i][j] for j in range(n)] + [Fraction(rewards[i])] for i in range(n)
    ]
    for k in range(n):
        table[k] = [x / table[k][k] for x in table[k]]
        for i in range(n):
            if i != k and (factor := table[i][k]):
                table[i] = [x - factor * y for x, y in zip(table[i], table[k], strict=True)]
    return [row[n] for row in table]


def compute_reachability(transitions):
    """reachable[i, j] says whether i can get to j in any number of steps, none included."""
    closure = (np.asarray(transitions, float) > 0) | np.eye(len(transitions), dtype=bool)
    for k in range(len(closure)):
        closure |= np.outer(closure[:, k], closure[k])
    return closure


def find_recurrent_states(transitions):
    reach = compute_reachability(transitions)
    return (reach <= reach.T).all(axis=1) & np.asarray(transitions, float).any(axis=1)


def compute_exact_values(transitions, rewards, gamma):
    """Fractions and infinities; None if some value is undefined."""
    rows = to_rational_rows(transitions)
    if gamma < 1:
        return solve_rational(rows, rewards, gamma)
    reach, is_closed = compute_reachability(transitions), find_recurrent_states(transitions)
    gains, losses = (reach[:, is_closed & (sign * rewards > 0)].any(axis=1) for sign in (1, -1))
    if (gains & losses).any():
        return None
    is_precomputed = is_closed | gains | losses
    rows = [
        [0 * p for p in row] if is_removed else row
        for row, is_removed in zip(rows, is_precomputed, strict=True)
    ]
    finite = solve_rational(rows, np.where(is_precomputed, 0.0, rewards), 1)
    return [np.inf if gains[i] else -np.inf if losses[i] else v for i, v in enumerate(finite)]


def compute_errors(values, expected):
    """The exact error of each value; infinite values must match."""
    return [
        abs(Fraction(v) - t) if np.isfinite(v) and abs(t) < np.inf else 0 if v == t else np.inf
        for v, t in zip(np.ravel(values).tolist(), expected, strict=True)
    ]


def assert_error_bound(result, expected, rtol=1e-8, atol=0.0):
    assert max(compute_errors(result.values, expected)) <= result.error_bound
    size = np.abs(result.values[np.isfinite(result.values)]).max(initial=0.0)
    assert result.error_bound <= max(atol, rtol * size)
