"""Schedule the two triangular solves of a matrix as pipelines, where its order allows that."""

import os

import numpy as np

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import CsrArrays
from sparse_bellman.backends.cpu.kernels import wavefront
from sparse_bellman.backends.cpu.kernels.wavefront import COUNTER_STRIDE, Wavefront

# In shorter segments or chunks, the transfers between the cores' caches take most of the time.
MIN_SEGMENT_LENGTH = 2_048
MIN_CHUNK_SIZE = 64
_CHUNKS_PER_THREAD = 4  # In one segment.

# Independent blocks need more iterations, so they too gain only about this power of the threads.
_MIN_SPEED_UP_EXPONENT = 3 / 4
_EFFICIENCY = 0.8  # Of a pipelined sweep, which reads the results of other cores.


def plan_wavefronts(csr: CsrArrays, thread_count: int) -> tuple[Wavefront, Wavefront] | None:
    """The schedules of the forward and the backward solve, or None if they overlap too little."""
    min_parallelism = thread_count**_MIN_SPEED_UP_EXPONENT / _EFFICIENCY
    if thread_count < min_parallelism or not hasattr(os, "sched_yield"):
        return None
    size = len(csr.indptr) - 1
    min_length = max(MIN_SEGMENT_LENGTH, 2 * MIN_CHUNK_SIZE * thread_count)
    bounds = np.empty(size // min_length + 2, np.int64)
    if not (count := wavefront.find_segments(csr, min_length, size // thread_count // 2, bounds)):
        return None
    bounds = np.append(bounds[:count], size)
    lengths, lags = np.diff(bounds), np.empty((2, count), np.int64)
    row_segments = np.repeat(np.arange(count, dtype=np.uint32), lengths)
    ranges = threads.partition_rows(0, count, len(csr.indices))
    threads.parallel_for(ranges, wavefront.compute_lags, csr, bounds, row_segments, lags)
    chunk_size = max(size // (count * _CHUNKS_PER_THREAD * thread_count), MIN_CHUNK_SIZE)
    # A segment starts when the one before it has a lead, or else when a thread is free.
    delays = np.clip(lags + chunk_size, lengths / thread_count, lengths)
    if size < min_parallelism * delays.sum(axis=1).mean():
        return None
    counters = np.zeros((2, COUNTER_STRIDE * (count + 1)), np.int64)
    forward = Wavefront(bounds, lags[0], chunk_size, counters[0])
    return forward, Wavefront(size - bounds[::-1], lags[1, ::-1].copy(), chunk_size, counters[1])
