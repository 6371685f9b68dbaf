"""ELLPACK storage with overflow rows: its row product, and conversion from CSR."""

from typing import Any, NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, uint32, uint64
from sparse_bellman.backends.cpu.jit import STREAM_AHEAD, helper, kernel, prefetch
from sparse_bellman.backends.cpu.kernels.wavefront import Wavefront

_ONE = uint64(1)
_OVERFLOW_FLAG = uint32(2**31)
_MAX_PREFETCHED_ROW_LENGTH = 24


class EllMatrix(NamedTuple):
    """Rows start to stop, padded to one width, so that a sweep has no branch to mispredict.

    Padding has weight 0 and column n, where every vector keeps a 0. A longer row has
    _OVERFLOW_FLAG + k as its first column: `overflow_columns[k]` is then its length, and its
    entries follow in `overflow_columns` and `overflow_weights`.
    """

    start: int
    stop: int
    width: int
    columns: Array  # uint32 (rows * width,)
    weights: Array  # float32 or float64 (rows * width,)
    overflow_columns: Array
    overflow_weights: Array
    lanes: tuple[int, ...] = ()  # Once filled, its length is the width: a constant for Numba.


class CooArrays(NamedTuple):
    rows: Array  # uint32
    columns: Array  # uint32
    weights: Array


class Triangle(NamedTuple):
    """A strict triangle of one diagonal block.

    The diagonal next to the main one is stored apart, so that the value it multiplies can stay in
    a register: through memory, a triangular solve takes three times as long.
    """

    matrix: EllMatrix
    adjacent_diagonal: Array  # (n,)
    off_block: CooArrays  # The entries of the same rows outside the diagonal block.
    wavefront: Wavefront | None = None  # If given, several threads share each solve.


@helper
def multiply_row(matrix: EllMatrix, row: int, x: Array, ahead: int = STREAM_AHEAD) -> Any:
    """matrix[row] @ x. `ahead` is the prefetch distance: negative in a backward sweep."""
    start, _, _, columns, weights, overflow_columns, overflow_weights, _ = matrix
    first = (row - uint64(start)) * uint64(len(matrix.lanes))
    prefetch(columns, first + uint64(ahead))
    prefetch(weights, first + uint64(ahead))
    head = columns[first]
    if head < _OVERFLOW_FLAG:
        total = weights[first] * x[head]
        for lane in range(1, len(matrix.lanes)):
            total += weights[first + uint64(lane)] * x[columns[first + uint64(lane)]]
        return total
    entry = uint64(head - _OVERFLOW_FLAG)
    last = entry + uint64(overflow_columns[entry])
    odd_sum = even_sum = x[-1]  # Two accumulators halve the latency of the additions.
    if last - entry < _MAX_PREFETCHED_ROW_LENGTH:
        prefetch(overflow_columns, entry + uint64(ahead))
        prefetch(overflow_weights, entry + uint64(ahead))
    while entry + _ONE < last:
        odd_sum += overflow_weights[entry + _ONE] * x[overflow_columns[entry + _ONE]]
        entry += uint64(2)
        even_sum += overflow_weights[entry] * x[overflow_columns[entry]]
    if entry < last:
        odd_sum += overflow_weights[last] * x[overflow_columns[last]]
    return odd_sum + even_sum


@helper
def _store_row(out: EllMatrix, row: int, used: int, end: int, padding: int) -> int:
    """Store the row staged at (used, end) in the overflow arrays, and return the new `used`."""
    first, length = (row - uint64(out.start)) * uint64(out.width), end - used - _ONE
    if length > uint64(out.width):
        out.columns[first], out.overflow_columns[used] = _OVERFLOW_FLAG + used, length
        return end
    for lane in range(uint64(out.width)):
        staged = used + _ONE + lane
        out.columns[first + lane] = out.overflow_columns[staged] if lane < length else padding
        out.weights[first + lane] = out.overflow_weights[staged] if lane < length else 0
    return used


@kernel
def convert_csr_to_ell(
    csr: CsrArrays, scale: float, pivots: Array, order: Array | None, out: EllMatrix
) -> int:
    """Write scale * csr / pivots without its diagonal to `out`; row i is row order[i] of `csr`.

    Returns the used length of the overflow arrays.
    """
    indptr, indices, data = csr
    used = uint64(0)
    for i in range(uint64(out.start), uint64(out.stop)):
        row = i if order is None else uint64(order[i])
        factor, end = scale / pivots[row], used + _ONE
        for entry in range(indptr[row], indptr[row + _ONE]):
            out.overflow_columns[end] = indices[entry]
            out.overflow_weights[end] = factor * data[entry]
            end += uint64(indices[entry] != row)
        used = _store_row(out, i, used, end, len(indptr) - 1)
    return used


@kernel
def convert_csr_to_triangles(
    start: int,
    stop: int,
    overflow_start: int,
    csr: CsrArrays,
    scale: float,
    pivots: Array,
    out: tuple[Triangle, Triangle],
) -> tuple[int, int, int]:
    """Write some rows of scale * csr / pivots to a lower and an upper triangle.

    Their buffers must hold all entries of those rows. Returns where the used parts of the two
    overflow arrays end, and the used length of `off_block`.
    """
    indptr, indices, data = csr
    (lower, subdiagonal, off_block, _), (upper, superdiagonal, _, _) = out
    first, size, padding = uint64(lower.start), uint64(lower.stop - lower.start), len(indptr) - 1
    lower_used = upper_used = uint64(overflow_start)
    off_block_used = uint64(0)
    for row in range(uint64(start), uint64(stop)):
        factor, below, above = scale / pivots[row], 0.0, 0.0
        lower_end, upper_end = lower_used + _ONE, upper_used + _ONE
        for entry in range(indptr[row], indptr[row + _ONE]):
            column, weight = uint64(indices[entry]), factor * data[entry]
            if column - first >= size:
                off_block.rows[off_block_used], off_block.columns[off_block_used] = row, column
                off_block.weights[off_block_used] = weight
                off_block_used += _ONE
                continue
            # Writing to both triangles and advancing one is faster than a mispredicted branch.
            lower.overflow_columns[lower_end], lower.overflow_weights[lower_end] = column, weight
            upper.overflow_columns[upper_end], upper.overflow_weights[upper_end] = column, weight
            lower_end += uint64(column + _ONE < row)
            upper_end += uint64(column > row + _ONE)
            below += weight * (column + _ONE == row)
            above += weight * (column == row + _ONE)
        subdiagonal[row], superdiagonal[row] = below, above
        lower_used = _store_row(lower, row, lower_used, lower_end, padding)
        upper_used = _store_row(upper, row, upper_used, upper_end, padding)
    return lower_used, upper_used, off_block_used
