"""Decodes a server's JSON reply into typed values with msgspec.

A Reply and a type go in. A value of that type comes out, or Unavailable is raised. Each type has
a required field, so that an error page or another API's JSON never passes for an empty registry.
"""

import threading
from collections.abc import Container, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import msgspec

from adapters.http import MIB, Reply

T = TypeVar("T")

_large_reply_lock = threading.RLock()


def decode(reply: Reply, kind: type[T], expected: str, statuses: Container[int] = (200,)) -> T:
    """The body as a `kind`. `expected` names it in the error, as in "a list of nodes"."""
    if reply.status not in statuses:
        raise reply.unexpected()
    try:
        return msgspec.json.decode(reply.body, type=kind, strict=False)  # "80" is a number too.
    except msgspec.ValidationError as error:
        raise reply.unexpected(f"that is not {expected} ({error})") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise reply.unexpected("that is not JSON") from None


def one_large_reply_at_a_time(reply: Reply) -> AbstractContextManager[object]:
    """Hold this while decoding and converting a reply, and do no I/O meanwhile.

    A decoded reply takes several times its size, and threads gain nothing by decoding at once.
    """
    return _large_reply_lock if len(reply.body) > MIB else nullcontext()


def strings_only(metadata: Mapping[str, object] | None) -> dict[str, str]:
    """Users write metadata, so a value that is not a string is dropped and fails no listing."""
    return {key: value for key, value in (metadata or {}).items() if isinstance(value, str)}
