"""The state variables of a gridworld."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from sparse_bellman.worlds.dynamics import Dynamics

_VARIABLE_NAMES = "row", "column"


class CellCoordinates(Mapping[str, np.ndarray]):
    """The row and the column of each state, which take no memory until they are read."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._cell_indices = dynamics.cell_indices
        self._padded_width = dynamics.cells.shape[1] + 2

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_VARIABLE_NAMES)

    def __len__(self) -> int:
        return len(_VARIABLE_NAMES)

    def __repr__(self) -> str:
        return repr(self._columns)

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        indices = self._cell_indices - (self._padded_width + 1)
        return dict(zip(_VARIABLE_NAMES, np.divmod(indices, self._padded_width), strict=True))
