"""Vertex colorings, which ignore self-loops and the direction of edges."""

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, as_csr_arrays, uint64
from sparse_bellman.backends.cpu.csr import list_entries, partition_matrix, sample_indices
from sparse_bellman.backends.cpu.jit import kernel

MAX_COLORS = 32

_ONE = uint64(1)
_LAST_COLOR_BIT = uint64(2 ** (MAX_COLORS - 1))
_MAX_SEARCH_SIZE = 100_000  # Vertices searched for a colored one, before they set their own colors.


def compute_greedy_coloring(graph: sp.csr_array) -> np.ndarray:
    """uint8 colors such that no edge joins equal ones, except in color MAX_COLORS - 1."""
    colors = np.empty(graph.shape[0], np.uint8)
    _color_greedily(as_csr_arrays(graph), np.zeros(graph.shape[0], np.uint32), colors)
    return colors


def compute_two_coloring(graph: sp.csr_array) -> np.ndarray:
    """A mask of one color, which is proper where the graph is bipartite and its edges are local."""
    colors, csr = np.zeros(graph.shape[0], np.uint8), as_csr_arrays(graph)

    def color_block(start: int, stop: int) -> None:
        _color_bipartite(start, stop, csr, colors, np.empty(stop - start + 1, np.uint32))

    threads.parallel_for(row_ranges := partition_matrix(graph), color_block)
    for start, stop in row_ranges[1:]:  # Swap a block's colors if they clash with those before it.
        sample = sample_indices(start, stop)
        rows = np.append(sample, np.arange(start, min(start + len(sample), stop)))
        owners, entries = list_entries(graph.indptr, rows, len(sample))
        is_earlier = (columns := graph.indices[entries]) < start
        clash_count = np.count_nonzero(is_earlier & (colors[columns] == colors[rows[owners]]))
        if 2 * clash_count > np.count_nonzero(is_earlier):
            np.subtract(3, colors[start:stop], out=colors[start:stop])
    return colors == 1


@kernel
def _color_greedily(graph: CsrArrays, color_bits: Array, colors: Array) -> None:
    """Write `colors`. `color_bits`, uint32 (n,), starts at 0. It collects a bit for each color
    among a vertex's predecessors, and then holds that of the vertex's own."""
    indptr, indices, _ = graph
    for vertex in range(uint64(len(colors))):
        used = uint64(color_bits[vertex])
        for entry in range(indptr[vertex], indptr[vertex + _ONE]):
            used |= color_bits[min(uint64(indices[entry]), vertex)]
        used &= _LAST_COLOR_BIT - _ONE
        bit = ~used & (used + _ONE)
        for entry in range(indptr[vertex], indptr[vertex + _ONE]):
            color_bits[max(uint64(indices[entry]), vertex)] |= bit
        color_bits[vertex] = bit
        colors[vertex] = (np.float64(bit).view(np.int64) >> 52) - 1023  # log2, from the exponent.


@kernel
def _color_bipartite(start: int, stop: int, graph: CsrArrays, colors: Array, queue: Array) -> None:
    """Write colors 1 and 2 for a block of vertices. `colors`, uint8 (n,), starts at 0."""
    indptr, indices, _ = graph
    first, size = uint64(start), uint64(stop - start)
    colors[first] = 1
    for root in range(first, first + size):
        adjacent_colors = 0
        for entry in range(indptr[root], indptr[root + _ONE]):
            adjacent_colors |= colors[indices[entry] if indices[entry] - first < size else root]
        if colors[root] or adjacent_colors:
            colors[root] = colors[root] or 1 + (adjacent_colors & 1)
            continue
        # Search for a colored vertex, with the provisional colors 4 and 8.
        colors[root], queue[0], head, tail, is_found, is_swapped = 4, root, 0, 1, False, False
        while head < tail < _MAX_SEARCH_SIZE and not is_found:
            vertex = queue[head]
            head += 1
            for entry in range(indptr[vertex], indptr[vertex + _ONE]):
                other = indices[entry] if indices[entry] - first < size else vertex
                if colors[other] == 0:
                    colors[other], queue[tail] = 12 - colors[vertex], other
                    tail += 1
                elif colors[other] < 4:
                    is_found, is_swapped = True, colors[other] == colors[vertex] // 4
        for vertex in queue[:tail]:
            colors[vertex] = 3 - colors[vertex] // 4 if is_swapped else colors[vertex] // 4
