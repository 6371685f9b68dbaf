"""Apply `time_limit` to the graph analysis that precedes a solve."""

import math
from contextlib import AbstractContextManager

import numpy as np

from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.graph.deadline import limit_duration
from sparse_bellman.linalg.monitor import SolveMonitor


def limit_graph_analysis(monitor: SolveMonitor) -> AbstractContextManager[None]:
    """Within the block, graph analysis raises `DeadlineError` at the monitor's time limit."""
    return limit_duration(monitor.time_limit - monitor.seconds)


def create_unbounded_solution(model: StateActionModel) -> ControlSolution:
    """Return the result of a solve that was stopped before it had any values."""
    policy = model.state_indptr[:-1].copy()
    return ControlSolution(np.zeros(model.n_states), math.inf, 0.0, math.inf, policy=policy)
