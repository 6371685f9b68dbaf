"""Block Gauss-Seidel sweeps with depth-1 Anderson acceleration, for `NeumannSeriesSolver`.

Each block reads the new terms of the blocks before it, which saves a third of Jacobi's sweeps.
A few threads each read a copy of the term, since cores share changing memory slowly.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from sparse_bellman.backends.cpu import arrays, csr, threads
from sparse_bellman.backends.cpu.kernels import vectors
from sparse_bellman.linalg.solvers.jacobi import IterationMatrix

_MIN_BLOCK_COUNT, _MAX_BLOCK_COUNT = 2, 8
_MAX_PRIVATE_COPIES = 4  # More would take longer to update than the matrix takes to read.
_ANDERSON_SAMPLE_SIZE = 2_000
_MIN_EXPLAINED_FRACTION = 0.7  # Of a term's squared norm, for acceleration to be applied.


def iter_block_sweeps(
    matrix: IterationMatrix, term: np.ndarray, term_sum: float, total: np.ndarray
) -> Iterator[tuple[float, float]]:
    scale, dtype = matrix.extrapolation.scale, term.dtype.type
    indptr, all_rows = matrix.system.weights.indptr, matrix.row_ranges
    # Each block has a part of every thread's rows, and synchronizes the threads.
    part_count = int(indptr[-1]) // (threads.ENTRIES_PER_THREAD * len(all_rows))
    block_count = min(max(part_count, _MIN_BLOCK_COUNT), _MAX_BLOCK_COUNT)
    parts = [csr.split_rows(indptr, *rows, block_count) for rows in all_rows]
    is_shared = len(all_rows) > _MAX_PRIVATE_COPIES
    copies = arrays.allocate_vectors(1 if is_shared else len(all_rows), len(total), dtype)
    source, (target,) = term, arrays.allocate_vectors(1, len(total), dtype)
    block_sums, changed_rows, is_added = np.zeros(block_count), all_rows, False

    def update_copy(start: int, stop: int, copy: np.ndarray) -> None:
        if is_added:
            vectors.axpby(start, stop, dtype(1), source, dtype(1), copy)
        else:
            vectors.scale_vector(start, stop, source, dtype(1), copy)

    def sweep_rows(thread: int, rows: threads.RowRange) -> tuple[float, float]:
        copy = copies[0 if is_shared else thread]
        for start, stop in [] if is_shared else changed_rows:
            update_copy(start, stop, copy)
        return matrix.apply_sweep(thread, rows, copy, term_sum, target, total)

    for sweep in count():
        sweep_coefficient, max_term, previous_sums = scale * term_sum, 0.0, block_sums.copy()
        for index, row_ranges in enumerate(zip(*parts, strict=True)):
            if is_shared:
                threads.parallel_for(changed_rows, update_copy, copies[0])
            tasks = [partial(sweep_rows, thread, rows) for thread, rows in enumerate(row_ranges)]
            norms, sums = zip(*threads.run_tasks(tasks), strict=True)
            term_sum, block_sums[index] = term_sum + sum(sums) - block_sums[index], sum(sums)
            # A block must read all that changed since its last update: at first, two terms.
            source, changed_rows, is_added = target, list(row_ranges), sweep == 0
            max_term = max(max_term, *norms)
        term, target = target, term
        factor = _apply_anderson_step(all_rows, term, target, total) if sweep else 0.0
        if factor or sweep == 0:
            block_sums += factor * (block_sums - previous_sums)
            changed_rows, is_added, term_sum = all_rows, False, float(block_sums.sum())
        yield sweep_coefficient * (1 + factor), max_term


def _apply_anderson_step(
    row_ranges: list[threads.RowRange], term: np.ndarray, previous: np.ndarray, total: np.ndarray
) -> float:
    """Where terms shrink slowly and keep their shape, add their geometric tail (Anderson 1965).

    Returns the multiple of `term` that was added to `total`, and leaves the remainder in `term`.
    """
    stride = 1 + 2 * (len(total) // _ANDERSON_SAMPLE_SIZE // 2)
    sample = term[:-1:stride].astype(float)
    change = previous[:-1:stride] - sample
    product, square = float((sample * change).sum()), float((change**2).sum())
    if not (product > square and product**2 > _MIN_EXPLAINED_FRACTION * square * (sample**2).sum()):
        return 0.0
    factor, dtype = product / square, term.dtype.type
    threads.parallel_for(row_ranges, vectors.axpby, factor, term, 1.0, total)
    threads.parallel_for(
        row_ranges, vectors.axpby, dtype(-factor), previous, dtype(1 + factor), term
    )
    return factor
