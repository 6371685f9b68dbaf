"""Argument checks that several analyses share."""

from sparse_bellman.errors import ModelError
from sparse_bellman.models.process import RewardProcess


def validate_single_column(process: RewardProcess) -> None:
    if process.rewards.ndim > 1:
        raise ModelError("this query needs one reward per state, but the rewards have columns")
