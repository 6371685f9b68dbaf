"""Read PRISM's .pexp, which holds its explicit files one after another, each under a comment."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sparse_bellman.formats.checkers import choices
from sparse_bellman.formats.checkers.explicit import read_transitions
from sparse_bellman.formats.checkers.explicit_rewards import read_rewards
from sparse_bellman.formats.checkers.labels import read_labels, read_states
from sparse_bellman.formats.reading import ReadOptions
from sparse_bellman.formats.text import Text
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess

_SECTION_HEADER = re.compile(
    rb'#(?: (?P<title>States|Labels)|(?: Reward structure:? ?(?:"(?P<name>.*)")?\s+#)?'
    rb" (?P<kind>State|Transition) rewards)[ \t]*(?=[\r\n])"
)


@dataclass
class _RewardStructure:
    name: str
    sections: dict[str, Text] = field(default_factory=dict)  # By the suffix of a separate file.


def read_model(path: Path, options: ReadOptions) -> RewardProcess | MDP:
    first, sections = Text(path).split_sections(_SECTION_HEADER)
    file = read_transitions(first, options)
    model, n_states = file.model, file.model.branches.shape[1]
    keywords: dict[str, Any] = {}
    for header, text in sections:
        if header["title"] == b"States":
            keywords["state_variables"] = read_states(text, n_states).variables
        elif header["title"] == b"Labels":
            keywords["labels"] = read_labels(text, n_states)
    structures = _group_reward_sections(sections)
    names = [structure.name for structure in structures]
    selected = choices.select_reward_structure(path, names, options.reward_structure)
    if isinstance(selected, MissingRewards):
        model = replace(model, rewards=selected)
    else:
        parts = [(text, suffix) for suffix, text in structures[selected].sections.items()]
        model = replace(model, rewards=read_rewards(parts, model))
    codes, labels = file.list_choice_labels()
    if model.actions is not None:
        actions, keywords["action_names"] = choices.index_actions(model.states, codes, labels)
        model = replace(model, actions=actions)
    return file.build_model(replace(model, keywords=keywords), options)


def _group_reward_sections(sections: list[tuple[re.Match[bytes], Text]]) -> list[_RewardStructure]:
    """A structure's state rewards come before its transition rewards. It may have no name."""
    structures: list[_RewardStructure] = []
    for header, text in sections:
        if header["kind"] is None:
            continue
        name = (header["name"] or b"").decode()
        suffix = ".srew" if header["kind"] == b"State" else ".trew"
        last = structures[-1] if structures else None
        if last is None or last.name != name or {suffix, ".trew"} & last.sections.keys():
            structures.append(_RewardStructure(name))
        structures[-1].sections[suffix] = text
    return structures
