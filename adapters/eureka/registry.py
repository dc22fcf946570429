"""Eureka as a target."""

import time
from collections.abc import Sequence, Set
from typing import Any

from adapters.errors import Rejected
from adapters.eureka import shapes
from adapters.eureka.client import EurekaClient
from adapters.eureka.listing import parse_listing
from adapters.eureka.registration import Lease, Registration, id_of, whole_number
from adapters.gate import Access
from adapters.http import Reply
from adapters.model import Instance, Mark, Record
from adapters.ports import Registry
from adapters.text import path_segment

_REFUSED = (400, 413, 414)
_DEFAULT_LEASE = Lease()
_LARGEST_STAMP = 2**63 - 1


class EurekaRegistry(Registry[Registration]):
    """Eureka answers 204 to a write that is stamped earlier than what it holds, and drops it.

    So a write over an id that may be stored is read back. A new id takes one request.
    """

    def __init__(
        self,
        client: EurekaClient,
        mark: Mark,
        *,
        shape: shapes.Shape = shapes.standard,
        lease: Lease = _DEFAULT_LEASE,
        workers: int = 8,
        listing_lag: float = 30.0,
    ) -> None:
        self.workers = workers
        self.listing_lag = listing_lag
        self._client = client
        self._mark = mark
        self._shape = shape
        self._lease = lease
        self._listed: set[str] | None = None  # Every id in the last listing, ours or not.
        self._written: set[str] = set()

    def shape(self, instance: Instance) -> Record[Registration]:
        return self._shape(instance, self._mark, self._lease)

    def instance_of(self, record: Record[Registration]) -> Instance:
        return shapes.instance_of(record)

    def register(self, record: Record[Registration]) -> None:
        may_be_stored = self._may_be_stored(record.id)
        self._written.add(record.id)  # First: a write that times out may have been applied.
        stamp = time.time_ns() // 1_000_000
        self._write(record, stamp)
        if may_be_stored and (stored_stamp := self._stored_stamp(record)) > stamp:
            self._write(record, min(stored_stamp + 1, _LARGEST_STAMP))

    def renewal_interval(self, record: Record[Registration], heartbeat: float) -> float:
        return heartbeat

    def renew(self, record: Record[Registration]) -> bool:
        known = self._call("PUT", record, Access.RENEW).status == 200
        if not known:
            self._forget(record.id)
        return known

    def deregister(self, record: Record[Registration]) -> None:
        self._call("DELETE", record, Access.CHANGE)
        self._forget(record.id)

    def records(self) -> Sequence[Record[Registration]]:
        listed: set[str] = set()

        def if_ours(stored: dict[str, Any]) -> Record[Registration] | None:
            listed.add(instance_id := id_of(stored))
            metadata = stored.get("metadata")
            if not (source := isinstance(metadata, dict) and self._mark.source_of(metadata)):
                return None
            content = Registration.from_json(stored)
            return Record(instance_id, source, content, content.ip)

        records = self._client.instances(if_ours)
        self._listed = listed
        return records

    def ping(self) -> None:
        self._client.ping()

    def deregistered(self, missing: Sequence[Record[Registration]]) -> Set[str] | None:
        """From the delta, which shows a cancel or an eviction for three minutes by default."""
        reply = self._client.request("GET", "/apps/delta", expect=(200, 403))
        if reply.status == 403:  # Deltas are off.
            return None
        deleted = parse_listing(
            reply, lambda stored: id_of(stored) if stored.get("actionType") == "DELETED" else None
        )
        return {record.id for record in missing}.intersection(deleted)

    def close(self) -> None:
        self._client.close()

    def _may_be_stored(self, instance_id: str) -> bool:
        return self._listed is None or instance_id in self._listed or instance_id in self._written

    def _forget(self, instance_id: str) -> None:
        self._written.discard(instance_id)
        if self._listed:
            self._listed.discard(instance_id)

    def _write(self, record: Record[Registration], stamp: int) -> None:
        body = {"instance": record.content.to_json(record.id, stamp)}
        path = f"/apps/{path_segment(record.content.app)}"
        _accepted(self._client.request("POST", path, json=body, expect=(204, *_REFUSED)))

    def _stored_stamp(self, record: Record[Registration]) -> int:
        """Unlike the listing, one instance is never served from a cache."""
        reply = self._call("GET", record, Access.READ)
        match reply.json() if reply.status == 200 else None:
            case {"instance": {"lastDirtyTimestamp": stamp}}:
                return whole_number(stamp)
        return 0

    def _call(self, method: str, record: Record[Registration], access: Access) -> Reply:
        path = f"/apps/{path_segment(record.content.app)}/{path_segment(record.id)}"
        expect = (200, 404, *_REFUSED)
        return _accepted(self._client.request(method, path, access=access, expect=expect))


def _accepted(reply: Reply) -> Reply:
    if reply.status in _REFUSED:
        raise Rejected(str(reply.unexpected()), "check the Service's name, labels and annotations")
    return reply
