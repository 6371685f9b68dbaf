"""A disk cache of compiled kernels, with one self-validating file for each signature.

It replaces Numba's index of numbered data files. Two processes can give one number to different
signatures there, and the index is unpickled before it is known to be intact or current. Here a
file is replaced atomically and is unpickled only if its digest matches, so that a stale or
damaged file is a cache miss and is then overwritten.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, config, serialize, sigutils
from numba.core.runtime import rtsys

from sparse_bellman.backends.cpu.fingerprint import describe_type, describe_value

_DIGEST_SIZE = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    """The cache of one kernel, in the directory that Numba selects.

    `options` are the compiler options, and `stamp` changes whenever the kernel's source does.
    Raises RuntimeError if no cache directory is writable.
    """

    def __init__(self, function: Any, options: dict[str, Any], stamp: str) -> None:
        super().__init__(function)
        self._prefix = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._stamp = f"{numba.__version__} {llvmlite.__version__} {stamp}".encode()
        closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
        self._variant = (
            (function.__qualname__, describe_value(closure), sorted(options["fastmath"] or ())),
            (sys.implementation.cache_tag, getattr(sys, "abiflags", "")),
            (config.BOUNDSCHECK, int(config.OPT)),  # type: ignore[attr-defined]
        )

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compile result for `signature`, or None on a cache miss."""
        path = self._get_path(signature, target_context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        if digest != self._compute_digest(path, payload):
            return None
        # Machine code needs only the runtime's symbols. Numba's own cache calls refresh(), which
        # also imports every lowering rule (0.3 s); the compiler does that itself after a miss.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Store the compile result. If the write fails, the next process compiles again."""
        if not self._impl.check_cachable(compile_result):
            return
        path = self._get_path(signature, compile_result.codegen)
        payload = serialize.dumps(self._impl.reduce(compile_result))
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(self._compute_digest(path, payload) + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        argument_types, _ = sigutils.normalize_signature(signature)
        key = repr((list(map(describe_type, argument_types)), codegen.magic_tuple(), self._variant))
        key_digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return Path(self.cache_path, f"{self._prefix}.{key_digest}.nbc")

    def _compute_digest(self, path: Path, payload: bytes) -> bytes:
        return hashlib.sha256(path.name.encode() + self._stamp + payload).digest()
