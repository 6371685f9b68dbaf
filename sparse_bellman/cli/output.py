"""The outputs of a query: stdout, a result file, a plot and a saved model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sparse_bellman.errors import ModelError
from sparse_bellman.extras import import_extra
from sparse_bellman.queries.result import QueryResult

if TYPE_CHECKING:
    import numpy as np

    from sparse_bellman.queries.adapters import ModelAdapter

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Output:
    as_json: bool = False
    show: tuple[str, ...] = ()
    out: Path | None = None
    plot: Path | None = None
    axes: tuple[str, str] | None = None
    plot_states: tuple[str, ...] = ()
    save: Path | None = None

    def validate_paths(self, list_input_files: list[Path]) -> None:
        """Refuse before the solve what would otherwise fail after it."""
        if self.out:
            from sparse_bellman.formats.results import RESULT_SUFFIXES

            _validate_destination(self.out, RESULT_SUFFIXES, list_input_files)
        if self.plot:
            import_extra("matplotlib", "plot")
            if self.plot.suffix.lower() in (".gz", ".xz"):
                raise ModelError(f"{self.plot}: plots are not compressed; remove the last suffix")
            _validate_destination(self.plot, PLOT_SUFFIXES, list_input_files)
        if self.save:
            validate_model_destination(self.save, [*list_input_files, *filter(None, [self.out])])

    def validate_axes(self, adapter: ModelAdapter) -> None:
        if self.plot_states and not self.axes:
            raise ModelError("plot_states= needs axes=")
        if self.axes:
            from sparse_bellman.plot.variables import get_axis_columns

            if not self.plot:
                raise ModelError("axes= needs a file to draw in; give plot=")
            get_axis_columns(adapter.names.variables, self.axes)
        if (
            self.plot_states
            and not adapter.build_state_mask(self.plot_states, "plot_states=").any()
        ):
            raise ModelError("plot_states= matches no state")

    def write_outputs(self, result: QueryResult, model_name: str, shown: np.ndarray | None) -> None:
        from sparse_bellman.cli.report import format_json, format_text
        from sparse_bellman.formats import save

        if self.out:
            result.write_arrays(self.out)
        if self.plot:
            from sparse_bellman.cli.figure import save_figure

            save_figure(result, self.plot, self.axes, self.plot_states)
        if self.save:
            save(self.save, result.adapter.get_model(result.settings.gamma))
        click.echo((format_json if self.as_json else format_text)(result, model_name, shown))

    def select_states(self, adapter: ModelAdapter) -> np.ndarray | None:
        import numpy as np

        if "all" in self.show:
            return np.arange(adapter.names.n_states)
        return np.flatnonzero(adapter.build_state_mask(self.show, "show=")) if self.show else None


def validate_model_destination(path: Path, used_paths: list[Path]) -> None:
    from sparse_bellman.formats import SAVE_SUFFIXES, list_output_files

    _validate_destination(path, SAVE_SUFFIXES, used_paths)
    for sidecar_path in list_output_files(path)[1:]:
        _reject_used_path(sidecar_path, used_paths)


def _validate_destination(path: Path, suffixes: tuple[str, ...], used_paths: list[Path]) -> None:
    from sparse_bellman.formats.paths import get_format_suffix

    if get_format_suffix(path) not in suffixes:
        raise ModelError(f"{path}: the name must end in {', '.join(suffixes)}")
    _reject_used_path(path, used_paths)
    directory = path.resolve().parent
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise ModelError(f"{path}: {directory} is missing or read-only; choose another directory")


def _reject_used_path(path: Path, used_paths: list[Path]) -> None:
    for other in used_paths:
        is_same = path.exists() and other.exists() and path.samefile(other)
        if is_same or path.resolve() == other.resolve():
            raise ModelError(f"{path} is also read or written by this command; use another name")
