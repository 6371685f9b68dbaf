"""Multi-elimination ILU (Saad 1996), which needs no assumption about the graph.

Each level eliminates an independent set of low Markowitz cost without subtraction, and truncates
the rows of the Schur complement. So trees, paths and hubs are factorized exactly, and small sets
that are rarely left collapse into one unknown. Truncation keeps the entries with the largest
weight times algebraic distance (Ron, Safro and Brandt 2011), which saves the few weak edges that
leave a nearly closed block.
"""

from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import MAX_INDEX
from sparse_bellman.backends.cpu.csr import partition_matrix, sample_indices
from sparse_bellman.backends.cpu.kernels import ilum, schur
from sparse_bellman.backends.cpu.kernels.accumulator import RowBuffer
from sparse_bellman.backends.cpu.kernels.ell import CooArrays
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.assembly import assemble_matrix, build_index_map
from sparse_bellman.linalg.interfaces import Preconditioner
from sparse_bellman.linalg.solvers.lu import factorize_sparse
from sparse_bellman.linalg.system import LinearSystem, MMatrix

MAX_CORE_SIZE = 300
_MAX_ROW_LENGTH = 12
_HUB_LENGTH_RATIO = 8  # A row this much longer than the mean keeps its length.
_SWEEPS_PER_LEVEL = 2


class _Level(NamedTuple):
    lower: CooArrays
    upper: CooArrays


class MultiEliminationILU(Preconditioner):
    """A ~ (I - L) D (I - U), where D holds the pivots and a core that is factorized exactly."""

    def __init__(self, system: LinearSystem) -> None:
        matrix, unknowns = system.matrix, np.arange(system.size, dtype=np.uint32)
        test_vectors = np.random.default_rng(0).random(2 * system.size).view(complex) - 0.5 - 0.5j
        self._levels: list[_Level] = []
        self._inverse_pivots = np.ones(system.size + 1)
        while matrix.size > MAX_CORE_SIZE:
            check_deadline()
            inverse_pivots = _select_pivots(matrix)
            kept_rows, reduced_index = build_index_map(inverse_pivots == 0)
            self._inverse_pivots[unknowns] = inverse_pivots
            self._levels.append(
                _extract_level(matrix, inverse_pivots, unknowns, system.is_transposed)
            )
            ilum.smooth_test_vectors(matrix.arrays, _SWEEPS_PER_LEVEL, test_vectors)
            unknowns, test_vectors = unknowns[kept_rows], test_vectors[kept_rows]
            partition = schur.SchurPartition(kept_rows, reduced_index, inverse_pivots)
            matrix = _compute_truncated_complement(matrix, partition, test_vectors)
        self._core, self._solve_core = unknowns, factorize_sparse(system.with_matrix(matrix))

    def apply_inverse(self, residual: np.ndarray) -> np.ndarray:
        x = residual.copy()
        for level in self._levels:
            ilum.add_products(level.lower, x)
        core_values = self._solve_core(x[self._core])
        x *= self._inverse_pivots
        x[self._core] = core_values
        for level in reversed(self._levels):
            ilum.add_products(level.upper, x)
        return x


def _select_pivots(matrix: MMatrix) -> np.ndarray:
    """1 / A_ii for an independent set of rows of at most the median cost, and 0 elsewhere."""
    graph, is_selected = matrix.off_diagonal, np.zeros(matrix.size, bool)
    costs = np.bincount(graph.indices, minlength=matrix.size) * np.diff(graph.indptr)
    is_candidate = costs <= np.median(costs[sample_indices(0, matrix.size)])
    is_candidate[costs.argmax()] = False  # The core must not be empty.
    ilum.select_independent_set(matrix.arrays, is_candidate, is_selected)
    out, row_ranges = np.empty(matrix.size), partition_matrix(graph)
    threads.parallel_for(
        row_ranges, schur.invert_independent_diagonal, matrix.arrays, is_selected, out
    )
    return out


def _extract_level(
    matrix: MMatrix, inverse_pivots: np.ndarray, unknowns: np.ndarray, is_transposed: bool
) -> _Level:
    dtypes = np.uint32, np.uint32, np.float64
    lower, upper = (CooArrays(*(np.empty(matrix.nnz + 1, d) for d in dtypes)) for _ in range(2))
    counts = ilum.extract_factors(matrix.arrays, inverse_pivots, unknowns, lower, upper)
    for factor, count in zip((lower, upper), counts, strict=True):
        for array in factor:
            array.resize(count, refcheck=False)
    if is_transposed:
        lower, upper = (CooArrays(f.columns, f.rows, f.weights) for f in (upper, lower))
    return _Level(lower, upper)


def _compute_truncated_complement(
    matrix: MMatrix, partition: schur.SchurPartition, test_vectors: np.ndarray
) -> MMatrix:
    size, lengths = (
        len(partition.kept_rows),
        np.diff(matrix.off_diagonal.indptr)[partition.kept_rows],
    )
    hub_length = max(_HUB_LENGTH_RATIO * matrix.nnz / matrix.size, _MAX_ROW_LENGTH)
    max_lengths = np.where(lengths > hub_length, lengths, _MAX_ROW_LENGTH).astype(np.int64)

    def write_rows(start: int, stop: int, out: RowBuffer) -> int:
        truncation = schur.Truncation(max_lengths, test_vectors, np.empty(size + 1))
        return schur.assemble_schur_complement(
            start, stop, matrix.arrays, partition, truncation, out
        )

    if (complement := assemble_matrix(size, 2 * int(max_lengths.sum()), write_rows)) is None:
        raise MemoryError(f"a Schur complement exceeds {MAX_INDEX:,} entries")
    return complement
