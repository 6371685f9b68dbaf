"""The thread count changes neither the factors of a lattice nor what the set-up accepts."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.backends.cpu import threads, wavefront
from sparse_bellman.backends.cpu.arrays import allocate_vectors, as_csr_arrays
from sparse_bellman.bench.families import build_transition_matrix, build_workload, find_neighbors
from sparse_bellman.graph.coloring import compute_two_coloring
from sparse_bellman.linalg.assembly import assemble_matrix
from sparse_bellman.linalg.preconditioners.eisenstat import EisenstatOperator
from sparse_bellman.linalg.preconditioners.ilu import factorize_milu
from sparse_bellman.linalg.system import LinearSystem, MMatrix

pytestmark = pytest.mark.usefixtures("force_large_model_paths")


@pytest.fixture
def force_pipelines(monkeypatch):
    """Accept short segments, however little they overlap."""
    monkeypatch.setattr(wavefront, "MIN_SEGMENT_LENGTH", 30)
    monkeypatch.setattr(wavefront, "MIN_CHUNK_SIZE", 1)
    monkeypatch.setattr(wavefront, "_EFFICIENCY", 1e3)


def generate_lattice(seed):
    """A box, a simplex or a box with holes, with moves along the axes and a diagonal one."""
    rng, shape = np.random.default_rng(seed), (30, 9, 8)
    masks = np.ones(shape, bool), np.indices(shape).sum(axis=0) < 32, rng.random(shape) < 0.8
    moves = find_neighbors(masks[seed % 3], [(1, 0, 0), (-1, 1, 0), (0, -1, 1), (0, 0, -1)])
    weights = build_transition_matrix(moves, rng.random(moves.shape))
    return MMatrix(weights, rng.random(len(moves)), scale=0.7, shift=0.1)


def apply_operator(factors, y):
    operator, product, rhs = EisenstatOperator(factors), *allocate_vectors(2, len(y) - 1, float)
    operator.apply_matrix(y, product, None, None)
    operator.transform_rhs(y[:-1], 1.0, rhs)
    return np.concatenate([product, rhs, operator.recover_solution(y, 1.0)])


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_pipelined_solves_equal_sequential_ones(seed, is_transposed, force_pipelines):
    system = LinearSystem(generate_lattice(seed), is_transposed)
    y = np.append(np.random.default_rng(seed).normal(size=system.size), 0)
    expected = apply_operator(factorize_milu(system, np.float64, 0.9, is_sequential=True), y)
    for thread_count in 2, 5:
        threads.set_threads(thread_count)
        factors = factorize_milu(system, np.float64, 0.9, may_pipeline=True)
        assert factors.is_pipelined
        for _ in range(5):
            assert np.array_equal(apply_operator(factors, y), expected)


@pytest.mark.parametrize("seed", range(6))
def test_lags_cover_every_entry_between_segments(seed, force_pipelines):
    weights = generate_lattice(seed).off_diagonal
    weights = weights + sp.random_array(weights.shape, density=1e-5 * seed, format="csr", rng=seed)
    forward, backward = wavefront.plan_wavefronts(as_csr_arrays(weights), 2)
    entries = np.array(weights.nonzero())
    for schedule, positions in (forward, entries), (backward, weights.shape[0] - 1 - entries):
        segments = np.searchsorted(schedule.bounds, positions, side="right") - 1
        row_offsets, column_offsets = positions - schedule.bounds[segments]
        is_covered = column_offsets <= row_offsets + schedule.lags[segments[0]]
        assert is_covered[segments[1] < segments[0]].all()


def test_a_random_graph_is_not_pipelined():
    weights = build_workload("garnet-0.999", 50_000).transitions
    assert wavefront.plan_wavefronts(as_csr_arrays(weights), 4) is None


@pytest.mark.parametrize("name", ["tandem-0.999", "garnet-0.999", "walk-0.99"])
def test_sixteen_threads_agree_with_a_direct_solve(name, force_pipelines, monkeypatch):
    monkeypatch.setattr(wavefront, "MIN_SEGMENT_LENGTH", 2)
    transitions, rewards, gamma = build_workload(name, 1_500)
    threads.set_threads(16)
    result = sb.evaluate(sb.RewardProcess(transitions, rewards, gamma))
    expected = np.linalg.solve(np.eye(len(rewards)) - gamma * transitions.toarray(), rewards)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-12 * expected.std()


def test_the_blocks_of_a_two_coloring_agree():
    graph = build_transition_matrix(find_neighbors(np.ones((41, 13), bool)), 0.25)
    threads.set_threads(7)
    is_red, (sources, targets) = compute_two_coloring(graph), graph.nonzero()
    assert (is_red[sources] != is_red[targets])[sources != targets].all()


@pytest.mark.parametrize(("max_entries", "is_accepted"), [(30_000, True), (20_000, False)])
def test_the_limit_on_entries_applies_to_the_whole_matrix(max_entries, is_accepted):
    expected = sp.csr_array(np.outer(np.arange(300) < 90, np.ones(300)))

    def write_rows(start, stop, out):
        rows = expected[start:stop]
        if rows.nnz > len(out.indices):
            return -1
        out.indices[: rows.nnz], out.data[: rows.nnz] = rows.indices, rows.data
        out.row_ends[start:stop] = rows.indptr[1:]
        return rows.nnz

    matrix = assemble_matrix(300, max_entries, write_rows)
    assert (matrix is not None and (matrix.off_diagonal != expected).nnz == 0) == is_accepted
