"""Sparse Gaussian elimination without subtraction (Grassmann, Taksar and Heyman 1985)."""

from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, MMatrixArrays, int64, uint64
from sparse_bellman.backends.cpu.jit import helper, kernel, prefetch
from sparse_bellman.backends.cpu.kernels.diagonals import get_row_sum, sum_diagonal
from sparse_bellman.backends.cpu.kernels.residuals import two_sum

_ZERO, _ONE, _TWO = uint64(0), uint64(1), uint64(2)
_PREFETCH_DISTANCE = uint64(12)


class GthFactors(NamedTuple):
    """LU factors of strong components in reverse topological order, so fill stays within them.

    Row k belongs to unknown order[k]. Entries offsets[2k] to offsets[2k + 1] are its row of L, by
    unknown. Those up to offsets[2k + 2] are its row of U over the pivot, by index in `order`.
    """

    order: Array  # uint32 (n,)
    is_component_end: Array  # bool (n,)
    offsets: Array  # uint32 (2 n + 1,)
    columns: Array  # uint32 (capacity,)
    weights: Array  # float64 (capacity,)
    pivots: Array  # float64 (n,)


class GthWorkspace(NamedTuple):
    inverse_order: Array  # uint32 (n,)
    dense_row: Array  # float64 (n,), 0 between rows
    row_pattern: Array  # uint32: a min-heap of L's columns at the front, and U's at the back
    scaled_row_sums: Array  # float64 (n,): the weight that leaves the component, over the pivot


