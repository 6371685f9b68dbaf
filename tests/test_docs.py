"""Every example in the docs runs, in page order, and prints what the page says.

In a python block, a comment after `print(...)` that starts with numbers gives the first numbers
printed. In a console block, the lines below a command must appear in its output, in that order.
Numbers are compared to the digits that the page gives.
"""

import re
import shlex
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.runner import run_command

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

NUMBER = r"(?<![\w.])(?:-?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|inf)|True|False|nan)(?!\w)"
LEADING_NUMBERS = re.compile(rf"(?:[\s\[\](),]|{NUMBER})*")


def is_token_match(expected, actual):
    if expected == actual:
        return True
    if not all(
        re.fullmatch(NUMBER, token) and token[-1] in "0123456789." for token in (expected, actual)
    ):
        return False
    unit = Decimal(1).scaleb(Decimal(expected).as_tuple().exponent)
    return abs(Decimal(expected) - Decimal(actual)) <= unit * Decimal("0.5001")


def is_comment_match(comment, output):
    expected = re.findall(NUMBER, LEADING_NUMBERS.match(comment)[0])
    actual = re.findall(NUMBER, output)
    return len(actual) >= len(expected) and all(map(is_token_match, expected, actual, strict=False))


def is_line_match(expected_line, actual_line):
    prefix, ellipsis, _ = expected_line.partition("...")
    expected, actual = prefix.split(), actual_line.split()
    has_all_tokens = len(actual) >= len(expected) if ellipsis else len(actual) == len(expected)
    return has_all_tokens and all(map(is_token_match, expected, actual, strict=False))


def run_python_block(block, namespace):
    outputs = {}

    def record_print(*values):
        line_number = sys._getframe(1).f_lineno
        outputs[line_number] = " ".join([outputs.get(line_number, ""), *map(str, values)])

    namespace["print"] = record_print
    exec(compile(block, "<docs>", "exec"), namespace)
    for line_number, line in enumerate(block.splitlines(), 1):
        if match := re.match(r"\s*print\(.*\)  # (.*)", line):
            output = outputs.get(line_number, "")
            assert is_comment_match(match[1], output), f"{line}\nprinted:{output}"


def run_console_block(block):
    for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *expected_lines = example.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        if program != "sparse-bellman":
            continue
        result = run_command(*arguments)
        assert result.exit_code == 0, (command, result.output)
        actual_lines = iter(result.output.splitlines())
        for line in expected_lines:
            if line.strip() not in ("", "...") and not line.startswith("seconds"):
                is_printed = any(is_line_match(line, actual) for actual in actual_lines)
                assert is_printed, f"{command}\nexpected: {line}\nprinted:\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_their_documented_output(page, tmp_path, monkeypatch):
    for directory in ("data", "scripts"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            run_python_block(block, namespace)
        elif language == "console":
            run_console_block(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_command_prints_the_output_below_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    command = re.search(r"bin/(sparse-bellman .*)", text)[1]
    output = re.search(r"```text\n(.*?)```", text, re.DOTALL)[1]
    run_console_block(f"$ {command}\n{output}")
    assert Path("values.png").exists()


@pytest.mark.parametrize("comment", ["[0.34, 2]: text", "0.33, 2, 5", "True", "-0.33"])
def test_a_wrong_comment_is_detected(comment):
    run_python_block("print([1 / 3, 2.0])  # [0.33, 2], after 7 steps", {})
    with pytest.raises(AssertionError):
        run_python_block(f"print([1 / 3, 2.0])  # {comment}", {})
