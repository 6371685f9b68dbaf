"""SciPy and Matrix Market matrices, with rewards in sidecar files."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.formats import list_input_files

pytest.importorskip("pyarrow")

MODELS = Path(__file__).parents[2] / "data" / "models"
CHAIN = np.array([[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]])
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("name", ["four_states.mtx", "four_states.csv"])
def test_the_four_state_example(name):
    process = sb.load(MODELS / name, gamma=0.9)
    values = np.linalg.solve(np.eye(4) - 0.9 * process.transitions.toarray(), process.rewards)
    np.testing.assert_allclose(values, [-119 / 110, 0.9, 1, 0], atol=1e-14)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_scipy_layout(tmp_path, layout):
    path, rewards = tmp_path / "p.npz", tmp_path / "p.rewards.npy"
    sp.save_npz(path, sp.csr_array(CHAIN).asformat(layout))
    np.save(rewards, [1, 2, 3, 4])
    process = sb.load(path, gamma=0.9)
    np.testing.assert_array_equal(process.transitions.toarray(), CHAIN)
    assert process.rewards.tolist() == [1, 2, 3, 4]
    assert list_input_files(path) == [path, rewards]


def test_a_tall_matrix_is_an_mdp(tmp_path):
    path, table = tmp_path / "p.mtx", np.array([[1, 2], [3, -np.inf]])
    scipy.io.mmwrite(path, sp.coo_array([[1, 0], [0.5, 0.5], [0, 1], [0, 0]]))
    np.save(tmp_path / "table.npy", table)
    scipy.io.mmwrite(tmp_path / "table.mtx", table)
    np.savetxt(tmp_path / "rows.csv", table.ravel(), header="Reward", comments="")
    assert sb.load(path).available.tolist() == [[True, True], [True, False]]
    with pytest.raises(sb.ModelError, match="may be an unavailable action"):
        sb.load(path, missing_ends_episode=True)
    for name in ("table.npy", "table.mtx", "rows.csv"):
        mdp = sb.load(path, gamma=0.9, rewards=tmp_path / name)
        np.testing.assert_array_equal(mdp.rewards, table)
        assert mdp.transitions.toarray()[1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "content",
    [
        "# A comment\n-1.5\n\n0\n1/4\n1e3",
        '"Reward"\n"-1.5"\n"0"\n"0.25"\n"1000"',
        ",reward,notes\n0,-1.5,x\n1,0,\n2,0.25,\n3,1000,",
        "A title\nState;Reward\n3;1000\n0;-1,5\n1;0\n2;0,25",
    ],
)
def test_rewards_as_text(tmp_path, content):
    (tmp_path / "r.csv").write_text(content)
    process = sb.load(MODELS / "four_states.mtx", gamma=0.9, rewards=tmp_path / "r.csv")
    assert process.rewards.tolist() == [-1.5, 0, 0.25, 1000]


def test_rewards_are_never_guessed(tmp_path):
    path = tmp_path / "p.npz"
    sp.save_npz(path, sp.eye_array(2))
    with pytest.raises(sb.ModelError, match=r"p\.rewards\.npy"):
        sb.evaluate(sb.load(path, gamma=0.9))
    for content, message in [("1\n0,5", "line 2: .*'0,5'"), ("1", "shape"), ("0 1\n1 5", "line 1")]:
        (tmp_path / "p.rewards.txt").write_text(content)
        with pytest.raises(sb.ModelError, match=rf"p\.rewards\.txt.* {message}"):
            sb.load(path, gamma=0.9)
    (tmp_path / "p.rewards.csv").write_text("1\n2")
    with pytest.raises(sb.ModelError, match="choose one"):
        sb.evaluate(sb.load(path, gamma=0.9))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"format": "csr", "shape": [1, 1], "indices": [5], "indptr": [0, 1]}, "out of range"),
        ({"format": "csr", "shape": [1, 1]}, "damaged"),
        ({"format": "coo", "shape": [10**9] * 2, "row": [0], "col": [0]}, "too many"),
    ],
)
def test_a_wrong_scipy_file_is_refused(tmp_path, members, message):
    np.savez(tmp_path / "p.npz", data=[1.0], **members)
    np.save(tmp_path / "p.rewards.npy", [1])
    with pytest.raises(sb.ModelError, match=message):
        sb.load(tmp_path / "p.npz", gamma=0.9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 2 1\n1 1 1", "line 1: expected a banner"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 1 1 0", "'complex' files are not read"),
        (BANNER + "2 2\n1 1 1", "line 2: expected the size line"),
        (BANNER + "2 2 2\n1 1 0,5\n1 2 0,5", "line 3: the probability is '0,5'"),
        (BANNER + "2 2 1\n0 1 1", "line 3: the row is '0'; .*from 1 to 2"),
        (BANNER + "2 2 2\n1 1 1\n%\n2 2 1/3", "line 5: .*sum to 0.333"),
        (BANNER + "2 2 3\n1 1 1", "truncated"),
        (BANNER + "2 2 1\n1 1 1\n2 2 1", "line 4: .*one more"),
        (BANNER + "2 2 999999999999\n1 1 1", "truncated"),
        (BANNER + "999999999999 999999999999 1\n1 1 1", "line 2: the size"),
        (BANNER + "999999999 999999999 1\n1 1 1", "too many"),
        (BANNER + "3 2 1\n1 1 1", r"\(S \* A, S\)"),
        (BANNER.replace("coordinate", "array") + "999999999 999999999\n1", "truncated"),
    ],
)
def test_a_wrong_matrix_market_file_is_refused(tmp_path, content, message):
    (tmp_path / "p.mtx").write_text(content)
    np.save(tmp_path / "p.rewards.npy", [1, 2])
    with pytest.raises(sb.ModelError, match=rf"p\.mtx.*{message}"):
        sb.load(tmp_path / "p.mtx", gamma=0.9)


def test_scipy_reads_what_we_write(tmp_path):
    sb.save(tmp_path / "p.mtx", sb.RewardProcess(CHAIN, [1, 2, 3, 1 / 3], 0.9, state_names="abcd"))
    matrix = scipy.io.mmread(tmp_path / "p.mtx", spmatrix=False)
    np.testing.assert_array_equal(matrix.toarray(), CHAIN)
    assert scipy.io.mmread(tmp_path / "p.rewards.mtx").ravel().tolist() == [1, 2, 3, 1 / 3]


def test_every_matrix_market_sample(reference):
    from sparse_bellman.formats.matrix_market import read_matrix

    vector = [[101], [202], [0], [404]]
    beyond_scipy = {
        "vector_array": vector,
        "vector_coordinate": vector,
        "windows_newlines": np.eye(3),
    }
    paths = [path for path in (reference / "formats/mtx").iterdir() if "complex" not in path.name]
    assert len(paths) >= 20
    for path in paths:
        expected = (
            beyond_scipy[path.stem]
            if path.stem in beyond_scipy
            else scipy.io.mmread(path, spmatrix=False)
        )
        matrix, _, _ = read_matrix(path, "reward")
        np.testing.assert_array_equal(matrix.toarray(), sp.coo_array(expected).toarray(), path.name)
