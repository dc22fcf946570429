"""Parses Eureka's /apps reply, which may hold hundreds of thousands of instances.

A Reply comes in, whole or still arriving. Each instance goes to the caller's `convert` as an
InstanceInfo, and only the results are kept.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import msgspec

from adapters.http import Reply
from adapters.registries.budget import MemoryBudget
from adapters.registries.cursor import JsonCursor, walk
from adapters.registries.eureka.schema import Application, InstanceInfo, instance_info

T = TypeVar("T")

_INSTANCE = msgspec.json.Decoder(InstanceInfo, strict=False)  # Eureka quotes some numbers.
_APPLICATION = msgspec.json.Decoder(Application, strict=False)
_LIKELY_END_OF_APPLICATION = re.compile(r"\][ \t\r\n]*\}")


def _no_metadata(_: object) -> Mapping[str, str]:
    return {}


def parse_listing(
    reply: Reply,
    convert: Callable[[InstanceInfo], T | None],
    metadata_of: Callable[[T], Mapping[str, str]] = _no_metadata,
    budget: MemoryBudget | None = None,
) -> list[T]:
    """Raises Unavailable for anything but a whole listing within the limits.

    Each instance is converted and dropped as soon as it is parsed; None leaves one out.
    `metadata_of` shows the budget what metadata a result keeps.
    """
    return _parse(reply, _instances, convert, metadata_of, budget or MemoryBudget())


def parse_application(reply: Reply, convert: Callable[[InstanceInfo], T | None]) -> list[T]:
    """The same for the listing of one application. The results must keep no metadata."""
    return _parse(reply, _instances_of_one, convert, _no_metadata, MemoryBudget())


def _parse(
    reply: Reply,
    instances: Callable[[JsonCursor], Iterator[InstanceInfo]],
    convert: Callable[[InstanceInfo], T | None],
    metadata_of: Callable[[T], Mapping[str, str]],
    budget: MemoryBudget,
) -> list[T]:
    found: list[T] = []
    with budget.refunded_on_failure(), walk(reply, "a list of applications") as cursor:
        for instance in instances(cursor):
            if (converted := convert(instance)) is not None:
                found.append(converted)
                budget.charge(instance.texts, metadata_of(converted))
    return found


def _instances(cursor: JsonCursor) -> Iterator[InstanceInfo]:
    is_listing = False
    for outer in cursor.members():
        if outer != "applications":
            cursor.value()
            continue
        for key in cursor.members():
            is_listing |= key in ("application", "apps__hashcode")
            if key != "application":
                cursor.value()
                continue
            for _ in cursor.items():  # Old servers write a list of one as that one.
                yield from _instances_of_app(cursor)
    if not is_listing:
        raise TypeError


def _instances_of_one(cursor: JsonCursor) -> Iterator[InstanceInfo]:
    is_application = False
    for key in cursor.members():
        if key == "application":
            is_application = True
            yield from _instances_of_app(cursor)
        else:
            cursor.value()
    if not is_application:
        raise TypeError


def _instances_of_app(cursor: JsonCursor) -> Iterator[InstanceInfo]:
    if app := cursor.guess(_APPLICATION, _LIKELY_END_OF_APPLICATION):
        cursor.count(len(app.instance))
        for each in app.instance:
            yield each if each.app else msgspec.structs.replace(each, app=app.name)
        return
    name = ""  # It is large, or holds something odd.
    for key in cursor.members():
        if key == "name":
            name = str(cursor.value() or "")
        elif key == "instance":
            for each in cursor.objects(_INSTANCE, instance_info):
                yield each if each.app else msgspec.structs.replace(each, app=name)
        else:
            cursor.value()
