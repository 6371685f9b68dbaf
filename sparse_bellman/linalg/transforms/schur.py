"""Eliminate an independent set of unknowns exactly, and solve the Schur complement.

For one color of a bipartite graph this is red-black reduction, which halves the iterations.
"""

from dataclasses import dataclass

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.kernels import schur
from sparse_bellman.backends.cpu.kernels.accumulator import RowBuffer
from sparse_bellman.backends.cpu.kernels.schur import SchurPartition
from sparse_bellman.linalg.assembly import assemble_matrix, build_index_map
from sparse_bellman.linalg.interfaces import Correction, InnerSolver, SolverBuilder, SolveStatus
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.system import LinearSystem

_MAX_KEPT_FRACTION = 0.65
_MAX_ENTRY_GROWTH = 1.6  # A cubic lattice needs 1.5.


@dataclass(frozen=True)
class SchurComplementSolver(InnerSolver):
    inner: InnerSolver
    system: LinearSystem
    partition: SchurPartition

    def solve_correction(
        self, residual: np.ndarray, residual_norm: float, reduction: float, monitor: SolveMonitor
    ) -> Correction:
        system, partition = self.system, self.partition
        operands = system.weight_arrays, system.matrix.scale, partition, as_read_only(residual)
        reduced, status = np.empty(len(partition.kept_rows)), SolveStatus.COMPLETED
        row_ranges = threads.partition_rows(0, len(reduced), system.matrix.nnz)
        if norm := max(threads.parallel_for(row_ranges, schur.reduce_rhs, *operands, reduced)):
            reduction *= residual_norm / norm
            reduced, status = self.inner.solve_correction(reduced, norm, reduction, monitor)
        out, row_ranges = np.empty(system.size), partition_matrix(system.weights)
        threads.parallel_for(row_ranges, schur.back_substitute, *operands, reduced, out)
        return Correction(out, status)


def build_reduced_solver(
    system: LinearSystem, is_candidate: np.ndarray, build_inner: SolverBuilder
) -> InnerSolver:
    """Eliminate the independent ones among the candidates, unless that would gain too little."""
    matrix, inverse_diagonal = system.matrix, np.empty(system.size)
    row_ranges = partition_matrix(matrix.off_diagonal)
    threads.parallel_for(
        row_ranges, schur.invert_independent_diagonal, matrix.arrays, is_candidate, inverse_diagonal
    )
    partition = SchurPartition(*build_index_map(inverse_diagonal == 0), inverse_diagonal)
    size = len(partition.kept_rows)

    def write_rows(start: int, stop: int, out: RowBuffer) -> int:
        return schur.assemble_schur_complement(start, stop, matrix.arrays, partition, None, out)

    if 0 < size <= _MAX_KEPT_FRACTION * system.size and (
        complement := assemble_matrix(size, _MAX_ENTRY_GROWTH * matrix.nnz, write_rows)
    ):
        return SchurComplementSolver(build_inner(system.with_matrix(complement)), system, partition)
    return build_inner(system)
