"""Chains of many structures through the solvers of large models, against sparse LU."""

from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import sparse_bellman as sb
from sparse_bellman.bench.families import (
    build_random_walk,
    build_shortest_path_chain,
    build_transition_matrix,
    find_neighbors,
    generate_terrain,
)

N = 2_500


def add_terminal_states(matrix, rng, count=2):
    is_nonterminal = ~np.isin(np.arange(matrix.shape[0]), rng.choice(matrix.shape[0], count))
    return sp.diags_array(1.0 * is_nonterminal) @ matrix


def build_uneven_policy_chain(rng):
    moves = find_neighbors(generate_terrain(N, rng))
    return build_transition_matrix(moves, rng.dirichlet([3] * 4, len(moves)))


def build_nearly_symmetric_chain(rng):
    """A few rows are asymmetric, which a sample can miss."""
    moves = find_neighbors(generate_terrain(N, rng))
    probabilities = np.full(moves.shape, 0.25)
    probabilities[::400] = 0.97, 0.01, 0.01, 0.01
    return build_transition_matrix(moves, probabilities)


def build_chain_with_resets(rng):
    moves = find_neighbors(generate_terrain(N, rng))
    return build_transition_matrix(
        np.column_stack([moves, 0 * moves[:, 0]]), [0.999 / 4] * 4 + [0.001]
    )


def build_chain_with_shortcuts(rng):
    moves = find_neighbors(generate_terrain(N, rng))
    is_rewired = rng.random(moves.shape) < 0.03
    moves[is_rewired] = rng.integers(len(moves), size=is_rewired.sum())
    return build_transition_matrix(moves, 0.25)


def build_ring_chain(rng, reach=2):
    moves = (np.arange(N)[:, None] + np.delete(np.arange(-reach, reach + 1), reach)) % N
    is_rewired = rng.random(moves.shape) < 0.02
    moves[is_rewired] = rng.integers(N, size=is_rewired.sum())
    return build_transition_matrix(moves, 0.5 / reach)


def build_hypercube_chain(rng):
    return build_transition_matrix(np.arange(2**11)[:, None] ^ (1 << np.arange(11)), 1 / 11)


def build_mostly_terminal_chain(rng):
    is_nonterminal = np.bitwise_count(np.arange(2**11)) < 5
    return sp.diags_array(1.0 * is_nonterminal) @ build_hypercube_chain(rng)


def build_savings_chain(rng):
    """Wealth falls toward a level that income sets, and lands between two points of its grid."""
    wealth, income = np.divmod(np.arange(N), 5)
    share, point = np.modf(0.9 * wealth + 9.7 * income + 0.3)
    incomes = rng.dirichlet([1] * 5, 5)[income]
    probabilities = np.hstack([incomes * (1 - share[:, None]), incomes * share[:, None]])
    return build_transition_matrix(5 * point.astype(int)[:, None] + np.arange(10), probabilities)


def build_slippery_chain(rng):
    return build_shortest_path_chain(
        find_neighbors(generate_terrain(N, rng)), rng, 1, 0.2
    ).transitions


def build_chain_with_falls(rng):
    """Some moves lead far back from the goal."""
    falls = build_transition_matrix(
        rng.integers((matrix := build_slippery_chain(rng)).shape[0], size=(matrix.shape[0], 1)), 1
    )
    probabilities = 0.05 * (rng.random(matrix.shape[0]) < 0.02) * matrix.sum(axis=1)
    return sp.diags_array(1 - probabilities) @ matrix + sp.diags_array(probabilities) @ falls


def build_vortex_chain(rng, side=50):
    """No move can be undone in one step, and three of them lead back."""
    moves = find_neighbors(np.ones((side, side), bool), [(1, 0), (-1, 1), (0, -1)])
    return build_transition_matrix(moves, rng.dirichlet([20] * 3, len(moves)))


def build_roads_chain(rng, side=30):
    """The junctions of a triangular grid have two dead ends each."""
    moves = find_neighbors(np.ones((side, side), bool), [(0, 1), (1, 0), (1, 1)])
    ends = np.hstack([3 * moves, 3 * np.arange(side**2)[:, None] + [1, 2]])
    links = build_transition_matrix(
        ends.repeat(3, axis=0), np.kron(rng.uniform(1, 2, ends.shape), [[1], [0], [0]])
    )
    links = links + links.T
    return sp.csr_array(sp.diags_array(1 / links.sum(axis=1)) @ links)


