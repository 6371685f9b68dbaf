"""Other libraries' solvers. Each gets its input in its own form before the clock starts."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

from harness.comparison import Peer, Solve, build_linear_system
from harness.kinds.reference import Reachability
from sparse_bellman.bench.families import Workload

MAX_ITERATIONS = 10**9


def prepare_scipy_loop(model: Workload, scale: float) -> Solve:
    matrix, rewards, gamma = model

    def run_solver(tolerance: float) -> np.ndarray:
        values, change = rewards, np.inf
        while change > tolerance * scale:
            for _ in range(5):  # Testing every sweep would slow it down.
                before, values = values, rewards + gamma * (matrix @ values)
            change = np.abs(values - before).max()
        return values

    return Solve(run_solver)


def prepare_scipy_lu(model: Workload, _: float) -> Solve:
    system = build_linear_system(model).tocsc()
    return Solve(lambda _: linalg.spsolve(system, model.rewards))


def prepare_scipy_krylov(method: Callable[..., Any], model: Workload, _: float) -> Solve:
    system = build_linear_system(model)
    return Solve(
        lambda tolerance: method(system, model.rewards, rtol=tolerance, maxiter=MAX_ITERATIONS)[0]
    )


def prepare_pyamg(builder: str, krylov: str, model: Workload, _: float) -> Solve:
    build, system = getattr(import_module("pyamg"), builder), build_linear_system(model)
    options = {"accel": krylov, "maxiter": 1000 if krylov == "bicgstab" else 100}
    return Solve(lambda tolerance: build(system).solve(model.rewards, tol=tolerance, **options))


def prepare_quantecon(method: str, model: Workload, scale: float) -> Solve:
    from quantecon.markov import DiscreteDP

    matrix, rewards = _add_absorbing_state(model)
    pairs = np.nonzero(np.isfinite(rewards))
    matrix, pair_rewards, _ = _select_available_pairs(matrix, rewards)
    matrix = sp.csr_matrix(matrix)

    def run_solver(tolerance: float | None) -> np.ndarray:
        problem = DiscreteDP(pair_rewards, matrix, model.gamma, *pairs)
        return problem.solve(method, epsilon=(tolerance or 0) * scale, max_iter=MAX_ITERATIONS).v

    return Solve(run_solver)


def convert_to_mdpsolver_lists(matrix: sp.csr_array, rewards: np.ndarray) -> dict[str, list[Any]]:
    """Return the keyword arguments of mdpsolver's `mdp` for (S, A) `rewards`. Disables the GC."""
    gc.disable()  # The collector would scan these millions of lists again and again.
    matrix, pair_rewards, state_indptr = _select_available_pairs(matrix, rewards)

    def split_list(items: list[Any], indptr: np.ndarray) -> list[Any]:
        return [items[start:stop] for start, stop in pairwise(indptr.tolist())]

    lists = {"rewards": split_list(pair_rewards.tolist(), state_indptr)}
    for name, array in ("tranMatProbs", matrix.data), ("tranMatColumns", matrix.indices):
        lists[name] = split_list(split_list(array.tolist(), matrix.indptr), state_indptr)
    return lists


def prepare_mdpsolver(algorithm: str, update: str, model: Workload, scale: float) -> Solve:
    import mdpsolver

    lists = convert_to_mdpsolver_lists(*_add_absorbing_state(model))

    def run_solver(tolerance: float) -> Any:
        solver = mdpsolver.model()
        solver.mdp(discount=model.gamma, **lists)
        solver.solve(algorithm, tolerance * scale, update, makeFinalCheck=False)
        return solver

    return Solve(run_solver, lambda solver: np.array(solver.getValueVector()))


def prepare_storm_total_reward(is_sound: bool, model: Workload, _: float) -> Solve:
    """Model discounting as termination, so that Storm can solve component by component."""
    matrix, rewards = _add_absorbing_state(model)
    n_states, n_actions = rewards.shape
    if model.gamma == 1:
        ends, sign, shift = np.arange(n_states) == n_states - 1, np.sign(rewards.sum()), 0.0
    else:
        ending = np.full((matrix.shape[0], 1), 1 - model.gamma)
        blocks = [[model.gamma * matrix, ending], [None, np.ones((n_actions, 1))]]
        matrix, ends = sp.block_array(blocks, format="csr"), np.arange(n_states + 1) == n_states
        sign, shift = -1.0, rewards.max()  # Storm takes no negative rewards here.
        rewards = np.vstack([rewards - shift, np.zeros(n_actions)])
    formula = f'R{"min" if n_actions > 1 else ""}=? [F "end"]'
    run_solver, values = prepare_storm(
        create_storm_builder(matrix, sign * rewards, ends), formula, is_sound
    )
    offset = shift and shift / (1 - model.gamma)
    return Solve(run_solver, lambda result: sign * values(result) + offset)


def prepare_storm_discounted(model: Workload, _: float) -> Solve:
    matrix, rewards = _add_absorbing_state(model)
    formula = f"R{'max' if rewards.shape[1] > 1 else ''}=? [Cdiscount={model.gamma}]"
    return prepare_storm(
        create_storm_builder(matrix, rewards, np.zeros(len(rewards), bool)),
        formula,
        is_sound=False,
    )


def prepare_storm_reachability(model: Reachability, _: float) -> Solve:
    """Storm builds these models from its own language, so only the checking is timed."""
    formula = f'{"P" if model.is_probability else "R"}=? [F "end"]'
    built = create_storm_builder(model.transitions, model.rewards[:, None], model.targets)()
    return prepare_storm(lambda: built, formula, is_sound=True)


