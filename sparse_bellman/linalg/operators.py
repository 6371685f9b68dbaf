"""The system matrix itself as a `LinearOperator`, for preconditioners of the usual form."""

from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import as_read_only
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.kernels import residuals, vectors
from sparse_bellman.linalg.interfaces import LinearOperator, RowTask
from sparse_bellman.linalg.residual import ResidualEvaluator, compute_max_norm
from sparse_bellman.linalg.system import LinearSystem


class MatrixOperator(LinearOperator):
    """B = A, in float64 on the caller's CSR arrays. It needs no set-up."""

    def __init__(self, system: LinearSystem) -> None:
        self.size, self.dtype, self.weights = system.size, np.float64, np.ones(system.size)
        self.row_ranges = partition_matrix(system.weights)
        self._system, self._zeros = system, as_read_only(np.zeros(system.size))
        self._diagonal = ResidualEvaluator(system).diagonal

    def apply_matrix(
        self, y: np.ndarray, out: np.ndarray, before: RowTask | None, after: RowTask | None
    ) -> list[Any]:
        weights, scale = self._system.weight_arrays, self._system.matrix.scale

        def multiply_block(start: int, stop: int) -> Any:
            residuals.compute_residual(
                start, stop, weights, scale, self._diagonal, self._zeros, y, out
            )
            vectors.scale_vector(start, stop, out, -1.0, out)
            return after and after(start, stop)

        if before:
            threads.parallel_for(self.row_ranges, before)
        return threads.parallel_for(self.row_ranges, multiply_block)

    def transform_rhs(self, rhs: np.ndarray, divisor: float, out: np.ndarray) -> float:
        return compute_max_norm(np.divide(rhs, divisor, out=out[:-1]))

    def recover_solution(self, y: np.ndarray, factor: float) -> np.ndarray:
        return factor * y[:-1]
