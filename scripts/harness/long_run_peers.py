"""Solvers of the long-run queries. Each gets its input in its own form before the clock starts."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

from harness.comparison import Peer, Solve
from harness.peers import convert_to_mdpsolver_lists, create_storm_builder, prepare_storm
from sparse_bellman.bench.families import Workload


def build_balance_equations(model: Workload, shares: np.ndarray) -> Workload:
    """Return the nonsingular system whose solution is `shares`, for any linear solver.

    The most probable state is fixed, which a user of such a solver would have to find first.
    """
    is_fixed = np.arange(len(shares)) == shares.argmax()
    matrix = (sp.diags_array(1.0 * ~is_fixed) @ model.transitions.T).tocsr()
    return Workload(matrix, shares * is_fixed, 1.0)


def prepare_scipy_eigs(model: Workload, _: float) -> Solve:
    transposed, start = model.transitions.T.tocsr(), np.ones(len(model.rewards))
    return Solve(
        lambda tolerance: linalg.eigs(transposed, 1, which="LR", v0=start, tol=tolerance)[1],
        lambda vector: (vector / vector.sum()).real,
    )


def prepare_storm_distribution(is_sound: bool, model: Workload, _: float) -> Solve:
    import stormpy
    from stormpy import analysis, environments

    rewards = model.rewards[:, None]
    built = create_storm_builder(model.transitions, rewards, np.zeros(len(rewards), bool))()

    def run_solver(tolerance: float) -> Any:
        environment = environments.default(built) if is_sound else environments.Environment()
        environment.solver().native().precision = stormpy.Rational(tolerance)
        return analysis.compute_steady_state_distribution(built, environment=environment)

    return Solve(run_solver, lambda result: np.array(result.get_value_vector()))


def prepare_storm_gain(is_sound: bool, model: Workload, _: float) -> Solve:
    """Storm gets nonnegative costs, and only the checking is timed."""
    rewards = model.rewards.reshape(len(model.rewards), -1)
    shift, ends = max(rewards.max(), 0.0), np.zeros(len(rewards), bool)
    built = create_storm_builder(model.transitions, shift - rewards, ends)()
    formula = f"R{'min' if rewards.shape[1] > 1 else ''}=? [LRA]"
    run_solver, get_values = prepare_storm(lambda: built, formula, is_sound)
    return Solve(run_solver, lambda result: shift - get_values(result))


def prepare_mdpsolver_gain(algorithm: str, model: Workload, scale: float) -> Solve:
    """It returns relative values. The gain is the median of their residuals."""
    import mdpsolver

    matrix, rewards = model.transitions, model.rewards.reshape(len(model.rewards), -1)
    lists = convert_to_mdpsolver_lists(matrix, rewards)

    def run_solver(tolerance: float) -> Any:
        solver = mdpsolver.model()
        solver.mdp(**lists)
        solver.solve(algorithm, tolerance * scale, criterion="average", makeFinalCheck=False)
        return solver

    def compute_gain(solver: Any) -> np.ndarray:
        values = np.array(solver.getValueVector())
        residuals = (rewards + (matrix @ values).reshape(rewards.shape)).max(axis=1) - values
        return np.full(len(values), np.median(residuals))

    return Solve(run_solver, compute_gain)


DISTRIBUTION = {
    "SciPy eigs": Peer(prepare_scipy_eigs),
    "Storm unsound": Peer(partial(prepare_storm_distribution, False)),
    "Storm sound": Peer(partial(prepare_storm_distribution, True)),
}
GAIN = {
    "mdpsolver modified policy iteration": Peer(partial(prepare_mdpsolver_gain, "mpi")),
    "Storm unsound LRA": Peer(partial(prepare_storm_gain, False)),
    "Storm sound LRA": Peer(partial(prepare_storm_gain, True)),
}
