"""Gambler's ruin, as a model for `sparse-bellman evaluate data/models/ruin.py:build_walk`."""

import sparse_bellman as sb


def build_walk(goal: int = 10, p: float = 0.5) -> sb.RewardProcess:
    """The value is the number of bets, each won with probability `p`, until 0 or `goal`."""
    playing = list(range(1, goal))
    return sb.RewardProcess.from_outcomes(
        states=playing * 2,
        next_states=[money + change for change in (1, -1) for money in playing],
        probabilities=[p] * len(playing) + [1 - p] * len(playing),
        rewards=1.0,
        gamma=1.0,
    )
