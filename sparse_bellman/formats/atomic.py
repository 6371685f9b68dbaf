"""Write a file so that readers see the old content or the new, and never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparse_bellman.formats.paths import PathLike, create_file_error


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    target = path.resolve()  # Write through a symbolic link instead of replacing it.
    if not target.parent.is_dir():
        raise create_file_error(
            path, f"the directory {path.parent} does not exist; create it first"
        )
    if target.exists() and not target.is_file():
        raise create_file_error(path, "this is not a regular file; name a file to write")
    temporary = target.with_name(f".partial-{os.urandom(6).hex()}-{path.name[-50:]}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
