"""The output directory of a batch, with a manifest of the files that batches have written there.

Workers write to a staging directory. Only the run that holds the manifest's lock renames a file to
its final name, after recording its hash. So a kill at any moment leaves no unrecorded file, and a
worker that outlives its run cannot modify a result.
"""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sparse_bellman.batch.jobs import hash_file
from sparse_bellman.errors import ModelError

STATE_DIRECTORY = ".sparse-bellman"

# In exclusive mode the first write takes a lock that lasts until the process ends, however it ends.
_OPEN_MANIFEST = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS written (
    name TEXT, digest TEXT, fingerprint TEXT, record TEXT, PRIMARY KEY (name, digest, fingerprint)
);
COMMIT;
"""


class OutputDirectory:
    def __init__(self, path: Path, manifest: sqlite3.Connection) -> None:
        self.path = path
        self.staging = path / STATE_DIRECTORY / f"staging-{uuid.uuid4().hex}"
        self._manifest = manifest

    def read_records(self, name: str) -> dict[str, dict[str, Any]]:
        """The metadata of the file `name`, by job fingerprint. Refuses an unrecorded file."""
        path = self.path / name
        if not path.exists() and not path.is_symlink():
            return {}
        query = "SELECT fingerprint, record FROM written WHERE name = ? AND digest = ?"
        digest = hash_file(path) if path.is_file() else ""
        if not (rows := self._manifest.execute(query, (name, digest)).fetchall()):
            raise ModelError(
                f"{path} was not written by a batch, or was edited since; move it away, or "
                "choose another output directory"
            )
        return {fingerprint: self._parse_record(name, record) for fingerprint, record in rows}

    def publish_file(self, name: str, fingerprint: str = "", record: Any = None) -> None:
        """Record a staged file, and rename it to its final name."""
        self.read_records(name)
        row = name, hash_file(self.staging / name), fingerprint, json.dumps(record)
        self._manifest.execute("INSERT OR REPLACE INTO written VALUES (?, ?, ?, ?)", row)
        (self.staging / name).replace(self.path / name)

    def _parse_record(self, name: str, text: Any) -> dict[str, Any]:
        """A record is a JSON object of scalars, or null for a summary."""
        with suppress(ValueError, TypeError, RecursionError):
            record = json.loads(text) or {}
            if isinstance(record, dict) and not any(
                isinstance(value, list | dict) for value in record.values()
            ):
                return record
        raise ModelError(
            f"{self.path / STATE_DIRECTORY}: the manifest's record of {name} is corrupt; delete "
            "that result, or choose another output directory"
        )


@contextmanager
def lock_output_directory(path: Path, *, read_only: bool) -> Iterator[OutputDirectory]:
    """Lock the directory for this run. With `read_only`, a missing one is not created."""
    state_directory = path / STATE_DIRECTORY
    if not read_only:
        state_directory.mkdir(parents=True, exist_ok=True)
    location = state_directory / "ledger.sqlite" if state_directory.is_dir() else ":memory:"
    try:
        with closing(sqlite3.connect(location, timeout=0, isolation_level=None)) as manifest:
            manifest.executescript(_OPEN_MANIFEST)
            directory = OutputDirectory(path, manifest)
            try:
                if not read_only:
                    _remove_staging_directories(state_directory)
                    directory.staging.mkdir()
                yield directory
            finally:
                _remove_staging_directories(state_directory)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise ModelError(f"another batch is running in {path}; wait for it to end") from None
        raise ModelError(f"{location}: {error}; choose another output directory") from None


def _remove_staging_directories(state_directory: Path) -> None:
    for staging in state_directory.glob("staging-*"):
        shutil.rmtree(staging, ignore_errors=True)
