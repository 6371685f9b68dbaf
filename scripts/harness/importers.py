"""Importers of external models and policies. Each input is built only when it is timed."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import sparse_bellman as sb
from harness.operations import GAMMA, Inputs
from sparse_bellman import formats

# Beyond these sizes the input itself takes tens of gigabytes.
MAX_DENSE_STATES = 10_000
MAX_GYMNASIUM_STATES = 1_000_000

Call = Callable[[], Any]


def from_outcomes(inputs: Inputs) -> Call:
    entries = inputs.mdp.transitions.tocoo()
    pairs = np.divmod(entries.row, inputs.mdp.n_actions)
    rewards = inputs.mdp.rewards.ravel()[entries.row]
    return partial(sb.MDP.from_outcomes, *pairs, entries.col, entries.data, rewards, GAMMA)


def from_dense(inputs: Inputs) -> Call | None:
    mdp = inputs.mdp
    if mdp.n_states > MAX_DENSE_STATES:
        return None
    array = mdp.transitions.toarray().reshape(*mdp.rewards.shape, -1)
    return partial(sb.MDP.from_dense, array, mdp.rewards, GAMMA, axes="state,action,next")


def from_gymnasium(inputs: Inputs) -> Call | None:
    mdp, matrix = inputs.mdp, inputs.mdp.transitions
    if mdp.n_states > MAX_GYMNASIUM_STATES:
        return None
    rewards = np.repeat(mdp.rewards.ravel(), np.diff(matrix.indptr))
    columns = matrix.data, matrix.indices, rewards, np.zeros(matrix.nnz, bool)
    outcomes = list(zip(*(column.tolist() for column in columns), strict=True))
    rows = [outcomes[a:b] or [(1.0, 0, 0.0, True)] for a, b in pairwise(matrix.indptr.tolist())]
    table = [rows[start : start + mdp.n_actions] for start in range(0, len(rows), mdp.n_actions)]
    return partial(sb.MDP.from_gymnasium, SimpleNamespace(P=table), GAMMA)


def from_quantecon(inputs: Inputs) -> Call:
    mdp = inputs.mdp
    states, actions = np.indices(mdp.rewards.shape).reshape(2, -1)
    arrays = {"R": mdp.rewards.ravel(), "Q": mdp.transitions}
    problem = SimpleNamespace(**arrays, beta=GAMMA, s_indices=states, a_indices=actions)
    return partial(sb.MDP.from_quantecon, problem)


def from_mdptoolbox(inputs: Inputs) -> Call:
    return partial(sb.MDP.from_mdptoolbox, inputs.split_by_action(), inputs.mdp.rewards, GAMMA)


def read_policy(inputs: Inputs) -> Call:
    path = inputs.directory / "arrows.txt"
    path.write_text(_format_arrows(inputs), encoding="utf-8")
    return partial(inputs.world.read_policy, path)


def policy_from_arrows(inputs: Inputs) -> Call:
    return partial(inputs.world.policy_from_arrows, _format_arrows(inputs))


def load_prism(inputs: Inputs) -> Call:
    entries, path = inputs.process.transitions.tocoo(), inputs.directory / "chain.tra"
    _write_lines(path, f"{entries.shape[0]} {entries.nnz}", " ", *entries.coords, entries.data)
    return partial(sb.load, path, gamma=GAMMA)


def load_storm(inputs: Inputs) -> Call:
    entries, path = inputs.process.transitions.tocoo(), inputs.directory / "chain.tra"
    _write_lines(path, "dtmc", " ", *entries.coords, entries.data)
    terminal_states = np.flatnonzero(np.diff(inputs.process.transitions.indptr) == 0)
    return partial(sb.load, path, gamma=GAMMA, terminal_states=terminal_states.tolist())


def load_policy_table(inputs: Inputs) -> Call:
    path = inputs.directory / "policy.csv"
    _write_lines(path, "state,action", ",", np.arange(len(inputs.policy)), inputs.policy)
    return partial(formats.load_policy, path, inputs.mdp)


def _format_arrows(inputs: Inputs) -> str:
    symbols = np.array([*inputs.world.arrows, "#"])
    cells = symbols[inputs.world.to_grid(inputs.policy, fill=-1).astype(int)]
    return "\n".join(cells.view(f"U{cells.shape[1]}").ravel())


def _write_lines(path: Path, header: str, delimiter: str, *columns: np.ndarray) -> None:
    import pyarrow.csv

    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    table = pyarrow.table({str(index): column for index, column in enumerate(columns)})
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        pyarrow.csv.write_csv(table, file, options)


IMPORTERS: dict[str, Callable[[Inputs], Call | None]] = {
    "MDP.from_outcomes": from_outcomes,
    "MDP.from_dense": from_dense,
    "MDP.from_gymnasium": from_gymnasium,
    "MDP.from_quantecon": from_quantecon,
    "MDP.from_mdptoolbox": from_mdptoolbox,
    "GridWorld.read_policy": read_policy,
    "GridWorld.policy_from_arrows": policy_from_arrows,
    "load(.tra), PRISM": load_prism,
    "load(.tra), Storm": load_storm,
    "load_policy(.csv)": load_policy_table,
}
