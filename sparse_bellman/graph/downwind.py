"""Downwind ordering: a preorder of the forest in which parents are the heaviest successors.

With random indices, each visit to a parent misses the cache. So the two serial passes work
through a queue whose rows hold all that they need of a vertex.
"""

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import threads
from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, as_csr_arrays, uint32, uint64
from sparse_bellman.backends.cpu.csr import partition_matrix
from sparse_bellman.backends.cpu.jit import helper, kernel, prefetch

_ONE = uint64(1)
_PREFETCH_DISTANCE = uint64(48)

# The forest and the queue are uint32 tables. Their last row is a virtual root above all trees.
_WIDTH = 4
_PARENT, _SUBTREE_SIZE, _PENDING_CHILDREN, _QUEUE_INDEX = range(_WIDTH)  # The forest.
_POSITION, _VERTEX = 1, 2  # The queue. A position starts as a subtree size.


def compute_downwind_ordering(graph: sp.csr_array) -> np.ndarray:
    """A uint32 permutation with each vertex after its heaviest successor. Cycles are cut once."""
    size, row_ranges = graph.shape[0], partition_matrix(graph)
    forest, queue = (np.empty((size + 1, _WIDTH), np.uint32) for _ in range(2))
    threads.parallel_for(row_ranges, _assign_parents, as_csr_arrays(graph), forest)
    _sort_leaves_first(forest, queue)
    threads.parallel_for(row_ranges, _map_parents_to_queue, forest, queue)
    del forest
    order = np.empty(size, np.uint32)
    _write_preorder(queue, order)
    return order


@kernel
def _assign_parents(start: int, stop: int, graph: CsrArrays, forest: Array) -> None:
    """Write each vertex's heaviest other successor as its parent, or itself if it has none."""
    indptr, indices, data = graph
    for vertex in range(uint64(start), uint64(stop)):
        parent, max_weight = uint32(vertex), 0.0
        for entry in range(indptr[vertex], indptr[vertex + _ONE]):
            weight = data[entry] * (indices[entry] != vertex)
            parent = indices[entry] if weight > max_weight else parent
            max_weight = max(max_weight, weight)
        forest[vertex, _PARENT], forest[vertex, _SUBTREE_SIZE] = parent, 1
        forest[vertex, _PENDING_CHILDREN] = 0


@helper
def _push_if_ready(forest: Array, queue: Array, vertex: int, tail: int) -> int:
    """Enqueue a vertex that has no pending child, without a branch. Return the new tail."""
    queue[tail, _PARENT] = forest[vertex, _PARENT]
    queue[tail, _POSITION] = forest[vertex, _SUBTREE_SIZE]
    queue[tail, _VERTEX], forest[vertex, _QUEUE_INDEX] = vertex, tail
    return tail + uint64(forest[vertex, _PENDING_CHILDREN] == 0)


@kernel
def _sort_leaves_first(forest: Array, queue: Array) -> None:
    """Write `queue`: children before parents, each with its position in its parent's subtree."""
    root = uint64(len(forest) - 1)
    for vertex in range(root):
        prefetch(forest, _WIDTH * forest[min(vertex + _PREFETCH_DISTANCE, root - _ONE), _PARENT])
        forest[forest[vertex, _PARENT], _PENDING_CHILDREN] += 1
    forest[root, _SUBTREE_SIZE], forest[root, _PENDING_CHILDREN] = 0, root + _ONE
    head = tail = cycle_vertex = uint64(0)
    for vertex in range(root):
        tail = _push_if_ready(forest, queue, vertex, tail)
    while head < root:
        if head == tail:  # All remaining vertices lie on cycles: cut one.
            while not forest[cycle_vertex, _PENDING_CHILDREN]:
                cycle_vertex += _ONE
            parent, forest[cycle_vertex, _PARENT] = forest[cycle_vertex, _PARENT], root
        else:
            prefetch(forest, _WIDTH * queue[min(head + _PREFETCH_DISTANCE, tail - _ONE), _PARENT])
            parent, subtree_size = queue[head, _PARENT], queue[head, _POSITION]
            queue[head, _POSITION] = forest[parent, _SUBTREE_SIZE]
            forest[parent, _SUBTREE_SIZE] += subtree_size
            head += _ONE
        forest[parent, _PENDING_CHILDREN] -= 1
        tail = _push_if_ready(forest, queue, parent, tail)
    queue[root, _POSITION] = 0
    forest[root, _QUEUE_INDEX] = root


@kernel
def _map_parents_to_queue(start: int, stop: int, forest: Array, queue: Array) -> None:
    """Replace each parent in `queue` by its own index there."""
    for i in range(uint64(start), uint64(stop)):
        prefetch(forest, _WIDTH * queue[min(i + _PREFETCH_DISTANCE, uint64(stop - 1)), _PARENT])
        queue[i, _PARENT] = forest[queue[i, _PARENT], _QUEUE_INDEX]


@kernel
def _write_preorder(queue: Array, order: Array) -> None:
    """Make the positions in `queue` absolute, parents first, and write each vertex to its own."""
    root = uint64(len(queue) - 1)
    for step in range(root):
        i = root - _ONE - step
        prefetch(queue, _WIDTH * queue[i - min(_PREFETCH_DISTANCE, i), _PARENT])
        queue[i, _POSITION] += queue[queue[i, _PARENT], _POSITION]
        order[queue[i, _POSITION]] = queue[i, _VERTEX]
