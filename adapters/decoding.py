"""Takes typed values out of a registry's JSON, so that garbage fails instead of looking empty."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from adapters.http import Reply

Json = dict[str, Any]


@contextmanager
def decoding(reply: Reply, expected: str) -> Iterator[Any]:
    """The body of a 200. A lookup or conversion that fails in the block raises Unavailable."""
    if reply.status != 200:
        raise reply.unexpected()
    try:
        yield reply.json()
    except (AttributeError, LookupError, TypeError, ValueError):
        raise reply.unexpected(f"that is not {expected}") from None


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def texts(value: object) -> list[str]:
    """Go writes an empty list as null, or leaves it out."""
    if not isinstance(value, list | None):
        raise TypeError
    return [text(item) for item in value or ()]


def integer(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise TypeError
    return int(value)


def objects(value: object) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise TypeError
    return value


def text_map(value: Any) -> dict[str, str]:
    """Users fill these, so a value that is not text is dropped rather than blamed on the server."""
    if value is None:
        return {}
    return {key: item for key, item in value.items() if isinstance(item, str)}
