"""The V(1,1)-cycle with Gauss-Seidel smoothing, as a preconditioner of an Eisenstat operator."""

import numpy as np

from sparse_bellman.backends.cpu.arrays import allocate_vectors, as_read_only
from sparse_bellman.backends.cpu.ell import TriangularBlock
from sparse_bellman.backends.cpu.kernels import amg_transfers, sweeps
from sparse_bellman.backends.cpu.kernels.amg_transfers import CycleVectors, RestrictionOutput
from sparse_bellman.linalg.interfaces import Preconditioner
from sparse_bellman.linalg.preconditioners.amg.coarsening import Coarsening, coarsen_matrix
from sparse_bellman.linalg.preconditioners.ilu import TriangularFactors, factorize_milu
from sparse_bellman.linalg.solvers.lu import FactoredSolve, factorize_sparse
from sparse_bellman.linalg.system import LinearSystem

MAX_COARSEST_SIZE = 500


class GridTransfer:
    """Restriction and prolongation between one level and the next coarser one."""

    def __init__(
        self, smoother: TriangularFactors, coarsening: Coarsening, is_transposed: bool
    ) -> None:
        _, self._prolongator, weights, coarse_ranges = coarsening
        self._smoother, self._coarse = smoother, np.zeros(coarsening.matrix.size + 1)
        # For a transposed system, the weights move from the restriction to the prolongation.
        self._prolongation_scales = weights if is_transposed else None
        is_weighted = weights is not None and not is_transposed
        self._restriction_scales = smoother.pivots * weights if is_weighted else smoother.pivots
        self._coarse_ranges, self._off_block_counts = coarse_ranges, dict.fromkeys(coarse_ranges, 0)

    def restrict_residual(self, x: np.ndarray) -> np.ndarray:
        """The coarse right-hand side after a forward sweep gave x. Solve in this array."""

        def restrict_block(block: TriangularBlock) -> RestrictionOutput:
            rows, capacity = self._coarse_ranges[block.start], self._off_block_counts[block.start]
            off_block = np.empty(capacity, np.intp), np.empty(capacity)
            out = RestrictionOutput(self._coarse, rows.start, len(rows), *off_block)
            # The count depends on the pattern alone, so only the first call is repeated.
            self._off_block_counts[block.start] = count = amg_transfers.restrict_block(
                block.upper, self._restriction_scales, self._prolongator, x, out
            )
            return out if count == capacity else restrict_block(block)

        for out in self._smoother.map_blocks(restrict_block):
            np.add.at(self._coarse, out.off_block_rows, out.off_block_values)
        return self._coarse

    def prolongate_correction(self, x: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
        """Write the right-hand side of the backward sweep from x plus the coarse correction."""
        vectors, scales = CycleVectors(self._coarse, x, scratch, out), self._prolongation_scales
        self._smoother.map_blocks(
            lambda b: amg_transfers.prolongate_block(b.lower, self._prolongator, scales, vectors)
        )


class AMGPreconditioner(Preconditioner):
    """Approximates B^-1 for the Eisenstat operator of `smoother`, whose sweeps finish the cycle.

    The finest level and all vectors are float64, since float32 would lose small row sums. Coarse
    levels only precondition, so their weights are float32.
    """

    def __init__(
        self, system: LinearSystem, smoother: TriangularFactors, is_symmetric: bool
    ) -> None:
        self._workspace: list[np.ndarray] = []
        self._levels: list[tuple[GridTransfer, TriangularFactors | FactoredSolve]] = []
        while coarsening := coarsen_matrix(
            system.matrix, smoother.pivots, smoother.row_ranges, is_symmetric
        ):
            transfer = GridTransfer(smoother, coarsening, system.is_transposed)
            system = system.with_matrix(coarsening.matrix)
            if system.size <= MAX_COARSEST_SIZE:
                self._levels.append((transfer, factorize_sparse(system)))
                break
            smoother = factorize_milu(system, np.float32, pivot_dtype=np.float64)
            self._levels.append((transfer, smoother))

    def apply_inverse(self, residual: np.ndarray) -> np.ndarray:
        self._workspace = self._workspace or allocate_vectors(2, len(residual) - 1, np.float64)
        return self._apply_coarse_correction(0, residual)

    def _apply_coarse_correction(self, depth: int, x: np.ndarray) -> np.ndarray:
        """From the result x of a forward sweep, the right-hand side of the backward sweep."""
        if depth == len(self._levels):
            return x
        transfer, solver = self._levels[depth]
        coarse = transfer.restrict_residual(x)
        if isinstance(solver, TriangularFactors):
            rhs, pivots = as_read_only(coarse), solver.pivots
            solver.map_blocks(lambda b: sweeps.solve_lower(b.lower, pivots, rhs, 1.0, coarse))
            y = self._apply_coarse_correction(depth + 1, coarse)
            solver.map_blocks(lambda b: sweeps.solve_upper(b.upper, None, y, coarse, None))
        else:
            coarse[:-1] = solver(coarse[:-1])
        scratch, out = (vector[-len(x) :] for vector in self._workspace)  # All levels share them.
        transfer.prolongate_correction(x, scratch, out)
        return out
