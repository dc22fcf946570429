"""Label selectors, as `kubectl --selector` takes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from adapters.core.text import unquoted

_NAME = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?P<key>(?:[a-z0-9](?:[-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_NAME})"
_VALUE = re.compile(rf"(?:{_NAME})?")
_EXISTS = re.compile(rf"(?P<negated>!\s*)?{_KEY}")
_EQUALS = re.compile(rf"{_KEY}\s*(?:(?P<negated>!=)|==?)(?P<values>[^,]*)")
_IN_SET = re.compile(rf"{_KEY}\s+(?:(?P<negated>notin)|in)\s*\((?P<values>\s*[^()\s][^()]*)\)")
_COMMA_OUTSIDE_SET = re.compile(r",(?![^()]*\))")


class Requirement(NamedTuple):
    """One term of a selector, such as `tier!=db`."""

    key: str
    values: frozenset[str] | None  # None: any value.
    negated: bool

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


@dataclass(frozen=True)
class Selector:
    """A label selector. Labels match it if they meet every requirement."""

    text: str = ""
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        text = unquoted(text)
        terms = _COMMA_OUTSIDE_SET.split(text) if text else []
        return cls(text, tuple(_parse_requirement(term.strip()) for term in terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.is_met_by(labels) for requirement in self.requirements)


def _parse_requirement(term: str) -> Requirement:
    if match := _EXISTS.fullmatch(term):
        return Requirement(match["key"], None, bool(match["negated"]))
    if match := _EQUALS.fullmatch(term) or _IN_SET.fullmatch(term):
        values = frozenset(value.strip() for value in match["values"].split(","))
        if all(map(_VALUE.fullmatch, values)):
            return Requirement(match["key"], values, bool(match["negated"]))
    raise ValueError(
        f"{term!r} is not a label requirement: "
        "write it like app=web, tier!=db, team, !legacy or 'env in (dev,test)'"
    )
