"""Every command on continuous-time models, against the closed forms of a two-state chain."""

import math
from pathlib import Path

import pytest

from tests.batch.test_run import read_summary
from tests.cli.runner import read_error, read_json, read_stdout, run_command

# The machine fails at rate 1 and is repaired at rate 3. It earns 1 per unit of time while it is up.
MODELS = """\
import sparse_bellman as sb

def build_chain(discount_rate=0):
    return sb.RewardProcess.from_rates(
        [[0, 1], [3, 0]], [1, 0], discount_rate, state_names=["up", "down"]
    )

def build_mdp():
    rates = {"slow": [[0, 1], [1, 0]], "fast": [[0, 1], [3, 0]]}
    return sb.MDP.from_rates(rates, [[1, 1], [0, 0]], state_names=["up", "down"])
"""
DECAY = math.exp(-4 * 0.5)


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(MODELS)
    read_stdout("convert", "models.py:build_chain", "chain.npz")


@pytest.mark.parametrize("model", ["chain.npz", "models.py:build_chain"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("evaluate --discount-rate 1", 0.8),
        ("occupancy --discount-rate 1 --start up", 0.8),
        ("stationary", 0.75),
        ("average-reward", 0.75),
        ("distribution --start up --time 0.5", 0.75 + DECAY / 4),
        ("finite-horizon --time 0.5", 0.375 + (1 - DECAY) / 16),
        ("reach --target down", 1),
        ("reach --target down --time 0.5", 1 - math.exp(-0.5)),
        ("reward-until --target down", 1),
        ("reward-until --target down --discount-rate 1", 0.5),
        ("hitting-time --target down --discount-rate 1", 1),
    ],
)
def test_values_are_in_units_of_time(model, arguments, expected):
    document = read_json(*arguments.split(), model, "--show", "up")
    assert document["values"] == pytest.approx([expected])
    assert (document["units"], document["gamma"]) == ("time", None)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("optimize --discount-rate 1", 0.6),
        ("evaluate --policy uniform --discount-rate 1", 0.5),
        ("evaluate --policy optimal --epsilon 1 --discount-rate 1", 0.5),
        ("hitting-time --policy optimal --target up", 1 / 3),
        ("average-reward --policy optimal", 0.75),
    ],
)
def test_values_of_an_mdp(arguments, expected):
    document = read_json(*arguments.split(), "models.py:build_mdp", "--show", "down")
    assert document["values"] == pytest.approx([expected])


def test_infinite_values_at_the_default_rate_get_advice():
    assert "average-reward" in run_command("evaluate", "chain.npz").stderr


def test_info_describes_the_rates():
    fields = read_json("info", "chain.npz")
    assert (fields["units"], fields["transitions"], fields["max_reward"]) == ("time", 2, 1)
    assert (fields["discount_rate"], fields["closed_components"]) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate --gamma 0.9", "takes --discount-rate"),
        ("evaluate --trace 2", "leave out --trace"),
        ("distribution --steps 2", "--time"),
    ],
)
def test_options_of_discrete_time_are_refused(arguments, cause):
    assert cause in read_error(*arguments.split(), "chain.npz")


def test_one_job_s_discount_rate_does_not_replace_the_stored_one_for_the_next():
    read_stdout("convert", "chain.npz", "stored.npz", "--discount-rate", 1)
    jobs = '[models.m]\npath = "stored.npz"\n[[jobs]]\ndiscount_rate = 4\n[[jobs]]\n'
    Path("jobs.toml").write_text(jobs)
    read_stdout("batch", "jobs.toml")
    rows = [(row["discount_rate"], row["max_value"]) for row in read_summary()]
    assert rows == [(4, pytest.approx(7 / 32)), (1, pytest.approx(0.8))]


def test_the_discounted_optimal_policy_of_an_undiscounted_query_needs_a_rate():
    arguments = "stationary", "models.py:build_mdp", "--policy", "optimal"
    assert "give --discount-rate" in read_error(*arguments)
    assert read_json(*arguments, "--discount-rate", 1)["values"] == pytest.approx([0.75, 0.25])
