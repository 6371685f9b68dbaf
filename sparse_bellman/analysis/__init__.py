"""Queries about a model or a policy, each reduced to Bellman equations."""

from sparse_bellman.analysis.average_reward import (
    AverageRewardResult,
    OptimalAverageRewardResult,
    evaluate_average_reward,
    optimize_average_reward,
)
from sparse_bellman.analysis.distribution import compute_state_distribution
from sparse_bellman.analysis.first_passage import (
    compute_absorption_probabilities,
    compute_hitting_times,
)
from sparse_bellman.analysis.occupancy import occupancy
from sparse_bellman.analysis.policies import Comparison, advantages, compare_policies
from sparse_bellman.analysis.stationary import compute_stationary_distribution
from sparse_bellman.analysis.targets import TargetResult, reach_probability, reward_until
from sparse_bellman.analysis.variance import return_variance
from sparse_bellman.control.finite_horizon import finite_horizon

__all__ = [
    "AverageRewardResult",
    "Comparison",
    "OptimalAverageRewardResult",
    "TargetResult",
    "advantages",
    "compare_policies",
    "compute_absorption_probabilities",
    "compute_hitting_times",
    "compute_state_distribution",
    "compute_stationary_distribution",
    "evaluate_average_reward",
    "finite_horizon",
    "occupancy",
    "optimize_average_reward",
    "reach_probability",
    "return_variance",
    "reward_until",
]
