"""The options that say how to read a model file, and which queries need rewards or gamma."""

from pathlib import Path

import pytest

import sparse_bellman as sb
from tests.cli.runner import read_error, read_json, read_stdout


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plain.csv").write_text("state,next_state,probability\n0,1,1\n1,1,1\n")
    Path("two.tra").write_text("2 2\n0 1 1\n1 1 1\n")
    for number, (name, reward) in enumerate([("time", 3), ("energy", 7)], 1):
        header = f'# Reward structure "{name}"\n# State rewards\n'
        Path(f"two{number}.srew").write_text(f"{header}2 1\n0 {reward}\n")


def test_counts_need_normalize_rows():
    Path("m.csv").write_text("state,next_state,probability,reward\na,a,3,1\na,b,1,1\nb,b,5,0\n")
    assert "--normalize-rows" in read_error("evaluate", "m.csv", "--gamma", 1)
    document = read_json("evaluate", "m.csv", "--gamma", 1, "--normalize-rows")
    assert document["values"] == pytest.approx([4, 0])


@pytest.mark.parametrize(("first", "second"), [("idle", "done"), (0, 1)])
def test_a_state_without_rows_needs_terminal(first, second):
    Path("m.csv").write_text(f"state,next_state,probability,reward\n{first},{second},1,2\n")
    assert "--terminal" in read_error("evaluate", "m.csv", "--gamma", 0.9)
    document = read_json("evaluate", "m.csv", "--gamma", 0.9, "--terminal", second)
    assert document["values"] == pytest.approx([2, 0])


def test_a_reward_structure_is_chosen_by_name():
    assert "--reward-structure" in read_error("reward-until", "two.tra", "--target", 1)
    document = read_json("reward-until", "two.tra", "--target", 1, "--reward-structure", "energy")
    assert document["values"] == pytest.approx([7, 0])


@pytest.mark.parametrize("name", ["plain.csv", "two.tra"])
def test_only_queries_on_rewards_need_them(name):
    assert read_json("reach", name, "--target", 1)["values"] == [1, 1]
    visits = read_json("occupancy", name, "--gamma", 0.5, "--start", 0)["values"]
    assert visits == pytest.approx([1, 1])
    assert read_json("info", name)["max_reward"] is None
    assert "no rewards" in read_stdout("convert", name, "m.npz")
    assert not sb.load("m.npz").has_rewards
    for query in ("evaluate", "variance", "finite-horizon --steps 2", "reward-until --target 1"):
        assert "reward" in read_error(*query.split(), name, "--gamma", 0.9)


def test_a_tiny_row_deficit_is_accepted_only_at_a_gamma_where_it_is_negligible():
    Path("m.csv").write_text("state,next_state,probability,reward\n0,0,0.999999999,1\n")
    assert read_json("evaluate", "m.csv", "--gamma", 0.5)["values"] == pytest.approx([2])
    assert "--normalize-rows" in read_error("evaluate", "m.csv", "--gamma", 1)
    assert "--normalize-rows" in read_error("reach", "m.csv", "--gamma", 0.5, "--target", 0)
