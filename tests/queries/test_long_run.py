"""Long-run, n-step and first-passage queries on the command line, against closed forms."""

import csv
from pathlib import Path

import pytest

from tests.cli.runner import DATA, read_error, read_json, read_stdout, run_command

GAMBLER = DATA / "models/gambler.tra"  # From 0 to 4; a bet is won with probability 0.4.

# "stay" earns more at once, and "move" more in the long run.
CYCLE = """state,action,next_state,probability,reward
home,stay,home,1,2
home,move,away,1,0
away,move,home,0.25,4
away,move,away,0.75,4
"""


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cycle.csv").write_text(CYCLE)
    Path("move.csv").write_text("state,action\nhome,move\naway,move\n")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("stationary --policy move.csv", [0.2, 0.8]),
        ("stationary --policy uniform", [1 / 3, 2 / 3]),
        ("stationary --policy optimal --gamma 0.1", [1, 0]),
        ("stationary --policy optimal --gamma 0.99", [0.2, 0.8]),
        ("average-reward --policy uniform", [3, 3]),
        ("average-reward --policy optimal", [3.2, 3.2]),
        ("average-reward --policy optimal --minimize", [2, 2]),
        ("average-reward --policy optimal --epsilon 1", [3, 3]),
        ("distribution --policy move.csv --start home --steps 2", [0.25, 0.75]),
        ("distribution --policy move.csv --start home --steps 0", [1, 0]),
        ("reach --policy uniform --target away --steps 2", [0.75, 1]),
        ("reach --policy optimal --target away --steps 1", [1, 1]),
        ("reach --policy optimal --minimize --target away --steps 5", [0, 1]),
        ("hitting-time --policy uniform --target away --gamma 0.5", [2, 0]),
        ("hitting-time --policy optimal --target away", [1, 0]),
    ],
)
def test_values_of_a_two_state_mdp(arguments, expected):
    document = read_json(*arguments.split(), "cycle.csv")
    assert document["shown"] == ["home", "away"]
    assert document["values"] == pytest.approx(expected)


def test_the_optimal_average_reward_has_a_policy_and_a_bias():
    document = read_json("average-reward", "cycle.csv", "--policy", "optimal", "--out", "best.csv")
    assert document["bias"] == pytest.approx([-2.56, 0.64])
    assert (document["objective"], document["gamma"]) == ("maximize the average reward", None)
    shares = read_json("stationary", "cycle.csv", "--policy", "best.csv")["values"]
    assert shares == pytest.approx([0.2, 0.8])


def test_the_start_of_a_stationary_distribution_defaults_to_init():
    document = read_json("stationary", GAMBLER)
    assert document["values"] == pytest.approx([9 / 13, 0, 0, 0, 4 / 13])
    assert document["start"] == "init"


def test_the_summary_has_the_total_of_shown_states_and_the_value_of_init():
    document = read_json("distribution", GAMBLER, "--steps", 2, "--show", "!rich")
    assert (document["shown_total"], document["init_value"]) == pytest.approx((0.84, 0.48))


def test_an_empty_set_of_targets_gets_a_warning():
    result = run_command("reach", GAMBLER, "--target", "rich & init")
    assert "--target matches no state" in result.stderr


def test_absorption_has_a_column_for_each_target():
    arguments = "absorption", GAMBLER, "--target", 0, "--target", "rich"
    assert read_json(*arguments, "--show", "init")["values"] == [pytest.approx([9 / 13, 4 / 13])]
    assert "values[rich]" in read_stdout(*arguments, "--out", "p.csv")
    with Path("p.csv").open() as file:
        assert float(list(csv.DictReader(file))[2]["values_rich"]) == pytest.approx(4 / 13)


def test_absorption_on_a_grid_has_a_column_for_each_target_cell():
    arguments = "grid --size 1x4 --target 0,0 --target 0,3 --question absorption --show 0,1"
    document = read_json(*arguments.split())
    assert document["columns"] == ["0,0", "0,3"]
    assert document["values"] == [pytest.approx([2 / 3, 1 / 3])]


def test_avoided_states_end_the_attempt():
    document = read_json("reach", GAMBLER, "--target", "rich", "--avoid", 1, "--show", "init")
    assert document["values"] == pytest.approx([0.16 / 0.76])


def test_the_stages_of_a_distribution_are_printed_by_step():
    text = read_stdout("distribution", GAMBLER, "--steps", 2, "--keep-stages")
    assert [line.split() for line in text.splitlines()[-2:]] == [
        ["1", "0", "0.6", "0", "0.4", "0"],
        ["2", "0.36", "0", "0.48", "0", "0.16"],
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("stationary --policy optimal", "give --gamma"),
        ("absorption --policy uniform --target home --target 0", "several of --target"),
        ("distribution --policy uniform", "--steps or --time"),
        ("distribution --policy uniform --steps 1 --time 1", "not both"),
        ("distribution --policy uniform --time 1", "give --steps"),
        ("reach --target away --steps 2 --policy optimal --epsilon 0.1", "changes with each step"),
        ("evaluate --policy uniform --discount-rate 0.1", "--discount-rate"),
    ],
)
def test_errors_name_the_options(arguments, cause):
    assert cause in read_error(*arguments.split(), "cycle.csv")