def permute_states(matrix, rng):
    order = rng.permutation(matrix.shape[0])
    return matrix[order][:, order]


def build_seasons_chain(rng, count=20):
    """A stock rises in the first half of the year, and falls in the second."""
    season, stock = np.indices((count, N // count)).reshape(2, -1, 1)
    later = (season + 1) % count, stock + np.where(season < count / 2, 1, -1) * np.arange(3)
    return build_transition_matrix(
        np.ravel_multi_index(later, (count, N // count), mode="clip"), 1 / 3
    )


def build_acyclic_chain(rng):
    return build_transition_matrix(rng.integers(np.arange(N)[:, None] + [1, 1, 1]), 1 / 3)


def build_card_swap_chain(rng, card_count=6):
    decks = np.array(list(permutations(range(card_count))))
    digits = 10 ** np.arange(card_count)[::-1]
    pairs = [(a, b) for a in range(card_count) for b in range(a) if a - b < 3]
    changes = [(decks[:, a] - decks[:, b]) * (digits[b] - digits[a]) for a, b in pairs]
    successors = np.searchsorted(decks @ digits, decks @ digits + np.array(changes)).T
    return build_transition_matrix(successors, 1 / len(pairs))


def build_weakly_coupled_chain(rng):
    """Two expanders with one link each way, which a sample takes for one."""
    successors = rng.integers(N // 2, size=(N, 5)) * 2 + np.arange(N)[:, None] % 2
    successors[:2, 0] = 1, 0
    return build_transition_matrix(successors, 0.2)


CHAINS = {
    "walk": lambda rng: (
        build_random_walk(find_neighbors(generate_terrain(N, rng)), rng, 1.0).transitions
    ),
    "cube": lambda rng: (
        build_random_walk(
            find_neighbors(generate_terrain(N, rng, dimensions=3)), rng, 1
        ).transitions
    ),
    "corridor": lambda rng: build_shortest_path_chain(
        find_neighbors(np.ones((40, 60), bool)), rng, 1, 0.8
    )[0],
    "garnet": lambda rng: build_transition_matrix(rng.integers(N, size=(N, 4)), 0.25),
    "uneven policy": build_uneven_policy_chain,
    "nearly symmetric": build_nearly_symmetric_chain,
    "resets": build_chain_with_resets,
    "shortcuts": build_chain_with_shortcuts,
    "slippery": build_slippery_chain,
    "permuted slippery": lambda rng: permute_states(build_slippery_chain(rng), rng),
    "falls": build_chain_with_falls,
    "ring": build_ring_chain,
    "wide ring": lambda rng: build_ring_chain(rng, reach=5),
    "hypercube": build_hypercube_chain,
    "mostly terminal": build_mostly_terminal_chain,
    "savings": build_savings_chain,
    "vortex": build_vortex_chain,
    "seasons": build_seasons_chain,
    "roads": build_roads_chain,
    "permuted roads": lambda rng: permute_states(build_roads_chain(rng), rng),
    "acyclic": build_acyclic_chain,
    "card swaps": build_card_swap_chain,
    "weakly coupled": build_weakly_coupled_chain,
}


@pytest.mark.parametrize("method", ["auto", "ilu", "multilevel"])
@pytest.mark.parametrize(("gamma", "n_exits"), [(0.99, 2), (0.9999, 0), (0.99999, 2)])
@pytest.mark.parametrize("kind", CHAINS)
def test_values_and_occupancies_match_lu(kind, gamma, n_exits, method, force_large_model_paths):
    rng = np.random.default_rng(0)
    matrix = add_terminal_states(CHAINS[kind](rng), rng, n_exits)
    rewards, start = rng.normal(size=matrix.shape[0]), np.eye(1, matrix.shape[0], 7)[0]
    process = sb.RewardProcess(matrix, rewards, gamma)
    factors = splu((sp.eye_array(len(rewards)) - gamma * matrix).tocsc())
    values, occupancies = sb.evaluate(process, method), sb.occupancy(process, start, method=method)
    error = np.abs(values.values - factors.solve(rewards)).max()
    assert error <= values.error_bound + 1e-10 * values.scale
    error = np.abs(occupancies.values - factors.solve(start, "T")).sum()
    assert error <= occupancies.error_bound + 1e-10 * occupancies.scale


@pytest.mark.parametrize("method", ["ilu", "gauss-seidel", "jacobi", "multilevel", "gmres"])
@pytest.mark.parametrize("max_iter", [1, 6])
def test_max_iter_is_kept_with_a_true_bound(method, max_iter, force_large_model_paths):
    process = sb.RewardProcess(build_slippery_chain(np.random.default_rng(0)), 1.0, 0.999)
    with pytest.raises(sb.NotConverged, match=f"max_iter={max_iter}") as raised:
        sb.evaluate(process, method, max_iter=max_iter, rtol=1e-13)
    result, expected = raised.value.result, sb.evaluate(process, "direct").values
    assert result.iterations == max_iter
    assert np.abs(result.values - expected).max() <= result.error_bound


def test_exits_along_the_boundary(force_large_model_paths):
    """A gambler's ruin in two dimensions. By symmetry, each side gets 1/4 from the center."""
    row, column = np.divmod(np.arange(301**2), 301)
    is_inside = (row % 300 > 0) & (column % 300 > 0)
    matrix = build_transition_matrix(
        find_neighbors(np.ones((301, 301), bool)), 0.25 * is_inside[:, None]
    )
    result = sb.evaluate(sb.RewardProcess(matrix, 1.0 * (row == 0), 1.0))
    assert abs(result.values[301**2 // 2] - 0.25) <= result.error_bound


@pytest.mark.parametrize("size", [N, 20_000])
def test_expander_with_a_single_exit(size, force_large_model_paths):
    rng = np.random.default_rng(0)
    matrix = add_terminal_states(
        build_transition_matrix(rng.integers(size, size=(size, 6)), 1 / 6), rng, 1
    )
    expected = 1e4 + rng.normal(size=size)
    result = sb.evaluate(sb.RewardProcess(matrix, expected - matrix @ expected, 1.0), rtol=1e-6)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-6


@pytest.mark.parametrize("gamma", [0.99, 1 - 1e-6])
def test_expander_with_a_second_slow_mode(gamma, force_large_model_paths):
    """The parity changes with probability 0.05, so its mode has the eigenvalue 0.9."""
    rng, parity = np.random.default_rng(0), np.arange(N)[:, None] % 2
    successors = 2 * rng.integers(N // 2, size=(N, 6)) + (parity ^ [0, 0, 0, 0, 0, 1])
    matrix, sign = (
        build_transition_matrix(successors, np.tile([0.19] * 5 + [0.05], (N, 1))),
        1 - 2 * parity[:, 0],
    )
    result = sb.evaluate(sb.RewardProcess(matrix, 1 + sign, gamma), rtol=1e-6)
    expected = 1 / (1 - gamma) + sign / (1 - 0.9 * gamma)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-9 * expected.max()


def test_hypercube_walk_matches_its_closed_form(force_large_model_paths):
    """Each flip shrinks the distance of the number of ones from 5.5 by 9 / 11."""
    ones = np.bitwise_count(np.arange(2**11))
    result = sb.evaluate(sb.RewardProcess(build_hypercube_chain(None), ones, 0.99))
    expected = 5.5 / 0.01 + (ones - 5.5) / (1 - 0.99 * 9 / 11)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-11


def test_asymmetry_that_the_sample_misses():
    moves, rewards = find_neighbors(np.ones((150, 150), bool)), np.arange(150.0**2) % 7
    cycle = [5, 6, 7, 157, 307, 306, 305, 155]
    moves[cycle] = np.roll(cycle, 1)[:, None]
    matrix = build_transition_matrix(moves, 0.25)
    result = sb.evaluate(sb.RewardProcess(matrix, rewards, 0.99))
    expected = splu((sp.eye_array(150**2) - 0.99 * matrix).tocsc()).solve(rewards)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-10
