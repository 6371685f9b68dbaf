"""Reverse topological orders of vertices and of strong components, which ignore self-loops.

SciPy has no such order, and these searches stop early on graphs for which it is of no use.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, as_csr_arrays, uint64
from sparse_bellman.backends.cpu.csr import list_entries, sample_indices
from sparse_bellman.backends.cpu.jit import helper, kernel

_ZERO, _ONE = uint64(0), uint64(1)
_ON_PATH, _LISTED = 1, 2
_FINISHED = 2**31 - 1
_VERTEX, _ENTRY, _VISIT_INDEX, _IS_IN_FRONT = range(4)  # The columns of the search stack.


class ComponentOrder(NamedTuple):
    order: Array  # uint32 (n,): components successors first, each in depth-first postorder
    is_component_end: Array  # bool (n,), by index in `order`


def sort_topologically(graph: sp.csr_array) -> np.ndarray | None:
    """The vertices as uint32, successors first, or None if there is a cycle."""
    size = graph.shape[0]
    order, stack = np.empty(size, np.uint32), np.empty((size, 2), np.uint32)
    # Starting where the edges lead, the search of a graph that is nearly sorted is one linear scan.
    rows = sample_indices(0, size)
    owners, entries = list_entries(graph.indptr, rows, len(rows))
    is_descending = bool(np.sign(graph.indices[entries] - rows[owners]).sum() > 0)
    marks = np.zeros(size, np.uint8)
    is_acyclic = _list_postorder(as_csr_arrays(graph), is_descending, marks, stack, order)
    return order if is_acyclic else None


def sort_strong_components(
    graph: sp.csr_array, max_front_size: int, bandwidth: int | None = None
) -> ComponentOrder | None:
    """None once over `max_front_size` vertices of the search path have an edge from more than
    `bandwidth` (by default, as many) steps further down: elimination would then cause much fill."""
    size = graph.shape[0]
    out = ComponentOrder(np.empty(size, np.uint32), np.zeros(size, bool))
    (low_links, depths), stack = np.zeros((2, size), np.int32), np.empty((size, 4), np.int32)
    search = _list_components.select_implementation(graph.nnz + size)
    limits = max_front_size, max_front_size if bandwidth is None else bandwidth
    return out if search(as_csr_arrays(graph), *limits, low_links, depths, stack, out) else None


@kernel
def _list_postorder(
    graph: CsrArrays, is_descending: bool, marks: Array, stack: Array, order: Array
) -> bool:
    """Write `order`, or return False at the first cycle. `marks`, uint8 (n,), starts at 0."""
    indptr, indices, _ = graph
    count = _ZERO
    for step in range(uint64(len(order))):
        root = uint64(len(order)) - _ONE - step if is_descending else step
        if marks[root]:
            continue
        vertex, entry, depth = root, uint64(indptr[root]), _ZERO
        while True:
            if entry < indptr[vertex + _ONE]:
                successor, entry = uint64(indices[entry]), entry + _ONE
                if marks[successor] == _LISTED or successor == vertex:
                    continue
                if marks[successor] == _ON_PATH:
                    return False
                marks[vertex], stack[depth, _VERTEX], stack[depth, _ENTRY] = _ON_PATH, vertex, entry
                vertex, entry, depth = successor, uint64(indptr[successor]), depth + _ONE
                continue
            marks[vertex], order[count], count = _LISTED, vertex, count + _ONE
            if depth == 0:
                break
            depth -= _ONE
            vertex, entry = uint64(stack[depth, _VERTEX]), uint64(stack[depth, _ENTRY])
    return True


@kernel
def _list_components(
    graph: CsrArrays,
    max_front_size: int,
    bandwidth: int,
    low_links: Array,
    depths: Array,
    stack: Array,
    out: ComponentOrder,
) -> bool:
    """Write `out` by Pearce's algorithm (2016). `low_links` and `depths`, int32, start at 0."""
    indptr, indices, _ = graph
    order, size = out.order, len(out.order)
    visit_count = listed_count = front_size = 0
    pending_start = size  # Vertices of unfinished components are kept at the end of `order`.
    for root in range(uint64(size)):
        if low_links[root]:
            continue
        depth, vertex, entry = 0, uint64(root), _ZERO
        while True:
            if low_links[vertex] == 0:
                visit_count += 1
                low_links[vertex], depths[vertex] = visit_count, depth + 1
                stack[depth, _VERTEX], stack[depth, _VISIT_INDEX] = vertex, visit_count
                stack[depth, _IS_IN_FRONT], entry = 0, uint64(indptr[vertex])
            low_link, end, successor = low_links[vertex], uint64(indptr[vertex + _ONE]), vertex
            while entry < end:
                successor = uint64(indices[entry])
                if low_links[successor] == 0:
                    break
                low_link, entry = min(low_link, low_links[successor]), entry + _ONE
                ancestor = depths[successor] - 1
                if 0 <= ancestor < depth - bandwidth and not stack[ancestor, _IS_IN_FRONT]:
                    stack[ancestor, _IS_IN_FRONT] = 1
                    front_size += 1
                    if front_size > max_front_size:
                        return False
            low_links[vertex] = low_link
            if entry < end:
                stack[depth, _ENTRY] = entry
                depth, vertex = depth + 1, successor
                continue
            depths[vertex] = 0
            front_size -= stack[depth, _IS_IN_FRONT]
            if low_link < stack[depth, _VISIT_INDEX]:
                pending_start -= 1
                order[pending_start] = vertex
            else:
                member_stop = pending_start
                while member_stop < size and low_links[order[member_stop]] >= low_link:
                    low_links[order[member_stop]] = _FINISHED
                    member_stop += 1
                _copy_reversed(order, pending_start, member_stop, listed_count)
                listed_count += member_stop - pending_start + 1
                order[listed_count - 1], out.is_component_end[listed_count - 1] = vertex, True
                low_links[vertex], pending_start = _FINISHED, member_stop
            if depth == 0:
                break
            depth -= 1
            vertex, entry = uint64(stack[depth, _VERTEX]), uint64(stack[depth, _ENTRY])
    return True


@helper
def _copy_reversed(array: Array, start: int, stop: int, destination: int) -> None:
    for i in range((stop - start) // 2):
        array[start + i], array[stop - 1 - i] = array[stop - 1 - i], array[start + i]
    for i in range(stop - start):
        array[destination + i] = array[start + i]
