"""Load and save models in the format that a file's suffix names."""

from pathlib import Path
from typing import Any

from sparse_bellman.errors import ModelError
from sparse_bellman.formats import npz
from sparse_bellman.formats.archive import read_member_size
from sparse_bellman.formats.atomic import write_atomically
from sparse_bellman.formats.matrix_metadata import read_metadata
from sparse_bellman.formats.paths import (
    PathLike,
    add_path_to_errors,
    create_file_error,
    get_format_suffix,
)
from sparse_bellman.formats.reading import Constants, ReadOptions, ReadResult, validate_result
from sparse_bellman.formats.sidecar_files import (
    ModelFiles,
    RewardPaths,
    detect_file_kind,
    find_model_files,
    get_default_reward_path,
    is_own_reward_file,
)
from sparse_bellman.models.arrays import check_count
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess

SAVE_SUFFIXES = ".npz", ".mtx", ".csv"


def load(
    path: PathLike,
    *,
    gamma: float | None = None,
    discount_rate: float | None = None,
    rewards: RewardPaths = None,
    reward_structure: str | None = None,
    constants: Constants = None,
    sheet: str | None = None,
    labels: PathLike | None = None,
    terminal_states: Any = None,
    missing_ends_episode: bool = False,
    normalize_rows: bool = False,
    mmap: bool = False,
    lazy_outcomes: bool = False,
) -> RewardProcess | MDP:
    """Read a model. If the files hold no rewards or gamma, the queries that need them refuse.

    Args:
        path: A .npz (saved or SciPy's), .mtx, .csv, .tsv, .xlsx, .tra, .pexp or .umb file; text
            may add .gz or .xz. With the extra `storm`: .prism, .nm, .pm, .sm, .jani or .drn.
        gamma: The discount factor. It replaces a stored one.
        discount_rate: The same for a continuous-time model.
        rewards: The reward file of a matrix, or the files of a .tra, whose rewards add up. By
            default, the sidecar files of `path` are read.
        reward_structure: The name or number of one of the reward structures of a PRISM or Storm
            model.
        constants: The undefined constants of a PRISM program or JANI model, as a mapping or as
            text such as "N=3,p=0.5".
        sheet: The name of the sheet of an .xlsx file, if several hold a table.
        labels: A .lab file. By default, the sidecar file of a .tra is read.
        terminal_states: The states that have no lines because they are terminal: indices,
            names, labels or a mask. Other states without lines in a table are refused.
        missing_ends_episode: Accept rows that sum to less than 1; the rest ends the episode.
        normalize_rows: Divide each row by its sum, as for counts or rounded probabilities.
        mmap: Map the arrays of a saved .npz instead of reading them.
        lazy_outcomes: Map only its random rewards, which few queries read.
    """
    path = Path(path)
    options = ReadOptions(
        gamma,
        discount_rate,
        missing_ends_episode,
        normalize_rows,
        reward_structure,
        constants,
        sheet,
    )
    with add_path_to_errors(path):
        files = find_model_files(path, rewards, labels, reward_structure)
        result = _read_model(files, options, mmap, lazy_outcomes)
        model = result.model
        if files.labels is not None:
            from sparse_bellman.formats.checkers.labels import read_labels
            from sparse_bellman.formats.text import Text

            model.labels |= read_labels(Text(files.labels), model.n_states)
        return validate_result(result, terminal_states, options)


def save(path: PathLike, model: RewardProcess | MDP) -> None:
    """Write a model atomically. Missing rewards and a missing gamma stay missing.

    Args:
        path: A .npz, .mtx or .csv file. Text may add .gz or .xz. The rewards of NAME.mtx go to
            NAME.rewards.mtx, which is replaced only if it belongs to the old NAME.mtx.
        model: A reward process or an MDP.
    """
    path = Path(path)
    with add_path_to_errors(path), write_atomically(path) as temporary:
        if not isinstance(model, RewardProcess | MDP):
            raise ModelError(f"a RewardProcess or an MDP can be saved, not {type(model).__name__}")
        match get_format_suffix(path):
            case ".npz":
                npz.write_model(temporary, model)
            case ".csv":
                from sparse_bellman.formats.tables import writer

                writer.write_model(temporary, model)
            case ".mtx":
                _write_matrix_files(path, temporary, model)
            case _:
                raise ModelError("models are saved as .npz, .mtx or .csv; use one of these")


