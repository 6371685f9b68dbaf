"""One coarsening step: a C/F splitting, a prolongator, and the Petrov-Galerkin coarse matrix."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_csr_arrays
from sparse_bellman.backends.cpu.kernels import amg_setup
from sparse_bellman.backends.cpu.kernels.accumulator import RowBuffer
from sparse_bellman.backends.cpu.kernels.amg_setup import DirectInterpolation, Prolongator
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.assembly import allocate_accumulator, assemble_matrix, build_index_map
from sparse_bellman.linalg.system import MMatrix

_MAX_COARSE_FRACTION = 0.8
_STATIONARY_SWEEPS = 4
_MIN_FLOW_IMBALANCE = 1e-3

# The width of the prolongator, and the growth in entries allowed with it. On expanders, width 3
# gives dense rows. Width 1 adds no entries, but its kernel needs room beyond them.
_INTERPOLATION_ATTEMPTS = (3, 1.0), (1, 2.0)


class Coarsening(NamedTuple):
    matrix: MMatrix
    prolongator: Prolongator
    restriction_weights: np.ndarray | None  # None if all are 1.
    coarse_ranges: dict[int, range]  # The coarse points of each block, by its first row.


def coarsen_matrix(
    matrix: MMatrix, diagonal: np.ndarray, row_ranges: list[threads.RowRange], is_symmetric: bool
) -> Coarsening | None:
    """None if the smoother alone suffices, or no smaller matrix can be formed."""
    check_deadline()
    size, nnz, arrays = matrix.size, matrix.nnz, matrix.arrays
    is_coarse = np.zeros(size, bool)
    tasks: list[Any] = [  # The weights take one thread, so they overlap with the splitting.
        partial(amg_setup.compute_cf_splitting, *rows, arrays, diagonal, is_coarse)
        for rows in row_ranges
    ]
    if not is_symmetric:
        tasks.insert(0, partial(_estimate_restriction_weights, matrix, diagonal))
    weights = threads.run_tasks(tasks)[0]
    coarse_points, coarse_index = build_index_map(is_coarse)
    if not 0 < (coarse_size := len(coarse_points)) < _MAX_COARSE_FRACTION * size:
        return None
    bounds = np.searchsorted(coarse_points, np.array(row_ranges, np.uint32)).tolist()
    coarse_ranges = {rows[0]: range(*ends) for rows, ends in zip(row_ranges, bounds, strict=True)}

    def build_prolongator(width: int) -> Prolongator:
        buffers = np.empty(size, "u4"), np.empty(nnz, "u4"), np.empty(nnz, "f4"), np.empty(size)
        direct = DirectInterpolation(is_coarse, coarse_index, *buffers)
        threads.parallel_for(row_ranges, amg_setup.build_direct_interpolation, arrays, direct)
        entries = np.empty((size, width), "u4"), np.empty((size, width), "f4")
        out = Prolongator(*entries, np.empty(size), (0,) * width)

        def interpolate_block(start: int, stop: int) -> None:
            # Padding within the block's own coarse range causes no off-block contribution.
            padding = min(coarse_ranges[start].start, coarse_size - 1)
            accumulator = allocate_accumulator(coarse_size)
            amg_setup.build_interpolation(start, stop, arrays, direct, padding, accumulator, out)

        threads.parallel_for(row_ranges, interpolate_block)
        return out

    def compute_coarse_matrix(prolongator: Prolongator, max_growth: float) -> MMatrix | None:
        indptr = np.arange(0, prolongator.columns.size + 1, len(prolongator.lanes), dtype=np.int32)
        entries = prolongator.weights.ravel(), prolongator.columns.ravel().view(np.int32), indptr
        transpose = as_csr_arrays(sp.csr_array(entries, shape=(size, coarse_size)).T.tocsr())

        def write_rows(start: int, stop: int, out: RowBuffer) -> int:
            accumulator = allocate_accumulator(size)
            return amg_setup.compute_galerkin_product(
                start, stop, arrays, diagonal, weights, prolongator, transpose, accumulator, out
            )

        return assemble_matrix(coarse_size, max_growth * nnz, write_rows)

    for width, max_growth in _INTERPOLATION_ATTEMPTS:
        check_deadline()
        prolongator = build_prolongator(width)
        check_deadline()
        if coarse := compute_coarse_matrix(prolongator, max_growth):
            prolongator = prolongator._replace(deficits=np.empty(0))  # Only the set-up reads them.
            return Coarsening(coarse, prolongator, weights, coarse_ranges)
    return None


def _estimate_restriction_weights(matrix: MMatrix, diagonal: np.ndarray) -> np.ndarray | None:
    """A rough stationary distribution. Without it, the coarse matrix gets a spurious drift."""
    net_inflow = np.zeros(matrix.size, np.float32)
    total_flow = amg_setup.compute_net_inflow(matrix.arrays, net_inflow)
    if np.abs(net_inflow).sum() <= _MIN_FLOW_IMBALANCE * total_flow:
        return None
    weights = np.ones(matrix.size, np.float32)
    amg_setup.estimate_stationary_weights(
        matrix.arrays, diagonal, _STATIONARY_SWEEPS, net_inflow, weights
    )
    return weights
