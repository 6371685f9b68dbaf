"""Local searches for small closed sets, which keep the end-component fixed points subquadratic.

Chatterjee and Henzinger, Faster and dynamic algorithms for maximal end-component decomposition and
related graph problems in probabilistic verification (2011). The graph has S states and R rows.
"""

import math
from typing import NamedTuple

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays
from sparse_bellman.backends.cpu.jit import helper, kernel
from sparse_bellman.graph.state_action_kernels import Predecessors

_MAX_PASSES = 4  # The work of one call, as a multiple of the size of the graph.


class LocalSearch(NamedTuple):
    allowed: Array  # bool (R,)
    goal_rows: Array  # bool (R,)
    is_pending: Array  # bool (S,): the states that lost a row, and have not been searched since.
    pending: Array  # int32 (S,): workspace for the stack of those states.
    members: Array  # int32 (S,): workspace for the states that one search visits.
    is_member: Array  # int32 (S,): 0 between searches.


@helper
def _search_forward(
    state_indptr: Array, csr: CsrArrays, search: LocalSearch, root: int, max_work: float
) -> tuple[int, int, bool]:
    """List the states reachable from `root`; return their count, the work, and whether they are
    a closed set without a goal row. Stops at a goal row, or at `max_work`."""
    search.members[0], search.is_member[root] = root, 1
    head, member_count, work = 0, 1, 0
    while head < member_count:
        state, head = search.members[head], head + 1
        for row in range(state_indptr[state], state_indptr[state + 1]):
            work += 1
            if not search.allowed[row]:
                continue
            work += int(csr.indptr[row + 1]) - int(csr.indptr[row])
            if search.goal_rows[row] or work > max_work:
                return member_count, work, False
            for entry in range(csr.indptr[row], csr.indptr[row + 1]):
                successor = csr.indices[entry]
                if not search.is_member[successor]:
                    search.members[member_count], search.is_member[successor] = successor, 1
                    member_count += 1
    return member_count, work, True


@kernel
def isolate_closed_sets(
    state_indptr: Array, csr: CsrArrays, predecessors: Predecessors, search: LocalSearch
) -> None:
    """Remove from `search.allowed` the rows that enter, from outside, a small closed set.

    Such a row is in no end component, and cannot be followed almost surely by a goal row. The
    searches start at pending states, and take linear time in all, so they may miss some sets.
    """
    size, pending_count = len(csr.indptr) + len(csr.indices), 0
    for state in range(len(search.is_pending)):
        if search.is_pending[state]:
            search.pending[pending_count], pending_count = state, pending_count + 1
    total_work, max_work = 0, 4 * math.sqrt(size)
    while pending_count and total_work < _MAX_PASSES * size:
        pending_count -= 1
        root = search.pending[pending_count]
        search.is_pending[root] = False
        member_count, work, is_closed = _search_forward(state_indptr, csr, search, root, max_work)
        total_work += work
        for index in range(member_count if is_closed else 0):
            state = search.members[index]
            for entry in range(predecessors.indptr[state], predecessors.indptr[state + 1]):
                row, total_work = predecessors.rows[entry], total_work + 1
                source = predecessors.row_states[row]
                if search.allowed[row] and not search.is_member[source]:
                    search.allowed[row] = False
                    if not search.is_pending[source]:
                        search.is_pending[source], search.pending[pending_count] = True, source
                        pending_count += 1
        for index in range(member_count):
            search.is_member[search.members[index]] = 0
