"""UMB and .pexp, which hold a whole model of PRISM or Storm."""

import gzip
import io
import json
import tarfile

import numpy as np
import pytest

import sparse_bellman as sb

DOUBLE = {"type": "double", "size": 64}


def encode_mask(*states):
    return np.array([sum(1 << state for state in states)], "<u8")


@pytest.fixture
def write_umb(tmp_path):
    """State 0 has the choices b, a and a, state 1 has a, and state 2 is a deadlock."""

    def write_umb(system=(), members=(), index=(), compression=""):
        counts = {"#states": 3, "#choices": 4, "#branches": 6, "#choice-actions": 2, "#players": 1}
        rewards = {"alias": "Cost", "applies-to": ["states", "choices", "branches"], "type": DOUBLE}
        index = {
            "format-version": 1,
            "transition-system": {
                "time": "discrete",
                "branch-probability-type": DOUBLE,
                **counts,
                **dict(system),
            },
            "annotations": {"aps": {"goal": {}}, "rewards": {"cost": rewards}},
            **dict(index),
        }
        members = {
            "index.json": json.dumps(index).encode(),
            "state-to-choices.bin": np.array([0, 3, 4, 4], "<u8"),
            "choice-to-branches.bin": np.array([0, 3, 4, 5, 6], "<u8"),
            "branch-to-target.bin": np.array([2, 1, 2, 1, 0, 2], "<u8"),
            "branch-to-probability.bin": np.array([0.25, 0.5, 0.25, 1, 1, 1]),
            "state-is-initial.bin": encode_mask(0),
            "actions/choices/values.bin": np.array([1, 0, 0, 0], "<u4"),
            "actions/choices/string-mapping.bin": np.array([0, 1, 2], "<u8"),
            "actions/choices/strings.bin": b"ab",
            "annotations/aps/goal/states/values.bin": encode_mask(2),
            "annotations/rewards/cost/states/values.bin": np.array([1.0, 2, 0]),
            "annotations/rewards/cost/choices/values.bin": np.array([10.0, 20, 30, 40]),
            "annotations/rewards/cost/branches/values.bin": np.array([4.0, 0, -4, 0, 0, 0]),
            **dict(members),
        }
        path = tmp_path / "m.umb"
        with tarfile.open(path, f"w:{compression}") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data := bytes(content))
                archive.addfile(member, io.BytesIO(data))
        return path

    return write_umb


@pytest.mark.parametrize("compression", ["", "gz", "xz"])
def test_umb_with_repeated_actions_and_targets(write_umb, compression):
    mdp = sb.load(write_umb(compression=compression), gamma=0.5)
    assert mdp.action_names.tolist() == ["a", "a#2", "b"]
    assert mdp.rewards.tolist() == [[21, 31, 11], [42, -np.inf, -np.inf], [0, -np.inf, -np.inf]]
    assert mdp.pairs.transitions.toarray()[2:].tolist() == [[0, 0.5, 0.5], [0, 0, 1], [0, 0, 1]]
    assert mdp.reward_second_moment[0, 2] == 11**2 + 8
    assert {name: mask.argmax() for name, mask in mdp.labels.items()} == {"init": 0, "goal": 2}


