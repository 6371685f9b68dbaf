"""MDPs from the transition tables of Gymnasium environments. Gymnasium is not imported here."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, starmap
from numbers import Integral
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.errors import ModelError
from sparse_bellman.models.alignment import require_indices
from sparse_bellman.models.names import validate_indices

if TYPE_CHECKING:
    from sparse_bellman.models.mdp_constructors import MDPConstructors

# Gymnasium's classes whose `step` and `reset` leave observations, actions and rewards unchanged.
_TRANSPARENT_WRAPPERS = frozenset(
    {"Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"}
    | {"RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"}
)

_TABLE_FORMAT = "P[state][action] must list (probability, next state, reward, terminated)"
_RECORD_STRUCT = struct.Struct("=dqd?")
_RECORD_DTYPE = np.dtype(
    [("probability", "f8"), ("next_state", "i8"), ("reward", "f8"), ("terminated", "?")]
)
_BLOCK_SIZE = 4096


class _Entries(NamedTuple):
    """Parallel arrays with one element for each outcome in the table."""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def from_gymnasium[M: MDPConstructors](
    cls: type[M], env: Any, gamma: float | None, normalize_rows: bool
) -> M:
    """Read `P[state][action]`, a list of (probability, next state, reward, terminated)."""
    layers = _list_layers(env)
    table = env if isinstance(env, Mapping | list) else layers[0].P
    states, action_counts, actions, outcome_lists = _unpack_table(table)
    space = _find_attribute(layers, "observation_space")
    records, (state_indices, next_states), n_states, state_names = _read_outcomes(
        states, outcome_lists, space
    )
    action_keys, key_indices = _factorize_keys(actions)
    space = _find_attribute(layers, "action_space")
    action_indices, n_actions, action_names = _index_keys(action_keys, space, "action")
    counts = np.fromiter(map(len, outcome_lists), np.int64, len(outcome_lists))
    entries = _Entries(
        state_indices.astype(np.int32).repeat(action_counts).repeat(counts),
        action_indices.astype(np.int32)[key_indices].repeat(counts),
        next_states.astype(np.int32),
        _restore_precision(records["probability"].copy(), outcome_lists, counts),
        records["reward"].copy(),
        records["terminated"].copy(),
    )
    del records
    distribution = _find_attribute(layers, "initial_state_distrib")
    is_initial = np.asarray(distribution) > 0 if np.shape(distribution) == (n_states,) else None
    entries = _add_terminal_states(entries, n_states, is_initial)
    return cls.from_outcomes(
        *entries[:5],
        gamma,
        ends=entries.terminated,
        n_states=n_states,
        n_actions=n_actions,
        normalize_rows=normalize_rows,
        state_names=state_names,
        action_names=action_names,
        labels=None if is_initial is None else {"init": is_initial},
    )


def _list_layers(env: Any) -> list[Any]:
    """The outermost wrapper or environment that has a table, and those inside it."""
    if isinstance(env, Mapping | list):
        return []
    layers = [env]
    while getattr(layers[-1], "unwrapped", layers[-1]) is not layers[-1]:
        layers.append(getattr(layers[-1], "env", layers[-1].unwrapped))
    # Not hasattr(layer, "P"): some wrappers forward every attribute.
    has_table = ["P" in dir(layer) for layer in layers]
    if not any(has_table):
        raise ModelError(
            f"{type(layers[-1]).__name__} has no transition table P; use an environment that has "
            "one, such as FrozenLake, Taxi or CliffWalking"
        )
    depth = has_table.index(True)
    for wrapper in layers[:depth]:
        if not all(_is_transparent(wrapper, method) for method in ("step", "reset")):
            raise ModelError(
                f"the wrapper {type(wrapper).__name__} may change rewards, actions or states, "
                "but has no table P; give it one, or pass env.unwrapped to ignore all wrappers"
            )
    if getattr(layers[-1], "fickle_passenger", False):
        raise ModelError("Taxi's table P leaves out the fickle passenger; turn that option off")
    return layers[depth:]


def _is_transparent(wrapper: Any, method: str) -> bool:
    owner = next((base for base in type(wrapper).__mro__ if method in vars(base)), None)
    if owner is None or method in vars(wrapper):
        return method not in vars(wrapper)
    package = owner.__module__.partition(".")[0]
    return package in ("gymnasium", "gym") and owner.__name__ in _TRANSPARENT_WRAPPERS


def _find_attribute(layers: list[Any], name: str) -> Any:
    return next((getattr(layer, name) for layer in layers if hasattr(layer, name)), None)


def _unpack_table(table: Any) -> tuple[list[Any], list[int], list[Any], list[Any]]:
    """The states, their numbers of actions, and the action and the outcomes of each pair."""
    # Flat lists: a new tuple for each pair would keep the garbage collector busy.
    try:
        rows = list(_get_values(table))
        are_dicts = set(map(type, rows)) == {dict}
        actions = list(chain.from_iterable(rows if are_dicts else map(_get_keys, rows)))
        get_values: Any = dict.values if are_dicts else _get_values
        outcome_lists = list(chain.from_iterable(map(get_values, rows)))
        return list(_get_keys(table)), list(map(len, rows)), actions, outcome_lists
    except TypeError:
        raise ModelError(_TABLE_FORMAT) from None


def _get_keys(table: Any) -> Any:
    return table.keys() if hasattr(table, "keys") else range(len(table))


def _get_values(table: Any) -> Any:
    return table.values() if hasattr(table, "keys") else table


def _factorize_keys(keys: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct keys in order of appearance, and the index of each key among them."""
    index_of = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return list(index_of), np.fromiter(map(index_of.__getitem__, keys), np.int32, len(keys))


