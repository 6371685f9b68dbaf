"""Each query through the command line, against closed forms and published results."""

import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import sparse_bellman as sb
from sparse_bellman.cli import main
from tests.cli.runner import DATA, read_json, read_stdout

GAMBLER = DATA / "models/gambler.tra"

# "safe" ends with reward 1. "risky" repeats with reward 3 or ends with reward 0 (50% each).
BET = """state,action,next_state,probability,reward
play,safe,over,1,1
play,risky,play,0.5,3
play,risky,over,0.5,0
over,safe,over,1,0
"""


def parse_grid(text, title):
    """The cells of the printed grid under `title`."""
    lines = next(part for part in text.split("\n\n") if part.startswith(f"{title}\n")).splitlines()
    return [line.split() for line in lines[1:]]


@pytest.fixture(autouse=True)
def write_bet_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bet.csv").write_text(BET)
    for action in ("safe", "risky"):
        Path(f"{action}.csv").write_text(f"state,action\nplay,{action}\nover,safe\n")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("evaluate --policy risky.csv", {"values": 3, "greedy": "risky"}),
        ("evaluate --policy uniform", {"values": 5 / 3}),
        ("evaluate --policy safe.csv --epsilon 1", {"values": 5 / 3}),
        ("evaluate --policy safe.csv --q-values", {"q_values": [1, 2], "greedy": "risky"}),
        ("evaluate --policy optimal", {"values": 3}),
        ("evaluate --policy optimal --method jacobi", {"values": 3}),
        ("optimize", {"values": 3, "policy": "risky"}),
        ("optimize --method policy-iteration", {"values": 3}),
        ("optimize --minimize --target over", {"values": 1, "policy": "safe", "greedy": "safe"}),
        ("advantages --policy safe.csv", {"values": [0, 1]}),
        ("compare --policy safe.csv --against optimal", {"values": -2, "second_better": True}),
        ("occupancy --policy risky.csv --start play", {"values": 2}),
        ("variance --policy risky.csv", {"values": 18}),
        ("finite-horizon --steps 2", {"values": 2.25, "policy": "risky"}),
        ("finite-horizon --steps 2 --policy safe.csv", {"values": 1}),
        ("reach --policy risky.csv --target over", {"values": 1}),
        ("reward-until --policy risky.csv --target over", {"values": 3}),
        ("evaluate --policy optimal --minimize", {"values": 1, "policy": "safe"}),
        ("evaluate --policy optimal --minimize --method jacobi", {"values": 1}),
        ("evaluate --policy risky.csv --minimize", {"values": 3, "greedy": "safe"}),
        ("advantages --policy optimal --minimize", {"values": [0, 1]}),
        (
            "compare --policy risky.csv --against optimal --minimize",
            {"values": 2, "second_better": True},
        ),
        ("occupancy --policy optimal --minimize --start play", {"values": 1}),
        ("variance --policy optimal --minimize", {"values": 0}),
        ("finite-horizon --steps 2 --policy optimal --minimize", {"values": 1, "policy": "safe"}),
    ],
)
def test_each_query_on_a_bet(arguments, expected):
    document = read_json(*arguments.split(), "bet.csv", "--gamma", 1, "--show", "play")
    for name, value in expected.items():
        assert document[name][0] == pytest.approx(value, abs=1e-6)


def test_a_written_policy_can_be_read_back():
    for name in ("best.csv", "best.npz"):
        read_stdout("optimize", "bet.csv", "--gamma", 0.9, "--out", name)
        document = read_json("evaluate", "bet.csv", "--gamma", 0.9, "--policy", name)
        assert document["values"][0] == pytest.approx(1.5 / 0.55)


def test_the_gamblers_ruin_needs_no_discount():
    ruin = [(1.5**fortune - 1) / (1.5**4 - 1) for fortune in range(5)]
    assert read_json("reach", GAMBLER, "--target", "rich")["values"] == pytest.approx(ruin)
    bets = read_json("reward-until", GAMBLER, "--target", 0, "--target", 4)["values"]
    assert bets[2] == pytest.approx(2 / (1 - 2 * 0.24))
    assert read_json("occupancy", GAMBLER, "--gamma", 0)["values"] == pytest.approx([0, 0, 1, 0, 0])


def test_a_number_is_a_name_where_names_are_numbers():
    sb.save("m.npz", sb.RewardProcess(np.eye(3), [1, 2, 3], 0, state_names=["2", "10", "x"]))
    assert read_json("evaluate", "m.npz", "--show", 2)["values"] == pytest.approx([1])
    assert CliRunner().invoke(main, ["evaluate", "m.npz", "--show", "1"]).exit_code == 2


def test_a_small_grid_is_printed_with_its_arrows():
    grids = DATA / "grids"
    text = read_stdout("grid", grids / "zhao-2x2.txt", "--policy", grids / "zhao-2x2.arrows.txt")
    assert parse_grid(text, "values") == [["9", "10"], ["10", "10"]]
    assert (
        parse_grid(text, "policy") == parse_grid(text, "greedy action") == [["v", "v"], [">", "o"]]
    )