def create_storm_builder(
    matrix: sp.csr_array, rewards: np.ndarray, ends: np.ndarray
) -> Callable[[], Any]:
    from stormpy import datastructures, models

    n_states, n_actions = rewards.shape
    matrix, pair_rewards, state_indptr = _select_available_pairs(matrix, rewards)
    entries, flat_rewards = matrix.sorted_indices().tocoo(), pair_rewards.tolist()
    groups = state_indptr[:-1].tolist() if n_actions > 1 else []
    triples = [array.tolist() for array in (*entries.coords, entries.data)]
    label_states = {"init": [0], "end": np.flatnonzero(ends).tolist()}

    def build_model() -> Any:
        builder = datastructures.SparseMatrixBuilder[float](
            *matrix.shape, matrix.nnz, True, bool(groups), len(groups)
        )
        builder.add_next_values(*triples, groups)
        labels = models.StateLabeling(n_states)
        for name, states in label_states.items():
            labels.add_label(name)
            labels.set_states(name, datastructures.BitVector(n_states, states))
        reward_models = {"": models.SparseRewardModel[float](None, flat_rewards)}
        parts = models.SparseModelComponents[float](builder.build(), labels, reward_models)
        return (models.SparseMdp if groups else models.SparseDtmc)[float](parts)

    return build_model


def prepare_storm(build: Callable[[], Any], formula: str, is_sound: bool) -> Solve:
    """Sound is stormpy's default."""
    import stormpy
    from stormpy import environments

    storm_property = stormpy.parse_property(formula)

    def run_solver(tolerance: float | None) -> Any:
        built = build()
        environment = environments.default(built) if is_sound else environments.Environment()
        if tolerance is not None:
            for solver in environment.solver().native(), environment.solver().min_max():
                solver.precision = stormpy.Rational(tolerance)
        return stormpy.model_checking(built, storm_property, environment=environment)

    return Solve(run_solver, lambda result: np.array(result.get_value_vector()))


def _add_absorbing_state(model: Workload) -> tuple[sp.csr_array, np.ndarray]:
    """Return stochastic rows and (S, A) rewards: terminal states enter a new absorbing state."""
    matrix, rewards = model.transitions, model.rewards.reshape(len(model.rewards), -1)
    is_terminal = (np.diff(matrix.indptr) == 0) & np.isfinite(rewards).ravel()
    if not is_terminal.any():
        return matrix, rewards
    n_actions = rewards.shape[1]
    blocks = [[matrix, sp.csr_array(1.0 * is_terminal[:, None])], [None, np.ones((n_actions, 1))]]
    return sp.block_array(blocks, format="csr"), np.vstack([rewards, np.zeros(n_actions)])


def _select_available_pairs(
    matrix: sp.csr_array, rewards: np.ndarray
) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """Return the rows whose entry of the (S, A) `rewards` is finite, those, and state offsets."""
    is_available = np.isfinite(rewards)
    matrix = matrix if is_available.all() else matrix[is_available.ravel()]
    return matrix, rewards[is_available], np.append(0, is_available.sum(axis=1).cumsum())


def _create_discounted_peer(
    prepare: Callable[..., Solve], *settings: str, first: float | None = 1e-2
) -> Peer:
    return Peer(partial(prepare, *settings), first, needs_discount=True)


# A name starts with its library. The order is that of the pilot runs: usually fastest first.
LINEAR = {
    "SciPy BiCGStab": Peer(partial(prepare_scipy_krylov, linalg.bicgstab)),
    "PyAMG Ruge-Stuben + BiCGStab": Peer(partial(prepare_pyamg, "ruge_stuben_solver", "bicgstab")),
    "SciPy spsolve": Peer(prepare_scipy_lu, None),
    "PyAMG AIR + GMRES": Peer(partial(prepare_pyamg, "air_solver", "gmres")),
    "SciPy GMRES": Peer(partial(prepare_scipy_krylov, linalg.gmres)),
    "SciPy loop": Peer(prepare_scipy_loop),
}
GENERAL = {
    "QuantEcon modified policy iteration": _create_discounted_peer(prepare_quantecon, "mpi"),
    "mdpsolver modified policy iteration": _create_discounted_peer(
        prepare_mdpsolver, "mpi", "standard"
    ),
    "mdpsolver Gauss-Seidel": _create_discounted_peer(prepare_mdpsolver, "mpi", "gs"),
    "Storm unsound": Peer(partial(prepare_storm_total_reward, False)),
    "Storm sound": Peer(partial(prepare_storm_total_reward, True), 1e-2),
    "Storm discounted": _create_discounted_peer(prepare_storm_discounted),
}
CONTROL = GENERAL | {
    "QuantEcon value iteration": _create_discounted_peer(prepare_quantecon, "vi"),
    "QuantEcon policy iteration": _create_discounted_peer(prepare_quantecon, "pi", first=None),
    "mdpsolver value iteration": _create_discounted_peer(prepare_mdpsolver, "vi", "standard"),
}
REACHABILITY = {"Storm default": Peer(prepare_storm_reachability, None)}


def filter_installed(peers: dict[str, Peer]) -> dict[str, Peer]:
    """Return the peers whose libraries import. Forked children then find them loaded."""
    usable = {}
    for name, peer in peers.items():
        library = name.split()[0].lower().replace("storm", "stormpy")
        with suppress(ImportError):
            import_module(library)
            usable[name] = peer
        if name not in usable:
            print(f"Skipping {name}: `pip install {library}` adds it", file=sys.stderr)
    return usable
