"""Group the reward files of a PRISM or Storm model into reward structures, and select one.

A file name is the model's stem, a tag and a suffix: robot2.srew, die.flips.trans.rew. The tag
may as well be the end of another model's stem, so an ambiguous structure is never the default.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from sparse_bellman.errors import ModelError
from sparse_bellman.formats.paths import get_format_suffix, get_stem, strip_compression
from sparse_bellman.formats.siblings import drop_duplicates, join_names, list_siblings
from sparse_bellman.formats.text import Text
from sparse_bellman.models.base import MissingRewards

_REWARD_FILE = r"(?P<tag>|[0-9]+|[._-][^.]+?)(?:\.[st]rew|(?:\.state|\.trans)?\.rew)"
_HEADER_END = re.compile(rb"\n[ \t]*\d")
_HEADER_NAME = re.compile(r'Reward structure:?\s*"([^"]+)"')


@dataclass(frozen=True)
class RewardStructure:
    """Files whose rewards add up. `header_name` is from PRISM's first comment, or empty."""

    tag: str
    header_name: str
    files: list[Path]

    @property
    def tag_name(self) -> str:
        return self.tag.lstrip("._-")

    def __str__(self) -> str:
        name = self.header_name or self.tag_name
        return f"{name!r} in {join_names(self.files)}" if name else join_names(self.files)


def select_reward_files(path: Path, name: str | None) -> list[Path] | MissingRewards:
    """The files of the structure `name`, or of the only one, or the reason why there are none."""
    neighbours = {get_stem(file) for file in list_siblings(path, r".+\.tra")}
    structures = _find_structures(path, neighbours)
    listed = "; ".join(map(str, structures))
    if name is not None:
        structures = [one for one in structures if one.header_name == str(name)] or [
            one for one in structures if one.tag_name == str(name)
        ]
        if len(structures) != 1:
            raise ModelError(
                f"reward_structure={name!r} matches {len(structures)} reward structures (there "
                f"are: {listed or 'none'}); give another name, or name the files with rewards="
            )
    hint = "choose with reward_structure=, or name the files with rewards="
    if not structures:
        stem = get_stem(path)
        cause = f"there is no {stem}.srew, {stem}.trew or {stem}.rew; name the files with rewards="
    elif len(structures) > 1:
        cause = f"there are {len(structures)} reward structures ({listed}); {hint}"
    elif len(set(map(strip_compression, files := structures[0].files))) < len(files):
        cause = f"the copies among {join_names(files)} differ; name the files with rewards="
    elif name is None and _is_ambiguous(structures[0].tag, get_stem(path), neighbours):
        cause = f"the reward structure {listed} may belong to another model; {hint}"
    else:
        return files
    return MissingRewards(f"{path}: this query needs rewards, but {cause}")


def _find_structures(path: Path, neighbours: set[str]) -> list[RewardStructure]:
    """`neighbours` are the longer stems of other models, which keep the files that they match."""
    groups: dict[tuple[str, bool], list[Path]] = {}
    for file in drop_duplicates(path, list_siblings(path, _REWARD_FILE)):
        if all(_parse_tag(file, stem) is None for stem in neighbours):
            is_storm = get_format_suffix(file) == ".rew"
            groups.setdefault((_parse_tag(file, get_stem(path)) or "", is_storm), []).append(file)
    structures = []
    for (tag, _), files in groups.items():
        names = {file: _read_header_name(file) for file in files}
        if len(set(names.values()) - {""}) > 1:
            structures += [RewardStructure(tag, name, [file]) for file, name in names.items()]
        else:
            structures.append(RewardStructure(tag, max(names.values()), files))
    return [one for one in structures if not _is_unrelated(one, structures)]


def _parse_tag(file: Path, stem: str) -> str | None:
    name = strip_compression(file).name
    if not name.startswith(stem):
        return None
    # NAME.state.rew has no tag: the empty alternative comes first.
    match = re.fullmatch(_REWARD_FILE, name.removeprefix(stem), re.IGNORECASE)
    return match["tag"] if match else None


def _read_header_name(file: Path) -> str:
    comments = Text(file, stop_pattern=_HEADER_END).read_comments("#")
    match = _HEADER_NAME.search(" ".join(comments))
    return match[1] if match else ""


def _is_unrelated(structure: RewardStructure, structures: list[RewardStructure]) -> bool:
    """Whether the tag names another model or export, as in dice_big.srew and dice.pm.trew."""
    if structure.header_name == structure.tag_name:
        return False
    if structure.tag.startswith("."):
        return bool(structure.header_name) and any(not other.tag for other in structures)
    return structure.tag.startswith(("_", "-"))


def _is_ambiguous(tag: str, stem: str, neighbours: set[str]) -> bool:
    """PRISM counts structures from 1, and a series of models tags its stems in the same way."""
    if not tag:
        return False
    neighbour_tags = [neighbour.removeprefix(stem) for neighbour in neighbours]
    if tag.isdecimal():
        return tag != "1" or any(other.isdecimal() for other in neighbour_tags)
    return any(other[0] == tag[0] for other in neighbour_tags)
