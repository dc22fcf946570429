"""What people write to say who may use a name: `--name-owner`, and lists of namespaces."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from adapters.core.text import unquoted

MAX_NAMESPACES = 100
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PATTERN = re.compile(r"[a-z0-9_.*?-]{1,255}")
_BEFORE_A_RULE = re.compile(r"(?<![\s,;])[\s,;]+(?=[^\s,;=]+\s*=)")


def parse_namespaces(text: str) -> frozenset[str]:
    words = frozenset(map(unquoted, text.lower().replace(",", " ").split()))
    if not (0 < len(words) <= MAX_NAMESPACES and all(map(_NAMESPACE.fullmatch, words))):
        raise ValueError(f"list up to {MAX_NAMESPACES} namespaces by name, like staging,canary")
    return words


class OwnerRule(NamedTuple):
    """One `--name-owner`: only these namespaces may use the names that the pattern matches."""

    pattern: str  # In lower case.
    namespaces: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> "OwnerRule":
        pattern, _, namespaces = unquoted(text).partition("=")
        pattern = unquoted(pattern).lower()
        try:
            if _PATTERN.fullmatch(pattern):
                return cls(pattern, parse_namespaces(unquoted(namespaces)))
        except ValueError:
            pass
        raise ValueError(
            f"{text!r} is not PATTERN=NAMESPACE[,NAMESPACE]: write it like web=prod or "
            "'payment-*=prod,canary'. Only the pattern may have * and ?"
        )

    @staticmethod
    def split(text: str) -> list[str]:
        """The rules in one variable, where commas separate both the rules and their namespaces."""
        return _BEFORE_A_RULE.split(unquoted(text))

    @property
    def precision(self) -> tuple[bool, int]:
        literal = len(self.pattern) - self.pattern.count("*") - self.pattern.count("?")
        return literal == len(self.pattern), literal


class NameOwners:
    """The operator's rules. Of those that match a name, the most precise wins, then the first."""

    def __init__(self, rules: Iterable[OwnerRule] = ()) -> None:
        by_pattern: dict[str, OwnerRule] = {}
        for rule in rules:
            if by_pattern.setdefault(rule.pattern, rule) != rule:
                raise ValueError(
                    f"{rule.pattern!r} is given twice, with different namespaces: "
                    "list them in one rule, separated by commas"
                )
        self._rules = sorted(by_pattern.values(), key=lambda rule: rule.precision, reverse=True)

    def of(self, name: str) -> frozenset[str] | None:
        """The namespaces that may use a name, or None if no rule matches. It is in lower case."""
        matching = (rule.namespaces for rule in self._rules if fnmatchcase(name, rule.pattern))
        return next(matching, None)