def test_jumps_give_the_values_of_sutton_and_barto():
    rules = "--size", 5, "--moves", 4, "--target-reward", 0, "--jump", "0,1,4,1,10"
    uniform = read_json("grid", *rules, "--jump", "0,3,2,3,5")
    best = read_json("grid", *rules, "--jump", "0,3,2,3,5", "--policy", "optimal")
    # Figures 3.2 and 3.5 of Reinforcement Learning: An Introduction, second edition.
    assert uniform["values"][:5] == pytest.approx([3.3, 8.8, 4.4, 5.3, 1.5], abs=0.05)
    assert best["values"][:5] == pytest.approx([22.0, 24.4, 22.0, 19.4, 17.5], abs=0.05)
    assert best["undetermined_states"] == 0


@pytest.mark.parametrize(
    ("question", "expected"),
    [("reach", [1, 1, 1, 1]), ("reward-until", [-1, 0, 1, 0]), ("variance", [0, 0, 0, 0])],
)
def test_other_queries_on_a_corridor(question, expected):
    Path("corridor.txt").write_text("...T\n")
    options = "--policy", "shortest-path", "--step-reward", -1, "--target-reward", 2
    document = read_json(
        "grid", "corridor.txt", "--question", question, "--terminal-targets", *options
    )
    assert document["values"] == pytest.approx(expected, abs=1e-7)


def test_a_grid_and_its_saved_model_agree():
    rules = "--size", 7, "--kind", "rooms", "--slip", 0.2, "--moves", 8, "--terminal-targets"
    direct = read_json("grid", *rules, "--save", "m.npz", "--out", "v.csv", "--q-values")
    saved = read_json("evaluate", "m.npz", "--policy", "uniform", "--mmap")
    assert saved["values"] == pytest.approx(direct["values"], abs=1e-7)
    assert saved["greedy"] == direct["greedy"]
    table = np.genfromtxt("v.csv", delimiter=",", names=True)
    assert [f"{row:.0f},{column:.0f}" for row, column in table[["row", "column"]]] == direct[
        "shown"
    ]


def test_actions_far_from_the_only_reward_are_marked_and_the_others_are_right():
    options = "--size", 15, "--gamma", 0.1, "--policy", "shortest-path", "--method", "jacobi"
    text, document = (
        read_stdout("grid", *options, "--rtol", 1e-6),
        read_json("grid", *options, "--rtol", 1e-6),
    )
    arrows = np.array(parse_grid(text, "greedy action"))
    count = np.count_nonzero(arrows == "?")
    assert count == document["undetermined_states"] == document["greedy"].count(None)
    assert re.search(rf"undetermined +{count} states", text)
    assert arrows[0, 0] == "?" and arrows[7, 7] == "o" and arrows[6, 6] in ">v"
    down, right = np.indices(arrows.shape) - 7
    for arrow, is_closer in [("^", down > 0), ("v", down < 0), ("<", right > 0), (">", right < 0)]:
        assert is_closer[arrows == arrow].all() and (arrows == arrow).any()
    assert np.count_nonzero(arrows == "o") == 1


def test_ties_between_good_actions_are_not_marked():
    assert read_json("grid", "--size", 9, "--policy", "optimal")["undetermined_states"] == 0


def test_equally_infinite_actions_are_marked():
    document = read_json("grid", "--size", 3, "--gamma", 1, "--target-reward", 0)
    assert (document["values"], document["greedy"]) == (["-Infinity"] * 9, [None] * 9)


def test_published_results_of_prism_and_storm(reference):
    directory = reference / "formats"
    cases = json.loads((directory / "expected.json").read_text())
    assert cases
    for context in cases:
        model, labels, *rewards = (directory / name for name in context["files"])
        query, _, choices = context["query"].partition(";")
        arguments = [model, "--labels", labels, "--show", context["state"]]
        arguments += [argument for path in rewards for argument in ("--rewards", path)]
        arguments += [
            argument for name in re.findall('"(.*?)"', query) for argument in ("--target", name)
        ]
        commands = [["reach" if query.startswith("P(") else "reward-until"]]
        if choices:
            actions = dict(re.findall(r"(\d+): '(\d+)'", choices))
            policy = [int(actions.get(str(state), 0)) for state in range(6)]
            np.save("policy.npy", policy)
            commands[0] += ["--policy", "policy.npy"]
        if query.startswith("min"):
            commands.append(["optimize", "--minimize", "--gamma", 1])
        for command in commands:
            (value,) = read_json(*command, *arguments)["values"]
            assert value == pytest.approx(float(Fraction(context["published"])), abs=1e-6), context
            assert value == pytest.approx(context["recomputed"], rel=1e-7), context


def test_other_model_types_are_continuous_or_refused(reference):
    paths = sorted((reference / "formats/prism/other_model_types").glob("*.tra"))
    assert paths
    for path in paths:
        result = CliRunner().invoke(main, ["info", str(path)])
        if path.stem == "poll2":
            assert "continuous-time" in result.stdout
        else:
            assert result.exit_code == 2 and re.search("POMDP|LTS|[Ii]nterval|IMDP", result.stderr)


def test_the_greedy_action_terminates_at_gamma_one():
    rows = "0,idle,0,1,0\n0,lose,1,1,-9\n0,exit,2,1,1\n1,exit,2,1,-1\n2,idle,2,1,0\n"
    Path("m.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    Path("exit.csv").write_text("state,action\n0,exit\n1,exit\n2,idle\n")
    document = read_json("evaluate", "m.csv", "--gamma", 1, "--policy", "exit.csv")
    assert document["greedy"][0] == "exit"
