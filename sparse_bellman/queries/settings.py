"""The options of a query."""

import math
from dataclasses import dataclass
from pathlib import Path

from sparse_bellman.errors import ModelError

NAMED_POLICIES = ("uniform", "optimal", "shortest-path")

# Integer options have an absolute value below this, which admits a 128-bit seed.
INTEGER_LIMIT = 2**128
MAX_TRACE = 1000


@dataclass(frozen=True)
class Settings:
    """A policy is a name or a file. States are in any text form of `state_mask`.

    The field names are job-file keys, and are hashed into the names of batch results.
    """

    question: str = "evaluate"
    policy: str | Path | None = None
    gamma: float | None = None
    method: str = "auto"
    epsilon: float = 0.0
    against: str | Path | None = None
    targets: tuple[str, ...] = ()
    start: tuple[str, ...] = ()
    steps: int | None = None
    minimize: bool = False
    q_values: bool = False
    rtol: float = 1e-8
    atol: float = 0.0
    max_iter: int | None = None
    time_limit: float | None = None
    trace: int | None = None
    avoid: tuple[str, ...] = ()
    time: float | None = None
    discount_rate: float | None = None
    keep_stages: bool = False

    def __post_init__(self) -> None:
        for name in ("gamma", "epsilon"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise ModelError(f"{name}={value} is out of range; use a number from 0 to 1")
        for name in ("steps", "time", "discount_rate", "rtol", "atol", "max_iter", "time_limit"):
            if (value := getattr(self, name)) is not None and not 0 <= value < math.inf:
                raise ModelError(f"{name}={value} is out of range; use a finite number from 0")
        if self.trace is not None and not 1 <= self.trace <= MAX_TRACE:
            raise ModelError(f"trace={self.trace} is out of range; use from 1 to {MAX_TRACE}")

    @property
    def is_policy_optimal(self) -> bool:
        return self.policy == "optimal" and not self.epsilon

    def list_input_files(self) -> list[Path]:
        return [policy for policy in (self.policy, self.against) if isinstance(policy, Path)]


def parse_policy(text: str, directory: Path = Path()) -> str | Path:
    """The name of a policy unchanged, or else the path of a file."""
    if text in NAMED_POLICIES:
        return text
    if not (directory / text).is_file():
        raise ModelError(f"the policy {text!r} is no file, and none of {', '.join(NAMED_POLICIES)}")
    return directory / text
