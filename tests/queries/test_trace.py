"""`--trace`, against iterates that are computed by hand or published."""

from pathlib import Path

import pytest

from tests.cli.runner import DATA, read_json, read_stdout
from tests.queries.test_queries import BET, parse_grid


@pytest.fixture(autouse=True)
def write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bet.csv").write_text(BET)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("optimize", [0, 1.5, 2.25, 2.625]),
        ("optimize --minimize", [0, 1, 1, 1]),
        ("optimize --target play --target over", [0, 0, 0, 0]),
        ("evaluate --policy uniform", [0, 1.25, 1.5625, 1.640625]),
    ],
)
def test_iterates_of_a_model_file(arguments, expected):
    document = read_json(*arguments.split(), "bet.csv", "--gamma", 1, "--trace", 3)
    assert document["trace"][document["shown"].index("play")] == expected


def test_a_result_file_numbers_the_iterates_instead_of_naming_actions():
    text = read_stdout("optimize", "bet.csv", "--gamma", 1, "--trace", 1, "--out", "v.csv")
    assert ["play", "0", "1.5"] in map(str.split, text.splitlines())
    assert Path("v.csv").read_text().startswith("state,values,policy,trace_0,trace_1\n")


def test_the_iterates_of_sutton_and_barto_figure_4_1():
    rules = "--moves 4 --step-reward -1 --target-reward 0 --boundary-reward 0 --terminal-targets"
    rules += " --gamma 1 --trace"
    text = read_stdout("grid", DATA / "grids/sutton-barto-4x4.txt", *rules.split())
    top_row = list(map(float, parse_grid(text, "v_10")[0]))
    assert top_row == pytest.approx([0, -6.1, -8.4, -9.0], abs=0.05)
