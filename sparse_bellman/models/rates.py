"""Continuous-time models: rates in place of probabilities, and rewards per unit of time.

Every attribute that has a meaning only for steps raises ModelError, so code that was written for
discrete time cannot return a wrong answer.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu.csr import clear_rows
from sparse_bellman.errors import ModelError
from sparse_bellman.models.arrays import as_csr
from sparse_bellman.models.assembly import RowInputs
from sparse_bellman.models.base import Model
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.names import Names
from sparse_bellman.models.outcomes import OutcomeSource
from sparse_bellman.models.pairs import Pairs, build_full_index
from sparse_bellman.models.policy import Policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rate_matrix import MAX_RATE, assemble_rate_pairs, convert_to_steps
from sparse_bellman.models.row_sums import RowSumOptions
from sparse_bellman.models.selection import RowSelection
from sparse_bellman.rounding import EPSILON


def require_discrete_time(model: object, query_name: str) -> None:
    if isinstance(model, ContinuousModel):
        _refuse_query(query_name)


def _refuse_query(query_name: str) -> NoReturn:
    raise ModelError(
        f"{query_name} needs a discrete-time model, but this one is in continuous time; build one "
        "from probabilities, or use a query that takes rates, such as evaluate"
    )


def _create_refusing_property(name: str) -> Any:
    return property(lambda _: _refuse_query(f"a query that reads `{name}`"))


class ContinuousModel(Model):
    """A model from `from_rates`. Its private pairs hold rates where others hold probabilities.

    Attributes:
        discount_rate: A reward at time t counts exp(-discount_rate * t) times.
    """

    is_continuous = True
    discount_rate = 0.0

    pairs = _create_refusing_property("pairs")
    transitions = _create_refusing_property("transitions")
    exit_probability = _create_refusing_property("exit_probability")
    gamma = _create_refusing_property("gamma")
    reward_second_moment = _create_refusing_property("reward_second_moment")
    list_pair_outcomes = _create_refusing_property("outcomes")

    @property
    def rates(self) -> sp.csr_array:
        """The rates to other states: a row for each state or, in an MDP, each available pair."""
        return self._pairs.transitions

    @property
    def reward_rates(self) -> np.ndarray:
        """For each row of `rates`, the reward per unit of time. Costs are negated."""
        return self._pairs.rewards

    @property
    def jump_model(self) -> Any:
        """A discrete model at gamma 1 with exactly the same probabilities of reaching states.

        Row l has the rates and the reward rate of row l over `step_rates[l]`, and a self-loop.
        """
        return self._create_discrete_model(self._jump_rows[0])

    @property
    def step_rates(self) -> np.ndarray:
        """A power of 2 for each row of `rates`, above its sum."""
        return self._jump_rows[1]

    @property
    def holding_time_error(self) -> float:
        """The relative error, in a discrete form of the model, of the reward of each visit."""
        return EPSILON + 2 * (float(np.diff(self.rates.indptr).max()) * EPSILON) ** 2

    def build_discounted_model(self, terminal_states: np.ndarray | None = None) -> Model:
        """Like `jump_model`, where discounting ends the episode, as do the states of a mask."""
        pairs = convert_to_steps(self._pairs, self.discount_rate)[0]
        if terminal_states is not None:
            rows = pairs.repeat_by_state(terminal_states)
            pairs = replace(
                pairs,
                transitions=clear_rows(pairs.transitions, rows),
                exit_probability=np.where(rows, 1.0, pairs.exit_probability),
                stored_rewards=np.where(rows, 0.0, pairs.rewards.T).T,
            )
        return self._create_discrete_model(pairs)

    def with_discount_rate(self, discount_rate: float) -> Self:
        """The same model with another `discount_rate`, from 0. The arrays are shared."""
        if not isinstance(discount_rate, Real) or not 0 <= discount_rate <= MAX_RATE:
            raise ModelError(f"discount_rate={discount_rate!r} is invalid; give a number from 0")
        model = self.with_pairs(self._pairs)
        model.discount_rate = float(discount_rate)
        return model

    def with_gamma(self, gamma: float | None) -> Self:
        """Raises ModelError unless `gamma` is None."""
        if gamma is not None:
            raise ModelError(
                f"a continuous-time model has no steps for gamma={gamma} to discount; give "
                "discount_rate= instead (0 for no discounting)"
            )
        return self

    def with_pairs(self, pairs: Pairs) -> Self:
        model = super().with_pairs(pairs)
        vars(model).pop("_jump_rows", None)
        return model

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.rates.nnz:,} rates{', costs' * self.has_costs}"
        return f"<{type(self).__name__}: {size}, discount rate {self.discount_rate}>"

    @cached_property
    def _jump_rows(self) -> tuple[Pairs, np.ndarray]:
        return convert_to_steps(self._pairs, 0.0)

    def _assemble_pairs(
        self, inputs: RowInputs, selection: RowSelection, options: RowSumOptions, copy: bool
    ) -> tuple[Pairs, OutcomeSource, float]:
        self.with_gamma(options.gamma)
        return assemble_rate_pairs(inputs, selection, self.names), None, 0.0

    def _create_discrete_model(self, pairs: Pairs) -> Model:
        model_type = MDP if isinstance(self, MDP) else RewardProcess
        return self._create_model(model_type, pairs, self.names, gamma=1.0)

    def _create_model[M: Model](
        self, model_type: type[M], pairs: Pairs, names: Names, gamma: float | None
    ) -> M:
        model = model_type.__new__(model_type)
        model.names, model.labels, model.has_costs = names, dict(self.labels), self.has_costs
        model._pairs, model._gamma, model._outcomes = pairs, gamma, None
        return model


class ContinuousProcess(ContinuousModel, RewardProcess):
    """A continuous-time Markov chain with rewards: see `RewardProcess.from_rates`."""


class ContinuousMDP(ContinuousModel, MDP):
    """A continuous-time Markov decision process: see `MDP.from_rates`."""

    def under(self, policy: Policy) -> ContinuousProcess:
        """Apply a policy, as in `MDP.under`. Probabilities average the rates of the actions."""
        valid, names = self._read_policy(policy), replace(self.names, n_actions=None, actions=None)
        rates = as_csr(valid.reduce_rows(self.rates), names, copy=False)
        rewards, index = self._pairs.stored_rewards, build_full_index(self.n_states, 1)
        if isinstance(rewards, np.ndarray):
            rewards = valid.reduce_rows(rewards)
        pairs = Pairs(index.state_indptr, index.actions, rates, np.zeros(self.n_states), rewards)
        process = self._create_model(ContinuousProcess, pairs, names, gamma=None)
        return process.with_discount_rate(self.discount_rate)

    def _read_values(self, given: Any) -> NoReturn:
        _refuse_query("computing Q-values or a greedy policy")


def build_continuous_mdp(
    rates: Any, states: Any, actions: Any, available: Any, **keywords: Any
) -> ContinuousMDP:
    """Call the constructor of the layout of `rates` with the `keywords` that all of them take."""
    if states is None and actions is None:
        is_by_action = isinstance(rates, Mapping) or (
            isinstance(rates, list | tuple) and any(np.ndim(item) == 2 for item in rates[:1])
        )
        constructor = ContinuousMDP.from_actions if is_by_action else ContinuousMDP
        return constructor(rates, available=available, **keywords)
    if states is None or actions is None or available is not None:
        raise ModelError("a list of pairs needs both states= and actions=, and no available=")
    return ContinuousMDP.from_pairs(states, actions, rates, **keywords)
