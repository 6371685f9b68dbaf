"""Kernels for backward reachability that need no transpose. `csr` is an (n, n) matrix."""

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, uint32, uint64
from sparse_bellman.backends.cpu.jit import helper, kernel

_ZERO, _ONE = uint64(0), uint64(1)

# The lowlink of a state that is excluded, or whose component is complete.
CLOSED = uint32(2**32 - 1)


@helper
def _has_marked_successor(csr: CsrArrays, state: int, is_marked: Array) -> bool:
    indptr, indices, _ = csr
    found = False
    for entry in range(indptr[state], indptr[state + _ONE]):
        found |= is_marked[indices[entry]]
    return found


@kernel
def mark_by_sweeps(csr: CsrArrays, is_marked: Array, candidates: Array) -> bool:
    """Mark the `candidates` that can reach a marked state; return whether all were found.

    Sweeps alternate backward and forward, and stop once one marks under a quarter of the rest.
    Writes `is_marked` (bool, (n,)), and overwrites `candidates` (int64 state indices).
    """
    start, stop, sweep_count = 0, len(candidates), 0
    while stop > start:
        step = 1 if sweep_count % 2 else -1
        write_index = first = start if sweep_count % 2 else stop - 1
        for index in range(first, first + step * (stop - start), step):
            state = uint64(candidates[uint64(index)])
            is_marked[state] = is_found = _has_marked_successor(csr, state, is_marked)
            candidates[uint64(write_index)] = state
            write_index += step * (not is_found)
        found_count = stop - start - step * (write_index - first)
        if found_count == 0 or (sweep_count > 0 and found_count < (stop - start) / 4):
            return found_count == 0
        start, stop = (start, write_index) if sweep_count % 2 else (write_index + 1, stop)
        sweep_count += 1
    return True


@kernel
def mark_by_search(
    csr: CsrArrays, is_marked: Array, lowlink: Array, component_stack: Array, call_stack: Array
) -> None:
    """Mark all states that can reach a marked state, in linear time.

    Tarjan's depth-first search stops at the first state with a marked successor: every state on
    the component stack can reach the search path, and is marked.

    Writes `is_marked` (bool, (n,)). `lowlink` (uint32, (n,)) starts at 0, or at CLOSED to exclude
    a state. `component_stack` (uint32, (n,)) and `call_stack` (uint32, (n, 2)) are workspace.
    """
    indptr, indices, _ = csr
    for offset in range(uint64(len(is_marked))):
        state = uint64(len(is_marked)) - _ONE - offset
        if is_marked[state] or lowlink[state]:
            continue
        stack_size = depth = entry = preorder = _ZERO
        while True:
            if not lowlink[state]:
                component_stack[stack_size], stack_size = state, stack_size + _ONE
                if _has_marked_successor(csr, state, is_marked):
                    break
                lowlink[state], preorder, entry = stack_size, stack_size, uint64(indptr[state])
            if entry < indptr[state + _ONE]:
                successor = uint64(indices[entry])
                if lowlink[successor]:
                    lowlink[state], entry = min(lowlink[state], lowlink[successor]), entry + _ONE
                else:
                    call_stack[depth, 0], call_stack[depth, 1] = preorder, entry
                    state, depth = successor, depth + _ONE
                continue
            if lowlink[state] == preorder:
                for index in range(preorder - _ONE, stack_size):
                    lowlink[component_stack[index]] = CLOSED
                stack_size = preorder - _ONE
            if depth == 0:
                break
            depth -= _ONE
            preorder, entry = uint64(call_stack[depth, 0]), uint64(call_stack[depth, 1])
            state = uint64(component_stack[preorder - _ONE])
        for index in range(stack_size):
            is_marked[component_stack[index]] = True
