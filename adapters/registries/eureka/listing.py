"""Parses Eureka's /apps reply, which may hold tens of thousands of instances.

A Reply comes in. Each instance goes to the caller's `convert` as an InstanceInfo, and only the
results are kept.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from adapters.core.errors import Unavailable
from adapters.http import Reply
from adapters.registries.eureka.cursor import JsonCursor, TooLarge
from adapters.registries.eureka.schema import InstanceInfo, instance_info

T = TypeVar("T")

MAX_KEPT_BYTES = 128 * 1024 * 1024
_BYTES_PER_OBJECT = 24  # What `getsizeof` leaves out: rounding, and the table of interned strings.


@dataclass
class MemoryBudget:
    """The memory that converted instances may still take. Several listings can share one."""

    left: int = MAX_KEPT_BYTES


def parse_listing(
    reply: Reply, convert: Callable[[InstanceInfo], T | None], budget: MemoryBudget | None = None
) -> list[T]:
    """Raises Unavailable for anything but a whole listing within the limits.

    Each instance is converted and dropped as soon as it is parsed; None leaves one out.
    """
    return _parse(reply, _instances, convert, budget or MemoryBudget())


def parse_application(reply: Reply, convert: Callable[[InstanceInfo], T | None]) -> list[T]:
    """The same for the listing of one application."""
    return _parse(reply, _instances_of_one, convert, MemoryBudget())


def _parse(
    reply: Reply,
    instances: Callable[[JsonCursor], Iterator[InstanceInfo]],
    convert: Callable[[InstanceInfo], T | None],
    budget: MemoryBudget,
) -> list[T]:
    found: list[T] = []
    left = budget.left
    previous: dict[int, object] = {}
    try:
        for instance in instances(JsonCursor(reply.body)):
            if (converted := convert(instance)) is None:
                continue
            found.append(converted)
            # Consecutive instances belong to one app and share most strings: count those once.
            parts = _parts(converted)
            added = [parts[address] for address in parts.keys() - previous.keys()]
            left -= sum(map(sys.getsizeof, added)) + len(added) * _BYTES_PER_OBJECT
            previous = parts
            if left < 0:
                raise TooLarge(f"instances that take more than {MAX_KEPT_BYTES:,} bytes of memory")
    except TooLarge as excess:
        raise Unavailable(f"{reply.call} answered with {excess}") from None
    except (ValueError, RecursionError):
        raise reply.unexpected("that is not JSON") from None
    except TypeError:
        raise reply.unexpected("that is not a list of applications") from None
    budget.left = left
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
    cursor.end()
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
    cursor.end()
    if not is_application:
        raise TypeError


def _instances_of_app(cursor: JsonCursor) -> Iterator[InstanceInfo]:
    name = None
    for key in cursor.members():
        if key == "name":
            name = cursor.value()
        elif key == "instance":
            for _ in cursor.items():
                instance = cursor.value()
                if isinstance(instance, dict):
                    instance.setdefault("app", name or "")
                    yield instance_info(instance)
                elif instance is not None:
                    raise TypeError
        else:
            cursor.value()


def _parts(value: object) -> dict[int, object]:
    """Each object in these tuples and dictionaries, by its address."""
    parts = [value]
    for part in parts:
        if type(part) is str:  # Most are, and this test is the quickest.
            continue
        if isinstance(part, tuple):
            parts += part
        elif isinstance(part, dict):
            parts += (*part, *part.values())
    return dict(zip(map(id, parts), parts, strict=True))
