"""Reward files are never missed, taken from another model, or overwritten."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.formats import list_input_files

pytest.importorskip("pyarrow")

CHAIN = "2 2\n0 1 1\n1 1 1\n"
TIME = '# Reward structure "time"\n'
COST = '# Reward structure "cost"\n'
THREE, FIVE, TRANSITION = "2 1\n0 3\n", "2 1\n0 5\n", "2 1\n0 1 4\n"
PROCESS = sb.RewardProcess(np.eye(2), [1, 2], 0.5)


@pytest.fixture
def load_files(write_file):
    def load_files(files, **options):
        for name, content in files.items():
            write_file(content, name)
        return sb.load(write_file(CHAIN, "m.tra"), **options)

    return load_files


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"m.srew.xz": THREE, "m.trew.gz": TRANSITION}, 7),
        ({"m.srew": THREE, "m.srew.xz": THREE}, 3),
        ({"m1.srew.xz": THREE, "m1.TREW": TRANSITION}, 7),
        ({"m.cost.srew": THREE}, 3),
        ({"m_cost.srew": COST + THREE}, 3),
        ({"m.cost.state.rew.xz": "0 3", "m.cost.trans.rew": "0 1 4"}, 7),
        ({"m.state.rew": "0 3", "m.trans.rew": "0 1 4"}, 7),
        ({"m.srew": THREE, "m1.tra": CHAIN, "m11.srew": FIVE, "m_big.srew": FIVE}, 3),
        ({"m.srew": THREE, "m.tra.gz": CHAIN, "m.srew.gz": FIVE}, 3),
    ],
)
def test_only_structure_is_read(load_files, files, expected):
    assert load_files(files).rewards.tolist() == [expected, 0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no m.srew"),
        ({"m1.srew": THREE, "m2.srew": FIVE}, "2 reward structures.*reward_structure="),
        ({"m.srew": TIME + THREE, "m.trew": COST + TRANSITION}, "'time' in m.srew; 'cost'"),
        ({"m.srew": COST + THREE, "m.cost.trew": COST + TRANSITION}, "2 reward structures"),
        ({"m.srew": THREE, "m.srew.gz": FIVE}, "differ"),
        ({"m2.srew": FIVE}, "another model"),
        ({"m1.srew": THREE, "m2.tra.xz": CHAIN, "m2.srew": FIVE}, "another model"),
        ({"m.v1.tra": CHAIN, "m.v2.state.rew": "0 3"}, "another model"),
        ({"m1.tra": CHAIN, "m11.srew": THREE}, "no m.srew"),
        ({"m_big.srew": THREE}, "no m.srew"),
    ],
)
def test_unclear_rewards_refuse_only_the_queries_that_need_them(load_files, files, message):
    process = load_files(files, gamma=1)
    assert sb.reach_probability(process, [1]).values.tolist() == [1, 1]
    with pytest.raises(sb.ModelError, match=message):
        sb.reward_until(process, [1])


def test_structure_is_chosen_by_name_or_number(load_files, tmp_path):
    files = {"m1.srew": TIME + THREE, "m1.trew": TIME + TRANSITION, "m2.srew.xz": COST + FIVE}
    files["m.fuel.state.rew"] = "0 9"
    for name, expected in [("time", 7), ("cost", 5), ("2", 5), ("fuel", 9)]:
        assert load_files(files, reward_structure=name).rewards[0] == expected
    assert list_input_files(tmp_path / "m.tra", reward_structure="cost")[1].name == "m2.srew.xz"
    with pytest.raises(sb.ModelError, match=r"'tmie' matches 0 .*'time' in m1"):
        load_files({}, reward_structure="tmie")
    with pytest.raises(sb.ModelError, match="omit it"):
        load_files({}, reward_structure="time", rewards=tmp_path / "m1.srew")


def test_labels_and_state_names_may_be_compressed(load_files):
    process = load_files({"m.lab.xz": '0="init"\n0: 0', "m.sta.xz": "(s)\n0:(4)\n1:(5)"})
    assert (list(process.labels), list(process.state_names)) == (["init"], ["(4)", "(5)"])
    with pytest.raises(sb.ModelError, match="stale"):
        load_files({"m.lab": '0="init"\n1: 0'})


@pytest.mark.parametrize("owners", [[], ["m.npz"], ["m.npz", "m.mtx"]])
def test_saving_keeps_the_rewards_of_other_models(tmp_path, owners):
    scipy.io.mmwrite(tmp_path / "m.rewards.mtx", [[7], [8]])
    for name in owners:
        write = sp.save_npz if name == "m.npz" else scipy.io.mmwrite
        write(tmp_path / name, sp.eye_array(2))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(sb.ModelError, match=r"would replace m\.rewards\.mtx"):
        sb.save(tmp_path / "m.mtx", PROCESS)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    sb.save(tmp_path / "m.mtx", PROCESS.with_rewards(None))
    assert not sb.load(tmp_path / "m.mtx").has_rewards
    assert scipy.io.mmread(tmp_path / "m.rewards.mtx").tolist() == [[7], [8]]


def test_saving_replaces_its_own_rewards_and_ignores_stale_ones(tmp_path):
    path = tmp_path / "m.mtx"
    np.save(tmp_path / "m.rewards.npy", [7, 8])
    sp.save_npz(tmp_path / "m.npz", sp.eye_array(2))
    for rewards in ([1, 2], [3, 4], None, [5, 6]):
        sb.save(path, PROCESS.with_rewards(rewards))
        loaded = sb.load(path)
        assert (loaded.rewards.tolist() if loaded.has_rewards else None) == rewards
        assert sb.load(tmp_path / "m.npz").rewards.tolist() == [7, 8]
    (tmp_path / "m.rewards.mtx").unlink()
    assert not sb.load(path).has_rewards
