"""The explicit files of PRISM and Storm."""

import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.formats import list_input_files

pytest.importorskip("pyarrow")

MODELS = Path(__file__).parents[2] / "data" / "models"
CHAIN = "2 2\n0 1 1\n1 1 1\n"


@pytest.fixture
def load_sample(reference):
    def load_sample(name, *rewards):
        path = reference / "formats" / name
        return sb.load(path, gamma=1, rewards=[path.with_name(file) for file in rewards])

    return load_sample


@pytest.fixture
def load_files(tmp_path):
    def load_files(files, **options):
        for suffix, content in files.items():
            (tmp_path / f"m{suffix}").write_bytes(content.encode())
        return sb.load(tmp_path / "m.tra", gamma=1, **options)

    return load_files


def test_every_published_result(reference):
    directory = reference / "formats"
    cases = json.loads((directory / "expected.json").read_text())
    assert len(cases) >= 13
    for case in cases:
        main, labels, *rewards = (directory / name for name in case["files"])
        model, query = sb.load(main, gamma=1, labels=labels, rewards=rewards), case["query"]
        targets = np.any([model.labels[name] for name in re.findall(r'"(\w+)"', query)], axis=0)
        if query.startswith("P"):
            results = [sb.reach_probability(model, targets)]
        elif query.startswith("reward"):
            results = [sb.reward_until(model, targets)]
        else:
            policy = np.zeros(model.n_states, int)
            for state, choice in re.findall(r"(\d+): '(\d+)'", query):
                policy[int(state)] = int(choice)
            best = sb.optimize(model, targets=targets, minimize=query.startswith("min"))
            results = [best, sb.reward_until(model.under(policy), targets)]
        for result in results:
            value = result.values[case["state"]]
            assert value == pytest.approx(float(Fraction(case["published"])), abs=1e-6), case
            assert value == pytest.approx(case["recomputed"], rel=1e-7), case


def test_the_gambler_example():
    path = MODELS / "gambler.tra"
    assert list_input_files(path) == [path, path.with_suffix(".srew"), path.with_suffix(".lab")]
    process = sb.load(path, gamma=1)
    rich = (1 - 1.5**2) / (1 - 1.5**4)
    assert sb.reach_probability(process, "rich").values[2] == pytest.approx(rich)
    assert sb.reward_until(process, "over").values[2] == pytest.approx((2 - 4 * rich) / 0.2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["prism/dice.tra"], ["prism/dice.tra.gz"]),
        (["prism/dice.tra"], ["prism/v4.9/dice.tra"]),
        (["prism/dice.tra"], ["prism/dice.exact.tra", "dice.pm.trew"]),
        (["prism/dice.tra"], ["prism/dice.pm.rows.tra"]),
        (["prism/dice.tra"], ["storm/die.tra"]),
        (["prism/dtmc-deadlocks-fixed.tra"], ["prism/dtmc-deadlocks.tra"]),
        (
            ["prism/robot.tra", "robot3.trew"],
            ["prism/robot.prism.rows.tra", "robot.prism.rows3.trew"],
        ),
        (
            ["storm/dtmc_general.tra"],
            ["storm/dtmc_whitespaces.tra", "dtmc_general.state.rew", "dtmc_general.trans.rew"],
        ),
    ],
)
def test_forms_of_one_model_agree(load_sample, first, second):
    one, other = load_sample(*first), load_sample(*second)
    assert (one.transitions != other.transitions).nnz == 0
    assert one.has_rewards == other.has_rewards == ("deadlocks" not in first[0])
    assert not one.has_rewards or np.array_equal(one.rewards, other.rewards)
    assert one.transitions.nnz > 0


def test_details_of_the_samples(load_sample, reference):
    assert load_sample("prism/lec3.tra").rewards.tolist() == [2, 1, 2, 0, 0, 0]
    assert load_sample("prism/rare.pm.tra").transitions[0, 1] == pytest.approx(
        1e-13, rel=1e-12, abs=0
    )
    assert load_sample("prism/trafileinit.tra").labels["init"].tolist() == [
        False,
        True,
        False,
        False,
    ]
    assert load_sample("prism/advgenexplicit.nm.props.adv.tra").transitions.indices.tolist() == [
        2,
        1,
        2,
    ]
    assert load_sample("prism/mdp_simple_mod.tra").available.sum() == 15
    assert load_sample("prism/robot.prism.exact.tra").transitions[0, 1] == 0.6
    assert load_sample("prism/v4.9/robot.tra").labels["goal2"].sum() == 2
    assert load_sample("prism/mdp-deadlocks.tra").transitions.diagonal().tolist() == [
        0.4,
        0,
        1,
        1,
        0,
        1,
    ]
    assert load_sample("prism/dice.tra").state_names[7] == "(7,1)"
    old = sb.load(
        reference / "formats/prism/dice.tra",
        gamma=1,
        rewards=reference / "formats/prism/v4.7/dice.srew",
    )
    assert old.rewards.sum() == 7
    energy = load_sample("prism/robot.tra", "robot2.srew", "robot2.trew")
    assert energy.rewards[[0, 2]].tolist() == [[2.3, 2.3], [3.6, -np.inf]]
    assert energy.action_names is None
    expected = [0.9 + 3, 0.2 * (15.2 + 75 + 2.45), 1, 0.0114 + 81]
    np.testing.assert_allclose(load_sample("storm/mdp_general.tra").rewards[0], expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("prism/other_model_types/irobot.tra", "interval MDP"),
        ("prism/other_model_types/lec9ctl1.tra", "LTS"),
        ("prism/other_model_types/maze.tra", "POMDP"),
        ("storm/dtmc_deadlock.tra", "line 1: .*dtmc or mdp"),
        ("storm/dtmc_doubledLines.tra", "line 10: this transition is on line 9 too"),
        ("storm/dtmc_mixedStateOrder.tra", "ascending"),
    ],
)
def test_samples_that_are_refused(load_sample, reference, load_files, name, message):
    with pytest.raises(sb.ModelError, match=message):
        load_sample(name)
    # Older releases write no comment that names the type.
    with pytest.raises(sb.ModelError, match=message):
        load_files({".tra": re.sub("#.*\n", "", (reference / "formats" / name).read_text())})