def _read_outcomes(
    states: list[Any], outcome_lists: list[Any], space: Any
) -> tuple[np.ndarray, list[np.ndarray], int, Any]:
    """A record for each outcome, the indices of `states` and next states, their count and names."""
    keys: Any = None
    if _has_only_integers(states):
        with suppress(struct.error, TypeError):  # A next state may be a name.
            records = _pack_records(chain.from_iterable(outcome_lists))
            keys = np.append(np.array(states, np.int64), records["next_state"])
    if keys is None:
        try:
            outcomes = chain.from_iterable(outcome_lists)
            records = _pack_records((p, 0, reward, flag) for p, _, reward, flag in outcomes)
            keys = states + list(map(itemgetter(1), chain.from_iterable(outcome_lists)))
        except struct.error, LookupError, TypeError, ValueError:
            raise ModelError(_TABLE_FORMAT) from None
    if not len(records):
        raise ModelError(_TABLE_FORMAT)
    indices, n_states, state_names = _index_keys(keys, space, "state")
    return records, np.split(indices, [len(states)]), n_states, state_names


def _pack_records(outcomes: Iterator[Any]) -> np.ndarray:
    """Check and convert all four fields in one pass, several times faster than NumPy does."""
    packed, buffer = starmap(_RECORD_STRUCT.pack, outcomes), bytearray()
    while block := b"".join(islice(packed, _BLOCK_SIZE)):
        buffer += block
    return np.frombuffer(buffer, _RECORD_DTYPE)


def _restore_precision(
    probabilities: np.ndarray, outcome_lists: list[Any], counts: np.ndarray
) -> np.ndarray:
    """float32 if the table has such a probability, since that decides what is rounding."""
    # The low bits of the mantissa: 29 are 0 in a float32, and 40 in a number such as 0.25.
    bits = probabilities.view(np.uint64)
    candidates = np.flatnonzero((bits << np.uint64(35) == 0) & (bits << np.uint64(24) != 0))
    pairs = np.unique(np.searchsorted(np.cumsum(counts), candidates, "right")).tolist()
    outcomes = chain.from_iterable(map(outcome_lists.__getitem__, pairs))
    is_float32 = np.float32 in map(type, map(itemgetter(0), outcomes))
    return probabilities.astype(np.float32) if is_float32 else probabilities


def _has_only_integers(keys: list[Any]) -> bool:
    return all(issubclass(key_type, Integral) for key_type in set(map(type, keys)))


def _index_keys(keys: Any, space: Any, kind: str) -> tuple[np.ndarray, int, Any]:
    """The index of each key, the number of states or actions, and their names if they need any."""
    count, start = getattr(space, "n", None), getattr(space, "start", 0)
    if isinstance(keys, np.ndarray) or _has_only_integers(keys):
        numbers = np.asarray(keys, np.int64)
        if count is not None and start != 0:
            is_shifted = start <= numbers.min() and numbers.max() < start + count
            indices = validate_indices(numbers - start * is_shifted, count, f"the {kind} list of P")
            return indices, int(count), range(start, start + count)
        if count is not None or numbers.min() >= 0:
            indices = validate_indices(numbers, count, f"the {kind} list of P")
            return indices, int(count or indices.max() + 1), None
        keys = numbers.tolist()
    names, indices = _factorize_keys(keys)
    return require_indices(names, names, len(names), "P", kind)[indices], len(names), names


def _add_terminal_states(
    entries: _Entries, n_states: int, is_initial: np.ndarray | None
) -> _Entries:
    """Turn terminated transitions into transitions to terminal states with reward 0.

    A state in which an episode can act with some effect keeps its rows, and the terminated
    transitions into it end the episode. Without `is_initial`, an episode may start in any state.
    """
    states, _, next_states, probabilities, rewards, terminated = entries
    is_possible, is_move = probabilities > 0, next_states != states
    is_destination, has_effect = np.zeros((2, n_states), bool)
    is_destination[next_states[terminated & is_possible & is_move]] = True
    has_effect[states[is_possible & (is_move | (rewards != 0))]] = True
    is_terminal = is_destination & ~has_effect
    if is_initial is not None and (is_destination & has_effect).any():
        is_live = _find_reachable(entries, is_possible & ~terminated, is_initial)
        is_terminal |= is_destination & ~is_live

    is_last = is_terminal[states]
    ends = is_last | (terminated & ~is_terminal[next_states])
    # A terminated self-loop without effect only says that the state is terminal.
    next_states[is_last | (ends & ~has_effect[states])] = -1
    rewards[is_last] = 0
    return entries._replace(terminated=ends)


def _find_reachable(entries: _Entries, is_edge: np.ndarray, roots: np.ndarray) -> np.ndarray:
    from scipy.sparse.csgraph import breadth_first_order

    source, root_states = len(roots), np.flatnonzero(roots)
    tails = np.append(entries.states[is_edge], np.full(len(root_states), source))
    heads = np.append(entries.next_states[is_edge], root_states)
    graph = sp.csr_array((np.ones(len(tails)), (tails, heads)), shape=(source + 1, source + 1))
    is_reachable = np.zeros(source + 1, bool)
    is_reachable[breadth_first_order(graph, source, return_predecessors=False)] = True
    return is_reachable[:-1]
