"""Compile kernels with Numba on first use, so that a run compiles only those that it calls."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

# Logs "compiling ..." at INFO level whenever a kernel is not in the disk cache.
log = logging.getLogger("sparse_bellman.compile")

# Python visits this many matrix entries in a small fraction of the time that Numba takes to load.
INTERPRETED_ENTRIES = 2_000

# Up to this many entries SciPy is fast enough, so that nothing needs compiling.
SCIPY_ENTRIES = 300_000

# Random accesses defeat the hardware prefetcher even on sequential arrays, so kernels prefetch
# a matrix this many entries ahead.
STREAM_AHEAD = 500

_lock = threading.RLock()
_helpers: list[Callable[..., Any]] = []
_unregistered_helpers: list[Callable[..., Any]] = []


class Kernel:
    """A function that runs compiled and without the GIL. It may not allocate arrays."""

    def __init__(self, function: Callable[..., Any], fastmath_flags: set[str]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._fastmath_flags = fastmath_flags
        self._compiled: Callable[..., Any] | None = None

    def select_implementation(self, entries: int) -> Callable[..., Any]:
        """Return the kernel, or for few `entries` the Python function, which needs no compiling."""
        return self._function if entries <= INTERPRETED_ENTRIES else self

    def get_dispatcher(self) -> Callable[..., Any]:
        """Return Numba's dispatcher, which other compiled functions can call."""
        if self._compiled is None:
            with _lock:
                self._compiled = self._compiled or _create_dispatcher(
                    self._function, self._fastmath_flags
                )
        return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.get_dispatcher())(*arguments)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with strict IEEE arithmetic."""
    return Kernel(function, set())


def fused_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with multiplications and additions fused, in the order written."""
    return Kernel(function, {"contract"})


def fast_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with sums reordered and fused. NaN and infinity keep their meaning."""
    return Kernel(function, {"reassoc", "contract", "nsz"})


def helper[F: Callable[..., Any]](function: F) -> F:
    """Let kernels and helpers of any module call `function`, which is inlined into them."""
    _helpers.append(function)
    _unregistered_helpers.append(function)
    return function


def prefetch(array: Any, index: int) -> None:
    """In a kernel, start loading `array[index]` into the cache. Any index is harmless."""


def load_acquire(array: Any, index: int) -> int:
    """In a kernel, read an int64 atomically, and see all that preceded its `store_release`."""
    return array[index]


def store_release(array: Any, index: int, value: int) -> None:
    """In a kernel, write an int64 atomically, after all earlier writes."""
    array[index] = value


def fetch_and_increment(array: Any, index: int) -> int:
    """In a kernel, add 1 to an int64 atomically, and return its previous value."""
    array[index] += 1
    return array[index] - 1


def sched_yield() -> int:
    """In a kernel on POSIX, yield the CPU to any runnable thread."""
    return 0


def sched_getcpu() -> int:
    """In a kernel on Linux, return the index of the current CPU."""
    return 0


def is_loaded() -> bool:
    """Whether a kernel has run, so that another one need not wait for Numba to load."""
    return _register_intrinsics.cache_info().currsize > 0


@cache
def _register_intrinsics() -> None:
    from llvmlite import ir
    from numba.core import cgutils, types
    from numba.extending import lower_builtin, type_callable

    def get_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], signature.args[1], types.intp)
        return builder.gep(array.data, [index])

    type_callable(prefetch)(lambda _: lambda array, index: types.none)
    type_callable(store_release)(lambda _: lambda array, index, value: types.none)
    for function in (load_acquire, fetch_and_increment):
        type_callable(function)(lambda _: lambda array, index: types.int64)

    @lower_builtin(prefetch, types.Array, types.Integer)
    def lower_prefetch(context: Any, builder: Any, *call: Any) -> Any:
        address = builder.bitcast(get_address(context, builder, *call), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # Read, keep, data.
        return context.get_dummy_value()

    @lower_builtin(load_acquire, types.Array, types.Integer)
    def lower_load(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(get_address(context, builder, *call), "acquire", 8)

    @lower_builtin(store_release, types.Array, types.Integer, types.int64)
    def lower_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = get_address(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], address, "release", 8)
        return context.get_dummy_value()

    @lower_builtin(fetch_and_increment, types.Array, types.Integer)
    def lower_increment(context: Any, builder: Any, *call: Any) -> Any:
        address = get_address(context, builder, *call)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    def call_libc(name: str, context: Any, builder: Any, *_: Any) -> Any:
        function_type = ir.FunctionType(cgutils.int32_t, [])
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [])

    for stub in (sched_yield, sched_getcpu):
        type_callable(stub)(lambda _: lambda: types.int32)
        lower_builtin(stub)(partial(call_libc, stub.__name__))


def _create_dispatcher(
    function: Callable[..., Any], fastmath_flags: set[str]
) -> Callable[..., Any]:
    import numba.extending

    from sparse_bellman.backends.cpu.cache import KernelCache
    from sparse_bellman.backends.cpu.fingerprint import describe_function

    _register_compiler_hooks()
    _register_intrinsics()
    # Without Numba's runtime, arrays pass between functions free of reference counting.
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
    while _unregistered_helpers:
        register = numba.extending.register_jitable(forceinline=True, **options)
        register(_unregistered_helpers.pop())
    options |= {"nogil": True, "fastmath": fastmath_flags or False}
    dispatcher: Any = numba.njit(function, **options)
    with suppress(RuntimeError, OSError):  # No writable cache directory, or no source file.
        stamp = _read_own_source() + describe_function(function, _helpers)
        dispatcher._cache = KernelCache(function, options, stamp)
    return dispatcher


@cache
def _read_own_source() -> str:
    """Return this file, whose compiler options and intrinsics affect every kernel."""
    return Path(__file__).read_text(encoding="utf-8")


@cache
def _register_compiler_hooks() -> None:
    from numba.core import compiler_lock, event

    class CompilationLogger(event.Listener):
        def on_start(self, started: Any) -> None:
            function = started.data["dispatcher"].py_func
            if str(function.__module__).startswith("sparse_bellman."):
                log.info("compiling %s", function.__name__)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", CompilationLogger())
    if hasattr(os, "register_at_fork"):
        # A child forked in the middle of another thread's compilation would wait forever.
        for lock in (compiler_lock.global_compiler_lock, _lock):
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )
