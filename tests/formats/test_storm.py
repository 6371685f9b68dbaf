"""Models that stormpy builds."""

from pathlib import Path

import pytest

import sparse_bellman as sb

pytest.importorskip("stormpy")

GAMBLER = Path(__file__).parents[2] / "data" / "models" / "gambler.prism"
COUNTER = "{kind}\nmodule m\n x : [0..2];\n [] {command};\nendmodule\n"


@pytest.mark.parametrize("constants", [{"N": 10, "p": 0.4}, "N=10,p=0.4"])
def test_the_gambler_program(constants):
    mdp = sb.load(GAMBLER, gamma=1, constants=constants)
    [coins] = mdp.state_variables.values()
    assert sorted(coins) == list(range(11))
    policy = ["stop" if count in (0, 10) else "timid" for count in coins]
    expected = (1 - 1.5**coins) / (1 - 1.5**10)
    assert sb.reach_probability(mdp.under(policy), "rich").values == pytest.approx(expected)
    fewest_bets = sb.optimize(mdp, targets="over", minimize=True).values
    assert fewest_bets[mdp.labels["init"]] == pytest.approx([1])


@pytest.mark.parametrize(
    ("constants", "message"),
    [({"N": 4}, "no value for p; .*constants="), ({"N": 4, "p": 0.5, "q": 1}, "q")],
)
def test_wrong_constants_are_named(constants, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.load(GAMBLER, constants=constants)


@pytest.mark.parametrize(
    ("kind", "command", "message"),
    [
        ("dtmc", "true -> (x'=x+1)", "out of its range"),
        ("dtmc", "x=0 -> 0.5:(x'=1) + 0.4:(x'=2)", "sum to"),
        ("dtmc", "x=0 -> (y'=1)", "Storm cannot build"),
        ("ma", "x=0 -> (x'=1)", "Markov automaton"),
    ],
)
def test_a_wrong_program_is_refused_without_output(write_file, capfd, kind, command, message):
    with pytest.raises(sb.ModelError, match=rf"(?s)m\.pm: .*{message}"):
        sb.load(write_file(COUNTER.format(kind=kind, command=command), "m.pm"))
    assert capfd.readouterr().out == ""


def test_drn(reference):
    mdp = sb.load(reference / "formats/single-file/robot.drn", gamma=1, reward_structure="time")
    assert sb.optimize(mdp, targets="goal2", minimize=True).values[0] == pytest.approx(19 / 15)
    assert "south" in mdp.action_names.tolist()
