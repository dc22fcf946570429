"""Says why an object cannot be written, and whether the fault is that object's alone."""

from http import HTTPStatus

import orjson

from adapters.core.errors import Rejected
from adapters.core.model import FLOW_LABEL, INSTALLATION_LABEL, OWNER_LABEL, Record
from adapters.kube.client import ApiError
from adapters.kube.resource import Json

# The server answers 500 to these, though the fault is the object's.
_TOO_LARGE = ("too large", "larger than max")
_MISSHAPEN = "failed to create typed patch object"


def is_unmarked(raw: Json) -> bool:
    """Whether the object has no owner label, so that no svcmirror has written it."""
    return OWNER_LABEL not in (raw["metadata"].get("labels") or {})


def writer_of(raw: Json) -> str:
    if is_unmarked(raw):
        return "svcmirror did not write it"
    labels = raw["metadata"]["labels"]
    return (
        f"belongs to svcmirror's owner {labels[OWNER_LABEL]}, installation "
        f"{labels.get(INSTALLATION_LABEL)}, flow {labels.get(FLOW_LABEL)}"
    )


def classify(error: ApiError, record: Record[Json]) -> Rejected | ApiError:
    """Rejected if only this object is at fault; else the error itself.

    Rights, quotas and policies differ by namespace, so a 403 counts against one object only.
    """
    is_server_error = error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or (
        is_server_error and any(words in error.message for words in _TOO_LARGE)
    ):
        size = len(orjson.dumps(record.content))
        return Rejected(
            f"{record.id} is {size} bytes, more than the cluster stores in one object",
            "make its source smaller",
            reason="ObjectTooLarge",
        )
    affects_all = error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    if (
        affects_all
        or error.kind_is_missing
        or (is_server_error and _MISSHAPEN not in error.message)
    ):
        return error
    return Rejected(f"{record.id} was refused: {error}", reason="ObjectRefused")
