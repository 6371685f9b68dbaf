"""Breadth-first orderings and neighborhoods."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, as_csr_arrays, uint64
from sparse_bellman.backends.cpu.jit import kernel, prefetch

_PREFETCH_DISTANCE = 8


class Ball(NamedTuple):
    """The vertices nearest to a root, in breadth-first order."""

    vertices: np.ndarray
    distances: np.ndarray
    girth: int  # The shortest cycle through the root that was seen, self-loops apart, or 0.


def compute_bfs_ordering(graph: sp.csr_array) -> np.ndarray:
    """A uint32 permutation that gives neighbors nearby indices."""
    return _search_from(graph, 0, graph.shape[0], graph.shape[0]).vertices


def find_ball(graph: sp.csr_array, root: int, max_size: int) -> Ball:
    """The first `max_size` vertices that `root` reaches."""
    return _search_from(graph, root, root + 1, max_size)


def _search_from(graph: sp.csr_array, first_root: int, root_stop: int, max_size: int) -> Ball:
    order, distances = np.empty(max_size, np.uint32), np.empty(max_size, np.int32)
    csr, is_visited = as_csr_arrays(graph), np.zeros(graph.shape[0], bool)
    out = Ball(order, distances, 0)
    count, girth = _search_breadth_first(first_root, root_stop, csr, is_visited, out)
    return Ball(order[:count], distances[:count], girth)


@kernel
def _search_breadth_first(
    first_root: int, root_stop: int, graph: CsrArrays, is_visited: Array, out: Ball
) -> tuple[int, int]:
    """Search from each unvisited root in turn, until `out` is full.

    Returns the number of vertices written, and the girth at the first root.
    """
    (indptr, indices, _), (order, distances, _) = graph, out
    head = tail = girth = 0
    for root in range(first_root, root_stop):
        if not is_visited[root]:
            is_visited[root], order[tail], distances[tail] = True, root, 0
            tail += 1
        while head < tail:
            vertex = order[head]
            prefetch(indptr, order[min(head + 2 * _PREFETCH_DISTANCE, tail - 1)])
            prefetch(indices, indptr[order[min(head + _PREFETCH_DISTANCE, tail - 1)]])
            for entry in range(indptr[vertex], indptr[vertex + uint64(1)]):
                successor = indices[entry]
                if tail == len(order):
                    return tail, girth
                if not is_visited[successor]:
                    is_visited[successor], order[tail] = True, successor
                    distances[tail] = distances[head] + 1
                    tail += 1
                elif successor == first_root and head and not girth:
                    girth = distances[head] + 1
            head += 1
    return tail, girth
