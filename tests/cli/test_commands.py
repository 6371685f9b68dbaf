"""The command line as a whole: start-up, output, errors and files."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import sparse_bellman as sb
from sparse_bellman.cli import main, terminal
from tests.cli.runner import DATA, read_error, read_json, read_stdout, run_command

FOUR_STATES, MACHINE = DATA / "models/four_states.csv", DATA / "models/machine.csv"
FOUR_VALUES = [-119 / 110, 0.9, 1, 0]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    sb.set_threads(None)


@pytest.mark.parametrize(
    ("arguments", "unexpected"),
    [
        ("--help", {"numpy"}),
        ("grid --help", {"numpy"}),
        ("grid --size 5", {"numba", "matplotlib", "pyarrow"}),
        ("grid --size 5 --policy optimal --out v.csv", {"numba", "matplotlib", "pyarrow"}),
    ],
)
def test_start_up_imports_only_what_it_needs(arguments, unexpected):
    command = [sys.executable, "-X", "importtime", "-m", "sparse_bellman", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "click" in imported
    assert not imported & unexpected


def test_only_the_first_large_run_reports_compilation(tmp_path):
    arguments = ["grid", "--size", "300", "--method", "jacobi", "--rtol", "1e-2", "--json"]
    command = [sys.executable, "-m", "sparse_bellman", *arguments]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
        for _ in range(2)
    )
    assert first.stderr.count("compiling") == 1
    assert json.loads(first.stdout)["states"] == 90_000
    assert second.stderr == ""


@pytest.mark.parametrize("method", ["auto", "jacobi", "gauss-seidel", "gmres", "direct"])
def test_the_printed_bound_covers_the_error(method):
    document = read_json(
        "evaluate", FOUR_STATES, "--gamma", 0.9, "--method", method, "--rtol", 1e-4
    )
    error = np.abs(np.subtract(document["values"], FOUR_VALUES)).max()
    assert error <= document["error_bound"] + 1e-15 <= 1.1e-4


def test_text_has_the_summary_and_a_table_by_name():
    policy = DATA / "models/machine_policy.csv"
    lines = run_command("evaluate", MACHINE, "--gamma", 0, "--policy", policy).stdout.splitlines()
    for field in (
        "model",
        "query",
        "policy",
        "states",
        "method",
        "iterations",
        "error bound",
        "seconds",
    ):
        assert any(line.startswith(field) for line in lines)
    assert ["worn", "-4", "run"] in map(str.split, lines)


def test_a_large_model_shows_only_the_selected_states():
    all_states = read_json("grid", "--size", "30x40", "--show", "all")
    selected = read_json("grid", "--size", "30x40", "--show", "1,2", "--show", "target")
    assert read_json("grid", "--size", "30x40")["shown"] == []
    assert selected["shown"] == ["1,2", "15,20"]
    assert selected["values"] == pytest.approx([all_states["values"][index] for index in (42, 620)])


def test_json_encodes_infinity_as_a_string():
    document = read_json("reward-until", DATA / "models/gambler.tra", "--target", "rich")
    assert document["values"] == ["Infinity"] * 4 + [0]


def test_names_cannot_control_the_terminal():
    model = sb.RewardProcess([[1.0]], [1.0], 0.5, state_names=["\x1b[2Jx"])
    sb.save("model.npz", model)
    result = CliRunner().invoke(main, ["evaluate", "model.npz"], color=True)
    assert "\x1b" not in result.stdout and r"\x1b[2Jx" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("grid", "--size"),
        ("grid --size 0", "size"),
        ("grid --size 5x", "HEIGHTxWIDTH"),
        ("grid --size 9999999", "cells"),
        ("grid --size 5 --gamma 1.5", "gamma"),
        ("grid --size 5 --gamma nan", "gamma"),
        ("grid --size 5 --rtol -1", "rtol"),
        ("grid --size 5 --method jacoby", "jacobi"),
        ("grid --size 5 --kind cave", "maze"),
        ("grid --size 5 --target 9,9", "outside"),
        ("grid --size 5 --steps 3", "takes no --steps"),
        ("grid --size 5 --policy best", "no file"),
        ("grid --size 5 --show 25", "no label or state"),
        ("grid --size 5 --out v.txt", ".npy"),
        ("grid --size 5 --out absent/v.npy", "missing"),
        ("grid --size 5 --plot v.png.gz", "not compressed"),
        ("grid --size 5 --out m.npz --save m.npz", "another name"),
        ("grid --size 5 --question compare", "against"),
        ("grid {data}/grids/zhao-2x2.txt --size 5", "generated"),
        ("grid {data}/grids/park.map --question reach", "no target"),
        ("evaluate absent.npz", "no such file"),
        ("evaluate {data}/grids/park.map --gamma 1", "suffix"),
        ("evaluate {data}/models/four_states.csv", "--gamma"),
        ("evaluate {data}/models/four_states.csv --gamma 1 --policy uniform", "no actions"),
        ("evaluate {data}/models/machine.csv --gamma 0.9", "give a policy"),
        ("evaluate {data}/models/machine.csv --method petsc --policy uniform", "convert"),
        ("optimize {data}/models/four_states.csv --gamma 0.9", "with actions"),
        ("reach {data}/models/gambler.tra", "--target"),
        ("reach {data}/models/gambler.tra --target poor", "'rich'"),
        ("solve", "No such command"),
        (
            "grid --size 5 --question finite-horizon --steps 3 --policy optimal --epsilon 0.1",
            "step",
        ),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(arguments, cause):
    result = run_command(*(argument.format(data=DATA) for argument in arguments.split()))
    assert (result.exit_code, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1 and cause in result.stderr
    assert not os.listdir()


def test_no_convergence_is_exit_code_3_and_keeps_the_old_output():
    Path("v.csv").write_text("old")
    result = run_command(
        "grid", "--size", 5, "--method", "jacobi", "--max-iter", 2, "--out", "v.csv"
    )
    assert result.exit_code == 3
    (message,) = (line for line in result.stderr.splitlines() if "compiling" not in line)
    assert "--max-iter" in message and "max_iter" not in message
    assert Path("v.csv").read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_is_exit_code_130():
    terminal_fd, stderr = os.openpty()
    arguments = "grid --size 4 --question finite-horizon --steps 1000000000 --gamma 1 --rtol 0.1"
    command = [sys.executable, "-m", "sparse_bellman", *arguments.split(), "--out", "v.npy"]
    with (
        subprocess.Popen(command, stderr=stderr) as process,
        open(terminal_fd, "rb", 0) as terminal_file,
    ):
        os.close(stderr)
        try:
            received = b""
            while b" iterations, " not in received:
                received += terminal_file.read(100)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert not os.listdir()


def test_a_pipe_gets_no_progress_bar(monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    assert run_command("grid", "--size", 5, "--method", "jacobi").stderr == ""


def test_results_are_written_in_each_format():
    for name in ("v.npy", "v.npz", "v.csv"):
        assert run_command("evaluate", FOUR_STATES, "--gamma", 0.9, "--out", name).exit_code == 0
    from_csv = np.genfromtxt("v.csv", delimiter=",", names=True)["values"]
    for values in (np.load("v.npy"), np.load("v.npz")["values"], from_csv):
        assert values == pytest.approx(FOUR_VALUES, abs=1e-8)


def test_a_write_that_fails_midway_leaves_the_old_file(monkeypatch):
    def raise_disk_full(file, *_, **__):
        file.write(b"part")
        raise OSError(28, "No space left on device")

    Path("v.npy").write_text("old")
    monkeypatch.setattr(np, "save", raise_disk_full)
    result = run_command("grid", "--size", 5, "--out", "v.npy")
    assert result.exit_code == 2 and "No space" in result.stderr
    assert os.listdir() == ["v.npy"] and Path("v.npy").read_text() == "old"


def test_an_input_is_never_overwritten():
    Path("m.csv").write_bytes(FOUR_STATES.read_bytes())
    Path("link.csv").symlink_to("m.csv")
    assert run_command("evaluate", "m.csv", "--gamma", 0.9, "--out", "link.csv").exit_code == 2
    assert run_command("convert", "m.csv", "m.csv").exit_code == 2
    assert Path("m.csv").read_bytes() == FOUR_STATES.read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [["grid", "--size", 4], ["evaluate", FOUR_STATES, "--gamma", 0.9]],
    ids=["heat map", "convergence"],
)
def test_plot_writes_a_png_file(arguments):
    assert run_command(*arguments, "--plot", "p.png").exit_code == 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["m.npz", "m.mtx", "m.csv.gz"])
def test_a_converted_model_has_the_same_values(name):
    assert run_command("convert", FOUR_STATES, name, "--gamma", 0.9).exit_code == 0
    gamma = ["--gamma", 0.9] if "csv" in name else []
    assert read_json("evaluate", name, *gamma)["values"] == pytest.approx(FOUR_VALUES, abs=1e-8)
    assert read_json("evaluate", name, "--gamma", 0)["values"] == pytest.approx([-1, 0, 1, 0])


def test_convert_saves_the_chain_of_a_policy():
    policy = DATA / "models/machine_policy.csv"
    assert (
        run_command("convert", MACHINE, "m.npz", "--gamma", 0.9, "--policy", policy).exit_code == 0
    )
    assert sb.load("m.npz").rewards == pytest.approx([10, -4, 15, 0])


def test_convert_invents_no_discount():
    for name in ("m.npz", "m.mtx", "m.csv"):
        read_stdout("convert", MACHINE, name)
        assert not sb.load(name).has_gamma
    assert "--gamma" in read_error("convert", MACHINE, "chain.npz", "--policy", "optimal")


def test_info_describes_the_structure():
    gambler, machine = read_json("info", DATA / "models/gambler.tra"), read_json("info", MACHINE)
    keys = "states", "actions", "transitions", "terminal_states", "components", "closed_components"
    assert [gambler[key] for key in keys] == [5, None, 8, 0, 3, 2]
    assert [machine[key] for key in keys] == [4, 3, 9, 1, 2, 0]
    assert (gambler["labels"]["over"], gambler["gamma"]) == (2, None)
    assert ["largest", "component", "3"] in map(
        str.split, run_command("info", MACHINE).stdout.splitlines()
    )


@pytest.mark.parametrize("digit_count", [38, 400, 5000])
@pytest.mark.parametrize(
    "options",
    [
        "--size {0}",
        "--size 3x{0}",
        "--size 3 --moves {0}",
        "--size 3 --threads {0}",
        "--size 3 --target 0,{0}",
        "--size 3 --jump 0,0,0,{0},1",
        "--size 3 --show {0}",
        "--size 3 --steps {0}",
        "--size 3 --seed -{0}",
        "--size 3 --max-iter -{0}",
        "--size 3 --gamma {0}",
        "--size 3 --policy {0}",
    ],
)
def test_a_huge_integer_is_one_line_and_exit_code_2(options, digit_count):
    read_error("grid", *options.format("9" * digit_count).split())


def test_diagonal_arrows_are_written_to_a_cp1252_stream():
    arguments = ["grid", "--size", "3", "--moves", "8", "--policy", "optimal"]
    result = CliRunner(charset="cp1252").invoke(main, arguments, catch_exceptions=False)
    assert "\N{SOUTH EAST ARROW}" in result.stdout_bytes.decode()


def test_the_summary_says_what_was_solved():
    command = "grid --size 3x4 --question reach --policy shortest-path --epsilon 0.5"
    lines = [" ".join(line.split()) for line in read_stdout(*command.split()).splitlines()]
    assert lines[:4] == [
        "model open grid, 3 x 4",
        "query reach",
        "policy shortest-path",
        "epsilon 0.5",
    ]
    document = read_json("optimize", MACHINE, "--gamma", 0.9, "--minimize")
    assert (document["model"], document["policy_name"]) == (str(MACHINE), "optimal")
    assert document["objective"] == "minimize the expected return"


@pytest.mark.parametrize(
    ("policy", "label"),
    [("uniform", "greedy action"), ("shortest-path", "policy"), ("optimal", "optimal action")],
)
def test_a_plot_labels_its_arrows(policy, label):
    read_stdout("grid", "--size", 4, "--policy", policy, "--plot", "p.svg")
    assert f"<!-- {label} -->" in Path("p.svg").read_text()


def test_a_message_names_options_and_keeps_paths_and_state_names():
    Path("a gamma=0.5 b.csv").write_text(
        "state,next_state,probability,reward\ns,x max_iter=3 y,1,1\n"
    )
    message = read_error("evaluate", "a gamma=0.5 b.csv", "--gamma", 0.9)
    assert "a gamma=0.5 b.csv" in message and "'x max_iter=3 y'" in message
    assert "--terminal" in message and "terminal_states" not in message
