"""Endpoints as services of a synthetic node in Consul's catalog.

No agent runs that node, so nothing erases its services or checks them: one that is there passes.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from adapters.consul import meta, transaction
from adapters.consul.client import ConsulClient, decoded
from adapters.consul.rejections import check_identity, check_name
from adapters.consul.transaction import Operation
from adapters.errors import Rejected
from adapters.gate import Access
from adapters.model import PROTOCOL_KEY, Instance, Mark, Record, record_id, unmarked
from adapters.ports import Registry
from adapters.text import path_segment

_MAX_WEIGHT = 65535


class CatalogService(NamedTuple):
    name: str
    address: str
    port: int
    tags: tuple[str, ...]
    meta: Mapping[str, str]
    weight: int = 1


CatalogRecord = Record[CatalogService]


class ConsulCatalog(Registry[CatalogService]):
    batch_size = transaction.MAX_OPERATIONS - 1  # The node takes one.

    def __init__(self, client: ConsulClient, mark: Mark) -> None:
        self.node = f"svcmirror-{mark.owner}"
        self._client = client
        self._mark = mark
        self._listing: tuple[bytes, Sequence[CatalogRecord]] = (b"", ())  # With its digest.
        # A listed record that equals one of these is that one, so that it is in memory once.
        self._known: dict[str, CatalogRecord] = {}

    def shape(self, instance: Instance) -> CatalogRecord:
        fixed = self._mark.metadata(instance.source)
        if instance.secure:
            fixed["secure"] = "true"  # Where Spring Cloud Consul looks for it.
        service = CatalogService(
            name=instance.name,
            address=instance.address,
            port=instance.port,
            tags=instance.tags,
            meta=meta.fitted(instance.metadata, fixed, instance.source),
            weight=1 if instance.weight is None else instance.weight,
        )
        record = Record(record_id(self._mark, instance), instance.source, service, service.address)
        _check_service(record)
        return record

    def instance_of(self, record: CatalogRecord) -> Instance:
        service, metadata = record.content, unmarked(record.content.meta)
        if secure := metadata.get("secure") == "true":
            del metadata["secure"]
        return Instance(
            source=record.source,
            name=service.name,
            address=service.address,
            port=service.port,
            secure=secure,
            protocol=metadata.get(meta.meta_key(PROTOCOL_KEY), ""),
            metadata=metadata,
            tags=service.tags,
            weight=service.weight,
        )

    def metadata_key(self, key: str) -> str:
        return meta.meta_key(key)

    def register(self, record: CatalogRecord) -> None:
        if rejection := self.register_all([record])[0]:
            raise rejection

    def deregister(self, record: CatalogRecord) -> None:
        if rejection := self.deregister_all([record])[0]:
            raise rejection

    def register_all(self, records: Sequence[CatalogRecord]) -> Sequence[Rejected | None]:
        # Services of a missing node are skipped silently, and it may be removed at any time.
        node = {"Node": self.node, "Address": "127.0.0.1", "Meta": {"external-source": "svcmirror"}}
        outcomes = self._commit(records, self._setting, [{"Node": {"Verb": "set", "Node": node}}])
        self._known.update((record.id, record) for record in records)
        return outcomes

    def deregister_all(self, records: Sequence[CatalogRecord]) -> Sequence[Rejected | None]:
        for record in records:
            self._known.pop(record.id, None)
        return self._commit(records, self._deletion)

    def records(self) -> Sequence[CatalogRecord]:
        reply = self._client.get(f"/catalog/node-services/{path_segment(self.node)}")
        # Not Consul's index: that moves with every change to any node, and not with an ACL.
        digest = hashlib.sha256(reply.body).digest()
        known_digest, records = self._listing
        if digest == known_digest:
            return records
        listing = {} if reply.body.strip() == b"null" else decoded(reply, dict)
        if listing and "Node" not in listing:
            raise reply.unexpected("that is not Consul's answer")
        if not listing.get("Services"):
            self._confirm_empty(node_seen=bool(listing.get("Node")))
            return ()
        records = tuple(filter(None, map(self._record, listing["Services"])))
        self._listing = digest, records
        self._known = {record.id: record for record in records}
        return records

    def ping(self) -> None:
        self._has_node()

    def deregistered(self, missing: Sequence[CatalogRecord]) -> Set[str]:
        """Our node outlives its services, and is lost with Consul's data."""
        return {record.id for record in missing} if self._has_node() else set()

    def close(self) -> None:
        self._client.close()

    def _commit(
        self,
        records: Sequence[CatalogRecord],
        operation_for: Callable[[CatalogRecord], Operation],
        prelude: Sequence[Operation] = (),
    ) -> Sequence[Rejected | None]:
        operations, rejections = [], {}
        for record in records:
            try:
                operations.append(operation_for(record))
            except Rejected as rejection:
                rejections[record.id] = rejection
        rejections |= transaction.commit(self._client, operations, prelude)
        return [rejections.get(record.id) for record in records]

    def _setting(self, record: CatalogRecord) -> Operation:
        _check_service(record)
        service = record.content
        if not meta.is_valid(service.meta):
            raise Rejected("the record's metadata is beyond Consul's limits")
        body = {
            "ID": record.id,
            "Service": service.name,
            "Address": service.address,
            "Port": service.port,
            "Tags": service.tags,
            "Meta": service.meta,
            "Weights": {"Passing": service.weight, "Warning": 1},
        }
        return {"Verb": "set", "Node": self.node, "Service": body}

    def _deletion(self, record: CatalogRecord) -> Operation:
        check_identity(record.id, record.content.name)
        body = {"ID": record.id, "Service": record.content.name}
        return {"Verb": "delete", "Node": self.node, "Service": body}

    def _record(self, stored: Mapping[str, Any]) -> CatalogRecord | None:
        source = self._mark.source_of(stored.get("Meta") or {})
        if source is None:
            return None
        service = CatalogService(
            name=stored["Service"],
            address=stored.get("Address") or "",
            port=stored.get("Port") or 0,
            tags=tuple(stored.get("Tags") or ()),
            meta=stored["Meta"],
            weight=(stored.get("Weights") or {}).get("Passing", 1),
        )
        record = Record(stored["ID"], source, service, service.address)
        known = self._known.get(record.id)
        return known if known == record else record

    def _confirm_empty(self, *, node_seen: bool) -> None:
        """A token that may not read the node or its services is shown an empty list."""
        self._client.require_sight_of_services()
        if not node_seen:
            self._has_node()  # Raises if it is only hidden.

    def _has_node(self) -> bool:
        """Only a transaction tells a missing node (409) from a hidden one (200 and no result)."""
        probe = [{"Node": {"Verb": "get", "Node": {"Node": self.node}}}]
        reply = self._client.request("PUT", "/txn", json=probe, access=Access.READ)
        if reply.status not in (200, 409):
            raise reply.unexpected()
        if reply.status == 200 and decoded(reply, dict).get("Results"):
            return True
        if b"doesn't exist" not in reply.body:
            raise self._client.hidden(f"the node {self.node}: grant write on it")
        return False


def _check_service(record: CatalogRecord) -> None:
    service = record.content
    check_identity(record.id, service.name)
    check_name(service.name)
    if not service.address:  # Callers would be sent to the node's address instead.
        raise Rejected("the record has no address")
    if not 1 <= service.weight <= _MAX_WEIGHT:
        raise Rejected(
            f"Consul does not take the weight {service.weight}", f"use 1 to {_MAX_WEIGHT}"
        )
