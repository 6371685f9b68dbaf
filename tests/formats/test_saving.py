"""Saving and loading in every format, and writing results."""

import csv
import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from sparse_bellman.extras import MissingExtra, import_extra
from sparse_bellman.formats import load_policy, mapped_members, read_stored_gamma, write_results
from sparse_bellman.formats.atomic import write_atomically

AWKWARD_NAMES = ["=1+1", "007", "7", "1e5", "Mar-1", "TRUE", "'007", "'tis", 'a,"b";c', " é", "@x"]


def build_named_mdp():
    """Random rewards, an exit, an unavailable first action, and a terminal state with a reward."""
    return sb.MDP.from_outcomes(
        [0, 0, 0, 1, 1, 1, 2],
        [1, 1, 1, 0, 1, 1, 0],
        [1, 1, 2, 0, -1, 2, -1],
        [0.25, 0.25, 0.5, 1, 0.125, 0.875, 1],
        [1, 3, -2, 0.5, 8, 0, 7],
        0.9,
        ends=[False, False, False, False, True, False, True],
        state_names=["start", "é 007", "end"],
        action_names=["wait", "go"],
        labels={"goal": [2]},
    )


def build_random_process(n_states=2000):
    rng = np.random.default_rng(0)
    weights = rng.random((n_states, 3))
    states = np.repeat(np.arange(n_states), 3)
    probabilities = (weights / weights.sum(axis=1, keepdims=True)).ravel()
    targets, rewards = rng.permutation(states), rng.normal(size=len(states))
    return sb.RewardProcess.from_outcomes(states, targets, probabilities, rewards, 0.99)


MODELS = {
    "named": build_named_mdp,
    "random": build_random_process,
    "lone": lambda: sb.RewardProcess([[0]], [3], 1),
    "one action": lambda: sb.MDP([[0, 1], [0, 0]], [[1], [2]], 0.5),
    "tiny exit": lambda: sb.RewardProcess([[1.0]], [1], 1, exit_probability=[1e-30]),
    "short rows": lambda: sb.MDP(
        [[0.1, 0.2], [0, 0], [0, 0], [0, 0]], [[1, 2], [3, 4]], 1, missing_ends_episode=True
    ),
    "unlisted rows": lambda: sb.MDP.from_outcomes(
        [1, 1], [1, 1], [1, 0], [0.25, 0.5], [1, 3], 1, n_states=3, missing_ends_episode=True
    ),
    "unused action": lambda: sb.MDP([[1], [0]], [[1, -np.inf]], 0.5),
    "awkward names": lambda: sb.RewardProcess(
        np.eye(11, k=1), np.arange(11), 0.5, state_names=AWKWARD_NAMES
    ),
    "costs": lambda: sb.MDP.from_outcomes(
        [0, 0, 0, 1], [1, 1, 2, 0], [0, 1, 1, 1], [0.5, 0.5, 1, 1], gamma=0.5, costs=[1, 3, 0, 2]
    ),
    "process with costs": lambda: sb.RewardProcess([[1]], gamma=0.5, costs=[2]),
    "terminating": lambda: sb.RewardProcess.from_outcomes(
        [0, 0, 0, 0, 1],
        [0, 1, -1, 1, 0],
        [0.125, 0.125, 0.25, 0.5, 1],
        [1, 2, 4, 0, 0],
        1,
        ends=[True, True, True, False, False],
    ),
    "variables": lambda: sb.RewardProcess(np.eye(2), 1, 0.5, state_variables={"x": [-5, 2**40]}),
    "numbers as names": lambda: sb.RewardProcess(np.eye(2), [1, 2], 0.5, state_names=[5, 0]),
}


def get_arrays(model):
    matrix, terminating = model.transitions, model.pairs.terminating_transitions
    return [
        *(matrix.indptr, matrix.indices, matrix.data, model.exit_probability, model.rewards),
        np.array([]) if terminating is None else terminating.toarray(),
        np.array(model.has_costs),
    ]


def get_variables(model):
    return {name: column.tolist() for name, column in model.state_variables.items()}


def get_names(model):
    return [
        None if names is None else list(names)
        for names in (model.names.states, model.names.actions)
    ]


def assert_identical(loaded, model):
    assert (type(loaded), loaded.gamma) == (type(model), model.gamma)
    assert get_names(loaded) == get_names(model)
    assert get_variables(loaded) == get_variables(model)
    assert loaded.has_random_rewards == model.has_random_rewards
    assert list(loaded.labels) == list(model.labels)
    first, second = (
        [*get_arrays(one), *one.labels.values(), *vars(one.outcomes()).values()]
        for one in (loaded, model)
    )
    assert [(a.shape, a.tobytes()) for a in first] == [(a.shape, a.tobytes()) for a in second]


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"lazy_outcomes": True}])
@pytest.mark.parametrize("name", MODELS)
def test_npz_keeps_every_bit(tmp_path, name, options):
    model = MODELS[name]()
    sb.save(tmp_path / "m.NPZ", model)
    assert [path.name for path in tmp_path.iterdir()] == ["m.NPZ"]
    assert_identical(pickle.loads(pickle.dumps(sb.load(tmp_path / "m.NPZ", **options))), model)


