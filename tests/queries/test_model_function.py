"""Models that are FILE.py:FUNCTION, on the command line."""

from pathlib import Path

import pytest

import sparse_bellman as sb
from tests.cli.runner import read_error, read_json, read_stdout

# One state with a self-loop, so its value is reward / (1 - gamma).
MODEL = """\
import sparse_bellman as sb
from scaling import FACTOR

def build_loop(reward=1, gamma=None, is_doubled=False, terms=()):
    print("building")
    total = FACTOR * (reward + sum(terms)) * (2 if is_doubled else 1)
    return sb.RewardProcess([[1]], [total], gamma)

def build_world(size):
    return sb.GridWorld.generate("open", size)

def divide_by_zero():
    return 1 / 0

def return_text():
    return "model"

if __name__ == "__main__":
    raise SystemExit("the script part must not run")
"""


@pytest.fixture(autouse=True)
def write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    Path("models/queue.py").write_text(MODEL)  # The name of a standard module.
    Path("models/scaling.py").write_text("FACTOR = 1\n")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--gamma 0.5", 2),
        ("-p gamma=0.75", 4),
        ("-p gamma=0.75 --gamma 0.5", 2),
        ("-p gamma=.5,reward=-3 -p is_doubled=true", -12),
        ("-p gamma=0.5 -p is_doubled=false", 2),
        ("-p gamma=0.5 -p is_doubled=False", 2),
        ("-p terms=[1,2],gamma=0.5", 8),
    ],
)
def test_parameters_reach_the_function(options, expected):
    document = read_json("evaluate", "models/queue.py:build_loop", *options.split())
    assert document["values"] == pytest.approx([expected])


def test_a_returned_gridworld_has_the_defaults_of_the_grid_command():
    document = read_json("evaluate", "models/queue.py:build_world", "-p", "size=3")
    assert document["values"] == read_json("grid", "--size", 3)["values"]


def test_info_lists_imported_files_and_convert_saves_the_model():
    files = read_json("info", "models/queue.py:build_loop")["files"]
    assert [Path(file).name for file in files] == ["queue.py", "scaling.py"]
    read_stdout("convert", "models/queue.py:build_loop", "m.npz", "-p", "gamma=0.5")
    assert sb.evaluate(sb.load("m.npz")).values == pytest.approx([2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("models/queue.py", "name its function"),
        ("models/absent.py:build", "no such file"),
        ("models/queue.py:build", "its functions are build_loop, build_world"),
        ("models/queue.py:build_loop", "give --gamma"),
        ("models/queue.py:build_loop -p rewrd=1", "--parameter from these: 'reward', 'gamma'"),
        ("models/queue.py:build_loop -p reward", "NAME=VALUE"),
        ("models/queue.py:build_loop -p reward=1,reward=2", "twice"),
        ("models/queue.py:build_loop --normalize-rows", "--normalize-rows is for a model file"),
        ("models/queue.py:divide_by_zero", "queue.py, line 13: ZeroDivisionError"),
        ("models/queue.py:return_text", "returned str"),
    ],
)
def test_errors_name_their_cause(arguments, cause):
    Path("models/queue.py").write_text(MODEL.replace('print("building")', "pass"))
    assert cause in read_error("evaluate", *arguments.split())


def test_a_syntax_error_names_its_line():
    Path("broken.py").write_text("x = 1\ndef build(:\n")
    assert "line 2" in read_error("evaluate", "broken.py:build")
