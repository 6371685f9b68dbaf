"""Error messages for users of the command line and of job files.

The library names a parameter as `name=` or `name=value`. `replace_keywords` is the one function
that translates this form to an option or to a job-file key.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sparse_bellman.errors import ModelError
from sparse_bellman.extras import MissingExtra

# Failures that the user can correct, as opposed to bugs.
USER_ERRORS = (ModelError, MissingExtra, MemoryError, OSError)

# Formats a keyword and its value, which is Python source text or empty.
KeywordFormatter = Callable[[str, str], str]

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SCALAR = rf"{_STRING}|True|False|None|nan|-?inf|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_VALUE = rf"{_SCALAR}|\[(?:(?:{_SCALAR}|\.\.\.)(?:, )?)*\]|\.\.\."
_NON_WORD_KEYWORDS = ("rtol", "atol", "mmap")


def describe_failure(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory ({error}); use a smaller model, or a machine with more memory"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"


def replace_keywords(
    message: str, keywords: Collection[str], format_keyword: KeywordFormatter, inputs: Iterable[Any]
) -> str:
    """Replace each of `keywords` in `message`, except in the user's own text.

    A keyword that is no English word, such as max_iter, is also replaced where it has no "=".
    The user's text is every quoted string (state names), and every path among `inputs`.
    """

    def replace_match(match: re.Match[str]) -> str:
        name, assignment = match["name"], match["assignment"]
        if name in keywords and (assignment or "_" in name or name in _NON_WORD_KEYWORDS):
            return format_keyword(name, (assignment or "").removeprefix("="))
        return match[0]

    paths = sorted(set(_iterate_path_texts(inputs)), key=len, reverse=True)
    user_text = "|".join([_STRING, *(rf"{re.escape(path)}(?!\w)" for path in paths)])
    keyword = rf"(?P<name>[a-z_]+)(?P<assignment>=(?:{_VALUE})?)?(?=[,;:.)`]*(?:\s|$))"
    return re.sub(rf"(?<![^\s(\[`])(?:{user_text}|{keyword})", replace_match, message)


def format_option(options: Mapping[str, str], name: str, value: str) -> str:
    """`--max-iter 10` for max_iter=10. `options` maps keywords to option names."""
    items = [item for item in re.findall(_SCALAR, value) if item not in ("True", "None")]
    if items == ["False"]:
        return f"no {options[name]}"
    unquoted = (re.sub(r"^'([\w.,-]+)'$", r"\1", item) for item in items)
    return " ".join(f"{options[name]} {item}" for item in unquoted) or options[name]


def format_job_key(name: str, value: str) -> str:
    """`max_iter = 10` for max_iter=10. A quoted Python string is a TOML literal string."""
    value = {"True": "true", "False": "false", "None": "", "...": ""}.get(value, value)
    return f"{name} = {value}" if value else name


def _iterate_path_texts(inputs: Iterable[Any]) -> Iterator[str]:
    """The forms in which a message may show a path, or start the name of a sidecar file."""
    for item in inputs:
        if isinstance(item, dict):
            yield from _iterate_path_texts(item.values())
        elif isinstance(item, tuple):
            yield from _iterate_path_texts(item)
        elif isinstance(item, Path):
            yield from filter(None, (str(item), item.name))
            for prefix in (item.parent / item.stem, item.parent, item.resolve().parent):
                if " " in str(prefix):
                    yield from filter(None, (str(prefix), prefix.name))
