"""Parse a Boolean expression over labels and state variables into a mask of states.

    disjunction = conjunction {"|" conjunction}
    conjunction = negation {"&" negation}
    negation    = "!" negation | "(" disjunction ")" | sum comparator sum | name | quoted name

A sum has integers and variables, joined by +, - and *. Precedence is as in PRISM.
"""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparse_bellman.errors import ModelError
from sparse_bellman.models.names import format_labels

MAX_DEPTH = 100
MAX_LENGTH = 10_000
_MAX_MAGNITUDE = 2**63 - 1
_MAX_QUOTED_LENGTH = 80

_COMPARATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATORS = {*_COMPARATORS, "&", "&&", "|", "||", "!", "(", ")"}
_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[!<>=]=|&&|\|\||[&|!()<>=]|[^&|!()<>=]+)""")


def has_operators(text: str) -> bool:
    """Whether `text` is more than one name."""
    return re.search(r"""[&|!()<>=]|^\s*["']""", text) is not None


def evaluate_expression(
    text: str,
    resolve_name: Callable[[str], np.ndarray],
    variables: Mapping[str, np.ndarray],
    parameter_name: str,
) -> Any:
    """A mask of shape (S,), or one boolean. `resolve_name` returns the mask of a label or state."""
    return _Parser(text, resolve_name, variables, parameter_name).parse_expression()


class _Parser:
    """Recursive descent, which computes each mask as it goes."""

    def __init__(
        self,
        text: str,
        resolve_name: Callable[[str], np.ndarray],
        variables: Mapping[str, np.ndarray],
        parameter_name: str,
    ) -> None:
        self._resolve_name, self._variables = resolve_name, variables
        shown = text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}..."
        self._subject = f"{parameter_name}: the expression {shown!r}"
        if len(text) > MAX_LENGTH:
            raise self._create_error(f"has over {MAX_LENGTH:,} characters; give a mask instead")
        self._tokens = [token.strip() for token in reversed(_TOKEN.findall(text.strip()))]

    def parse_expression(self) -> Any:
        mask = self._parse_disjunction(0)
        if self._tokens:
            raise self._create_syntax_error("&, | or the end")
        return mask

    def _parse_disjunction(self, depth: int) -> Any:
        mask = self._parse_conjunction(depth)
        while self._accept_token("|", "||"):
            mask = mask | self._parse_conjunction(depth)
        return mask

    def _parse_conjunction(self, depth: int) -> Any:
        mask = self._parse_negation(depth)
        while self._accept_token("&", "&&"):
            mask = mask & self._parse_negation(depth)
        return mask

    def _parse_negation(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._create_error(f"is nested over {MAX_DEPTH} levels deep; simplify it")
        if self._accept_token("!"):
            return np.logical_not(self._parse_negation(depth + 1))
        if self._accept_token("("):
            mask = self._parse_disjunction(depth + 1)
            if not self._accept_token(")"):
                raise self._create_syntax_error("a closing parenthesis")
            return mask
        operand = self._read_operand()
        if comparator := self._accept_token(*_COMPARATORS):
            sides = self._compute_sum(operand), self._compute_sum(self._read_operand())
            return _COMPARATORS[comparator](*sides)
        return self._resolve_name(_remove_quotes(operand))

    def _accept_token(self, *expected: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in expected else None

    def _read_operand(self) -> str:
        if not self._tokens or self._tokens[-1] in _OPERATORS:
            raise self._create_syntax_error("a label, state, variable or integer")
        return self._tokens.pop()

    def _compute_sum(self, text: str) -> Any:
        if (name := _remove_quotes(text)) in self._variables:
            return self._variables[name]
        total, total_magnitude = 0, 0
        # A sign that follows an operator belongs to its factor.
        for term in re.split(r"(?<=\w)\s*(?=[+-])", text):
            product, magnitude = 1, 1
            for factor in map(self._read_factor, term.split("*")):
                magnitude *= max(1, -int(np.min(factor)), int(np.max(factor)))
                if total_magnitude + magnitude > _MAX_MAGNITUDE:
                    raise self._create_error("may overflow 64-bit integers; use smaller factors")
                product = product * factor
            total, total_magnitude = total + product, total_magnitude + magnitude
        return total

    def _read_factor(self, text: str) -> Any:
        name = text.lstrip("+- \t")
        sign, name = (-1) ** text.removesuffix(name).count("-"), name.strip()
        if name in self._variables:
            return sign * self._variables[name].astype(np.int64)
        if name in ("true", "false"):
            return sign * int(name == "true")
        if re.fullmatch(r"[0-9]{1,18}", name):
            return sign * int(name)
        raise self._create_error(
            f"compares {name!r}, which is no integer or state variable; the variables are "
            f"{format_labels(list(self._variables)) or 'none'}"
        )

    def _create_syntax_error(self, expected: str) -> ModelError:
        found = f"has {self._tokens[-1]!r}" if self._tokens else "ends"
        return self._create_error(
            f"{found} where {expected} is expected; put a name that contains an operator in quotes"
        )

    def _create_error(self, problem: str) -> ModelError:
        return ModelError(f"{self._subject} {problem}")


def _remove_quotes(token: str) -> str:
    return token[1:-1] if len(token) > 1 and token[0] == token[-1] in "\"'" else token
