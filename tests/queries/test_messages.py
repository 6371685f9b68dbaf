"""Python keywords in messages become options or job-file keys."""

from functools import partial
from pathlib import Path

import pytest

from sparse_bellman.queries.messages import format_job_key, format_option, replace_keywords

OPTIONS = {
    "max_iter": "--max-iter",
    "method": "--method",
    "gamma": "--gamma",
    "rtol": "--rtol",
    "normalize_rows": "--normalize-rows",
    "terminal_states": "--terminal",
}


@pytest.mark.parametrize(
    ("message", "on_command_line", "in_job_file"),
    [
        ("at max_iter=10; stop", "at --max-iter 10; stop", "at max_iter = 10; stop"),
        ("raise max_iter or rtol", "raise --max-iter or --rtol", "raise max_iter or rtol"),
        ("use method='auto'.", "use --method auto.", "use method = 'auto'."),
        ("(normalize_rows=True)", "(--normalize-rows)", "(normalize_rows = true)"),
        ("the model's gamma= isn't", "the model's --gamma isn't", "the model's gamma isn't"),
        ("rtol=1e-08, too", "--rtol 1e-08, too", "rtol = 1e-08, too"),
        (
            "terminal_states=['a', 'b c']",
            "--terminal a --terminal 'b c'",
            "terminal_states = ['a', 'b c']",
        ),
    ],
)
def test_keywords_are_rewritten(message, on_command_line, in_job_file):
    assert (
        replace_keywords(message, OPTIONS, partial(format_option, OPTIONS), []) == on_command_line
    )
    assert replace_keywords(message, OPTIONS, format_job_key, []) == in_job_file


@pytest.mark.parametrize(
    "message",
    [
        "state 'a gamma=1 b' and state \"it's max_iter=3 now\"",
        "runs/gamma=0.9: gamma=0.9/m.csv and gamma=0.9.rewards.npy",
        "my gamma=0.9 run.csv, line 2: see my gamma=0.9 run.rewards.npy",
        "max_iter: a file of this name",
        "the method needs a gamma below 1, at error_bound=1e-3",
    ],
)
def test_other_text_is_unchanged(message):
    paths = [Path("my gamma=0.9 run.csv"), (Path("max_iter"),)]
    assert replace_keywords(message, OPTIONS, partial(format_option, OPTIONS), paths) == message
