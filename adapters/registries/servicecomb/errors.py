"""Reads service-center's error replies, and tells a refused record from an outage."""

import enum
from collections.abc import Mapping
from http import HTTPStatus

from adapters.core.errors import Rejected, Unavailable
from adapters.http import Reply
from adapters.registries.decoding import decode
from adapters.registries.servicecomb.schema import ErrorResponse

# The server's answer, misspelling included, when a non-admin account uses a deleted service id.
_NO_SCOPE = b"no valid resouce scope"


class ErrorCode(enum.StrEnum):
    """service-center's `errorCode`. Nearly every failure is an HTTP 400, even "not found"."""

    BAD_INPUT = "400001"
    NO_SERVICE = "400012"
    NO_INSTANCE = "400017"
    NO_VERSION = "400026"
    NO_QUOTA = "400100"
    NO_PERMISSION = "403205"


_FIXES: Mapping[str | None, str] = {
    ErrorCode.BAD_INPUT: "change the Service's labels or annotations",
    ErrorCode.NO_QUOTA: "raise service-center's quota",
    ErrorCode.NO_PERMISSION: "give --servicecomb-user a role that may write this service",
}


def error_code(reply: Reply) -> str | None:
    """None for a success, and for a failure that is not service-center's own."""
    if reply.status == 200:
        return None
    if reply.status == HTTPStatus.UNAUTHORIZED and _NO_SCOPE in reply.body:
        return ErrorCode.NO_SERVICE
    try:
        return decode(reply, ErrorResponse, "an error", statuses=(reply.status,)).error_code
    except Unavailable:
        return None


def accepted(reply: Reply) -> Reply:
    """The reply if it is a success. Raises Rejected if only this record is at fault."""
    if reply.status == 200:
        return reply
    if fix := _FIXES.get(error_code(reply)):
        raise Rejected(f"ServiceComb refused it: {reply.excerpt}", fix)
    raise reply.unexpected()
