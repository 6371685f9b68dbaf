"""The constructors of an MDP whose code is imported on first use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from sparse_bellman.models.mdp_constructors import MDPConstructors
from sparse_bellman.models.objective import Rewards, resolve_objective

if TYPE_CHECKING:
    from sparse_bellman.models.rates import ContinuousMDP


class MDPImporters(MDPConstructors):
    """Constructors from functions, from rates, and from the models of other libraries."""

    @classmethod
    def from_function(
        cls,
        transition_function: Callable[[Any, Any], Any],
        initial_states: Any,
        actions: Sequence[Any] | Callable[[Any], Any],
        gamma: float | None = None,
        variable_names: Sequence[str] | None = None,
        *,
        has_costs: bool = False,
        is_continuous: bool = False,
        discount_rate: float | None = None,
        missing_ends_episode: bool = False,
        normalize_rows: bool = False,
        labels: Mapping[str, Any] | None = None,
        max_states: int | None = None,
        progress: Callable[[Any], object] | None = None,
    ) -> Self:
        """Build from a function, by exploring the states that it reaches.

        States may be any hashable objects. Integers and tuples of integers are sorted, and their
        search is compiled if the function is compiled with `numba.njit`.

        Args:
            transition_function: Takes a state and an action, and returns or yields outcomes
                (probability, next_state, reward), with an optional `terminated`. Without outcomes
                the action is unavailable; a state with no available action is terminal.
            initial_states: A list of states, or one state. They get the label "init".
            actions: A sequence, or a function of the state that returns one.
            variable_names: A name for each integer of a state; by default x0, x1, ...
            has_costs: The outcomes have costs in place of rewards.
            is_continuous: The outcomes have rates in place of probabilities.
            discount_rate: With `is_continuous`, in place of `gamma`; 0 by default.
            labels: Named sets of states, as `state_mask` takes them, or predicates of a state.
            max_states: Refuse more states than this. The memory limit applies in any case.
            progress: Called with (explored_count, state_count, transition_count, seconds). By
                default a terminal shows them.

        The other arguments are those of `RewardProcess`.
        """
        from sparse_bellman.builders.function import FunctionOptions, build_from_function

        options = FunctionOptions(
            gamma,
            variable_names,
            has_costs,
            is_continuous,
            discount_rate,
            missing_ends_episode,
            normalize_rows,
            labels,
            max_states,
            progress,
        )
        actions = () if actions is None else actions  # None would mean a reward process.
        return build_from_function(cls, transition_function, initial_states, actions, options)

    @classmethod
    def from_gymnasium(
        cls, env: Any, gamma: float | None = None, *, normalize_rows: bool = False
    ) -> Self:
        """Build from `env`, a Gymnasium environment with a transition table `P`, or that table.

        A state that only terminated transitions enter is terminal, and the initial states get the
        label "init". `gamma` and `normalize_rows` are as for `MDP`.
        """
        from sparse_bellman.models.gymnasium_tables import from_gymnasium

        return from_gymnasium(cls, env, gamma, normalize_rows)

    @classmethod
    def from_quantecon(cls, problem: Any, *, normalize_rows: bool = False) -> Self:
        """Build from `problem`, a `quantecon.markov.DiscreteDP` in either of its formulations."""
        from sparse_bellman.models.adapters import from_quantecon

        return from_quantecon(cls, problem, normalize_rows)

    @classmethod
    def from_mdptoolbox(
        cls, transitions: Any, rewards: Any, gamma: float, *, normalize_rows: bool = False
    ) -> Self:
        """Build from pymdptoolbox's arrays.

        Args:
            transitions: One (S, S) matrix per action.
            rewards: An array (S,), (S, A) or (A, S, S), or one vector or matrix per action.
        """
        from sparse_bellman.models.adapters import from_mdptoolbox

        return from_mdptoolbox(cls, transitions, rewards, gamma, normalize_rows)

    @staticmethod
    def from_rates(
        rates: Any,
        rewards: Rewards = None,
        discount_rate: float = 0.0,
        *,
        transition_rewards: Any = None,
        costs: Rewards = None,
        transition_costs: Any = None,
        states: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        available: ArrayLike | None = None,
        state_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        state_variables: Mapping[str, ArrayLike] | None = None,
    ) -> ContinuousMDP:
        """Build a continuous-time MDP, in which the action sets the rates and the reward rate.

        Args:
            rates: Shape (S * A, S); or a list or mapping with an (S, S) matrix for each action;
                or (L, S) for the pairs `states` and `actions`, as in `from_pairs`.

        The other arguments are those of `RewardProcess.from_rates` and of `MDP`.
        """
        from sparse_bellman.models.rates import build_continuous_mdp

        objective = resolve_objective(rewards, costs, transition_rewards, transition_costs)
        return build_continuous_mdp(
            rates,
            states,
            actions,
            available,
            **objective.get_keywords(),
            state_names=state_names,
            action_names=action_names,
            labels=labels,
            state_variables=state_variables,
        ).with_discount_rate(discount_rate)
