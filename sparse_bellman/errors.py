"""The exceptions: invalid input, and a tolerance that was not met."""

from typing import Any


class ModelError(ValueError):
    """The input is not a valid model, policy, setting or file."""


class RowSumError(ModelError):
    """Probabilities do not sum to 1. `row` is s * A + a, or for a chain or policy the state."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return type(self), (str(self), self.row)


class NotConverged(RuntimeError):
    """The tolerance was not met. `result` is the best answer found, with its true bound."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type, tuple[str, Any]]:
        # Worker processes pickle exceptions, and the default would drop `result`.
        return type(self), (str(self), self.result)
