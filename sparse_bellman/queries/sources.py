"""Where a model comes from. A source is small and hashable, so it can be sent to a worker."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparse_bellman.errors import ModelError
from sparse_bellman.queries.settings import Settings

if TYPE_CHECKING:
    from sparse_bellman.queries.adapters import GridAdapter, MatrixAdapter, ModelAdapter

# The parameters of a function, or the constants of a model file, sorted by name.
type Assignments = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class FileSource:
    """A model file. The fields are the arguments of `load`."""

    path: Path
    rewards: tuple[Path, ...] = ()
    labels: Path | None = None
    missing_ends_episode: bool = False
    mmap: bool = False
    normalize_rows: bool = False
    terminal_states: tuple[str, ...] | None = None
    reward_structure: str | None = None
    constants: Assignments = ()
    sheet: str | None = None

    is_grid = False
    stored_discount_rate = None  # Not known before loading.

    def validate_options(self) -> None:
        """Make every check that does not need the loaded model."""
        _require_file(self.path)
        for path in self.list_input_files():
            _require_file(path)

    def list_input_files(self) -> list[Path]:
        from sparse_bellman.formats import list_input_files

        return list_input_files(
            self.path,
            rewards=self.rewards,
            reward_structure=self.reward_structure,
            labels=self.labels,
        )

    def describe_model(self) -> str:
        return f"{self.path} ({_format_assignments(self.constants)})".removesuffix(" ()")

    @cached_property
    def stored_gamma(self) -> float | None:
        from sparse_bellman.formats import read_stored_gamma

        return read_stored_gamma(self.path)

    @cached_property
    def is_continuous(self) -> bool:
        from sparse_bellman.formats import is_continuous_file

        return is_continuous_file(self.path, self.sheet)

    def load_model(self, settings: Settings) -> MatrixAdapter:
        """Gamma decides which row deficits are negligible. `get_model` checks that again."""
        from sparse_bellman.formats import load
        from sparse_bellman.queries.adapters import MatrixAdapter

        options = asdict(self)
        options.update(constants=dict(self.constants) or None, lazy_outcomes=True)
        return MatrixAdapter(
            load(gamma=settings.gamma, discount_rate=settings.discount_rate, **options)
        )


@dataclass(frozen=True)
class FunctionSource:
    """A function in a Python file that returns a model or a gridworld, and its arguments."""

    path: Path
    function: str
    parameters: Assignments = ()

    def validate_options(self) -> None:
        """Make every check that does not run the file."""
        _require_file(self.path)
        self.list_input_files()

    def list_input_files(self) -> list[Path]:
        from sparse_bellman.queries.model_function import list_source_files

        return list_source_files(self.path)

    def describe_model(self) -> str:
        return f"{self.path}:{self.function}({_format_assignments(self.parameters)})"

    def load_model(self, settings: Settings) -> ModelAdapter:
        from sparse_bellman.models.mdp import MDP
        from sparse_bellman.models.process import RewardProcess
        from sparse_bellman.queries.adapters import GridAdapter, MatrixAdapter
        from sparse_bellman.queries.model_function import call_model_function
        from sparse_bellman.worlds import GridWorld

        model = call_model_function(self.path, self.function, dict(self.parameters))
        if not isinstance(model, RewardProcess | MDP | GridWorld):
            raise ModelError(
                f"{self.path}:{self.function} returned {type(model).__name__}; return a "
                "RewardProcess, an MDP or a GridWorld"
            )
        return GridAdapter(model) if isinstance(model, GridWorld) else MatrixAdapter(model)


@dataclass(frozen=True)
class GridSource:
    """A layout, or a grid to generate, and those of the `Rules` that differ from the defaults."""

    layout: Path | None = None
    size: int | tuple[int, int] | None = None
    kind: str | None = None
    seed: int | None = None
    moves: int | None = None
    slip: float | None = None
    step_reward: float | None = None
    boundary_reward: float | None = None
    forbidden_reward: float | None = None
    target_reward: float | None = None
    terminal_targets: bool | None = None
    targets: tuple[tuple[int, int], ...] | None = None
    jumps: tuple[tuple[int, int, int, int, float], ...] = ()
    cell_rewards: Path | tuple[tuple[float, ...], ...] | None = None
    wind: tuple[int, ...] | None = None

    is_grid = True
    is_continuous = False
    stored_gamma = stored_discount_rate = None

    def validate_options(self) -> None:
        """Make every check that does not need the built grid."""
        from sparse_bellman.worlds import GENERATORS, Rules

        Rules.from_options(**self._get_rules())
        if self.layout is not None:
            _require_file(self.layout)
            for name in ("size", "kind", "seed"):
                if getattr(self, name) is not None:
                    raise ModelError(f"{name}= is for generated grids; give it or a layout")
        elif self.size is None:
            raise ModelError("a grid needs a layout file, or size= to generate one")
        elif min(self.size if isinstance(self.size, tuple) else [self.size]) < 1:
            raise ModelError(f"the size is {self.size}; use integers from 1")
        elif self.kind not in (None, *GENERATORS):
            raise ModelError(f"kind={self.kind!r} is unknown; use {', '.join(GENERATORS)}")
        elif (self.seed or 0) < 0:
            raise ModelError(f"the seed is {self.seed}; use an integer from 0")

    def list_input_files(self) -> list[Path]:
        return [path for path in (self.layout, self.cell_rewards) if isinstance(path, Path)]

    def describe_model(self) -> str:
        if self.layout is not None:
            return str(self.layout)
        height, width = self.size if isinstance(self.size, tuple) else (self.size, self.size)
        return f"{self.kind or 'open'} grid, {height} x {width}"

    def load_model(self, settings: Settings) -> GridAdapter:
        from sparse_bellman.queries.adapters import GridAdapter
        from sparse_bellman.worlds import GridWorld

        if self.layout is not None:
            return GridAdapter(GridWorld.read(self.layout, **self._get_rules()))
        assert self.size is not None
        kind, seed = self.kind or "open", self.seed or 0
        return GridAdapter(GridWorld.generate(kind, self.size, seed, **self._get_rules()))

    def _get_rules(self) -> dict[str, Any]:
        rules = {
            name: value
            for name, value in asdict(self).items()
            if value is not None and name not in ("layout", "size", "kind", "seed")
        }
        if isinstance(self.cell_rewards, Path):
            rules["cell_rewards"] = _read_cell_rewards(self.cell_rewards)
        return rules | {"jumps": [(jump[:2], jump[2:4], jump[4]) for jump in self.jumps]}


Source = FileSource | FunctionSource | GridSource


def parse_model_reference(text: str, directory: Path = Path()) -> dict[str, Any]:
    """The `path` of a source, and for FILE.py:FUNCTION also its `function`."""
    file, _, function = text.rpartition(":")
    if file.endswith(".py"):
        return {"path": directory / file, "function": function}
    if text.endswith(".py"):
        raise ModelError(f"{text} is a Python file; name its function, as in {text}:build_model")
    return {"path": directory / text}


def freeze_assignments(values: Mapping[str, Any]) -> Assignments:
    """Lists become tuples, so that a source stays hashable."""

    def freeze_value(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(freeze_value(name, item) for item in value)
        if value is not None and not isinstance(value, int | float | str):
            raise ModelError(
                f"{name!r} has a {type(value).__name__}; give a number, a boolean, a string or a "
                "list of these"
            )
        return value

    return tuple((name, freeze_value(name, values[name])) for name in sorted(values))


def _format_assignments(assignments: Assignments) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in assignments)


def _read_cell_rewards(path: Path) -> Any:
    import numpy as np

    from sparse_bellman.formats.archive import read_array

    _require_file(path)
    if path.suffix.lower() == ".npy":
        return read_array(path)
    delimiter = "," if path.suffix.lower() == ".csv" else None
    try:
        return np.loadtxt(path, delimiter=delimiter, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise ModelError(
            f"{path}: {str(error).rstrip('.')}; give cell_rewards= a line of numbers for each row, "
            "separated by commas in a .csv and otherwise by spaces"
        ) from None


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"{path}: there is no such file")
