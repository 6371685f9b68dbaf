"""The optimal gain of any MDP: one gain for all states if possible, and else one per end component.

Ashok, Chatterjee, Daca, Kretinsky and Meggendorfer, Value iteration for long-run average reward in
Markov decision processes (2017).
"""

from dataclasses import replace

import numpy as np

from sparse_bellman.control.average_reward_model import AverageRewardModel
from sparse_bellman.control.gain_iteration import GainIteration
from sparse_bellman.control.quotient import build_quotient
from sparse_bellman.control.solution import ControlSolution
from sparse_bellman.control.state_action_model import StateActionModel
from sparse_bellman.control.undiscounted import solve_finite_optima
from sparse_bellman.evaluation.options import SolverOptions
from sparse_bellman.evaluation.poisson import compute_gain_scale
from sparse_bellman.evaluation.unichain import Blocks, group_by_label
from sparse_bellman.graph.state_action import EndComponents
from sparse_bellman.linalg.interfaces import StageDescription
from sparse_bellman.linalg.monitor import Tolerance

_CONSTANT_GAIN = StageDescription("policy iteration", "all states have the same optimal gain")
_MULTICHAIN = StageDescription(
    "policy iteration", "each maximal end component has a gain, and the quotient selects among them"
)


def solve_gain_optimal_policy(model: AverageRewardModel, options: SolverOptions) -> ControlSolution:
    """`error_bound` covers the gain that the policy loses. It may miss the tolerance."""
    n_states = model.jumps.n_states
    policy, bounds, is_constant = GainIteration(
        model, Blocks(np.array([0, n_states])), options
    ).solve()
    gains, error = bounds.bound_gains()
    scale = compute_gain_scale(gains, model.rewards[policy])
    solution = ControlSolution(
        np.full(n_states, gains[0]), 2 * error, scale, stages=(_CONSTANT_GAIN,), policy=policy
    )
    if (is_constant and solution.is_within(options.tolerance)) or options.monitor.is_limit_reached:
        return solution
    return min(_solve_multichain(model, options), solution, key=lambda x: x.error_bound)


def _solve_multichain(model: AverageRewardModel, options: SolverOptions) -> ControlSolution:
    jumps, graph = model.jumps, model.jumps.graph
    components = graph.find_end_components(jumps.available)
    labels = np.where(graph.find_states_with(components.rows), components.labels, -1)
    states, blocks = group_by_label(labels)
    rows, _ = group_by_label(np.where(components.rows, labels[jumps.row_states], -1))
    inner_policy, bounds, _ = GainIteration(
        model.select_submodel(rows, states), blocks, options
    ).solve()
    block_gains, gain_error = bounds.bound_gains()
    gains, staying_rows = np.zeros(jumps.n_states), np.full(jumps.n_states, -1, np.int32)
    gains[states], staying_rows[states] = blocks.expand_values(block_gains), rows[inner_policy]
    scale = compute_gain_scale(block_gains.max(keepdims=True), model.rewards[rows[inner_policy]])
    tolerance = Tolerance(options.tolerance.rtol, options.tolerance.get_target(scale)).scale_by(
        1 / 4
    )
    selection = _select_components(jumps, components, gains, options._replace(tolerance=tolerance))
    return replace(
        selection,
        error_bound=selection.error_bound + 2 * gain_error,
        scale=scale,
        stages=(_MULTICHAIN,),
        policy=np.where(selection.policy >= 0, selection.policy, staying_rows),
    )


def _select_components(
    jumps: StateActionModel, components: EndComponents, gains: np.ndarray, options: SolverOptions
) -> ControlSolution:
    """Maximize the expected gain of the end component in which a run stays for ever.

    The policy is -1 in those components.
    """
    in_component = jumps.graph.find_states_with(components.rows)
    merged, merged_states, source_rows = build_quotient(
        jumps, components.labels, ~components.rows, in_component
    )
    merged_gains = np.zeros(merged.n_states)
    merged_gains[merged_states] = gains
    rewards = np.where(source_rows < 0, merged_gains[merged.row_states], 0.0)
    with options.monitor.skip_checkpoints():
        solution = solve_finite_optima(replace(merged, rewards=rewards), None, options)
    is_leaving = np.isin(np.arange(len(jumps.rewards)), source_rows[solution.policy], kind="table")
    policy = jumps.graph.compute_attractor_policy(is_leaving, components.rows)
    return replace(solution, values=solution.values[merged_states], policy=policy)