def test_version_1_still_opens():
    """Never write this file again: it stands for the files that users have."""
    assert_identical(
        sb.load(Path(__file__).parents[1] / "data" / "version_1.npz"), build_named_mdp()
    )


@pytest.mark.parametrize("suffix", [".csv", ".mtx", ".csv.gz", ".mtx.xz"])
@pytest.mark.parametrize("name", MODELS)
def test_text_keeps_the_model(tmp_path, name, suffix):
    pytest.importorskip("pyarrow")
    model, path = MODELS[name](), tmp_path / f"m{suffix}"
    sb.save(path, model)
    loaded = sb.load(path, gamma=model.gamma)
    assert (type(loaded), get_names(loaded)) == (type(model), get_names(model))
    for actual, expected in zip(get_arrays(loaded), get_arrays(model), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-15, strict=True)
    np.testing.assert_allclose(loaded.reward_second_moment, model.reward_second_moment)
    if "mtx" in suffix:
        assert list(loaded.labels) == list(model.labels)
        assert get_variables(loaded) == get_variables(model)


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".mtx"])
@pytest.mark.parametrize("name", MODELS)
def test_missing_rewards_and_gamma_stay_missing(tmp_path, name, suffix):
    pytest.importorskip("pyarrow")
    model, path = MODELS[name]().with_rewards(None).with_gamma(None), tmp_path / f"m{suffix}"
    sb.save(path, model)
    loaded = sb.load(path)
    assert (loaded.has_rewards, loaded.has_gamma, read_stored_gamma(path)) == (False, False, None)
    assert (type(loaded), get_names(loaded)) == (type(model), get_names(model))
    assert abs(loaded.transitions - model.transitions).max() < 1e-15
    np.testing.assert_allclose(loaded.exit_probability, model.exit_probability)
    np.testing.assert_array_equal(getattr(loaded, "available", 1), getattr(model, "available", 1))


def test_only_a_complete_model_has_format_version_1(tmp_path):
    path, model = tmp_path / "m.npz", build_named_mdp()
    for saved, version, gamma in [(model, 1, 0.9), (model.with_gamma(None), 2, None)]:
        sb.save(path, saved)
        assert (mapped_members(path)["format_version"], read_stored_gamma(path)) == (version, gamma)
        assert_identical(sb.load(path, gamma=0.9), model)


def test_edited_mean_rewards_replace_the_random_rewards(tmp_path):
    pytest.importorskip("pyarrow")
    sb.save(tmp_path / "m.mtx", build_random_process(5))
    np.save(tmp_path / "r.npy", np.arange(5))
    process = sb.load(tmp_path / "m.mtx", rewards=tmp_path / "r.npy")
    assert process.reward_second_moment.tolist() == [0, 1, 4, 9, 16]


def test_what_text_cannot_hold_is_refused_or_reported(tmp_path, caplog):
    pytest.importorskip("pyarrow")
    columns = sb.RewardProcess(np.eye(2), [[1, 2], [3, 4]], 0.5)
    sb.save(tmp_path / "m.mtx", columns)
    assert sb.load(tmp_path / "m.mtx").rewards.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(sb.ModelError, match="columns"):
        sb.save(tmp_path / "m.csv", columns)
    for names in (["a", "a"], ["a", ""], ["a", "b "], ["a", "b\nc"]):
        with pytest.raises(sb.ModelError, match="CSV cannot hold"):
            sb.save(tmp_path / "m.csv", sb.RewardProcess(np.eye(2), 0, 1, state_names=names))
    assert not list(tmp_path.glob("*.csv"))
    sb.save(tmp_path / "m.csv", build_named_mdp())
    assert "no labels (goal)" in caplog.text


def test_mapped_arrays_are_aligned_and_not_copied(tmp_path):
    model = build_random_process()
    sb.save(tmp_path / "m.npz", model)
    for array in get_arrays(sb.load(tmp_path / "m.npz", mmap=True))[:5]:
        assert not array.flags.writeable
        assert array.ctypes.data % 64 == 0
    members = mapped_members(tmp_path / "m.npz")
    start, stop = members["indptr"][[10, 20]]
    np.testing.assert_array_equal(members["data"][start:stop], model.transitions[10:20].data)
    assert sb.load(tmp_path / "m.npz", gamma=0.5).gamma == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3, "data": None}, "version 3.*upgrade"),
        ({"rewards": None}, "'rewards' is missing"),
        ({"kind": "game"}, "kind is 'game'"),
        ({"shape": [10**12, 10**12]}, "does not fit"),
        ({"indices": [1, 2, 0, 9]}, "out of range"),
        ({"indptr": [0, 3, 2, 3, 4, 4, 4]}, "damaged"),
        ({"data": [0.5, 0.5, 1, np.nan]}, "nan"),
        ({"data": [0.5]}, "disagree"),
        ({"gamma": 2.0}, "gamma is 2"),
        ({"outcome_rows": [99] * 7}, "99"),
        ({"names": np.zeros(3, np.uint8)}, "names cannot be read"),
        ({"rewards": np.array([{}], object)}, "pickled"),
        ({"format_version": None}, "neither a saved model"),
    ],
)
def test_wrong_content_is_refused(tmp_path, change, message):
    sb.save(tmp_path / "m.npz", build_named_mdp())
    with np.load(tmp_path / "m.npz") as file:
        members = {
            name: value for name, value in (dict(file) | change).items() if value is not None
        }
    np.savez(tmp_path / "m.npz", **members)
    with pytest.raises(sb.ModelError, match=f"m.npz: .*{message}"):
        sb.load(tmp_path / "m.npz")


