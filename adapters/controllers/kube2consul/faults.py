"""Finds misspelled keys on a Service, and stored declarations to use in place of faulty ones."""

import difflib
from collections.abc import Container, Iterable, Iterator, Mapping

from adapters.controllers.kube2consul.keys import (
    DEFAULT_ID,
    KEY,
    SERVICE_ATTRIBUTES,
    Declaration,
    Slot,
)
from adapters.core.model import Problem
from adapters.registries.consul.agent_service import AgentRecord

UI_PREFIX = "IUI_"


def slot_of(key: str) -> Slot | None:
    """The port and id of a Service's key, even if its attribute is misspelled."""
    match = KEY.fullmatch(key)
    return (int(match[1]), match[2].partition("_")[2] or DEFAULT_ID) if match else None


def misspellings(annotations: Mapping[str, str], ports: Container[int]) -> dict[Slot, Problem]:
    """Ignoring SERVICE_80_NAEM would quietly withdraw what SERVICE_80_NAME had registered."""
    return {
        slot: Problem(
            "InvalidDeclaration",
            f"{key} is not a key that svcmirror knows",
            f"rename it {Declaration(*slot).key(attribute)}",
        )
        for key, slot, attribute in _misspelled(annotations, ports)
    }


def misspelled_names(annotations: Mapping[str, str], ports: Container[int]) -> list[str]:
    """The names that are probably declared in slots with a misspelled key."""
    return [
        annotations.get(key if attribute == "NAME" else Declaration(*slot).key("NAME"), "").strip()
        for key, slot, attribute in _misspelled(annotations, ports)
    ]


def _misspelled(
    annotations: Mapping[str, str], ports: Container[int]
) -> Iterator[tuple[str, Slot, str]]:
    """Each such key, with its slot and the attribute that it resembles."""
    for key in sorted(annotations):
        slot = slot_of(key)
        if slot is None or slot[0] not in ports:
            continue
        typed = key.split("_")[2]
        close = difflib.get_close_matches(typed.upper(), SERVICE_ATTRIBUTES, n=1, cutoff=0.74)
        is_typo = close and not typed.startswith(close[0])
        if is_typo and Declaration(*slot).key(close[0]) not in annotations:
            yield key, slot, close[0]


def stored_declarations(records: Iterable[AgentRecord]) -> list[Declaration]:
    """Rebuilds declarations from a Service's records. Each takes its name as its id."""
    found = {}
    for record in sorted(records, key=lambda record: record.id):
        service = record.content
        port = service.id.removesuffix(f"-{service.name}").rpartition("-")[2]
        if port.isdecimal():
            name = service.name
            protocol = next((tag for tag in service.tags if tag.startswith("protocol:")), "")
            if protocol.split(":")[1:2] == ["UI"]:
                name = name.removeprefix(UI_PREFIX)
            values = {"NAME": name, "TAGS": ",".join(service.tags)}
            found[port, name] = Declaration(int(port), name, values, recovered=True)
    return list(found.values())


def stored_substitute(
    stored: Iterable[Declaration],
    port: int,
    faulty: Declaration | None,
    taken: Iterable[Declaration],
) -> Declaration | None:
    """A stored declaration of that port that is not in use, with the same name if possible."""
    names = {each.name for each in taken if each.port == port}
    free = (each for each in stored if each.port == port and each.name not in names)
    return max(free, key=lambda each: bool(faulty and each.name == faulty.name), default=None)