def test_umb_variables_of_every_width_and_type(write_umb):
    fields = [
        ({"name": "flag", "type": {"type": "bool", "size": 2}}, 2, [2, 0, 1]),
        ({"name": "x", "type": {"type": "int", "size": 11}}, 11, [-1024, 1023, -1]),
        ({"padding": 1}, 1, [1, 1, 1]),
        ({"name": "real", "type": {"type": "double"}}, 64, [-1, -1, -1]),
        ({"name": "y", "type": {"type": "uint", "size": 8}, "offset": -128}, 8, [0, 255, 184]),
        ({"name": "wide", "type": {"type": "int"}}, 64, [-(2**63), 2**63 - 1, 5]),
        ({"name": "some", "type": {"type": "uint", "size": 4}, "is-optional": True}, 5, [1, 0, 1]),
        ({"name": "all", "type": {"type": "uint", "size": 4}, "is-optional": True}, 5, [1, 7, 31]),
    ]
    records, start = [0, 0, 0], 0
    for _, size, values in fields:
        records = [old | (new % 2**size) << start for old, new in zip(records, values, strict=True)]
        start += size
    packed = b"".join(record.to_bytes(start // 8, "little") for record in records)
    classes = [{"variables": [field[0] for field in fields]}]
    path = write_umb(
        index={"valuations": {"states": {"classes": classes}}},
        members={"valuations/states/valuations.bin": packed},
    )
    assert {name: list(column) for name, column in sb.load(path).state_variables.items()} == {
        "flag": [1, 0, 1],
        "x": [-1024, 1023, -1],
        "y": [-128, 127, 56],
        "wide": [-(2**63), 2**63 - 1, 5],
        "all": [0, 3, 15],
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"system": {"#players": 2}}, "stochastic game"),
        ({"system": {"#observations": 2}}, "POMDP"),
        ({"system": {"time": "urgent-stochastic"}}, "Markov automaton"),
        ({"system": {"branch-probability-type": {"type": "double-interval"}}}, "interval MDP"),
        ({"system": {"#states": 10**12}}, "too many"),
        ({"system": {"#states": "3"}}, "damaged"),
        ({"system": {"#players": 0}}, "several choices"),
        ({"index": {"format-version": 2}}, "version 2"),
        ({"members": {"index.json": b"{"}}, "damaged"),
        ({"members": {"branch-to-target.bin": np.full(6, 2**32, "<u8")}}, "index beyond 2"),
        ({"members": {"branch-to-probability.bin": np.ones(5)}}, "40 bytes, not 48"),
        ({"members": {"branch-to-probability.bin": np.ones(6)}}, "sum to 3"),
        ({"members": {"state-to-choices.bin": np.array([0, 4, 3, 4], "<u8")}}, "does not ascend"),
    ],
)
def test_a_wrong_umb_is_refused(write_umb, changes, message):
    with pytest.raises(sb.ModelError, match=rf"m\.umb: .*{message}"):
        sb.load(write_umb(**changes))


def test_a_truncated_umb_is_refused(write_umb):
    path = write_umb()
    content = path.read_bytes()
    ends = range(0, len(content.rstrip(b"\0")), 512)
    for truncated in [*(content[:end] for end in ends), gzip.compress(content)[:-4]]:
        path.write_bytes(truncated)
        with pytest.raises(sb.ModelError, match="truncated"):
            sb.load(path)


def test_pexp_sections(write_file):
    pytest.importorskip("pyarrow")
    text = (
        "# Transitions (MDP)\n2 3 3\n0 0 1 1 go\n0 1 0 1\n1 0 1 1\n\n"
        "# States\n(x,done,z)\n0:(-1,false,0.5)\n1:(4,true,1)\n\n"
        '# Labels\n0="init"\n0: 0\n\n'
        "# Reward structure\n# State rewards\n2 1\n0 3\n\n"
        "# Reward structure\n# Transition rewards\n2 3 1\n0 1 0 4\n\n"
        '# Reward structure "time"\n# State rewards\n2 1\n1 x\n'
    )
    path = write_file(text.replace("\n", "\r\n"), "m.pexp")
    mdp = sb.load(path, reward_structure=1)
    assert mdp.action_names.tolist() == ["go", "[]"]
    assert mdp.rewards.tolist() == [[3, 7], [-np.inf, 0]]
    variables = {name: list(column) for name, column in mdp.state_variables.items()}
    assert variables == {"x": [-1, 4], "done": [0, 1]}
    with pytest.raises(sb.ModelError, match=r"2 reward structures \(1, 'time'\)"):
        sb.evaluate(sb.load(path, gamma=0.5).under("uniform"))
    with pytest.raises(sb.ModelError, match="line 29: the reward is 'x'"):
        sb.load(path, reward_structure="time")
    with pytest.raises(sb.ModelError, match="'tine' is not in the file"):
        sb.load(path, reward_structure="tine")


@pytest.mark.parametrize("name", ["dice.umb", "dice.pexp", "dice.pexp.xz"])
def test_published_results_of_the_die(reference, name):
    process = sb.load(reference / "formats/single-file" / name, gamma=1)
    is_done, face = process.state_variables["s"] == 7, process.state_variables["d"]
    assert sb.reach_probability(process, is_done & (face == 6)).values[0] == pytest.approx(1 / 6)
    assert sb.reward_until(process, is_done).values[0] == pytest.approx(11 / 3)


def test_published_results_of_the_robot(reference):
    mdp = sb.load(reference / "formats/single-file/robot.pexp", gamma=1, reward_structure="time")
    assert sb.optimize(mdp, targets="goal2", minimize=True).values[0] == pytest.approx(19 / 15)
    assert sb.optimize(mdp, targets=["goal1", "goal2"]).values[0] == pytest.approx(3.5)


def test_rationals_equal_their_doubles(reference):
    exact, rounded = (
        sb.load(reference / "formats/single-file" / name)
        for name in ("third.exact.umb", "third.umb")
    )
    np.testing.assert_allclose(exact.transitions.toarray(), rounded.transitions.toarray())
    np.testing.assert_allclose(exact.rewards, rounded.rewards)
