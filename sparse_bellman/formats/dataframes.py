"""Build a model from a pandas DataFrame that is laid out like a CSV table of transitions."""

from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.csv_dialect import NUMBER_COLUMNS, resolve_column_names
from sparse_bellman.formats.reading import ReadOptions, validate_result
from sparse_bellman.formats.table import Column, Table, pa
from sparse_bellman.formats.tables import transitions
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import format_name


def read_dataframe(
    cls: type,
    dataframe: Any,
    gamma: float | None,
    discount_rate: float | None,
    terminal_states: Any,
    missing_ends_episode: bool,
    normalize_rows: bool,
) -> Any:
    """Build a model of the class `cls`. The named levels of the index count as columns."""
    if not hasattr(dataframe, "reset_index"):
        raise ModelError(f"dataframe is a {type(dataframe).__name__}; give a pandas DataFrame")
    if any(name is not None for name in dataframe.index.names):
        dataframe = dataframe.reset_index(allow_duplicates=True)
    headings = tuple(map(str, dataframe.columns))
    names = resolve_column_names(
        headings, transitions.REQUIRED_COLUMNS, transitions.OPTIONAL_COLUMNS
    )
    required = [*transitions.REQUIRED_COLUMNS, *["action"] * issubclass(cls, MDP)]
    if missing := [name for name in required if name not in names]:
        raise ModelError(f"the DataFrame has no column {', '.join(missing)}; add or rename one")
    if "action" in names and not issubclass(cls, MDP):
        raise ModelError("the DataFrame has a column of actions; use MDP.from_dataframe")
    if not len(dataframe):
        raise ModelError("the DataFrame has no rows; give one for each transition")
    known = *required, *transitions.OPTIONAL_COLUMNS
    columns = _convert_columns(
        {name: dataframe.iloc[:, index] for index, name in enumerate(names) if name in known}
    )
    options = ReadOptions(gamma, discount_rate, missing_ends_episode, normalize_rows)
    table = Table(None, columns, np.arange(len(dataframe)), headings)
    return validate_result(transitions.build_model(table, options), terminal_states, options)


def _convert_columns(given: dict[str, Any]) -> dict[str, Column]:
    """Plain numbers and indices stay numbers. All other columns become the text of a CSV file."""
    dtypes: dict[str, np.dtype] = {
        name: np.dtype(float)
        for name, series in given.items()
        if name in NUMBER_COLUMNS and series.dtype in ("float64", "int64") and not series.hasnans
    }
    for group in [("state", "next_state"), ("action",)]:
        if all(name in given and _has_only_indices(given[name]) for name in group):
            dtypes |= dict.fromkeys(group, np.dtype(np.int64))
    return {
        name: pa.chunked_array([series.to_numpy(dtypes[name])])
        if name in dtypes
        else _convert_to_text(series)
        for name, series in given.items()
    }


def _has_only_indices(series: Any) -> bool:
    return bool(series.dtype.kind == "i" and not series.hasnans and series.min() >= 0)


def _convert_to_text(series: Any) -> Column:
    """The cells as text, which is exact for numbers. A missing value is blank."""
    if series.dtype.kind in "biuf":
        cells = pa.array(series, from_pandas=True).cast("string")
    else:
        codes, distinct = series.factorize()
        names = pa.array([format_name(value) for value in distinct], pa.string())
        cells = names.take(pa.array(codes, mask=codes < 0))
    return pa.chunked_array([cells]).fill_null("")
