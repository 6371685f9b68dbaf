"""Read the labels (.lab) of PRISM and Storm, and PRISM's descriptions of states (.sta)."""

import re
from typing import NamedTuple

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.formats import validation
from sparse_bellman.formats.paths import add_path_to_errors, create_file_error
from sparse_bellman.formats.splitting import split_at_colon, split_lines, split_lists
from sparse_bellman.formats.table import Column, pa, pc, try_cast
from sparse_bellman.formats.text import Text

_PRISM_LABEL = r'(\d+)\s*=\s*"([^"]*)"\s*'


class States(NamedTuple):
    """Each state's values as text, such as "(7,1)", and the integer and Boolean variables."""

    names: Column
    variables: dict[str, np.ndarray]


def read_labels(text: Text, n_states: int) -> dict[str, np.ndarray]:
    is_storm = text.get_next_line().upper() == "#DECLARATION"
    declared = _read_storm_header(text) if is_storm else _read_prism_header(text)
    lines = split_lines(text, "#")
    if not is_storm:
        spaced = pc.replace_substring(lines.columns["line"], ":", " ", max_replacements=1)
        lines = lines.with_columns(line=pc.ascii_trim_whitespace(spaced))
    heads, words, line_indices = split_lists(lines, "state", "label")
    found = pc.index_in(words.columns["label"], pa.array(list(declared), pa.string()))
    words.require_cells(found.is_valid(), "label", "declare it at the top of the file")
    with add_path_to_errors(text.path):
        require_memory(2 * len(declared) * n_states, f"{len(declared):,} labels")
    masks = np.zeros((len(declared), n_states), bool)
    masks[np.asarray(found), heads.parse_integers("state", n_states)[line_indices]] = True
    return dict(zip(declared.values(), masks, strict=True))


def read_states(text: Text, n_states: int) -> States:
    if not (header := text.read_line("#")).startswith("("):
        raise text.create_error("expected the names of the variables, such as (s,d)")
    table = split_at_colon(split_lines(text, "#"), "line", "state", "name")
    if len(table) != n_states:
        raise create_file_error(
            text.path, f"it lists {len(table):,} states, and the model has {n_states:,}"
        )
    states = table.parse_integers("state", n_states)
    validation.require_distinct(table, states, "state")
    table.require_cells(
        table.match_cells("name", r"^\s*\(.*\)$"), "line", "expected state:(values)"
    )
    names = pc.ascii_trim_whitespace(table.columns["name"]).take(np.argsort(states))
    return States(names, _parse_variables(names, header.strip("()").split(",")))


def _parse_variables(names: Column, variable_names: list[str]) -> dict[str, np.ndarray]:
    values = pc.split_pattern(pc.ascii_trim(names, "()"), ",")
    if (np.asarray(pc.list_value_length(values)) != len(variable_names)).any():
        return {}
    variables = {}
    for index, name in enumerate(variable_names):
        cells = pc.list_element(values, index)
        for kind in ("int64", "bool"):
            if (column := try_cast(cells, kind)) is not None:
                variables[name.strip()] = column.astype(np.int64, copy=False)
                break
    return variables


def _read_prism_header(text: Text) -> dict[str, str]:
    """The name of each label, under the word that the lines use for it."""
    header = text.read_line("#")
    if not re.fullmatch(f"(?:{_PRISM_LABEL})+", header):
        raise text.create_error(
            'expected PRISM\'s 0="init" 1="deadlock" ... or Storm\'s #DECLARATION'
        )
    pairs = re.findall(_PRISM_LABEL, header)
    if len(set(dict(pairs).values())) < len(pairs):
        raise text.create_error("a label's index or name is declared twice")
    return dict(pairs)


def _read_storm_header(text: Text) -> dict[str, str]:
    text.read_line()
    names: list[str] = []
    for line in text.iter_lines():
        if line.upper() == "#END":
            return {name: name for name in names}
        names += line.split()
    raise text.create_error("#DECLARATION has no #END; the file is truncated")