def test_a_damaged_file_is_never_misread(tmp_path):
    path, model = tmp_path / "m.npz", build_named_mdp()
    sb.save(path, model)
    whole = path.read_bytes()
    for position in range(0, len(whole), 23):
        path.write_bytes(whole[:position])
        with pytest.raises(sb.ModelError, match="damaged"):
            sb.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 85]) + whole[position + 1 :])
        try:
            loaded = sb.load(path)
        except sb.ModelError:
            continue
        assert_identical(loaded, model)


def test_an_absurd_array_header_is_refused(tmp_path):
    header = io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("format_version.npy", header.getvalue())
    with pytest.raises(sb.ModelError, match="claims the shape"):
        sb.load(tmp_path / "m.npz")


@pytest.mark.parametrize("is_saved", [True, False])
def test_too_many_transitions_are_refused_before_any_is_read(tmp_path, monkeypatch, is_saved):
    matrix, path = sp.csr_array(np.full((4, 4), 0.25)), tmp_path / "model.npz"
    sb.save(path, sb.RewardProcess(matrix, 1, 0.9)) if is_saved else sp.save_npz(path, matrix)
    np.save(tmp_path / "model.rewards.npy", np.ones(4))
    monkeypatch.setattr("sparse_bellman.models.arrays.MAX_INDEX", 15)
    monkeypatch.delattr("numpy.lib.format.read_array")
    with pytest.raises(sb.ModelError, match="16 transitions; the limit is 15"):
        sb.load(path, gamma=0.9)


def test_wrong_paths_are_named(tmp_path):
    with pytest.raises(sb.ModelError, match=r"absent\.npz: No such file"):
        sb.load(tmp_path / "absent.npz")
    for name, message in [("no/m.mtx", "does not exist"), ("m.txt", "saved as"), (".", "regular")]:
        with pytest.raises(sb.ModelError, match=message):
            sb.save(tmp_path / name, build_named_mdp())
    with pytest.raises(sb.ModelError, match="written as"):
        write_results(tmp_path / "v.npy.gz", {"values": [1.0]})
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path, link = tmp_path / "old.csv", tmp_path / "link.csv"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    link.symlink_to(path)
    with write_atomically(link) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_results_keep_their_digits_and_names(tmp_path):
    values = np.array([0.1 + 0.2, -np.inf, 5e-324])
    arrays = {"values": values, "policy": [1, 0, -1], "q": np.c_[values, values / 3]}
    names = {"state_names": ["=A1", "é,\n", "007"], "action_names": ["-1", "go"]}
    for suffix in (".npy", ".npz", ".csv"):
        write_results(tmp_path / f"v{suffix}", arrays, **names)
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), values)
    with np.load(tmp_path / "v.npz") as file:
        for name, array in (arrays | names).items():
            np.testing.assert_array_equal(file[name], array)
    with (tmp_path / "v.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["state", "values", "policy", "q_-1", "q_go"]
    assert [(row[0], row[2]) for row in rows] == [("'=A1", "go"), ("é,\n", "'-1"), ("'007", "")]
    assert [[float(row[3]), float(row[4])] for row in rows] == arrays["q"].tolist()


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".csv"])
def test_a_written_policy_loads(tmp_path, suffix):
    pytest.importorskip("pyarrow")
    mdp, path = build_named_mdp(), tmp_path / f"policy{suffix}"
    arrays = {"policy": [1, 1, -1], "values": [0.5, 1, 2]}
    write_results(path, arrays, state_names=mdp.state_names, action_names=mdp.action_names)
    assert load_policy(path, mdp).tolist() == [1, 1, 0]


def test_only_reading_text_needs_pyarrow(tmp_path):
    sp.save_npz(tmp_path / "p.npz", sp.eye_array(2))
    np.save(tmp_path / "p.rewards.npy", [1, 2])
    script = """
import sys
sys.modules["pyarrow"] = None
import sparse_bellman as sb
from sparse_bellman.formats import write_results
for name in "m.npz", "m.mtx", "m.csv":
    sb.save(name, sb.load("p.npz", gamma=0.5))
write_results("v.csv", {"values": sb.load("m.npz").rewards})
sb.load("m.csv", gamma=0.5)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "v.csv").read_text() == "state,values\n0,1.0\n1,2.0\n"
    assert b'pip install ".[text]"' in run.stderr
    with pytest.raises(MissingExtra, match="pip install absent_package`"):
        import_extra("absent_package.module", "text")
