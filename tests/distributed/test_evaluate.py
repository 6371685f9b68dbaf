"""Real MPI runs. They need petsc4py, mpi4py and mpiexec, which .ci/run installs."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparse_bellman as sb
from sparse_bellman.bench import families

COMMAND = [sys.executable, "-m", "sparse_bellman", "evaluate", "--method", "petsc", "--json"]
MPIEXEC = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
HAS_PETSC = bool(MPIEXEC and find_spec("petsc4py") and find_spec("mpi4py"))
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture
def run_on_ranks(tmp_path):
    if not HAS_PETSC:
        pytest.skip("PETSc is not installed; docs/clusters.md says how")

    def run_command(ranks, model, *options):
        if model is not None:
            sb.save(tmp_path / "model.npz", model)
        return subprocess.run(
            [MPIEXEC, "-n", str(ranks), *COMMAND, "model.npz", "--out", "v.npy", *options],
            cwd=tmp_path,
            env=os.environ | OPEN_MPI,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )

    return run_command


def build_process(name, n_states=3_000):
    return sb.RewardProcess(*families.build_workload(name, n_states))


def assert_one_error(completed, directory, exit_code, expected_text):
    errors = [line for line in completed.stderr.splitlines() if line.startswith("Error:")]
    assert len(errors) == 1 and expected_text in errors[0], completed.stderr
    assert completed.returncode == exit_code
    assert {path.name for path in directory.iterdir()} <= {"model.npz"}


@pytest.mark.parametrize(
    ("ranks", "name", "n_states"),
    [
        (2, "walk-0.99", 200_000),
        (3, "escape-1", 3_000),
        (2, "shuffled-0.999", 3_000),
        (3, "greedy-0.999", 3_000),
    ],
)
def test_the_error_bound_covers_the_true_error(run_on_ranks, tmp_path, ranks, name, n_states):
    process = build_process(name, n_states)
    summary = json.loads(run_on_ranks(ranks, process).stdout)
    matrix = sp.eye_array(process.n_states) - process.gamma * process.transitions
    expected = spsolve(matrix.tocsc(), process.rewards)
    error, scale = np.abs(np.load(tmp_path / "v.npy") - expected).max(), np.abs(expected).max()
    assert error - 1e-11 * scale <= summary["error_bound"] <= 1.001e-8 * scale
    assert (summary["ranks"], summary["states"]) == (ranks, process.n_states)


def test_a_single_reward_before_an_absorbing_state_at_gamma_one(run_on_ranks, tmp_path):
    """Gambler's ruin, in which only the last rank sees a reward; rtol needs double-double."""
    n = 301
    moves = np.clip(np.arange(n)[:, None] + [-1, 1], 0, n - 1)
    moves[[0, -1]] = [[0], [n - 1]]
    process = sb.RewardProcess(
        families.build_transition_matrix(moves, 0.5), 0.5 * (np.arange(n) == n - 2), 1
    )
    bound = json.loads(run_on_ranks(3, process, "--rtol", "1e-13").stdout)["error_bound"]
    expected = np.arange(n) % (n - 1) / (n - 1)
    assert np.abs(np.load(tmp_path / "v.npy") - expected).max() <= bound <= 1e-13


def test_damage_that_one_rank_sees_gives_one_message(run_on_ranks, tmp_path):
    sb.save(tmp_path / "model.npz", process := build_process("walk-0.9"))
    members = dict(np.load(tmp_path / "model.npz"))
    members["data"][-1] = -0.25
    np.savez(tmp_path / "model.npz", **members)
    assert_one_error(run_on_ranks(3, None), tmp_path, 2, f"state {process.n_states - 1} moves to")


@pytest.mark.parametrize(
    ("rewards", "gamma", "expected_text"),
    [(None, 0.5, "without rewards"), ([1, 2], None, "without a discount factor")],
)
def test_an_incomplete_model_is_refused(run_on_ranks, tmp_path, rewards, gamma, expected_text):
    process = sb.RewardProcess(np.eye(2), rewards, gamma)
    assert_one_error(run_on_ranks(2, process), tmp_path, 2, expected_text)


def test_a_missing_file_gives_one_message(run_on_ranks, tmp_path):
    assert_one_error(run_on_ranks(2, None), tmp_path, 2, "no such file")


def test_the_iteration_limit_gives_one_message(run_on_ranks, tmp_path):
    assert_one_error(
        run_on_ranks(2, build_process("walk-0.99"), "--max-iter", "2"), tmp_path, 3, "--max-iter"
    )


@pytest.mark.parametrize("successors", [(1, 0), (0, 0), (1, 1)], ids=["cycle", "rank 0", "rank 1"])
def test_a_rewarded_closed_class_at_gamma_one_gets_no_values(run_on_ranks, tmp_path, successors):
    process = sb.RewardProcess([*np.eye(3)[list(successors)], [0, 0, 0]], [1, 1, 0], 1)
    assert_one_error(run_on_ranks(2, process), tmp_path, 3, "never terminate")


@pytest.mark.skipif(bool(find_spec("petsc4py")), reason="PETSc is installed")
def test_without_petsc_the_message_says_how_to_install_it(tmp_path):
    sb.save(tmp_path / "model.npz", sb.RewardProcess([[1]], [1], 0.5))
    completed = subprocess.run(
        [*COMMAND, "model.npz"], cwd=tmp_path, capture_output=True, text=True
    )
    assert_one_error(completed, tmp_path, 2, "install -c conda-forge petsc4py")
