"""Run the command line in this process."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sparse_bellman.cli import main

DATA = Path(__file__).resolve().parents[2] / "data"


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_stdout(*arguments):
    result = run_command(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def read_json(*arguments):
    return json.loads(read_stdout(*arguments, "--json"), parse_constant=pytest.fail)


def read_error(*arguments, exit_code=2):
    """The one line on stderr of a command that fails."""
    result = run_command(*arguments)
    assert result.exit_code == exit_code, result.output
    (line,) = (line for line in result.stderr.splitlines() if "compiling" not in line)
    return line
