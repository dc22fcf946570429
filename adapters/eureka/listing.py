"""Reads the registry's listing, which may hold tens of thousands of instances."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from adapters.http import Reply

T = TypeVar("T")


def parse_listing(reply: Reply, convert: Callable[[dict[str, Any]], T | None]) -> list[T]:
    """Raises Unavailable for anything but a whole listing.

    Each instance is converted and dropped as soon as it is parsed. The whole document as
    dictionaries would take several times the memory, and would keep every other thread waiting.
    """
    found: list[T] = []

    def take(instance: dict[str, Any]) -> None:
        if (converted := convert(instance)) is not None:
            found.append(converted)

    def parsed(value: dict[str, Any]) -> dict[str, Any] | None:
        # No metadata can pass for an instance: its values are all text.
        if not isinstance(value.get("dataCenterInfo"), dict):
            return value
        take(value)
        return None

    try:
        remainder = json.loads(reply.body, object_hook=parsed)
    except (ValueError, RecursionError):
        raise reply.unexpected("that is not JSON") from None
    try:
        overlooked = _instances_in(remainder)
    except (LookupError, TypeError, AttributeError):
        raise reply.unexpected("that is not a list of applications") from None
    for instance in overlooked:
        take(instance)
    return found


def _instances_in(document: Any) -> list[dict[str, Any]]:
    listing = document["applications"]
    if "application" not in listing and "apps__hashcode" in listing:
        return []
    return [
        {"app": application["name"], **instance}
        for application in _members(listing["application"])
        for instance in _members(application.get("instance"))
        if instance is not None
    ]


def _members(value: Any) -> list[Any]:
    """Old servers write a list of one as that one."""
    return value if isinstance(value, list) else [value]
