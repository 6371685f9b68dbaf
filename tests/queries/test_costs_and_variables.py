"""Costs, ragged actions and state variables, on the command line."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb
from tests.cli.runner import DATA, read_json, read_stdout
from tests.queries.test_queries import BET


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("costs.csv").write_text(BET.replace("reward", "cost"))
    Path("risky.csv").write_text("state,action\nplay,risky\nover,safe\n")


@pytest.mark.parametrize("redundant_option", [[], ["--minimize"]])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("optimize", {"values": 1, "policy": "safe", "greedy": "safe"}),
        ("evaluate --policy optimal --method jacobi --trace 1", {"values": 1, "trace": [0, 1]}),
        ("optimize --trace 2", {"trace": [0, 1, 1]}),
        ("evaluate --policy risky.csv --q-values", {"q_values": [1, 3], "greedy": "safe"}),
        ("advantages --policy risky.csv", {"values": [-2, 0]}),
        ("compare --policy risky.csv --against optimal", {"values": 2, "second_better": True}),
        ("finite-horizon --steps 2", {"values": 1, "policy": "safe"}),
        ("reward-until --target over --policy optimal", {"values": 1}),
    ],
)
def test_costs_are_minimized(arguments, expected, redundant_option):
    options = "--gamma", 1, "--show", "play", *redundant_option
    document = read_json(*arguments.split(), "costs.csv", *options)
    for name, value in expected.items():
        assert document[name][0] == pytest.approx(value)
    assert document["value_type"] == "cost"
    assert document.get("objective", "minimize").startswith("minimize")


def test_costs_do_not_change_the_sense_of_a_probability():
    arguments = "reach costs.csv --target over --steps 1 --policy optimal"
    document = read_json(*arguments.split())
    assert document["objective"] == "maximize the reach probability"
    assert document["values"] == [1, 1]


def test_info_gives_the_range_of_costs():
    fields = read_json("info", "costs.csv")
    assert (fields["min_cost"], fields["max_cost"], fields["state_action_pairs"]) == (0, 1.5, 3)


@pytest.mark.parametrize(
    "arguments",
    [
        "info",
        "optimize --show 0",
        "evaluate --policy uniform --show 0",
        "evaluate --policy optimal --epsilon 0.1 --minimize --gamma 1 --show 0",
    ],
)
def test_ragged_actions_cost_only_their_pairs(arguments):
    """Each action is a destination, so a table of states and actions would take 800 MB."""
    count = 10_000
    states = np.repeat(np.arange(count), 2)
    destinations = np.column_stack([np.arange(count), np.arange(1, count + 1) % count]).ravel()
    entries = np.full(2 * count, 0.5), destinations, np.arange(2 * count + 1)
    transitions, rewards = sp.csr_array(entries), np.tile([1.0, 2.0], count)
    mdp = sb.MDP.from_pairs(
        states, destinations, transitions, rewards, 0.9, missing_ends_episode=True
    )
    sb.save("ragged.npz", mdp)
    read_json(*arguments.split(), "ragged.npz")  # Compiling is slow while it is traced.
    tracemalloc.start()
    try:
        document = read_json(*arguments.split(), "ragged.npz")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert document.get("greedy") in (None, [0] if "--minimize" in arguments else [1])


@pytest.fixture
def variable_model():
    """A path through four states, whose variables are named like columns of a policy file."""
    variables = {"s": [0, 0, 1, 1], "action": [0, 5, 0, 5]}
    matrices = {"wait": np.eye(4), "go": np.eye(4)[[1, 2, 3, 3]]}
    rewards = [[0, 0], [0, 0], [0, 1], [0, -1]]
    sb.save("path.npz", sb.MDP.from_actions(matrices, rewards, 0.5, state_variables=variables))
    return "path.npz"


@pytest.mark.parametrize(
    ("states", "expected"),
    [("1,0", [2]), ("(0, 5)", [1]), ("s = 1", [2, 3]), ("s=0 & action>0", [1])],
)
def test_states_are_chosen_by_their_variables(variable_model, states, expected):
    assert read_json("optimize", variable_model, "--show", states)["shown"] == expected
    document = read_json("hitting-time", variable_model, "--policy", "optimal", "--target", states)
    assert document["values"][0] == pytest.approx(expected[0])


def test_outputs_show_variables_and_action_names(variable_model):
    text = read_stdout("optimize", variable_model, "--out", "best.csv")
    assert ["1", "0", "5", "0.5", "go", "go"] in map(str.split, text.splitlines())
    assert read_json("optimize", variable_model)["variables"]["action"] == [0, 5, 0, 5]
    with Path("best.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert (row["s"], row["action"], row["policy"]) == ("0", "5", "go")
    values = read_json("evaluate", variable_model, "--policy", "best.csv")["values"]
    assert values == pytest.approx([0.25, 0.5, 1, 0])


def test_constants_build_a_prism_program():
    pytest.importorskip("stormpy")
    options = "--constants", "N=4,p=0.5", "--target", "rich", "--policy", "optimal"
    document = read_json("reach", DATA / "models/gambler.prism", *options, "--show", "coins = 2")
    assert document["values"] == pytest.approx([0.5])
