"""The loop that is compiled together with the user's function. Importing it loads Numba.

It is compiled in each process, so it only copies outcomes into records; a cached kernel does the
rest. The copies are intrinsics, which compile quickly and refuse a type that they would truncate.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic

from sparse_bellman.backends.cpu.kernels import state_table
from sparse_bellman.builders.explorer import NEGATIVE_ROUNDING

_INTEGERS = types.Integer, types.Boolean
_NUMBERS = *_INTEGERS, types.Float


# The hash table's slots for this many states' outcomes are prefetched together.
_STATES_PER_STORE = 16


@lru_cache(maxsize=8)
def create_loop(function: Any, action_function: Any, has_actions: bool) -> Callable[..., bool]:
    """A function that explores the queue up to `stop`, or until the table must grow.

    It returns False if `records` must grow. `cursor` gets the current position in the queue, and
    the current action or its index; -1 before the first.
    """
    store_outcomes = state_table.store_outcomes.get_dispatcher()
    has_action_function = action_function is not None

    def explore_states(table, records, numbers, template, actions, cursor, stop):  # type: ignore[no-untyped-def]
        counts, states, queue = table.counts, table.states, table.queue
        has_room = True
        while has_room:
            first = counts[state_table.EXPLORED]
            last = min(first + _STATES_PER_STORE, counts[state_table.QUEUED], stop)
            count = ordinal = 0
            for source in range(first, last):
                state = _read_state(states, queue[source], template)
                cursor[0], cursor[1] = source, -1
                for key in action_function(state) if has_action_function else range(len(actions)):
                    cursor[1] = key
                    if not has_actions:
                        outcomes = function(state)
                    else:
                        outcomes = function(state, key if has_action_function else actions[key])
                    if outcomes is not None:
                        for outcome in outcomes:
                            if count == len(records):
                                return False
                            _write_record(records, count, (source, ordinal, key), outcome, template)
                            count += 1
                    ordinal += 1
            counts[state_table.EXPLORED] = last
            has_room = store_outcomes(table, records, numbers, count, NEGATIVE_ROUNDING)
            has_room &= first < last
        return True

    explore_states.__module__ = "__main__"  # Otherwise it is logged as a kernel that is cached.
    return numba.njit(explore_states, nogil=True)


def _get_elements(numba_type: Any) -> list[Any]:
    return list(numba_type.types) if isinstance(numba_type, types.BaseTuple) else [numba_type]  # type: ignore[attr-defined]


def _unpack_value(builder: Any, numba_type: Any, value: Any) -> list[Any]:
    is_tuple = isinstance(numba_type, types.BaseTuple)
    return cgutils.unpack_tuple(builder, value) if is_tuple else [value]


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of row `arguments[1]` in `arguments[0]`, a C-ordered matrix."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(matrix.data, [builder.mul(row, builder.extract_value(matrix.shape, 1))])


def _is_valid_outcome(outcome: Any, template: Any) -> bool:
    if not isinstance(outcome, types.BaseTuple) or len(outcome) not in (3, 4):
        return False
    probability, state, *others = _get_elements(outcome)
    variables, expected = _get_elements(state), _get_elements(template)
    return (
        all(isinstance(number, _NUMBERS) for number in (probability, *others))
        and isinstance(state, types.BaseTuple) == isinstance(template, types.BaseTuple)
        and len(variables) == len(expected)
        and all(
            isinstance(variable, types.Boolean if kind == types.boolean else _INTEGERS)
            for variable, kind in zip(variables, expected, strict=True)
        )
    )


@intrinsic
def _read_state(_: Any, states: Any, index: Any, template: Any) -> Any:
    """Row `index` of the int64 matrix `states`, with the type of `template`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, variables = _get_row_pointer(context, builder, signature, arguments), []
        for column, kind in enumerate(_get_elements(template)):
            value = builder.load(cgutils.gep(builder, row, column))
            variables.append(context.cast(builder, value, types.int64, kind))
        is_tuple = isinstance(template, types.BaseTuple)
        return context.make_tuple(builder, template, variables) if is_tuple else variables[0]

    return template(states, index, template), generate_code


@intrinsic
def _write_record(_: Any, records: Any, index: Any, pair: Any, outcome: Any, template: Any) -> Any:
    """Write row `index` of `records`, in the layout of `state_table`, starting with `pair`."""
    if not isinstance(pair[2], types.Integer) or not _is_valid_outcome(outcome, template):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = _get_row_pointer(context, builder, signature, arguments)

        def store_value(column: int, value: Any, source: Any, target: Any = types.int64) -> None:
            pointer = cgutils.gep(builder, row, column)
            converted = context.cast(builder, value, source, target)
            builder.store(builder.bitcast(converted, pointer.type.pointee), pointer)

        values = cgutils.unpack_tuple(builder, arguments[3])
        terminated = cgutils.false_bit
        if len(values) == 4:
            terminated = context.cast(builder, values[3], outcome[3], types.boolean)
        for column, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            store_value(column, value, pair[column])
        store_value(state_table.PROBABILITY, values[0], outcome[0], types.float64)
        store_value(state_table.REWARD, values[2], outcome[2], types.float64)
        store_value(state_table.TERMINATED, terminated, types.boolean)
        variables = _unpack_value(builder, outcome[1], values[1])
        for column, kind in enumerate(_get_elements(outcome[1])):
            store_value(state_table.VARIABLES + column, variables[column], kind)
        return context.get_dummy_value()

    return types.none(records, index, pair, outcome, template), generate_code
