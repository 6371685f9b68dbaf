"""Split preconditioning by triangular factors, at the cost of one product (Eisenstat 1981)."""

from typing import Any

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import allocate_vectors, as_read_only
from sparse_bellman.backends.cpu.ell import TriangularBlock
from sparse_bellman.backends.cpu.kernels import sweeps, vectors
from sparse_bellman.linalg.interfaces import LinearOperator, RowTask
from sparse_bellman.linalg.preconditioners.ilu import TriangularFactors


class EisenstatOperator(LinearOperator):
    """B = (I - L)^-1 E^-1 A (I - U)^-1, with c = (I - L)^-1 E^-1 b and x = (I - U)^-1 y."""

    def __init__(self, factors: TriangularFactors) -> None:
        self.size, self.dtype = len(factors.pivots), factors.pivots.dtype.type
        self.row_ranges, self.weights, self._factors = factors.row_ranges, factors.pivots, factors
        self._x, self._remainder = allocate_vectors(2, self.size, self.dtype)

    def apply_matrix(
        self, y: np.ndarray, out: np.ndarray, before: RowTask | None, after: RowTask | None
    ) -> list[Any]:
        def sweep_backward(block: TriangularBlock) -> None:
            if before:
                before(block.start, block.stop)
            self._solve_upper(block, y)

        def sweep_forward(block: TriangularBlock) -> Any:
            sweeps.finish_eisenstat_product(block.lower, self._x, self._remainder, out)
            return after and after(block.start, block.stop)

        def sweep_both_ways(block: TriangularBlock) -> Any:
            self._solve_upper(block, y)
            return sweep_forward(block)

        if not self._factors.is_pipelined:
            self._factors.map_blocks(sweep_backward)
            return self._factors.map_blocks(sweep_forward)
        # A pipelined solve reads the rows of all threads, and returns once all are solved.
        if before:
            threads.parallel_for(self.row_ranges, before)
        return self._factors.map_blocks(sweep_both_ways)

    def transform_rhs(self, rhs: np.ndarray, divisor: float, out: np.ndarray) -> float:
        def transform_block(block: TriangularBlock) -> float:
            sweeps.solve_lower(block.lower, self._factors.pivots, as_read_only(rhs), divisor, out)
            return vectors.compute_max_norm(block.start, block.stop, out)

        return max(self._factors.map_blocks(transform_block))

    def recover_solution(self, y: np.ndarray, factor: float) -> np.ndarray:
        out = np.empty(self.size)

        def recover_block(block: TriangularBlock) -> None:
            self._solve_upper(block, y)
            vectors.scale_vector(block.start, block.stop, self._x, factor, out)

        self._factors.map_blocks(recover_block)
        return out

    def _solve_upper(self, block: TriangularBlock, y: np.ndarray) -> None:
        diagonal = self._factors.eisenstat_diagonal
        sweeps.solve_upper(block.upper, diagonal, y, self._x, self._remainder)
