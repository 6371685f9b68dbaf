"""What the registry records about a query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sparse_bellman.queries.settings import Settings

if TYPE_CHECKING:
    from sparse_bellman.queries.context import QueryContext
    from sparse_bellman.queries.result import QueryResult

QueryFunction = Callable[["QueryContext"], "QueryResult"]

# Whether a query needs a discount, has none unless one is given, or ignores it.
type Discounting = Literal["required", "optional", "ignored"]


@dataclass(frozen=True)
class Objective:
    """What the optimal policy of a query optimizes.

    Attributes:
        solve: Takes the context, a model and the solver options. For an MDP it returns the optimal
            values with a policy.
        description: The quantity, for the summary.
        cost_description: The same on a model with costs, which is then minimized. None if the
            objective does not depend on rewards or costs.
        is_discounted: Whether it depends on the discount.
        is_cost: Whether it is minimized on every model.
    """

    solve: Callable[..., Any]
    description: str
    cost_description: str | None = None
    is_discounted: bool = False
    is_cost: bool = False

    def is_minimized(self, settings: Settings, has_costs: bool) -> bool:
        return settings.minimize or self.is_cost or (has_costs and bool(self.cost_description))

    def describe_optimum(self, settings: Settings, has_costs: bool) -> str:
        direction = "minimize" if self.is_minimized(settings, has_costs) else "maximize"
        return f"{direction} the {(has_costs and self.cost_description) or self.description}"


@dataclass(frozen=True)
class QueryDefinition:
    """The docstring of `function` is the command's help. Options are fields of `Settings`.

    Attributes:
        required_options: Groups of options, from each of which exactly one must be given.
        quantity: What the values are, for a color bar. None stands for returns.
        uses_rewards: Whether the values depend on the rewards or costs.
    """

    function: QueryFunction
    allowed_options: tuple[str, ...]
    required_options: tuple[tuple[str, ...], ...]
    discounting: Discounting
    objective: Objective
    quantity: str | None
    uses_rewards: bool

    def get_discounting(self, settings: Settings) -> Discounting:
        """A query that ignores the discount still needs it to find a discounted optimal policy."""
        needs_discount = settings.policy == "optimal" and self.objective.is_discounted
        return "required" if needs_discount and self.discounting == "ignored" else self.discounting
