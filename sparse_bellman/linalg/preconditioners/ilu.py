"""Block-diagonal triangular factors: modified diagonal ILU, and symmetric Gauss-Seidel."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.ell import TriangularBlock, build_triangles
from sparse_bellman.backends.cpu.kernels.diagonals import factorize_dilu
from sparse_bellman.backends.cpu.wavefront import plan_wavefronts
from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.system import LinearSystem


class TriangularFactors(NamedTuple):
    """E^-1 A = D - L - U - C, for pivots E and triangles L and U within each diagonal block.

    C holds the entries between blocks. The preconditioner is E (I - L) (I - U).
    """

    pivots: np.ndarray
    eisenstat_diagonal: np.ndarray | None  # D - 2, or None if E is diag(A).
    row_ranges: list[threads.RowRange]
    blocks: list[TriangularBlock]

    @property
    def is_pipelined(self) -> bool:
        return self.blocks[0].lower.wavefront is not None

    def map_blocks[T](self, function: Callable[[TriangularBlock], T]) -> list[T]:
        """Call `function` on all blocks in parallel. It may solve with each triangle once."""
        for triangle in self.blocks[0].lower, self.blocks[0].upper:
            if triangle.wavefront:
                triangle.wavefront.counters.fill(0)
        return threads.run_tasks([partial(function, block) for block in self.blocks])


def factorize_milu(
    system: LinearSystem,
    dtype: Any,
    relaxation: float = 0.0,
    is_sequential: bool = False,
    pivot_dtype: Any = None,
    may_pipeline: bool = False,
) -> TriangularFactors:
    """`relaxation` is the fraction of the dropped fill that is subtracted from the pivots.

    With 0 the factors are those of symmetric Gauss-Seidel. The pivots of A serve A^T as well.
    There is one diagonal block if its solves can be pipelined or `is_sequential`, and otherwise
    one for each thread.
    """
    check_deadline()
    matrix, eisenstat_diagonal = system.matrix, None
    csr, ranges = system.weight_arrays, partition_matrix(matrix.off_diagonal)
    wavefronts = plan_wavefronts(csr, len(ranges)) if may_pipeline else None
    block_ranges = [(0, matrix.size)] if wavefronts or is_sequential else ranges
    adjacent = np.empty((2, matrix.size), dtype)
    if relaxation:
        pivots, eisenstat_diagonal = out = np.empty((2, matrix.size), dtype)
        threads.parallel_for(
            block_ranges, factorize_dilu, matrix.arrays, relaxation, out, adjacent[0]
        )
    else:
        pivots = matrix.compute_diagonal(pivot_dtype or dtype)
    build = partial(build_triangles, csr=csr, scale=matrix.scale, pivots=pivots, diagonals=adjacent)
    if len(block_ranges) > 1:
        triangles = threads.run_tasks([partial(build, [rows]) for rows in ranges])
    elif wavefronts:
        lower, upper = build(ranges)
        shared = lower._replace(wavefront=wavefronts[0]), upper._replace(wavefront=wavefronts[1])
        triangles = [shared] * len(ranges)
    else:
        triangles, ranges = [build(ranges)], block_ranges
    blocks = [TriangularBlock(*rows, *pair) for rows, pair in zip(ranges, triangles, strict=True)]
    return TriangularFactors(pivots, eisenstat_diagonal, ranges, blocks)
