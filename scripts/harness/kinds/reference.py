"""Models from reference files: MovingAI maps and QVBS Markov chains."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.sparse.csgraph import dijkstra

from sparse_bellman.bench import families
from sparse_bellman.bench.families import Family, Workload
from sparse_bellman.worlds import GridWorld
from sparse_bellman.worlds.rules import Cell


class Reachability(NamedTuple):
    """The probability of reaching the targets, or the expected reward until then."""

    transitions: sp.csr_array
    rewards: np.ndarray
    targets: np.ndarray
    is_probability: bool
    initial: np.ndarray
    published: float
    gamma: float = 1.0

    def as_workload(self) -> Workload:
        """Return the nonsingular system that remains after graph analysis."""
        targets = np.flatnonzero(self.targets)
        can_reach = np.isfinite(dijkstra(self.transitions.T, indices=targets, min_only=True))
        is_live = 1.0 * (can_reach & ~self.targets)
        matrix = (sp.diags_array(is_live) @ self.transitions).tocsr().sorted_indices()
        rewards = 1.0 * self.targets if self.is_probability else is_live * self.rewards
        return Workload(matrix, rewards, 1.0)


def load_qvbs_instances(reference_directory: Path, n_states: int) -> dict[str, Reachability]:
    """Load the two largest instances that have no more than about `n_states` states."""
    directory = reference_directory / "qvbs"
    instances = json.loads((directory / "meta.json").read_text(encoding="utf-8"))["instances"]
    fitting = [name for name, metadata in instances.items() if metadata["states"] <= 1.1 * n_states]
    largest = sorted(fitting, key=lambda name: instances[name]["states"])[-2:]
    return {name: _load_instance(directory, instances[name]) for name in largest}


def _load_instance(directory: Path, metadata: dict[str, Any]) -> Reachability:
    with np.load(directory / metadata["file"]) as file:
        arrays = file["data"], file["indices"], file["indptr"]
        return Reachability(
            sp.csr_array(arrays, shape=(metadata["states"],) * 2),
            file["reward"],
            file["target"],
            metadata["kind"] == "reachability_probability",
            file["initial"],
            float(metadata["published"]["value"]),
        )


def create_map_family(path: Path, model: Callable[..., Workload], **settings: float) -> Family:
    """Return a grid model on the map's largest region. For fewer states, the map is cropped."""

    def build_on_map(n_states: int, rng: Generator) -> Workload:
        free = GridWorld.read(path).cells != Cell.WALL
        side = round((n_states / free.mean()) ** 0.5)
        return model(
            families.find_neighbors(families.find_largest_region(free[:side, :side])),
            rng,
            **settings,
        )

    return build_on_map


def get_qvbs_kinds(reference_directory: Path, n_states: int) -> dict[str, Family]:
    """Return the linear systems of `load_qvbs_instances`, whose size is fixed."""
    instances = load_qvbs_instances(reference_directory, n_states)
    return {name: lambda *_, fixed=model: fixed.as_workload() for name, model in instances.items()}


def get_map_kinds(reference_directory: Path) -> dict[str, Family]:
    berlin, rooms, maze = (
        partial(create_map_family, reference_directory / "maps" / f"{name}.map")
        for name in ("Berlin_0_1024", "16room_000", "maze512-32-0")
    )
    return {
        "berlin-uniform-0.999": berlin(families.build_random_walk, gamma=0.999),
        "berlin-slippery-1": berlin(families.build_shortest_path_chain, gamma=1.0, slip=0.1),
        "rooms-escape-1": rooms(families.build_escape),
        "maze-exploring-0.9999": maze(families.build_shortest_path_chain, gamma=0.9999, slip=0.7),
    }


def get_control_map_kinds(reference_directory: Path) -> dict[str, Family]:
    path = reference_directory / "maps" / "Berlin_0_1024.map"
    return {
        "control-berlin-0.999": create_map_family(
            path, families.build_navigation_mdp, gamma=0.999, slip=0.1
        )
    }
