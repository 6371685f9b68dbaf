"""The saved .npz, which holds all of a model. docs/formats.md lists its members.

Version 1, which every release reads, has a row for each state and action. Version 2 has one for
each pair that exists, and is written only for a model that version 1 cannot hold.
"""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparse_bellman.formats.archive import write_archive
from sparse_bellman.formats.npz_members import (
    CONTINUOUS_PREFIX,
    Members,
    create_damage_error,
    read_members,
)
from sparse_bellman.formats.npz_members import VERSION_MEMBER as VERSION_MEMBER
from sparse_bellman.formats.paths import PathLike
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.outcomes import Outcomes
from sparse_bellman.models.pairs import MissingRewards
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousModel

OUTCOME_DTYPES = {"rows": "<i4", "next_states": "<i4", "probabilities": "<f8", "rewards": "<f8"}
# What parsing and converting a JSON document of the wrong form can raise.
JSON_ERRORS = AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError
# Version 1 is not used if it needs more rows than both of these allow.
MAX_VERSION_1_ROWS, MAX_VERSION_1_ROWS_PER_PAIR = 1_000_000, 4

_TERMINATING_MEMBERS = "terminating_rows", "terminating_next_states", "terminating_probabilities"


def write_model(path: Path, model: RewardProcess | MDP) -> None:
    names = get_name_lists(model.names) | {"label_names": list(model.labels)}
    if model.state_variables:
        names["variable_names"] = list(model.state_variables)
    kind = CONTINUOUS_PREFIX * model.is_continuous + (
        "mdp" if isinstance(model, MDP) else "process"
    )
    members = {
        **(_list_version_1(model) if _can_use_version_1(model) else _list_version_2(model)),
        "kind": kind,
        "gamma": model.gamma if model.has_gamma else np.nan,
        # NumPy pickles text of varying length, and pads all other text to the longest.
        "names": np.frombuffer(json.dumps(names).encode(), np.uint8),
        "labels": np.array(list(model.labels.values()), bool).reshape(-1, model.n_states),
    }
    for index, column in enumerate(model.state_variables.values()):
        members[f"variable_{index}"] = column
    write_archive(path, members)


def get_name_lists(names: Names) -> dict[str, list[str]]:
    """The names that a model has, under the keywords of its constructor."""
    given = {"state_names": names.states, "action_names": names.actions}
    return {keyword: array.tolist() for keyword, array in given.items() if array is not None}


def decode_names(fields: Mapping[str, Any], is_mdp: bool) -> dict[str, np.ndarray]:
    """The inverse of `get_name_lists`. Raises one of JSON_ERRORS for other content."""
    keywords = ["state_names", "action_names"] if is_mdp else ["state_names"]
    dtype = np.dtypes.StringDType(coerce=False)
    return {key: np.array(fields[key], dtype).astype("T") for key in keywords if key in fields}


def get_gamma(members: Members) -> float | None:
    gamma = float(members["gamma"])
    return None if members[VERSION_MEMBER] == 2 and np.isnan(gamma) else gamma


def has_rates(members: Members) -> bool:
    return str(members["kind"]).startswith(CONTINUOUS_PREFIX)


def mapped_members(path: PathLike) -> dict[str, np.ndarray]:
    """The arrays of a saved model by name, mapped read-only, so that a part can be read alone.

    The version, types and lengths are checked. Probabilities, indices and rewards are not.

    Args:
        path: A .npz file that `save` wrote.
    """
    return read_members(Path(path), mapped_prefix="")


def read_model(
    path: Path, gamma: float | None, mmap: bool, lazy_outcomes: bool
) -> RewardProcess | MDP:
    members = read_members(path, "" if mmap else "outcome_" if lazy_outcomes else None)
    n_rows, n_states = members["shape"].tolist()
    arrays = members["data"], members["indices"], members["indptr"]
    matrix = sp.csr_array(arrays, shape=(n_rows, n_states))
    is_mdp = str(members["kind"]).endswith("mdp")
    keywords = _decode_names_member(members, is_mdp) | _decode_rewards(path, members)
    has_pairs = is_mdp and members[VERSION_MEMBER] == 2
    if has_pairs:
        keywords |= {"states": members["states"], "actions": members["actions"]}
    cls = MDP if is_mdp else RewardProcess
    if has_rates(members):
        return cls.from_rates(matrix, discount_rate=float(members["discount_rate"]), **keywords)
    listed = {field: members[f"outcome_{field}"] for field in OUTCOME_DTYPES}
    if any(map(len, listed.values())):
        outcomes = partial(Outcomes.from_lists, **listed, names=Names(n_states), n_rows=n_rows)
        keywords["outcomes"] = outcomes if mmap or lazy_outcomes else outcomes()
    keywords["gamma"] = get_gamma(members) if gamma is None else gamma
    keywords["exit_probability"] = members["exit_probability"]
    if members[VERSION_MEMBER] == 2:
        keywords["terminating_transitions"] = _decode_terminating(members, matrix.shape)
    if has_pairs:
        n_actions = int(members["n_actions"])
        return MDP.from_pairs(transitions=matrix, n_actions=n_actions, copy=False, **keywords)
    return cls(matrix, copy=False, **keywords)


