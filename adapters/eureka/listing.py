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

    def take(value: dict[str, Any]) -> dict[str, Any] | None:
        # No metadata can pass for an instance: its values are all text.
        if not isinstance(value.get("dataCenterInfo"), dict):
            return value
        if (converted := convert(value)) is not None:
            found.append(converted)
        return None

    try:
        document = json.loads(reply.body, object_hook=take)
    except (ValueError, RecursionError):
        raise reply.unexpected("that is not JSON") from None
    if not (isinstance(document, dict) and isinstance(document.get("applications"), dict)):
        raise reply.unexpected("that is not a list of applications")
    return found