def test_free_spacing_repeats_and_comments(load_files):
    text = "\ufeff# A title\r\n2 3\r\n\r\n 0\t1  1/4 a \r\n# between\r\n0 1 .5\r\n0 0 2.5e-1 b"
    assert load_files({".tra": text}).transitions.toarray().tolist() == [[0.25, 0.75], [0, 1]]


@pytest.mark.parametrize("lines", ["0 0 0 1 stay\n0 1 0 1 go", "0 1:0 stay\n0 1:0 go"])
def test_choices_that_mean_one_action_get_its_name(load_files, lines):
    assert list(load_files({".tra": "1 2 2\n" + lines}).action_names) == ["stay", "go"]


def test_every_sample_is_read_or_refused(reference):
    refused = []
    for path in (reference / "formats").rglob("*.tra*"):
        if ".tra" not in path.suffixes:
            continue
        structure = [path.with_name("robot1.srew")] if path.match("prism/robot.tra") else None
        try:
            model = sb.load(path, gamma=1, rewards=structure)
        except sb.ModelError:
            refused.append(path.stem)
        else:
            np.testing.assert_allclose(model.transitions.sum(axis=1) + model.exit_probability, 1)
    other_types = ["irobot", "lec9ctl1", "maze", "poll2"]  # The last takes no gamma.
    malformed = ["dtmc_deadlock", "dtmc_doubledLines", "dtmc_mixedStateOrder"]
    assert sorted(refused) == malformed + other_types


def test_a_state_reward_is_not_scaled_when_the_episode_may_end(load_files):
    files = {".tra": "1 1\n0 0 0.5", ".srew": "1 1\n0 4", ".trew": "1 1\n0 0 2"}
    assert load_files(files, missing_ends_episode=True).rewards.tolist() == [5]


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".tra", "", "header"),
        (".tra", "dtmc", "no transitions"),
        (".tra", "ma\n0 0 1", "Markov automaton"),
        (".tra", "2 3\n0 1 1\n1 1 1", "truncated"),
        (".tra", "2 2\n0 1 1\n1 1", "line 3: .*expected: state next_state probability"),
        (".tra", "2 2\n0 1 1\n1 1 0.", "line 3: .*sum to 0;"),
        (".tra", "2 1\n0 2 1", "line 2: the next state is '2'"),
        (".tra", "2 1\n0 1.5 1", "line 2: the next state is '1.5'"),
        (".tra", "2 1\n0 1 1,0", "line 2: the probability is '1,0'"),
        (".tra", "dtmc\n0 0 1 1", "line 2: .*a field is too many"),
        (".tra", "2 2 1\n0 0 1 1", "line 1: .*2 choices"),
        (".tra", "2 2\n0 0.5 0.5:1", "line 2: .*expected probability:next_state"),
        (".tra", "1000000000000 1\n0 0 1", "too many"),
        (".tra", "mdp\n0 2000000000 0 1", "too many"),
        (".tra", "dtmc\n0 99999999999999999999999 1", "line 2"),
        (".srew", "3 1\n0 1", "line 1: .*belong together"),
        (".srew", "2 2\n0 1", "truncated"),
        (".srew", "2 2\n0 1\n0 2", "line 3: .*line 2 too"),
        (".trans.rew", "", "empty"),
        (".trew", "2 1\n1 0 1", "line 2: .*no such transition"),
        (".lab", '0="init"\n5: 0', "line 2: the state is '5'"),
        (".lab", '0="init"\n0: 1', "line 2: the label is '1'"),
        (".lab", "#DECLARATION\ninit", "no #END"),
        (".sta", "(s)\n0:(0)", "lists 1 states"),
    ],
)
def test_a_wrong_file_is_refused_by_name(load_files, suffix, content, message):
    with pytest.raises(sb.ModelError, match=rf"m\{suffix}.*{message}"):
        load_files({".tra": CHAIN, suffix: content})
