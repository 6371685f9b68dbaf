"""Validate the horizon of a query: a number of steps, a model for each step, or a time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from sparse_bellman.backends.resources import require_memory
from sparse_bellman.errors import ModelError
from sparse_bellman.models.base import Model


@dataclass(frozen=True)
class Horizon[M: Model]:
    """`models` has one for each step, or one for all. `time` is None in discrete time."""

    models: Sequence[M]
    steps: int
    time: float | None = None

    def get_model(self, step: int) -> M:
        return self.models[step if len(self.models) > 1 else 0]

    def allocate_stages(self, *shape: int) -> np.ndarray:
        """NaN of shape (steps + 1, *shape), for `keep_stages`."""
        if self.time is not None:
            raise ModelError("keep_stages=True needs steps=; call once for each time= instead")
        byte_count = 12.0 * (self.steps + 1) * math.prod(shape)
        require_memory(byte_count, "keeping every stage", "leave out keep_stages=True")
        return np.full((self.steps + 1, *shape), np.nan)


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"expected a RewardProcess or an MDP, not {type(model).__name__}")


def validate_horizon[M: Model](
    given: M | Iterable[M], steps: int | None, time: float | None
) -> Horizon[M]:
    """`given` is one model, or a model for each step."""
    models = list(given) if isinstance(given, Iterable) else [given]
    if not models:
        raise ModelError("the sequence of models is empty; give one for each step")
    for model in models:
        require_model(model)
    if isinstance(given, Model) and given.is_continuous:
        return Horizon(models, 0, _validate_time(steps, time))
    if not isinstance(given, Model):
        _validate_sequence(models)
        if steps is not None and steps != len(models):
            raise ModelError(f"steps={steps!r}, but there are {len(models)} models; leave it out")
        steps = len(models)
    if time is not None:
        raise ModelError("time= needs one continuous-time model, built from rates; give steps=")
    if not isinstance(steps, Integral) or steps < 0:
        raise ModelError(f"steps={steps!r} is invalid; give an integer from 0")
    return Horizon(models, int(steps))


def _validate_time(steps: int | None, time: float | None) -> float:
    if steps is not None:
        raise ModelError("a continuous-time model has no steps; give time= in place of steps=")
    if not isinstance(time, Real) or not (time == 0 or 1e-100 <= time <= 1e100):
        raise ModelError(f"time={time!r} is invalid; give 0, or a number from 1e-100 to 1e100")
    return float(time)


def _validate_sequence(models: Sequence[Model]) -> None:
    first = models[0]
    for index, model in enumerate(models):
        if model.is_continuous:
            raise ModelError(
                f"model {index} of the sequence is in continuous time, which has no steps; give "
                "one model and time= for each period"
            )
        differences = {
            "type": (model.names.n_actions is None) != (first.names.n_actions is None),
            "number of states": model.n_states != first.n_states,
            "state_names": _has_other_names(model.names.states, first.names.states),
            "action_names": _has_other_names(model.names.actions, first.names.actions),
        }
        for subject, is_different in differences.items():
            if is_different:
                raise ModelError(
                    f"models 0 and {index} of the sequence differ in their {subject}; give every "
                    "step the same states and actions, in the same order"
                )


def _has_other_names(names: np.ndarray | None, expected: np.ndarray | None) -> bool:
    return names is not expected and not np.array_equal(names, expected)  # type: ignore[arg-type]