def list_input_files(
    path: PathLike,
    *,
    gamma: float | None = None,
    discount_rate: float | None = None,
    rewards: RewardPaths = None,
    reward_structure: str | None = None,
    constants: Constants = None,
    sheet: str | None = None,
    labels: PathLike | None = None,
    terminal_states: Any = None,
    missing_ends_episode: bool = False,
    normalize_rows: bool = False,
    mmap: bool = False,
    lazy_outcomes: bool = False,
) -> list[Path]:
    """Every file that `load` would read with the same arguments, `path` first."""
    with add_path_to_errors(Path(path)):
        return find_model_files(Path(path), rewards, labels, reward_structure).list_paths()


def list_output_files(path: PathLike) -> list[Path]:
    """Every file that `save` may write, `path` first. Refuses a sidecar file of another model."""
    path = Path(path)
    if get_format_suffix(path) != ".mtx":
        return [path]
    if (reward_path := get_default_reward_path(path)).exists() and not is_own_reward_file(path):
        raise create_file_error(
            path,
            f"saving would replace {reward_path.name}, which does not belong to this model "
            "alone; remove that file, or use another name",
        )
    return [path, reward_path]


def read_stored_gamma(path: PathLike) -> float | None:
    """The gamma that the model file `path` stores, or None. The transitions are not read."""
    path = Path(path)
    with add_path_to_errors(path):
        if detect_file_kind(path) == "saved":
            return npz.get_gamma(npz.mapped_members(path))
        return read_metadata(path).gamma if get_format_suffix(path) == ".mtx" else None


def is_continuous_file(path: PathLike, sheet: str | None = None) -> bool:
    """Whether the model file `path` (its sheet `sheet`) states that it holds rates.

    The model is not built.
    """
    from sparse_bellman.formats.checkers import explicit, storm, umb
    from sparse_bellman.formats.tables import layouts

    path = Path(path)
    with add_path_to_errors(path):
        match detect_file_kind(path):
            case "saved":
                return npz.has_rates(npz.mapped_members(path))
            case "matrix":
                return False
            case "table":
                return layouts.has_rates(path, sheet)
            case "explicit" | "pexp":
                return explicit.has_rates(path)
            case "umb":
                return umb.has_rates(path)
            case "storm":
                return storm.has_rates(path)


def _read_model(
    files: ModelFiles, options: ReadOptions, mmap: bool, lazy_outcomes: bool
) -> ReadResult:
    path = files.main
    if options.constants and (files.kind != "storm" or get_format_suffix(path) == ".drn"):
        raise ModelError("constants= is for PRISM programs and JANI models; omit it")
    if options.sheet is not None and get_format_suffix(path) != ".xlsx":
        raise ModelError("sheet= is for .xlsx files; omit it")
    if get_format_suffix(path) == ".npz":
        check_count(read_member_size(path, "data"), "transitions")
    if files.kind == "saved":
        return ReadResult(npz.read_model(path, options.gamma, mmap, lazy_outcomes))
    from sparse_bellman.formats import matrices
    from sparse_bellman.formats.checkers import explicit, pexp, storm, umb
    from sparse_bellman.formats.tables import layouts

    match files.kind:
        case "matrix":
            return ReadResult(matrices.read_model(path, files.rewards, options))
        case "table":
            reward_path = files.list_reward_paths()[0] if files.rewards else None
            return layouts.read_model(layouts.read_text(path, options.sheet), reward_path, options)
        case "explicit":
            return explicit.read_model(files, options)
        case "pexp":
            return ReadResult(pexp.read_model(path, options))
        case "umb":
            return ReadResult(umb.read_model(path, options))
        case "storm":
            return ReadResult(storm.read_model(path, options))


def _write_matrix_files(path: Path, temporary: Path, model: RewardProcess | MDP) -> None:
    """Write the transitions to `temporary`, and replace the reward file of `path`."""
    from sparse_bellman.formats import matrix_market

    if model.is_continuous:
        raise ModelError(".mtx holds no continuous-time model; save it as .npz or .csv")
    if not model.has_rewards:
        matrix_market.write_transitions(temporary, model)
        if is_own_reward_file(path):
            get_default_reward_path(path).unlink()
        return
    with write_atomically(list_output_files(path)[1]) as temporary_rewards:
        matrix_market.write_transitions(temporary, model)
        matrix_market.write_rewards(temporary_rewards, model)
