"""A model with the settings of one query: its gamma, policy, targets and solver options."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.evaluation.results import Result
from sparse_bellman.linalg.monitor import Checkpoint
from sparse_bellman.models.mdp import MDP
from sparse_bellman.models.policy import Policy
from sparse_bellman.models.process import RewardProcess
from sparse_bellman.models.rates import ContinuousMDP, ContinuousProcess
from sparse_bellman.queries.adapters import ModelAdapter
from sparse_bellman.queries.definition import QueryDefinition
from sparse_bellman.queries.greedy import UNDETERMINED, compute_greedy_actions
from sparse_bellman.queries.result import QueryResult
from sparse_bellman.queries.settings import Settings
from sparse_bellman.queries.trace import compute_trace

_logger = logging.getLogger("sparse_bellman")


class QueryContext:
    def __init__(
        self,
        adapter: ModelAdapter,
        query: QueryDefinition,
        settings: Settings,
        progress: Callable[[Checkpoint], None] | None = None,
    ) -> None:
        self.adapter, self.query, self.settings, self._progress = adapter, query, settings, progress
        self.is_minimizing = query.objective.is_minimized(settings, adapter.has_costs)
        # Whether the library's own sense, which is to minimize costs only, must be reversed.
        self.is_sense_reversed = settings.minimize and not adapter.has_costs
        is_discounted = query.get_discounting(settings) != "ignored"
        # Without a discount, the row sums must be accurate enough for gamma 1.
        self._gamma = settings.gamma if is_discounted else 1.0
        self._discount_rate = settings.discount_rate if is_discounted else 0.0
        self.has_actions = adapter.names.n_actions is not None
        self._policy: Policy | None = None
        for name in ("policy", "epsilon", "minimize", "q_values"):
            if getattr(settings, name) and not self.has_actions:
                raise ModelError(f"the model has no actions; leave out {name}=")
        for name in ("trace", "q_values"):
            if getattr(settings, name) and adapter.is_continuous:
                raise ModelError(f"a continuous-time model has no steps; leave out {name}=")

    @cached_property
    def model(self) -> RewardProcess | MDP:
        if isinstance(source := self.adapter.source, ContinuousProcess | ContinuousMDP):
            return source.with_discount_rate(self._discount_rate or 0.0)
        return self.adapter.get_model(self._gamma)

    @property
    def mdp(self) -> MDP:
        if not isinstance(self.model, MDP):
            raise ModelError(f"{self.settings.question} needs a model with actions; this has none")
        return self.model

    @cached_property
    def targets(self) -> np.ndarray:
        mask = self.adapter.build_state_mask(self.settings.targets, "targets=")
        if self.adapter.is_grid and not mask.any():
            raise ModelError("the grid has no target; give a cell's row and column with targets=")
        if not mask.any():
            _logger.warning("targets= matches no state")
        return mask

    def resolve_start(self, default: str | None) -> tuple[Any, dict[str, str]]:
        """The start states for the library, and their entry in the summary."""
        default = "init" if "init" in self.adapter.labels else default
        if not (states := self.settings.start or tuple(filter(None, [default]))):
            return None, {}
        is_uniform = states == ("uniform",)
        start = "uniform" if is_uniform else self.adapter.build_state_mask(states, "start=")
        return start, {"start": " ".join(states)}

    @property
    def terminal_targets(self) -> np.ndarray | None:
        """The states in which the return ends. A query that requires targets has its own use."""
        is_optional = ("targets",) not in self.query.required_options
        return self.targets if self.settings.targets and is_optional else None

    @property
    def solver_options(self) -> dict[str, Any]:
        names = ("method", "rtol", "atol", "max_iter", "time_limit")
        return {name: getattr(self.settings, name) for name in names} | {"progress": self._progress}

    def resolve_policy(self, policy: str | Path | None) -> Policy:
        """The policy that a name or a file stands for."""
        if policy is None:
            raise ModelError(
                "the model has actions; give a policy with policy= (uniform, optimal or a file)"
            )
        if policy == "optimal":
            # method and max_iter apply to the evaluation that follows.
            return self.optimize_query(method="auto", max_iter=None).policy
        return policy if policy == "uniform" else self.adapter.load_policy(policy)

    def optimize_query(self, **overrides: Any) -> Any:
        """Optimize the query's objective."""
        options = self.solver_options | overrides
        return self.query.objective.solve(self, self.mdp, minimize=self.is_minimizing, **options)

    def solve_query(self) -> Any:
        """Compute the query's objective: its optimum, or its value under the policy."""
        if self.settings.is_policy_optimal:
            return self.optimize_query()
        return self.query.objective.solve(self, self.build_process(), **self.solver_options)

    def build_behavior_policy(self) -> Policy:
        """The policy mixed with epsilon, for queries that take an MDP and a policy."""
        mdp, epsilon = self.mdp, self.settings.epsilon
        return mdp.epsilon_greedy(self._get_policy(), epsilon) if epsilon else self._get_policy()

    def build_process(self) -> RewardProcess:
        """The model if it has no actions, and otherwise the reward process of the policy."""
        if (world := self.adapter.world) is not None:  # Without building the grid's MDP.
            return world.process(self._get_policy(), self._gamma, self.settings.epsilon)
        if isinstance(self.model, MDP):
            return self.model.under(self.build_behavior_policy())
        return self.model

    def create_result(self, solution: Result, **arrays: np.ndarray) -> QueryResult:
        """An optimal policy in `solution` becomes the array "policy"."""
        is_undiscounted = self._discount_rate == 0 and self.query.discounting == "required"
        if is_undiscounted and np.isinf(solution.values).any():
            _logger.warning(
                "some values are infinite at discount_rate=0; give a positive rate, or use the "
                "queries average-reward and stationary for the long run"
            )
        arrays = {"values": solution.values} | arrays
        if (optimal_policy := getattr(solution, "policy", None)) is not None:
            arrays["policy"] = optimal_policy
        policy = self._policy
        actions = policy if isinstance(policy, np.ndarray) and policy.ndim == 1 else None
        return QueryResult(
            self.adapter, self.query, self.settings, solution, arrays, policy_actions=actions
        )

    def create_greedy_result(self, solution: Result) -> QueryResult:
        """A result with the greedy actions of its values, if the model has actions."""
        result, settings = self.create_result(solution), self.settings
        if not self.has_actions or self.adapter.is_continuous:
            return result
        if settings.q_values:
            result.arrays["q_values"] = self._compute_q_values(solution.values)
        assert settings.gamma is not None
        error_bound = float(solution.error_bound)
        greedy = compute_greedy_actions(
            self.adapter, settings.gamma, solution.values, error_bound, self.is_minimizing
        )
        if (policy := self._resolve_ties(result)) is not None:
            np.copyto(greedy, policy, casting="unsafe", where=greedy != UNDETERMINED)
            if settings.targets:
                greedy[self.targets] = policy[self.targets]
        metadata = {"undetermined_states": int(np.count_nonzero(greedy == UNDETERMINED))}
        return replace(result, greedy_actions=greedy, metadata=metadata)

    def add_trace(
        self, result: QueryResult, get_model: Callable[[], RewardProcess | MDP]
    ) -> QueryResult:
        """Add the iterates of the model, if the settings ask for them."""
        if count := self.settings.trace:
            trace = compute_trace(get_model(), count, self.is_minimizing, self.terminal_targets)
            result.add_step_array("trace", trace)
        return result

    def mark_unavailable_actions(self, action_values: np.ndarray) -> np.ndarray:
        """Under minimize, write +inf in place: -inf would look like the lowest cost."""
        if self.is_sense_reversed:
            action_values[~self.mdp.available] = np.inf
        return action_values

    def _get_policy(self) -> Policy:
        if self._policy is None:
            self._policy = self.resolve_policy(self.settings.policy)
        return self._policy

    def _resolve_ties(self, result: QueryResult) -> np.ndarray | None:
        """A greedy policy that terminates if one can, where the first of tied actions might not."""
        if "policy" in result.arrays:
            return result.arrays["policy"]
        world, values = self.adapter.world, result.solution.values
        may_cycle = (
            world is None or world.rules.step_reward == 0 or world.rules.cell_rewards is not None
        )
        if self.settings.gamma != 1 or not may_cycle or not np.isfinite(values).all():
            return None
        mdp = self.mdp
        if self.is_sense_reversed:
            mdp = mdp.with_costs(mdp.pairs.rewards)
        return mdp.greedy_policy(values, error_bound=float(result.solution.error_bound))

    def _compute_q_values(self, values: np.ndarray) -> np.ndarray:
        q_values = self.mdp.q_values(values)
        if self.settings.targets:
            q_values[self.targets[:, None] & self.mdp.available] = 0
        return self.mark_unavailable_actions(q_values)
