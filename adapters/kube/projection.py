"""Parses the API server's JSON, and skips the fields that nobody reads without building them.

Most of an object is such fields: `managedFields` alone is half of a Pod.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypedDict

import msgspec

from adapters.kube.resource import Json

_IDENTITY = ("metadata.namespace", "metadata.name", "metadata.resourceVersion")
_FAILURE = ("code", "message", "details")  # Of the Status in a watch's ERROR event.


class Projection:
    """A parser of one resource's pages and watch events. See `Resource.fields`."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._decoder = None
        if fields := tuple(fields):
            item = (*_IDENTITY, *fields)
            page = ("metadata", *(f"items.{path}" for path in item))
            event = ("type", *(f"object.{path}" for path in (*item, *_FAILURE)))
            self._decoder = msgspec.json.Decoder(_object_with((*page, *event)))

    def parse(self, data: bytes) -> Json | None:
        """None if there are no fields, or the data has another structure: parse it whole then.

        So nothing here decides what is an error, and one odd object does not fail its page.
        """
        try:
            return self._decoder.decode(data) if self._decoder else None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None


def _object_with(paths: Iterable[str]) -> Any:
    """The type of a JSON object of which only these dotted paths are kept."""
    below = defaultdict(list)
    for path in paths:
        name, _, rest = path.partition(".")
        below[name].append(rest)
    types = {name: Any if "" in rest else _one_or_many(rest) for name, rest in below.items()}
    return TypedDict("Fields", types, total=False)  # type: ignore[operator]


def _one_or_many(paths: Iterable[str]) -> Any:
    one = _object_with(paths)
    return one | list[one] | None  # type: ignore[valid-type]
