"""Gather, scatter and sort vectors and CSR rows."""

from sparse_bellman.backends.cpu.arrays import Array, CsrArrays, uint64
from sparse_bellman.backends.cpu.jit import kernel, prefetch

_ONE = uint64(1)
_PREFETCH_DISTANCE = uint64(32)


@kernel
def gather_values(start: int, stop: int, x: Array, indices: Array, out: Array) -> None:
    """Write out[i] = x[indices[i]]."""
    for i in range(uint64(start), uint64(stop)):
        out[i] = x[indices[i]]


@kernel
def measure_rows(
    start: int, stop: int, indptr: Array, rows: Array, inverse: Array | None, lengths: Array
) -> None:
    """Write the length of row rows[i] to lengths[i] and, if given, inverse[rows[i]] = i."""
    for i in range(uint64(start), uint64(stop)):
        row = uint64(rows[i])
        lengths[i] = indptr[row + _ONE] - indptr[row]
        if inverse is not None:
            inverse[row] = i


@kernel
def copy_rows(
    start: int, stop: int, csr: CsrArrays, rows: Array, column_map: Array | None, out: CsrArrays
) -> None:
    """Write row rows[i] of `csr` as row i of `out`, whose indptr is given.

    Columns are mapped through `column_map`, uint32 (n,), unless it is None.
    """
    indptr, indices, data = csr
    last, distance = uint64(stop - 1), _PREFETCH_DISTANCE
    for i in range(uint64(start), uint64(stop)):
        prefetch(indptr, rows[min(i + distance + distance, last)])
        source = uint64(indptr[rows[min(i + distance, last)]])
        prefetch(indices, source)
        prefetch(data, source)
        source = uint64(indptr[rows[i]])
        for entry in range(out.indptr[i], out.indptr[i + _ONE]):
            out.indices[entry], out.data[entry] = indices[source], data[source]
            source += _ONE
    if column_map is not None:
        end = uint64(out.indptr[stop])
        for entry in range(uint64(out.indptr[start]), end):
            prefetch(column_map, out.indices[min(entry + distance + distance, end - _ONE)])
            out.indices[entry] = column_map[out.indices[entry]]


@kernel
def count_columns(start: int, stop: int, csr: CsrArrays, counts: Array) -> None:
    """Add the entries that some rows have in each column to `counts`, uint32 (columns,)."""
    for entry in range(csr.indptr[start], csr.indptr[stop]):
        counts[csr.indices[entry]] += 1


@kernel
def scatter_rows(start: int, stop: int, csr: CsrArrays, cursors: Array, out: CsrArrays) -> None:
    """Write some rows of `csr` as columns of `out`, each entry at the cursor of its column."""
    indptr, indices, data = csr
    last, distance = uint64(len(indices) - 1), _PREFETCH_DISTANCE
    for row in range(uint64(start), uint64(stop)):
        for entry in range(indptr[row], indptr[row + _ONE]):
            prefetch(cursors, indices[min(entry + distance + distance, last)])
            target = cursors[indices[min(entry + distance, last)]]
            prefetch(out.indices, target)
            prefetch(out.data, target)
            target = cursors[indices[entry]]
            out.indices[target], out.data[target] = row, data[entry]
            cursors[indices[entry]] = target + 1


@kernel
def sort_by_key(start: int, stop: int, keys: Array, key_ends: Array, out: Array) -> None:
    """Counting-sort the indices from start to stop stably by `keys`, uint8, into out[start:stop].

    `key_ends`, int64, starts at 0, and receives each key's end.
    """
    for i in range(uint64(start), uint64(stop)):
        key_ends[keys[i]] += 1
    offset = start
    for key in range(len(key_ends)):
        key_ends[key], offset = offset, offset + key_ends[key]
    for i in range(uint64(start), uint64(stop)):
        out[uint64(key_ends[keys[i]])] = i
        key_ends[keys[i]] += 1
