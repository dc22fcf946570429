"""Reads, writes, renews or cancels one record on one node."""

import time

from adapters.core.errors import Rejected
from adapters.core.model import Record
from adapters.core.text import path_segment
from adapters.core.write_fence import Access
from adapters.http import Reply
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Registration
from adapters.registries.eureka.schema import InstanceInfo, instance_info

_REFUSED = (400, 413, 414)
_ANSWERS = (200, 404, *_REFUSED)
_MAX_TIMESTAMP = 2**63 - 1


async def read(node: EurekaNode, record: Record[Registration]) -> InstanceInfo:
    """Empty if the node has none. Unlike the listing, this is never served from a cache."""
    reply = _accepted(await node.arequest("GET", _path(record), _ANSWERS, per_record=True))
    match reply.json() if reply.status == 200 else None:
        case {"instance": dict(stored)}:
            return instance_info(stored)
    return InstanceInfo()


async def write(node: EurekaNode, record: Record[Registration], *, after: int = 0) -> int:
    """Returns the `lastDirtyTimestamp` that it sent: the time now, but later than `after`."""
    stamp = min(max(time.time_ns() // 1_000_000, after + 1), _MAX_TIMESTAMP)
    body = {"instance": record.content.to_json(record.id, stamp)}
    path = f"/apps/{path_segment(record.content.app)}"
    _accepted(await node.arequest("POST", path, (204, *_REFUSED), json=body))
    return stamp


async def overwrite(node: EurekaNode, record: Record[Registration]) -> int:
    """A write that is read back, and repeated if the node had a later timestamp."""
    stamp = await write(node, record)
    stored = (await read(node, record)).last_dirty_timestamp
    return await write(node, record, after=stored) if stored > stamp else stamp


async def renew(node: EurekaNode, record: Record[Registration]) -> bool:
    """False if the node has none."""
    reply = await node.arequest("PUT", _path(record), _ANSWERS, access=Access.RENEW)
    return _accepted(reply).status == 200


async def cancel(node: EurekaNode, record: Record[Registration]) -> bool:
    """False if the node had none. Then it tells its peers nothing."""
    return _accepted(await node.arequest("DELETE", _path(record), _ANSWERS)).status == 200


def _path(record: Record[Registration]) -> str:
    return f"/apps/{path_segment(record.content.app)}/{path_segment(record.id)}"


def _accepted(reply: Reply) -> Reply:
    if reply.status in _REFUSED:
        raise Rejected(str(reply.unexpected()), "check the Service's name, labels and annotations")
    return reply
