"""A job, and the two hashes that name its result and tell whether that result is current."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, get_args

from sparse_bellman import __version__
from sparse_bellman.queries.messages import format_job_key, replace_keywords
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.sources import Assignments, Source

SOURCE_KEYS = {field.name for source in get_args(Source) for field in fields(source)}
_JOB_KEYS = SOURCE_KEYS | {field.name for field in fields(Settings)}

# The names of stored results depend on these keys, which are hashed whatever their values. Any
# other key is hashed only if it is not at its default, so a new key renames no result.
_ALWAYS_HASHED_KEYS = frozenset(
    """path rewards labels missing_ends_episode mmap
    layout size kind seed moves slip step_reward boundary_reward forbidden_reward target_reward
    terminal_targets targets jumps
    question policy gamma method epsilon against start steps minimize q_values rtol atol max_iter
    time_limit""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Job:
    """One query on one model.

    Attributes:
        directory: The directory that contains the job file.
        model_parameters: The values that identify `source` among the variants of `model`.
    """

    model: str
    source: Source
    settings: Settings
    directory: Path
    model_parameters: Assignments = ()

    @property
    def name(self) -> str:
        """Readable, valid in any file system, and unchanged when `directory` moves."""
        parameters = self.get_parameters()
        shown = [parameters[key] for key in ("model", "question", "policy", "gamma", "method")]
        tokens = (re.findall(r"[A-Za-z0-9.]+", str(part)) for part in shown if part is not None)
        prefix = "_".join("-".join(parts)[-40:] for parts in tokens).lstrip("._")
        return f"{prefix}_{self._hash_settings()[:10]}"

    def get_parameters(self) -> dict[str, Any]:
        """The job's columns in the summary."""
        return (
            {"model": self.model}
            | dict(self.model_parameters)
            | {
                key: self._format_path(value) if isinstance(value, Path) else value
                for key, value in asdict(self.settings).items()
            }
        )

    def compute_fingerprint(self, inputs: InputFiles) -> str:
        """Changes with the settings, the contents of the inputs and the version of the package."""
        return _hash_json([self._hash_settings(), inputs.get_digests(self), __version__])

    def _hash_settings(self) -> str:
        # time_limit decides whether there is a result, but not its values.
        settings = _select_hashed_fields(self.settings) | {"time_limit": None}
        source = _select_hashed_fields(self.source)
        return _hash_json([self.model, source, settings], self._format_path)

    def _format_path(self, path: Path) -> str:
        return format_path(path, self.directory)


class InputFiles:
    """The files that jobs read, each hashed once, as they were when first accessed."""

    def __init__(self) -> None:
        self._source_files: dict[Source, list[Path]] = {}
        self._stats: dict[Path, tuple[int, int]] = {}
        self._digests: dict[Path, str] = {}

    def get_digests(self, job: Job) -> list[str]:
        return list(map(self._get_digest, self._list_files(job)))

    def get_model_version(self, job: Job) -> str:
        return _hash_json(list(map(self._get_digest, self._list_model_files(job))))

    def find_changed_files(self, job: Job) -> list[Path]:
        """The files of `job` that changed after `get_digests`."""
        paths = self._list_files(job)
        return [
            path for path in paths if not path.exists() or _read_stat(path) != self._stats[path]
        ]

    def _list_files(self, job: Job) -> list[Path]:
        return self._list_model_files(job) + job.settings.list_input_files()

    def _list_model_files(self, job: Job) -> list[Path]:
        if job.source not in self._source_files:
            self._source_files[job.source] = job.source.list_input_files()
        return self._source_files[job.source]

    def _get_digest(self, path: Path) -> str:
        if path not in self._digests:
            self._stats[path], self._digests[path] = _read_stat(path), hash_file(path)
        return self._digests[path]


def format_job_message(message: str, inputs: Iterable[Any]) -> str:
    """`message` with job-file keys for Python keywords. Paths among `inputs` stay unchanged."""
    return replace_keywords(message, _JOB_KEYS, format_job_key, inputs) if message else message


def format_path(path: Path, directory: Path) -> str:
    return Path(os.path.relpath(path, directory)).as_posix()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _select_hashed_fields(table: Settings | Source) -> dict[str, Any]:
    return {
        field.name: getattr(table, field.name)
        for field in fields(table)
        if field.name in _ALWAYS_HASHED_KEYS or getattr(table, field.name) != field.default
    }


def _read_stat(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _hash_json(data: Any, format_path: Callable[[Path], str] | None = None) -> str:
    text = json.dumps(data, sort_keys=True, default=format_path)
    return hashlib.sha256(text.encode()).hexdigest()
