"""Build PRISM programs, JANI models and DRN files with stormpy, and read them through UMB."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.formats.checkers import choices, umb
from sparse_bellman.formats.checkers.umb_archive import UmbArchive
from sparse_bellman.formats.compression import read_bytes
from sparse_bellman.formats.paths import get_format_suffix
from sparse_bellman.formats.reading import Constants, ReadOptions
from sparse_bellman.formats.text import HEADER_END
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.process import RewardProcess

_OUT_OF_BOUNDS = "out_of_bounds"


def read_model(path: Path, options: ReadOptions) -> RewardProcess | MDP:
    stormpy = import_extra("stormpy", "storm")
    with _convert_storm_errors(stormpy), tempfile.TemporaryDirectory() as directory:
        export_options = stormpy.io.UmbExportOptions()
        export_options.compression = stormpy.io.CompressionMode.NO_COMPRESSION
        umb_path = Path(directory) / "model.umb"
        # stormpy has no access to a model's arrays but this export.
        stormpy.io.export_to_umb(
            _build_model(stormpy, path, options.constants), umb_path, options=export_options
        )
        archive = UmbArchive(umb_path)
    return umb.read_model(path, options, archive)


def has_rates(path: Path) -> bool:
    if get_format_suffix(path) == ".drn":
        return re.search(rb"@type:\s*CTMC", read_bytes(path, HEADER_END)) is not None
    stormpy = import_extra("stormpy", "storm")
    with _convert_storm_errors(stormpy):
        return bool(_parse_program(stormpy, path).model_type.name == "CTMC")


@contextmanager
def _convert_storm_errors(stormpy: Any) -> Iterator[None]:
    """Storm's log goes to standard output and repeats its exceptions, so it is turned off."""
    previous_level = stormpy.developer.get_log_level()
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    try:
        yield
    except (RuntimeError, stormpy.exceptions.StormError) as error:
        raise ModelError(f"Storm cannot build the model: {str(error).strip()}") from None
    finally:
        stormpy.developer.set_log_level(previous_level)


def _build_model(stormpy: Any, path: Path, constants: Constants) -> Any:
    if get_format_suffix(path) == ".drn":
        parser_options = stormpy.io.DirectEncodingParserOptions()
        parser_options.build_choice_labeling = True
        return stormpy.build_model_from_drn(path, options=parser_options)
    program = _parse_program(stormpy, path)
    if (kind := program.model_type.name) not in choices.SUPPORTED_TYPES:
        raise ModelError(choices.describe_unsupported_type(kind))
    program = _set_constants(stormpy, program, constants)
    options = stormpy.BuilderOptions()
    options.set_build_all_reward_models()
    options.set_build_all_labels()
    options.set_build_state_valuations()
    options.set_build_choice_labels(kind == "MDP")
    # By default, Storm lets a variable that leaves its range wrap around. Its exploration checks
    # would see that, but they also refuse sums of probabilities that are 1 only up to rounding.
    options.set_add_out_of_bounds_state()
    model = stormpy.build_model(program, options=options)
    if _OUT_OF_BOUNDS in model.labeling.get_labels():
        raise ModelError("an update takes a variable out of its range; add a guard, or widen it")
    return model


def _parse_program(stormpy: Any, path: Path) -> Any:
    if get_format_suffix(path) == ".jani":
        return stormpy.parse_jani_model(path, property_filter=[])[0]
    return stormpy.parse_prism_program(path, prism_compatibility=True, simplify=False)


def _set_constants(stormpy: Any, program: Any, constants: Constants) -> Any:
    if constants:
        program, _ = stormpy.instantiate_constants(program, _format_constants(constants))
    if undefined := [constant.name for constant in program.constants if not constant.defined]:
        raise ModelError(
            f"the model has no value for {', '.join(undefined)}; give each one in constants="
        )
    return program


def _format_constants(constants: Any) -> str:
    """As text, a decimal such as 0.1 is exact."""
    if isinstance(constants, str):
        return constants
    return ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())
