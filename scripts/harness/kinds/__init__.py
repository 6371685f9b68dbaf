"""The registry of all benchmark kinds: seeded builders of a model with about `n_states` states."""

from pathlib import Path

import numpy as np

from harness.kinds import (
    control,
    dynamics,
    economics,
    games,
    graphs,
    grids,
    populations,
    queues,
    reference,
)
from harness.workload_file import load_arrays, save_arrays
from sparse_bellman.bench import families
from sparse_bellman.bench.families import Family, Workload
from sparse_bellman.formats.atomic import write_atomically

DEFAULT_STATES = 1_000_000


def get_kinds(
    reference_directory: Path | None = None, n_states: int = DEFAULT_STATES
) -> dict[str, Family]:
    """Return the evaluation kinds by name, the nine families first.

    `reference_directory` adds the maps, and the largest QVBS chains of up to about `n_states`.
    """
    kinds = dict(families.EVALUATION)
    for module in grids, graphs, queues, economics, populations, dynamics, games:
        kinds |= module.EVALUATION
    if reference_directory:
        kinds |= reference.get_map_kinds(Path(reference_directory))
        kinds |= reference.get_qvbs_kinds(Path(reference_directory), n_states)
    return kinds


def get_control_kinds(reference_directory: Path | None = None) -> dict[str, Family]:
    """Return the MDP kinds by name. `reference_directory` adds one on a map."""
    kinds = families.CONTROL | economics.CONTROL | control.CONTROL
    if reference_directory:
        kinds |= reference.get_control_map_kinds(Path(reference_directory))
    return kinds


def cache_kind(name: str, family: Family, n_states: int, cache_directory: Path) -> Path:
    """Build a kind with seed 0 unless `cache_directory` has it, and return the file's path.

    Files are identified by `name` and `n_states` alone: delete them after changing a builder.
    """
    path = Path(cache_directory, f"{name}.{n_states}.npz")
    if not path.exists():
        workload = family(n_states, np.random.default_rng(0))
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            save_arrays(temporary_path, *workload)
    return path


def load_kind(name: str, family: Family, n_states: int, cache_directory: Path) -> Workload:
    """Return a kind's arrays through the cache of `cache_kind`."""
    return Workload(*load_arrays(cache_kind(name, family, n_states, cache_directory)))
