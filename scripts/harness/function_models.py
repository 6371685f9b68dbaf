"""Models that are written twice: as a transition function, and in the PRISM language."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import sparse_bellman as sb


class FunctionModel(NamedTuple):
    function: Callable[..., Any]
    initial_state: tuple[int, ...]
    actions: range
    prism_text: str


def create_routing(state_count: int) -> FunctionModel:
    """Each arrival is routed to one of two queues."""
    limit = ceil(state_count**0.5) - 1

    def list_outcomes(state, action):
        x, y = state
        reward = -1.0 * (x + y)
        yield 0.4, (min(x + 1 - action, limit), min(y + action, limit)), reward
        yield 0.35, (max(x - 1, 0), y), reward
        yield 0.25, (x, max(y - 1, 0)), reward

    services = "0.35:(x'=max(x-1,0)) + 0.25:(y'=max(y-1,0))"
    commands = [f"[] true -> 0.4:({v}'=min({v}+1,{limit})) + {services};" for v in "xy"]
    return FunctionModel(list_outcomes, (0, 0), range(2), _format_prism("xy", limit, commands))


def create_maintenance(state_count: int) -> FunctionModel:
    """Four machines wear, and one of them is repaired in each step."""
    limit = ceil(state_count**0.25) - 1

    def list_outcomes(state, action):
        w, x, y, z = state
        reward = -1.0 * (w + x + y + z)
        repaired = (w * (action != 0), x * (action != 1), y * (action != 2), z * (action != 3))
        if repaired == state and action > 0:
            return
        yield 0.2, repaired, reward
        yield 0.2, (min(w + 1, limit), x, y, z), reward
        yield 0.2, (w, min(x + 1, limit), y, z), reward
        yield 0.2, (w, x, min(y + 1, limit), z), reward
        yield 0.2, (w, x, y, min(z + 1, limit)), reward

    wear = " + ".join(f"0.2:({v}'=min({v}+1,{limit}))" for v in "wxyz")
    commands = [f"[] {'true' if v == 'w' else f'{v}>0'} -> 0.2:({v}'=0) + {wear};" for v in "wxyz"]
    return FunctionModel(list_outcomes, (0,) * 4, range(4), _format_prism("wxyz", limit, commands))


def _format_prism(variables: str, limit: int, commands: list[str]) -> str:
    declarations = [f"{variable} : [0..{limit}];" for variable in variables]
    rewards = f"rewards true : {'+'.join(variables)}; endrewards"
    return "\n".join(["mdp", "module m", *declarations, *commands, "endmodule", rewards])


def build_routing(state_count: int) -> sb.MDP:
    """A model for the command line."""
    import numba

    function, initial_state, actions, _ = create_routing(state_count)
    return sb.MDP.from_function(numba.njit(function), [initial_state], actions)


MODELS = {"routing": create_routing, "maintenance": create_maintenance}
