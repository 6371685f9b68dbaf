"""`MDP.from_function` and `RewardProcess.from_function`."""

import logging
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sparse_bellman.builders.explorer import Explorer
from sparse_bellman.builders.python_explorer import PythonExplorer
from sparse_bellman.builders.search import SearchProgress, run_search
from sparse_bellman.builders.sorted_pairs import SortedPairs
from sparse_bellman.builders.state_space import (
    StateSpace,
    convert_states_to_rows,
    index_actions,
    validate_variable_names,
)
from sparse_bellman.errors import ModelError
from sparse_bellman.models.base import validate_gamma
from sparse_bellman.models.names import Names
from sparse_bellman.models.row_sums import FULL_ROW_TOLERANCE, RowSumOptions

log = logging.getLogger("sparse_bellman.builders")


@dataclass(frozen=True)
class FunctionOptions:
    """The optional arguments of `MDP.from_function`."""

    gamma: float | None
    variable_names: Any
    has_costs: bool
    is_continuous: bool
    discount_rate: float | None
    missing_ends_episode: bool
    normalize_rows: bool
    labels: Mapping[str, Any] | None
    max_states: int | None
    progress: Callable[[SearchProgress], object] | None

    def __post_init__(self) -> None:
        RowSumOptions(self.missing_ends_episode, self.normalize_rows, validate_gamma(self.gamma))
        if self.max_states is not None and not (
            isinstance(self.max_states, Integral | float) and self.max_states >= 1
        ):
            raise ModelError(f"max_states={self.max_states!r} is invalid; use an integer from 1")
        if not self.is_continuous and self.discount_rate is not None:
            raise ModelError("discount_rate= is for rates; pass is_continuous=True, or use gamma=")
        has_row_options = self.missing_ends_episode or self.normalize_rows
        if self.is_continuous and (self.gamma is not None or has_row_options):
            raise ModelError(
                "gamma=, missing_ends_episode= and normalize_rows= are for probabilities; with "
                "is_continuous=True, use discount_rate="
            )


def build_from_function(
    cls: Any, function: Any, initial_states: Any, actions: Any, options: FunctionOptions
) -> Any:
    """Explore the reachable states, and build a `cls`. `actions` is None for a reward process."""
    pairs, labels = _explore_model(function, initial_states, actions, options)
    names = pairs.names
    keywords: dict[str, Any] = {"state_names": names.states, "state_variables": names.variables}
    keywords["labels"] = labels
    if actions is not None:
        keywords["action_names"] = names.actions
    if options.is_continuous:
        arguments = pairs.build_rate_arguments()
        constructor, keywords["discount_rate"] = cls.from_rates, options.discount_rate or 0.0
    else:
        keywords["gamma"] = options.gamma
        keywords |= {} if actions is None else {"n_actions": names.n_actions}
        if pairs.has_full_rows:
            arguments = pairs.build_pair_arguments() | {"copy": False}
            constructor = cls if actions is None else cls.from_pairs
        else:  # This constructor tells rounding from missing probability, and names the pair.
            arguments = pairs.build_outcome_arguments()
            keywords["missing_ends_episode"] = options.missing_ends_episode
            constructor, keywords["normalize_rows"] = cls.from_outcomes, options.normalize_rows
    if options.has_costs:
        arguments["costs"] = arguments.pop("rewards")
    return constructor(**arguments, **keywords)


def _explore_model(
    function: Any, initial_states: Any, actions: Any, options: FunctionOptions
) -> tuple[SortedPairs, dict[str, Any]]:
    """The pairs and the labels."""
    if not callable(function):
        raise ModelError(f"transition_function is {function!r}; give a function")
    initial_states, actions = _validate_initial_states(initial_states), _validate_actions(actions)
    template = initial_states[0]
    variable_names = validate_variable_names(options.variable_names, template)
    explorer = _create_explorer(function, initial_states, actions)
    has_weights = options.is_continuous or options.normalize_rows
    max_probability = math.inf if has_weights else 1 + FULL_ROW_TOLERANCE
    run_search(explorer, max_probability, options.max_states, options.progress)
    states, transitions = explorer.finish_search()
    del explorer

    space = StateSpace.from_states(states, template, variable_names)
    labels = {"init": np.zeros(len(states), bool)}
    labels["init"][space.indices[: len(initial_states)]] = True
    for name, given in (options.labels or {}).items():
        labels[name] = space.select_states(states, template, given) if callable(given) else given
    transitions.pair_actions, count, action_names = index_actions(transitions.pair_actions, actions)
    names = Names.from_user_input(
        len(states), None if actions is None else count, space.names, action_names
    )
    names = replace(names, variables=space.variables)
    del states
    # A terminal state accepts every action of a sequence, so that a constant policy is valid.
    terminal_action_count = 1 if callable(actions) else count
    return SortedPairs(transitions, space.indices, names, terminal_action_count), labels


def _create_explorer(function: Any, initial_states: list[Hashable], actions: Any) -> Explorer:
    """A compiled explorer where Numba can compile one, and otherwise the Python explorer."""
    python_actions = actions.py_func if _is_compiled(actions) else actions
    if not _is_compiled(function):
        return PythonExplorer(function, initial_states, python_actions)
    from numba.core.errors import NumbaError

    from sparse_bellman.builders.compiled_explorer import CompiledExplorer

    if (rows := convert_states_to_rows(initial_states)) is None:
        reason = "the states are no integers or tuples of integers"
    elif callable(actions) and not _is_compiled(actions):
        reason = "the function actions= is not compiled"
    else:
        try:
            return CompiledExplorer(function, rows, initial_states[0], actions)
        except NumbaError as error:
            log.debug("%s", error)
            reason = (
                "Numba needs outcomes of one type, next states with the types of the initial "
                "state, and integers from a function actions="
            )
    log.warning("transition_function is compiled, but the search runs in Python: %s", reason)
    return PythonExplorer(function.py_func, initial_states, python_actions)


def _is_compiled(function: Any) -> bool:
    module = sys.modules.get("numba.core.dispatcher")
    return module is not None and isinstance(function, module.Dispatcher)


def _validate_initial_states(given: Any) -> list[Hashable]:
    if isinstance(given, np.ndarray):
        given = list(map(tuple, given.tolist())) if given.ndim == 2 else given.tolist()
    states = list(given) if isinstance(given, list | set | range | Iterator) else [given]
    try:
        states = list(dict.fromkeys(states))
    except TypeError as error:
        raise ModelError(
            f"initial_states has a state that is not hashable ({error}); give a list of states, "
            "with a tuple for each state that has several variables"
        ) from None
    if not states:
        raise ModelError("initial_states is empty; give at least one state")
    return states


def _validate_actions(given: Any) -> Any:
    if given is None or (callable(given) and not np.iterable(given)):  # An Enum class is both.
        return given
    if not np.iterable(given) or isinstance(given, str | Set):
        raise ModelError(
            f"actions is {given!r}; give a sequence, such as range(3) or ['left', 'right'], or a "
            "function of the state"
        )
    actions = given.tolist() if isinstance(given, np.ndarray) and given.ndim == 1 else list(given)
    if not actions or len(set(map(repr, actions))) < len(actions):
        raise ModelError(f"actions is {given!r}; give a sequence that has each action only once")
    return actions
