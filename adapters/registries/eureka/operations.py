"""Reads, writes, renews or cancels one record on one node. Each is a single request."""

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
_MAX_TIMESTAMP = 2**63 - 1


def read(node: EurekaNode, record: Record[Registration]) -> InstanceInfo:
    """Empty if the node has none. Unlike the listing, this is never served from a cache."""
    reply = _call(node, "GET", record, Access.READ)
    match reply.json() if reply.status == 200 else None:
        case {"instance": dict(stored)}:
            return instance_info(stored)
    return InstanceInfo()


def write(node: EurekaNode, record: Record[Registration], *, after: int = 0) -> int:
    """Returns the `lastDirtyTimestamp` that it sent: the time now, but later than `after`."""
    stamp = min(max(time.time_ns() // 1_000_000, after + 1), _MAX_TIMESTAMP)
    body = {"instance": record.content.to_json(record.id, stamp)}
    path = f"/apps/{path_segment(record.content.app)}"
    _accepted(node.request("POST", path, (204, *_REFUSED), json=body))
    return stamp


def renew(node: EurekaNode, record: Record[Registration]) -> bool:
    """False if the node has none."""
    return _call(node, "PUT", record, Access.RENEW).status == 200


def cancel(node: EurekaNode, record: Record[Registration]) -> bool:
    """False if the node had none. Then it tells its peers nothing."""
    return _call(node, "DELETE", record, Access.CHANGE).status == 200


def _call(node: EurekaNode, method: str, record: Record[Registration], access: Access) -> Reply:
    path = f"/apps/{path_segment(record.content.app)}/{path_segment(record.id)}"
    return _accepted(
        node.request(method, path, (200, 404, *_REFUSED), access=access, per_record=True)
    )


def _accepted(reply: Reply) -> Reply:
    if reply.status in _REFUSED:
        raise Rejected(str(reply.unexpected()), "check the Service's name, labels and annotations")
    return reply