def _can_use_version_1(model: RewardProcess | MDP) -> bool:
    if not (model.has_rewards and model.has_gamma) or model.has_costs:
        return False
    max_rows = max(MAX_VERSION_1_ROWS, MAX_VERSION_1_ROWS_PER_PAIR * len(model.pairs))
    return model.pairs.terminating_transitions is None and model.names.n_rows <= max_rows


def _list_version_1(model: RewardProcess | MDP) -> dict[str, Any]:
    return {
        VERSION_MEMBER: np.int64(1),
        **_list_matrix(model.transitions),
        "exit_probability": model.exit_probability,
        "rewards": model.rewards,
        **_list_outcomes(model.outcomes() if model.has_random_rewards else None),
    }


def _list_version_2(model: RewardProcess | MDP) -> dict[str, Any]:
    outcomes = None
    if isinstance(model, ContinuousModel):
        pairs, matrix, discount_rate = model.jump_model.pairs, model.rates, model.discount_rate
        rewards = model.reward_rates if model.has_rewards else None
    else:
        pairs, matrix, discount_rate = model.pairs, model.pairs.transitions, np.nan
        rewards = pairs.rewards if model.has_rewards else None
        outcomes = model.list_pair_outcomes() if model.has_random_rewards else None
    terminating = pairs.terminating_transitions
    entries = sp.coo_array((1, 1) if terminating is None else terminating)
    pair_count = len(pairs) if isinstance(model, MDP) else 0
    return {
        VERSION_MEMBER: np.int64(2),
        **_list_matrix(matrix),
        "states": pairs.states[:pair_count],
        "actions": pairs.actions[:pair_count],
        "n_actions": np.int64(model.names.n_actions or 0),
        "exit_probability": pairs.exit_probability,
        "rewards": np.full(len(pairs), np.nan) if rewards is None else model.sign * rewards + 0.0,
        "has_costs": model.has_costs,
        "discount_rate": float(discount_rate),
        **dict(zip(_TERMINATING_MEMBERS, (*entries.coords, entries.data), strict=True)),
        **_list_outcomes(outcomes),
    }


def _list_matrix(matrix: sp.csr_array) -> dict[str, np.ndarray]:
    arrays = {name: getattr(matrix, name) for name in ("indptr", "indices", "data")}
    return {"shape": np.array(matrix.shape, np.int64), **arrays}


def _list_outcomes(outcomes: Outcomes | None) -> dict[str, np.ndarray]:
    return {
        f"outcome_{field}": np.asarray(getattr(outcomes, field) if outcomes else [], dtype)
        for field, dtype in OUTCOME_DTYPES.items()
    }


def _decode_rewards(path: Path, members: Members) -> dict[str, Any]:
    rewards: Any = members["rewards"]
    if members[VERSION_MEMBER] == 1:
        return {"rewards": rewards}
    if np.isnan(rewards).all():
        rewards = MissingRewards(
            f"{path}: this query needs rewards, but the model was saved without them; convert it "
            "again from files with rewards"
        )
    return {"costs" if members["has_costs"] else "rewards": rewards}


def _decode_terminating(members: Members, shape: tuple[int, int]) -> sp.csr_array | None:
    rows, next_states, probabilities = (members[name] for name in _TERMINATING_MEMBERS)
    if not any(map(len, (rows, next_states, probabilities))):
        return None
    try:
        return sp.csr_array((probabilities, (rows, next_states)), shape=shape)
    except ValueError as error:
        raise create_damage_error(f"its terminating transitions are invalid ({error})") from None


def _decode_names_member(members: Members, is_mdp: bool) -> dict[str, Any]:
    try:
        fields = json.loads(members["names"].tobytes())
        labels = dict(zip(map(str.__str__, fields["label_names"]), members["labels"], strict=True))
        variable_names = enumerate(fields.get("variable_names", []))
        variables = {name: members[f"variable_{index}"] for index, name in variable_names}
        return {**decode_names(fields, is_mdp), "labels": labels, "state_variables": variables}
    except JSON_ERRORS as error:
        raise create_damage_error(f"its names cannot be read ({error})") from None
