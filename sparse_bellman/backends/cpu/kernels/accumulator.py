"""The sparse accumulator (Gilbert, Moler and Schreiber 1992), for forming rows of products."""

from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, uint64
from sparse_bellman.backends.cpu.jit import helper

_ONE = uint64(1)


class SparseAccumulator(NamedTuple):
    """Arrays with one entry more than there are columns. The first two are 0 between rows."""

    sums: Array  # float64
    is_listed: Array  # uint8
    columns: Array  # uint32: the columns of the current row


class RowBuffer(NamedTuple):
    """One thread's rows of an M-matrix under construction."""

    row_ends: Array  # int32 (n,), shared: the end of each row within this buffer
    row_sums: Array  # float64 (n,), shared
    indices: Array  # uint32 (capacity,)
    data: Array  # float64 (capacity,)
    accumulator: SparseAccumulator  # For the current row.


@helper
def add_entry(accumulator: SparseAccumulator, count: int, column: int, weight: float) -> int:
    """Add to a row that has `count` columns, without a branch. Return the new count."""
    is_new = uint64(accumulator.is_listed[column]) ^ _ONE
    accumulator.is_listed[column], accumulator.columns[count] = 1, column
    accumulator.sums[column] += weight
    return count + is_new


@helper
def pop_entry(accumulator: SparseAccumulator, index: int) -> tuple[int, float]:
    """Return a listed column and its sum, and clear them."""
    column = accumulator.columns[index]
    weight = accumulator.sums[column]
    accumulator.sums[column], accumulator.is_listed[column] = 0.0, 0
    return column, weight


@helper
def flush_row(out: RowBuffer, count: int, row: int, used: int) -> int:
    """Move the positive off-diagonal entries out of the accumulator. Return the new `used`."""
    for index in range(count):
        column, weight = pop_entry(out.accumulator, index)
        out.indices[used], out.data[used] = column, weight
        used += uint64((weight > 0) & (column != row))
    out.row_ends[row] = used
    return used
