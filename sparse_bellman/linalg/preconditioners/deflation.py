"""Rank-one deflation of the constant mode, which is the slowest where all row sums are equal.

If z is the transformed right-hand side of A 1, adding k to every unknown adds k z to B y. So one
may solve (B + z w^T) y = c for any w, and add w^T y to the unknowns afterward. With w along z,
the smallest eigenvalue moves up among the others, and symmetry is kept.
"""

from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import allocate_vectors
from sparse_bellman.backends.cpu.kernels import vectors
from sparse_bellman.linalg.interfaces import LinearOperator, RowTask
from sparse_bellman.linalg.system import MMatrix

_DEFLATED_EIGENVALUE = 0.5


class DeflatedOperator(LinearOperator):
    """B + z w^T, for any operator B of a system that is not transposed."""

    def __init__(self, operator: LinearOperator, matrix: MMatrix) -> None:
        self.size, self.dtype = operator.size, operator.dtype
        self.row_ranges, self.weights = operator.row_ranges, operator.weights
        self._operator, self._mean_row_sum = operator, 1 / matrix.typical_inverse_norm
        (self._image,) = allocate_vectors(1, self.size, self.dtype)
        operator.transform_rhs(matrix.compute_shifted_row_sums(), self._mean_row_sum, self._image)
        self._scale = _DEFLATED_EIGENVALUE / self._project_vector(self._image)

    def apply_matrix(
        self, y: np.ndarray, out: np.ndarray, before: RowTask | None, after: RowTask | None
    ) -> list[Any]:
        partial_sums = []

        def project_block(start: int, stop: int) -> None:
            if before:
                before(start, stop)
            partial_sums.append(self._project_rows(start, stop, y))

        def update_block(start: int, stop: int) -> Any:
            coefficient = self._scale * sum(sorted(partial_sums))  # Threads finish in any order.
            vectors.axpby(start, stop, self.dtype(coefficient), self._image, self.dtype(1), out)
            return after and after(start, stop)

        return self._operator.apply_matrix(y, out, project_block, update_block)

    def transform_rhs(self, rhs: np.ndarray, divisor: float, out: np.ndarray) -> float:
        return self._operator.transform_rhs(rhs, divisor, out)

    def recover_solution(self, y: np.ndarray, factor: float) -> np.ndarray:
        out = self._operator.recover_solution(y, factor)
        out += factor * self._scale * self._project_vector(y) / self._mean_row_sum
        return out

    def _project_vector(self, y: np.ndarray) -> float:
        return sum(threads.parallel_for(self.row_ranges, self._project_rows, y))

    def _project_rows(self, start: int, stop: int, y: np.ndarray) -> float:
        return vectors.compute_weighted_dot(start, stop, y, self._image, self.weights)
