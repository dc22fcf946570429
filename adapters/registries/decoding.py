"""Takes typed values out of a registry's JSON, so that garbage fails instead of looking empty."""

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from adapters.http import MIB, Reply

Json = dict[str, Any]

# Parsed, a reply takes several times its size. Threads would gain nothing by overlapping here.
_one_large_reply = threading.RLock()


@contextmanager
def decoding(reply: Reply, expected: str, statuses: Container[int] = (200,)) -> Iterator[Any]:
    """The body. Another status raises Unavailable, as does a failed lookup or conversion in it.

    Large replies take turns, so the block must not wait for anything.
    """
    if reply.status not in statuses:
        raise reply.unexpected()
    with _one_large_reply if len(reply.body) > MIB else nullcontext():
        body = reply.json()
        try:
            yield body
        except (AttributeError, LookupError, TypeError, ValueError):
            if isinstance(body, dict | list):
                body.clear()  # The error's traceback would keep it for as long as the error lives.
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
