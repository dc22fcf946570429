"""Reads `SERVICE_<port>_<ATTR>[_<id>]` keys into declarations."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from adapters.core import limits
from adapters.core.errors import Rejected
from adapters.core.model import Problem

SERVICE_ATTRIBUTES = ("NAME", "TAGS")
POD_ATTRIBUTES = (
    "NAMESPACE",  # Before NAME, which it starts with.
    "NAME",
    "TAGS",
    "ROUTE_LABELS",
    "META_DATA",
    "CHECK_TTL",
    "CHECK_HTTP",
    "CHECK_TCP",
    "CHECK_CMD",
    "CHECK_SCRIPT",
    "CHECK_TIMEOUT",
    "CHECK_INTERVAL",
)

KEY = re.compile(r"SERVICE_([0-9]{1,5})_(.*)", re.DOTALL)
DEFAULT_ID = "0"

_MAX_KEYS = 256
_MAX_BYTES = 16 * 1024
TOO_LARGE = Problem(
    "InvalidDeclaration",
    "its SERVICE_ keys are too many or too long",
    f"keep them within {_MAX_KEYS} keys and {_MAX_BYTES // 1024} KiB",
)

Slot = tuple[int, str]
"""A declaration's port and id."""


@dataclass
class Declaration:
    """The keys of one port and id. It inherits nothing from any other."""

    port: int
    id: str
    values: dict[str, str] = field(default_factory=dict)
    recovered: bool = False  # It was worked out from stored records.

    def __getitem__(self, attribute: str) -> str:
        return self.values.get(attribute, "")

    @property
    def name(self) -> str:
        return self["NAME"].replace(".", "-")

    def key(self, attribute: str) -> str:
        suffix = "" if self.id == DEFAULT_ID else f"_{self.id}"
        return f"SERVICE_{self.port}_{attribute}{suffix}"

    def fault(self, attribute: str, cause: str, mend: str) -> Rejected:
        return Rejected(f"{self.key(attribute)} {cause}", mend, "InvalidDeclaration")

    def tag_values(self, key: str) -> list[str]:
        """The value of each `key:value` item of TAGS, untrimmed, up to any second colon."""
        items = [item.split(":") for item in self["TAGS"].split(",")]
        if [key] in items:
            raise self.fault("TAGS", f"has the item {key!r} without a value", f"write {key}:VALUE")
        return [parts[1] for parts in items if parts[0] == key]


def is_too_large(pairs: Iterable[tuple[str, str | None]]) -> bool:
    """Whether the SERVICE_ keys of one object are over the limits."""
    texts = [key + (value or "") for key, value in pairs if KEY.fullmatch(key)]
    return len(texts) > _MAX_KEYS or limits.size(texts) > _MAX_BYTES


def read_declarations(
    pairs: Iterable[tuple[str, str | None]], ports: Container[int], attributes: Sequence[str]
) -> tuple[list[Declaration], list[Problem]]:
    """The declarations that have a name, and a problem for each ignored key. A later key wins.

    A value of None is one that Kubernetes fills in later, from `valueFrom`.
    """
    found: dict[Slot, Declaration] = {}
    problems = []
    for key, value in pairs:
        if not (match := KEY.fullmatch(key)):
            continue
        try:
            port = _port(match[1], ports)
            attribute, entry_id = _attribute_and_id(match[2], attributes)
            if value is None:
                raise Rejected("takes its value from valueFrom", "give it a literal value")
        except Rejected as flaw:
            problems.append(_ignored(f"{key} is ignored: it {flaw}", flaw.problem.mend))
            continue
        if value or not attribute.startswith("CHECK_"):
            declaration = found.setdefault((port, entry_id), Declaration(port, entry_id))
            declaration.values[attribute] = value
    for declaration in found.values():
        if not declaration.name:
            cause = f"{declaration.key('NAME')} is not set, so nothing is registered for it"
            problems.append(_ignored(cause, "set it, or remove the other keys of that port and id"))
    return [declaration for declaration in found.values() if declaration.name], problems


def _port(digits: str, ports: Container[int]) -> int:
    if digits.startswith("0") or int(digits) not in ports:
        raise Rejected(f"names the port {digits}, which is not declared", "name a declared port")
    return int(digits)


def _attribute_and_id(rest: str, attributes: Sequence[str]) -> tuple[str, str]:
    """kube2consul matched by prefix, so TAGSX counts as TAGS. Only a Pod's NAME must be exact."""
    attribute = next((known for known in POD_ATTRIBUTES if rest.startswith(known)), "")
    slack, *ids = rest.removeprefix(attribute).split("_")
    if attribute not in attributes or (attribute == "NAME" and slack and "NAMESPACE" in attributes):
        raise Rejected("names no attribute that is read here", f"use {', '.join(attributes)}")
    if len(ids) > 1:
        raise Rejected("has '_' in its id", "write the id without it")
    return attribute, ids[0] if ids else DEFAULT_ID


def _ignored(cause: str, mend: str) -> Problem:
    return Problem("DeclarationIgnored", cause, mend)
