"""Tables as numpy.savetxt writes them, and probabilities as counts or with rounding errors."""

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.formats import load_policy

pytest.importorskip("pyarrow")

HEADER = "state,next_state,probability,reward\n"


@pytest.mark.parametrize("number_format", ["%.18e", "%f", "%.3f", "%g"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_savetxt_tables_hold_indices(tmp_path, delimiter, number_format):
    def save_table(name, header, rows):
        np.savetxt(tmp_path / name, rows, number_format, delimiter, header=delimiter.join(header))
        return tmp_path / name

    header = ["state", "action", "next_state", "probability", "reward", "ends"]
    rows = [[1, 1, 0, 1, 0.5, 0], [1, 0, 1, 1, 3, 1], [0, 0, 1, 1, 2, 0]]
    mdp = sb.load(save_table("m.csv.xz", header, rows))
    assert (mdp.state_names, mdp.action_names) == (None, None)
    assert mdp.rewards.tolist() == [[2, -np.inf], [3, 0.5]]
    assert mdp.exit_probability[2] == 1
    assert load_policy(save_table("p.csv", header[:2], [[1, 1], [0, 0]]), mdp).tolist() == [0, 1]
    sb.save(tmp_path / "m.mtx", mdp)
    rewards = save_table("r.txt", ["state", "reward"], [[1, 0.5], [0, 4]])
    process = mdp.under([0, 1])
    sb.save(tmp_path / "p.mtx", process)
    assert sb.load(tmp_path / "p.mtx", rewards=rewards).rewards.tolist() == [4, 0.5]


def test_savetxt_explicit_and_matrix_files(tmp_path):
    np.savetxt(tmp_path / "m.tra", [[0, 1, 1], [1, 1, 1]], header="2 2")
    np.savetxt(tmp_path / "m.srew", [[0, 3]], header="2 1")
    np.savetxt(tmp_path / "m.trew", [[0, 1, 4]], header="2.0 1.0", comments="")
    banner = "%%MatrixMarket matrix coordinate real general"
    np.savetxt(tmp_path / "m.mtx", [[2, 2, 2], [1, 2, 1], [2, 2, 1]], header=banner, comments="")
    np.savetxt(tmp_path / "m.rewards.txt.xz", [7, 0], header="reward")
    for name in ("m.tra", "m.mtx"):
        process = sb.load(tmp_path / name)
        assert process.transitions.toarray().tolist() == [[0, 1], [0, 1]]
        assert process.rewards.tolist() == [7, 0]


def test_other_numbers_stay_names(write_file):
    assert list(sb.load(write_file(HEADER + "1.0,0.5,1,0\n0.5,1.0,1,0")).state_names) == [
        "1.0",
        "0.5",
    ]
    thousands = "state;to;p\n1;999;1\n999;1.000;1\n1.000;1;1"
    assert list(sb.load(write_file(thousands)).state_names) == ["1", "999", "1.000"]


def test_policy_matches_names_that_are_floats(write_file):
    mdp = sb.MDP([[1], [1]], [[0, 0]], 0.5, action_names=["1.0", "0.0"])
    assert load_policy(write_file("state,action\n0,1.0"), mdp).tolist() == [0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", "state,to,p\n0,0,10\n0,1,30\n1,1,0.999\n1,0,-5.6e-17"),
        ("m.tra", "2 3\n0 0 25\n0 1 75\n1 1 100"),
        ("m.mtx", "%%MatrixMarket matrix array integer general\n2 2\n1\n0\n3\n2"),
    ],
)
def test_counts_need_normalize_rows(write_file, name, content):
    path = write_file(content, name)
    with pytest.raises(sb.ModelError, match=r"line \d"):
        sb.load(path)
    matrix = sb.load(path, normalize_rows=True).transitions
    np.testing.assert_allclose(matrix.toarray(), [[0.25, 0.75], [0, 1]])
