"""The interface of a solve: settings, limits, reuse, threads and processes."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparse_bellman as sb
from sparse_bellman.bench import families
from sparse_bellman.evaluation.methods import METHODS


def build_process(name, n_states=20_000):
    return sb.RewardProcess(*families.build_workload(name, n_states))


def assert_matches_lu(process, result):
    matrix = sp.eye_array(process.n_states) - process.gamma * process.transitions
    expected = spsolve(matrix.tocsc(), process.rewards)
    size = np.abs(expected).max()
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-11 * size
    assert result.error_bound <= 1e-8 * size * (1 + 1e-6)


@pytest.mark.parametrize("name", [name for name in families.EVALUATION if "garnet" not in name])
def test_default_method_on_the_benchmark_families(name):
    process = build_process(name, 14_000)
    assert_matches_lu(process, sb.evaluate(process))


@pytest.mark.parametrize("method", ["gmres", "ilu", "multilevel", "direct", "gauss-seidel"])
@pytest.mark.parametrize("name", ["walk-0.9999", "slippery-0.999", "greedy-0.999"])
def test_named_methods_on_larger_models(name, method):
    process = build_process(name, 14_000)
    assert_matches_lu(process, sb.evaluate(process, method))


@pytest.mark.parametrize("gamma", [1.0, 1 - 1e-9])
def test_a_random_walk_through_a_large_maze(reference, gamma):
    """In a tree, the steps over an edge toward the goal are 4 for each cell behind that edge."""
    from scipy.sparse.csgraph import breadth_first_order

    rows = (reference / "maps" / "maze512-1-0.map").read_text().splitlines()[4:]
    moves = families.find_neighbors(np.array([list(row) for row in rows]) == ".")
    steps = np.minimum(np.arange(len(moves)), 1.0)
    process = sb.RewardProcess(
        families.build_transition_matrix(moves, steps[:, None] / 4), steps, gamma
    )
    result = sb.evaluate(process)
    order, parent = breadth_first_order(families.build_transition_matrix(moves, 1.0), 0)
    # From the leaves inward, v[state] = offset[state] + (1 - loss[state]) * v[parent].
    reward_sum, row_sum = np.ones(len(moves)), np.full(len(moves), 1 - gamma)
    offset, loss, expected = np.zeros((3, len(moves)))
    for state in order[:0:-1]:
        offset[state], loss[state] = np.array([reward_sum[state], row_sum[state]]) / (
            row_sum[state] + gamma / 4
        )
        reward_sum[parent[state]] += gamma / 4 * offset[state]
        row_sum[parent[state]] += gamma / 4 * loss[state]
    for state in order[1:]:
        expected[state] = offset[state] + (1 - loss[state]) * expected[parent[state]]
    assert np.abs(result.values - expected).max() <= result.error_bound <= 1e-8 * expected.max()


@pytest.mark.parametrize("method", METHODS)
def test_a_warm_start_saves_work_and_is_not_modified(method):
    process = build_process("walk-0.9", 300)
    first = sb.evaluate(process, method)
    start = first.values.copy()
    again = sb.evaluate(process, method, warm_start=start)
    assert again.iterations == 0
    assert again.values is not start
    assert_matches_lu(process, sb.evaluate(process, method, warm_start=start + 1e12))
    assert (start == first.values).all()


def test_columns_of_rewards_get_a_bound_each():
    process = build_process("walk-0.99")
    rewards = np.stack([process.rewards, 1e-6 * process.rewards**2, 0 * process.rewards], axis=1)
    result = sb.evaluate(process.with_rewards(rewards))
    assert result.values.shape == rewards.shape
    assert (result.error_bound <= 1e-8 * np.abs(result.values).max(axis=0)).all()
    alone = sb.evaluate(process.with_rewards(rewards[:, 1]))
    assert np.abs(alone.values - result.values[:, 1]).max() <= 2 * 1e-8 * alone.scale


def test_a_prepared_solver_sets_up_once(caplog):
    process = build_process("walk-0.9999")
    solver = sb.Solver(process)
    with caplog.at_level("INFO", "sparse_bellman.solve"):
        solver.solve()
        result = solver.solve(process.rewards**2)
    assert len([r for r in caplog.records if r.name == "sparse_bellman.solve"]) == 1
    assert_matches_lu(process.with_rewards(process.rewards**2), result)


def test_a_prepared_solver_follows_the_signs_of_new_rewards():
    solver = sb.Solver(sb.RewardProcess([[0, 1], [0, 1]], [2, 0], 1))
    assert solver.solve().values.tolist() == [2, 0]
    assert solver.solve([2, -1]).values.tolist() == [-np.inf, -np.inf]
    assert solver.solve([3, 0]).values.tolist() == [3, 0]


def test_iterates_are_the_neumann_series():
    process = sb.RewardProcess([[0, 1], [0, 1]], [0, 1], 0.5)
    assert [v.tolist() for v in islice(sb.iterates(process), 3)] == [
        [0, 1],
        [0.5, 1.5],
        [0.75, 1.75],
    ]


@pytest.mark.parametrize("method", METHODS)
def test_progress_and_history(method):
    seen = []
    result = sb.evaluate(build_process("walk-0.9", 300), method, progress=seen.append)
    assert set(result.history) <= set(seen)
    assert result.history[-1].error_bound == result.error_bound < result.history[0].error_bound


@pytest.mark.parametrize("method", METHODS)
def test_a_time_limit_is_enforced(method):
    with pytest.raises(sb.NotConverged, match="time_limit=0") as raised:
        sb.evaluate(build_process("walk-0.99", 300), method, time_limit=0)
    assert pickle.loads(pickle.dumps(raised.value)).result.error_bound > 1


def test_sweeps_stagnate_on_a_very_long_horizon():
    with pytest.raises(sb.NotConverged, match="auto"):
        sb.evaluate(sb.RewardProcess([[0, 1], [1, 0]], [1, 0], 1 - 1e-12), "jacobi")


def test_direct_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setattr("sparse_bellman.backends.resources.get_memory_limit", lambda: 1e9)
    solver = sb.Solver(build_process("garnet-0.999", 50_000), "direct")
    for _ in range(2):
        with pytest.raises(sb.ModelError, match=r"GB of memory.*iterative"):
            solver.solve()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "choose from .auto"),
        ({"rtol": -1}, "rtol"),
        ({"atol": float("nan")}, "atol"),
        ({"max_iter": "many"}, "max_iter"),
        ({"warm_start": [1, 2]}, "shape"),
        ({"warm_start": [float("nan")]}, "nan"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.evaluate(sb.RewardProcess([[1]], [1], 0.5), **options)


@pytest.mark.parametrize(
    "settings",
    [
        lambda: sb.GaussSeidel("spiral"),
        lambda: sb.GaussSeidel(relaxation=2),
        lambda: sb.GMRES(restart=0),
        lambda: sb.GMRES(preconditioner="magic"),
        lambda: sb.set_threads(0),
        lambda: sb.evaluate(sb.MDP([[1]], [[1]], 0.5)),
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(sb.ModelError):
        settings()


def compute_values(name):
    return sb.evaluate(build_process(name, 60_000)).values


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_workers_get_the_same_bits():
    names = ["walk-0.9", "slippery-0.999"] * 2
    expected = [compute_values(name) for name in names]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(compute_values, names), expected, strict=True))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(map(np.array_equal, pool.map(compute_values, names), expected, strict=True))


def test_ctrl_c_stops_a_solve():
    program = """
