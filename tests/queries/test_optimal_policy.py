"""`--policy optimal` optimizes the objective of the query, not the discounted return."""

from pathlib import Path

import pytest

from tests.cli.runner import read_json

# "risky" has the larger reward, and "safe" the larger probability of "goal".
MODEL = """state,action,next_state,probability,reward
start,risky,goal,0.2,5
start,risky,hole,0.8,5
start,safe,goal,0.7,1
start,safe,hole,0.3,1
goal,safe,goal,1,100
hole,safe,hole,1,0
"""


@pytest.fixture(autouse=True)
def write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text(MODEL)


@pytest.mark.parametrize(
    ("arguments", "value", "action"),
    [
        ("reach --target goal", 0.7, "safe"),
        ("reach --target hole --gamma 0.9", 0.8, "risky"),
        ("reach --target goal --minimize", 0.2, "risky"),
        ("reach --target goal --method jacobi", 0.7, "safe"),
        ("reach --target hole --epsilon 0.5", 0.75 * 0.8 + 0.25 * 0.3, None),
        ("reward-until --target goal --target hole", 5, "risky"),
        ("reward-until --target goal --target hole --minimize", 1, "safe"),
        ("finite-horizon --steps 1 --gamma 1", 5, "risky"),
        ("finite-horizon --steps 2 --gamma 1", 71, "safe"),
    ],
)
def test_optimal_value_and_action(arguments, value, action):
    document = read_json(*arguments.split(), "m.csv", "--policy", "optimal", "--show", "start")
    assert document["values"] == pytest.approx([value])
    assert document.get("policy", [None]) == [action]


@pytest.mark.parametrize(("options", "expected"), [("--policy optimal", 1), ("--minimize", 0)])
def test_reach_on_a_grid_ignores_the_rewards(options, expected):
    arguments = "grid --size 3 --question reach --target-reward -5 --show 0,0"
    assert read_json(*arguments.split(), *options.split())["values"] == [expected]
