"""Pipelined triangular solves, which give the sequential result on any number of threads.

The rows are split into segments, such as the planes of a lattice. Threads claim segments in
order, and each follows the segment before its own at a fixed lag. A thread waits only for
segments that are claimed already, so a sweep completes however few threads run.

A position counts rows in the direction of the sweep, and an offset counts them within a segment.
"""

from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import MAX_INDEX, Array, CsrArrays, int64, uint64
from sparse_bellman.backends.cpu.jit import (
    fetch_and_increment,
    helper,
    kernel,
    load_acquire,
    sched_yield,
    store_release,
)

COUNTER_STRIDE = 16  # Each counter has two cache lines to itself.

_ONE = uint64(1)
_COMPLETE = 4 * MAX_INDEX
_SPINS_PER_YIELD = 64


class Wavefront(NamedTuple):
    """A row at offset k reads earlier segments only up to offset k + the lag of its segment.

    No segment gets ahead of the one before it, so waiting for that one covers all of them.
    """

    bounds: Array  # int64 (segments + 1,): the position at which each segment starts
    lags: Array  # int64 (segments,), nonnegative
    chunk_size: int
    # int64, 0 before a sweep: the segments claimed, and then the rows that each has completed.
    counters: Array


class Chunk(NamedTuple):
    """The positions that a thread may process without waiting. Empty once the sweep is complete."""

    segment: int
    start: int
    stop: int


@helper
def claim_first_chunk(wavefront: Wavefront | None, start: int, stop: int) -> Chunk:
    """Without a `wavefront`, the positions from `start` to `stop` are the only chunk."""
    if wavefront is None:
        return Chunk(int64(0), int64(start), int64(stop))
    return _claim_segment(wavefront)


@helper
def claim_next_chunk(wavefront: Wavefront | None, chunk: Chunk) -> Chunk:
    """Publish the results of `chunk` to the other threads."""
    if wavefront is None:
        return Chunk(chunk.segment, chunk.stop, chunk.stop)
    segment, index = chunk.segment, COUNTER_STRIDE * (chunk.segment + 1)
    if chunk.stop < wavefront.bounds[segment + 1]:
        store_release(wavefront.counters, index, chunk.stop - wavefront.bounds[segment])
        return _wait_for_chunk(wavefront, segment, chunk.stop)
    _wait_for_offset(wavefront, segment - 1, _COMPLETE)
    store_release(wavefront.counters, index, _COMPLETE)
    return _claim_segment(wavefront)


@helper
def _claim_segment(wavefront: Wavefront) -> Chunk:
    segment, count = fetch_and_increment(wavefront.counters, 0), len(wavefront.lags)
    if segment < count:
        return _wait_for_chunk(wavefront, segment, wavefront.bounds[segment])
    _wait_for_offset(wavefront, count - 1, _COMPLETE)
    return Chunk(segment, int64(0), int64(0))


@helper
def _wait_for_chunk(wavefront: Wavefront, segment: int, start: int) -> Chunk:
    bounds, lags, chunk_size, _ = wavefront
    stop = min(start + chunk_size, bounds[segment + 1])
    _wait_for_offset(wavefront, segment - 1, stop - bounds[segment] + lags[segment])
    return Chunk(segment, start, stop)


@helper
def _wait_for_offset(wavefront: Wavefront, segment: int, offset: int) -> None:
    spin_count, index = 0, COUNTER_STRIDE * (segment + 1)
    while segment >= 0 and load_acquire(wavefront.counters, index) < offset:
        spin_count += 1
        if spin_count % _SPINS_PER_YIELD == 0:  # The other thread may be waiting for this core.
            sched_yield()


@kernel
def find_segments(csr: CsrArrays, min_length: int, max_length: int, bounds: Array) -> int:
    """Write the first row of each segment to `bounds`, int64, and return their number.

    Returns 0 if one would exceed `max_length`. A segment ends where the entries that cross the
    boundary from its two adjacent rows span over half of its length, or of the previous one's.
    """
    indptr, indices, _ = csr
    bounds[0], count, row, previous_length = 0, 1, min_length, max_length
    while row < len(indptr) - 1:
        length, is_boundary = row - bounds[count - 1], True
        if length > max_length:
            return 0
        min_span = min(length, previous_length) // 2
        for entry in range(indptr[row], indptr[row + 1]):
            is_boundary &= not 0 < row - int64(indices[entry]) <= min_span
        for entry in range(indptr[row - 1], indptr[row] if is_boundary else 0):
            is_boundary &= not 0 <= int64(indices[entry]) - row < min_span
        if is_boundary:
            bounds[count], count, previous_length = row, count + 1, length
        row += min_length if is_boundary else 1
    return count


@kernel
def compute_lags(
    start: int, stop: int, csr: CsrArrays, bounds: Array, row_segments: Array, lags: Array
) -> None:
    """Write the lags of some segments, forward and backward, to `lags`, int64 (2, segments).

    A lag of half the segment leaves little to overlap, so the scan stops there with MAX_INDEX.
    """
    indptr, indices, _ = csr
    for segment in range(start, stop):
        first, end, forward_lag, backward_lag = bounds[segment], bounds[segment + 1], 0, 0
        for row in range(first, end):
            for entry in range(indptr[uint64(row)], indptr[uint64(row) + _ONE]):
                column = int64(indices[entry])
                other = uint64(row_segments[uint64(column)])
                if column < first:
                    forward_lag = max(forward_lag, (column - bounds[other]) - (row - first))
                elif column >= end:
                    backward_lag = max(backward_lag, (bounds[other + _ONE] - column) - (end - row))
            if 2 * max(forward_lag, backward_lag) > end - first:
                forward_lag = backward_lag = MAX_INDEX
                break
        lags[0, segment], lags[1, segment] = forward_lag, backward_lag
