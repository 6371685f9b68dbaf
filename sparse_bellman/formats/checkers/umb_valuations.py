"""Unpack the state variables of a UMB file, which holds one bit-packed record for each state."""

from typing import Any

import numpy as np

from sparse_bellman.formats.checkers.umb_archive import UmbArchive

_DEFAULT_BITS = {"bool": 1, "rational": 128}


def read_state_variables(archive: UmbArchive, index: dict[str, Any]) -> dict[str, np.ndarray]:
    """The integer and Boolean variables that every state has."""
    classes = index.get("valuations", {}).get("states", {}).get("classes", [])
    if len(classes) != 1 or "valuations/states/valuations.bin" not in archive:
        return {}
    fields, bit_count = [], 0
    for variable in classes[0]["variables"]:
        if "padding" in variable:
            bit_count += variable["padding"]
            continue
        kind = variable["type"]["type"]
        size = variable["type"].get("size", _DEFAULT_BITS.get(kind, 64))
        bit_count += variable.get("is-optional", False)
        if kind in ("bool", "int", "uint") and size <= 64 and not _is_internal(variable):
            fields.append((variable, bit_count, size))
        bit_count += size
    n_states, record_size = index["transition-system"]["#states"], -(-bit_count // 8)
    packed = archive.read_array("valuations/states/valuations.bin", "u1", n_states * record_size)
    records = packed.reshape(n_states, record_size)
    return {
        variable["name"]: _decode_field(_extract_bits(records, start, size), size, variable)
        for variable, start, size in fields
        if not variable.get("is-optional") or _extract_bits(records, start - 1, 1).all()
    }


def _is_internal(variable: dict[str, Any]) -> bool:
    """Storm adds a flag for range errors, and a location for JANI automata that have only one."""
    name = variable["name"]
    return name == "_OutOfBoundsBit" or (name.startswith("_loc_") and variable.get("upper") == 0)


def _extract_bits(records: np.ndarray, start: int, size: int) -> np.ndarray:
    """Bits `start` to `start + size` of each row of bytes, as unsigned integers."""
    first_byte, shift = divmod(start, 8)
    dtype = np.min_scalar_type(2**size - 1)
    values = (records[:, first_byte] >> shift).astype(dtype, copy=False)
    for byte in range(1, -(-(shift + size) // 8)):
        values |= records[:, first_byte + byte].astype(dtype) << (8 * byte - shift)
    return values & (2**size - 1)


def _decode_field(bits: np.ndarray, size: int, variable: dict[str, Any]) -> np.ndarray:
    kind, offset = variable["type"]["type"], variable.get("offset", 0)
    if kind == "bool":
        return (bits != 0).view(np.int8)
    dtype = np.dtype(np.int32 if 2**size + abs(offset) < 2**31 else np.int64)
    values = bits.astype(dtype)
    if kind == "int":  # Extend the sign.
        unused_bits = 8 * dtype.itemsize - size
        values = (values << unused_bits) >> unused_bits
    return values + offset if offset else values