import sparse_bellman as sb
from sparse_bellman.bench.families import build_workload
process = sb.RewardProcess(*build_workload("walk-0.99", 200_000)).with_gamma(0.999999)
sb.evaluate(process, "jacobi", progress=lambda state: state.iterations > 5 and print(flush=True))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_small_models_compile_nothing():
    program = """
import sys, sparse_bellman as sb
world = sb.GridWorld.generate("open", 5, terminal_targets=True)
for gamma in (0.9, 1):
    sb.evaluate(world.process("uniform", gamma)), sb.optimize(world.mdp(gamma))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_kernels_run_where_no_cache_can_be_written():
    program = """
import numba.core.caching as caching, sparse_bellman as sb
def raise_error(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = raise_error
print(round(sb.evaluate(sb.RewardProcess([[1]], [1], 0.5), "jacobi").values[0], 6))
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, env=os.environ)
    assert process.stdout.strip() == b"2.0"


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
def test_history_and_progress_have_the_units_of_the_values(size):
    seen = []
    result = sb.evaluate(sb.RewardProcess([[1]], [size], 0.5), progress=seen.append)
    assert result.history[-1].error_bound == seen[-1].error_bound == result.error_bound
    assert result.history[-1].goal == pytest.approx(2e-8 * size, rel=1e-9, abs=0)
    assert result.history[0].error_bound == pytest.approx(2 * size, rel=1e-9, abs=0)


def test_a_reused_solver_reports_only_the_stages_that_ran():
    """The expected number of steps is 1e40, which only the second stage can certify."""
    solver = sb.Solver(sb.RewardProcess([[0, 1, 0], [1, 0, 1e-40], [0, 0, 0]], [1, 1, 0], 1))
    first, second = solver.solve(), solver.solve([2, 1, 0])
    assert first.method.endswith(f", then {second.method}")
    assert solver.solve([0, 0, 0]).method == "none"


def test_the_default_method_is_not_recommended_to_its_user():
    with pytest.raises(sb.NotConverged) as raised:
        sb.evaluate(sb.RewardProcess([[0, 1], [1, 0]], [1, 0.3], 0.9), rtol=0)
    assert "auto" not in str(raised.value)


def test_labelled_warm_start_is_aligned():
    pd = pytest.importorskip("pandas")
    process = sb.RewardProcess([[0, 1], [0, 1]], [0, 1], 0.5, state_names=["a", "b"])
    assert sb.evaluate(process, warm_start=pd.Series({"b": 2.0, "a": 1.0})).iterations == 0
    with pytest.raises(sb.ModelError, match="'c'"):
        sb.evaluate(process, warm_start=pd.Series({"c": 2.0, "a": 1.0}))


@pytest.mark.parametrize(("reward", "atol"), [(0.0, 0.0), (1.0, 1e9)])
def test_values_that_stay_at_zero_are_writeable(reward, atol):
    values = sb.evaluate(sb.RewardProcess(np.eye(3), reward, 0.9), "jacobi", atol=atol).values
    values[0] = 1
    assert values.tolist() == [1, 0, 0]
