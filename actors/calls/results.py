"""A finished call, as an event for its instance's state machine."""

import enum
from typing import NamedTuple

from actors.calls.call import Call, NotFound, Priority


class Answer(enum.Enum):
    """What the target said to a call."""

    WRITTEN = enum.auto()
    DEREGISTERED = enum.auto()
    HEARTBEAT_ACCEPTED = enum.auto()
    RECORD_NOT_FOUND = enum.auto()


class WriteFailed(NamedTuple):
    """A registration or a deregistration failed."""

    call: Call


class HeartbeatFailed(NamedTuple):
    """A heartbeat failed, which says nothing about the record."""

    call: Call


Result = Answer | WriteFailed | HeartbeatFailed


def result_of(call: Call) -> Result:
    if call.priority is Priority.RENEW:
        if call.error is None:
            return Answer.HEARTBEAT_ACCEPTED
        is_unknown = isinstance(call.error, NotFound)
        return Answer.RECORD_NOT_FOUND if is_unknown else HeartbeatFailed(call)
    if call.error is not None:
        return WriteFailed(call)
    return Answer.DEREGISTERED if call.priority is Priority.WITHDRAW else Answer.WRITTEN