@helper
def _push_heap(heap: Array, size: int, item: int) -> None:
    while size and heap[(size - _ONE) // _TWO] > item:
        heap[size] = heap[(size - _ONE) // _TWO]
        size = (size - _ONE) // _TWO
    heap[size] = item


@helper
def _pop_heap(heap: Array, size: int) -> int:
    smallest, item, parent = uint64(heap[0]), heap[size - _ONE], _ZERO
    while _TWO * parent + _TWO < size:
        child = _TWO * parent + _ONE
        if child + _TWO < size and heap[child + _ONE] < heap[child]:
            child += _ONE
        if heap[child] >= item:
            break
        heap[parent], parent = heap[child], child
    heap[parent] = item
    return smallest


@helper
def _insert_column(
    pattern: Array, heap_size: int, upper_start: int, row: int, column: int
) -> tuple[int, int]:
    if column < row:
        _push_heap(pattern, heap_size, column)
        return heap_size + _ONE, upper_start
    pattern[upper_start - _ONE] = column
    return heap_size, upper_start - _ONE


@kernel
def factorize_rows(
    start: int,
    component_start: int,
    matrix: MMatrixArrays,
    factors: GthFactors,
    workspace: GthWorkspace,
    max_work: int,
) -> tuple[int, int, int]:
    """Write rows of `factors` from `start`, until `max_work` or their capacity is reached.

    Returns the next row, the first row of its component, and the work done, in operations.
    """
    indptr, indices, data, _, scale, _ = matrix
    order, is_component_end, offsets, columns, weights, pivots = factors
    inverse_order, dense_row, pattern, scaled_row_sums = workspace
    work, stop, pattern_end = 0, len(order), uint64(len(pattern))
    for k in range(uint64(start), uint64(stop)):
        row, used = uint64(order[k]), uint64(offsets[_TWO * k])
        length = int64(indptr[row + _ONE] - indptr[row])
        if work > max_work or int64(used) + stop - component_start + length > len(columns):
            return int64(k), component_start, work
        row_sum, heap_size, upper_start = get_row_sum(matrix, row), _ZERO, pattern_end
        for entry in range(indptr[row], indptr[row + _ONE]):
            column, weight = uint64(inverse_order[indices[entry]]), scale * data[entry]
            if column < uint64(component_start):
                columns[used], weights[used] = indices[entry], weight
                used, row_sum = used + _ONE, row_sum + weight
            elif column != k and weight > 0:
                dense_row[column] = weight
                heap_size, upper_start = _insert_column(pattern, heap_size, upper_start, k, column)
        dense_row[k] = 1.0  # Fill on the diagonal is not needed, and must not enter the pattern.
        while heap_size:
            j, heap_size = _pop_heap(pattern, heap_size), heap_size - _ONE
            weight, dense_row[j] = dense_row[j], 0.0
            columns[used], weights[used] = order[j], weight
            used, row_sum = used + _ONE, row_sum + weight * scaled_row_sums[j]
            first, end = uint64(offsets[_TWO * j + _ONE]), uint64(offsets[_TWO * j + _TWO])
            work += 6 + int64(end - first)
            for entry in range(first, end):
                column, fill = uint64(columns[entry]), weight * weights[entry]
                previous = dense_row[column]
                dense_row[column] = previous + fill
                if previous <= 0 < fill:
                    heap_size, upper_start = _insert_column(
                        pattern, heap_size, upper_start, k, column
                    )
        dense_row[k], offsets[_TWO * k + _ONE] = 0.0, used
        # Compensated, since the pivot's error perturbs every row that is reduced by this one.
        pivot, pivot_error = row_sum, 0.0
        for index in range(upper_start, pattern_end):
            pivot, sum_error = two_sum(pivot, dense_row[pattern[index]])
            pivot_error += sum_error
        pivot += pivot_error
        for index in range(upper_start, pattern_end):
            column = pattern[index]
            columns[used], weights[used], dense_row[column] = column, dense_row[column] / pivot, 0.0
            used += _ONE
        pivots[k], scaled_row_sums[k], offsets[_TWO * k + _TWO] = pivot, row_sum / pivot, used
        work += 12 + 4 * length + 3 * int64(pattern_end - upper_start)
        if is_component_end[k]:
            component_start = int64(k) + 1
    return stop, component_start, work


@kernel
def solve_factored(factors: GthFactors, x: Array) -> None:
    """Replace b by A^-1 b in `x`, float64 (n,)."""
    order, is_component_end, offsets, columns, weights, pivots = factors
    component_start = _ZERO
    for k in range(uint64(len(order))):
        total = x[order[k]]
        for entry in range(offsets[_TWO * k], offsets[_TWO * k + _ONE]):
            total += weights[entry] * x[columns[entry]]
        x[order[k]] = total / pivots[k]
        if is_component_end[k]:
            for step in range(k - component_start):
                j = k - _ONE - step
                total = x[order[j]]
                for entry in range(offsets[_TWO * j + _ONE], offsets[_TWO * j + _TWO]):
                    total += weights[entry] * x[order[columns[entry]]]
                x[order[j]] = total
            component_start = k + _ONE


@kernel
def solve_factored_transposed(factors: GthFactors, x: Array) -> None:
    """As `solve_factored`, for A^-T b."""
    order, is_component_end, offsets, columns, weights, pivots = factors
    for k in range(len(order) - 1, -1, -1):
        if is_component_end[k]:
            component_start = k
            while component_start and not is_component_end[component_start - 1]:
                component_start -= 1
            for j in range(component_start, k):
                for entry in range(offsets[2 * j + 1], offsets[2 * j + 2]):
                    x[order[columns[entry]]] += weights[entry] * x[order[j]]
        x[order[k]] /= pivots[k]
        for entry in range(offsets[2 * k], offsets[2 * k + 1]):
            x[columns[entry]] += weights[entry] * x[order[k]]


@kernel
def solve_triangular(matrix: MMatrixArrays, order: Array, x: Array) -> None:
    """Replace b by A^-1 b in `x`, float64 (n,). Row order[i] may refer only to earlier rows."""
    indptr, indices, data, row_sums, scale, _ = matrix
    last = uint64(len(order) - 1)
    for i in range(last + _ONE):
        row, upcoming = order[i], order[min(i + _PREFETCH_DISTANCE, last)]
        prefetch(indptr, order[min(i + _PREFETCH_DISTANCE + _PREFETCH_DISTANCE, last)])
        prefetch(indices, indptr[upcoming])
        prefetch(data, indptr[upcoming])
        prefetch(row_sums, upcoming)
        prefetch(x, upcoming)
        total, pivot = x[row], get_row_sum(matrix, row)
        for entry in range(indptr[row], indptr[row + _ONE]):
            if indices[entry] != row:
                total += scale * data[entry] * x[indices[entry]]
                pivot += scale * data[entry]
        x[row] = total * (1 / pivot)  # The next row need not wait for a division.


@kernel
def solve_triangular_transposed(matrix: MMatrixArrays, order: Array, x: Array) -> None:
    """As `solve_triangular`, for A^-T b."""
    indptr, indices, data, _, scale, _ = matrix
    for row in order[::-1]:
        x[row] = value = x[row] * (1 / sum_diagonal(matrix, row))
        for entry in range(indptr[row], indptr[row + _ONE]):
            if indices[entry] != row:
                x[indices[entry]] += scale * data[entry] * value
