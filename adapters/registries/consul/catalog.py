"""Writes records to Consul's catalog, as the services of a synthetic node.

Batches of records come in from the call workers, and leave as transactions (transaction.py).

No agent runs that node, so nothing erases or checks its services, and each counts as passing. Fabio
routes by tags, and only to a service with a passing check, so a tagged service gets one.
"""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import NamedTuple

from adapters.core.errors import Rejected, without_frames
from adapters.core.interfaces import Registry
from adapters.core.model import (
    PROTOCOL_KEY,
    Instance,
    OwnerMark,
    Problem,
    Record,
    record_id,
    unmarked,
)
from adapters.core.neighbours import Neighbour, NeighbourInformer, Neighbours
from adapters.core.sharing import shared_mapping
from adapters.core.text import path_segment
from adapters.core.write_fence import Access
from adapters.http import Reply
from adapters.registries.budget import MemoryBudget
from adapters.registries.consul import acl, meta, neighbours, node_listing, transaction
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.data_loss import LostRecords
from adapters.registries.consul.health import FailingChecks
from adapters.registries.consul.rejections import check_identity, check_name, dns_problems
from adapters.registries.consul.schema import CatalogNode, HealthCheck, NodeService
from adapters.registries.consul.transaction import Operation, Write
from adapters.registries.decoding import strings_only

_MAX_WEIGHT = 65535
_CHECK_ID = "service:{}"  # As an agent would name it. Early versions of Fabio accept no other.


class CatalogService(NamedTuple):
    """The content of a record in Consul's catalog."""

    name: str
    address: str
    port: int
    tags: tuple[str, ...]
    meta: Mapping[str, str]
    weight: int = 1
    lacks_check: bool = False  # Stored with tags, but without our passing check.


CatalogRecord = Record[CatalogService]


class ConsulCatalog(Registry[CatalogService]):
    """The Registry for Consul's catalog."""

    batch_size = transaction.MAX_OPERATIONS - 1  # The node takes one.

    def __init__(self, client: ConsulClient, mark: OwnerMark, resync: float = 60.0) -> None:
        self.node = f"svcmirror-{mark.owner}"
        self._client = client
        self._mark = mark
        self._listing: Sequence[CatalogRecord] = ()
        self._is_filtered = False
        # `records` reuses these objects for equal listed records, so that each is in memory once.
        self._known: dict[str, CatalogRecord] = {}
        self._lost = LostRecords()
        self.neighbours = NeighbourInformer(self._look_up, resync, str.lower)

    def shape(self, instance: Instance) -> CatalogRecord:
        fixed = self._mark.metadata(instance.source)
        if instance.secure:
            fixed["secure"] = "true"  # Where Spring Cloud Consul looks for it.
        weight = {} if instance.weight is None else {meta.WEIGHT_KEY: str(instance.weight)}
        service = CatalogService(
            name=instance.name,
            address=instance.address,
            port=instance.port,
            tags=instance.tags,
            meta=meta.fitted({**weight, **instance.metadata}, fixed, instance.source),
            weight=1 if instance.weight is None else instance.weight,
        )
        record = Record(record_id(self._mark, instance), instance.source, service, service.address)
        _check_service(record)
        return record

    def instance_of(self, record: CatalogRecord) -> Instance:
        service, metadata = record.content, meta.without_copies(unmarked(record.content.meta))
        if secure := metadata.get("secure") == "true":
            del metadata["secure"]
        if is_weighted := metadata.get(meta.WEIGHT_KEY) == str(service.weight):
            del metadata[meta.WEIGHT_KEY]
        return Instance(
            source=record.source,
            name=service.name,
            address=service.address,
            port=service.port,
            secure=secure,
            protocol=metadata.get(meta.meta_key(PROTOCOL_KEY), ""),
            metadata=metadata,
            tags=service.tags,
            weight=service.weight if is_weighted or service.weight != 1 else None,
        )

    def metadata_key(self, key: str) -> str:
        return meta.meta_key(key)

    def name_problems(self, name: str) -> Sequence[Problem]:
        return dns_problems(name)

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
        self._lost.discard(record.id for record in records)
        return outcomes

    def deregister_all(self, records: Sequence[CatalogRecord]) -> Sequence[Rejected | None]:
        for record in records:
            self._known.pop(record.id, None)
        self._lost.discard(record.id for record in records)
        return self._commit(records, self._deletion)

    def records(self) -> Sequence[CatalogRecord]:
        budget = MemoryBudget()
        listed = self._listed_services(budget)
        if listed:
            self._apply_checks(listed, budget)
        records = tuple(listed.values())
        if len(records) != len(self._listing) or not all(map(operator.is_, records, self._listing)):
            self._listing = records
        self._known = listed
        self._lost.discard(listed)
        return self._listing

    def ping(self) -> None:
        self._read_node()

    def deregistered(self, missing: Sequence[CatalogRecord]) -> Set[str]:
        """The ids of those that somebody deregistered, not those that are lost or only hidden."""
        node = self._read_node()
        self._lost.saw_node(node, self._known)
        # One lost record speaks for all: a standby has not listed those that were written last.
        if node is None or any(record.id in self._lost for record in missing):
            return set()
        keys = {acl.InstanceKey(self.node, record.id) for record in missing}
        return {key.id for key in keys - acl.still_registered(self._client, keys)}

    def flush(self) -> Sequence[str]:
        if not self._is_filtered:
            return []
        what = f"some services of the node {self.node}"
        return [str(self._client.acl_error(what, 'write on service_prefix ""'))]

    def close(self) -> None:
        super().close()
        self._client.close()

    def _look_up(self, name: str, _known: Neighbours) -> list[Neighbour]:
        is_counted = self.neighbours.is_counted(name)
        found = neighbours.look_up(self._client, self._mark, self.node, name, is_counted=is_counted)
        if is_counted:
            node = self._read_node()
            self.neighbours.witness(name, [node.create_index] if node else [])
        return found

    def _commit(
        self,
        records: Sequence[CatalogRecord],
        write_for: Callable[[CatalogRecord], Write],
        prelude: Sequence[Operation] = (),
    ) -> Sequence[Rejected | None]:
        writes, rejections = [], {}
        for record in records:
            try:
                writes.append(write_for(record))
            except Rejected as rejection:
                rejections[record.id] = without_frames(rejection)
        saw_node = partial(self._lost.saw_node, stored=self._known)
        rejections |= transaction.commit(self._client, writes, prelude, saw_node)
        return [rejections.get(record.id) for record in records]

    def _setting(self, record: CatalogRecord) -> Write:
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
        setting = {"Verb": "set", "Node": self.node, "Service": body}
        if not service.tags:
            return Write(setting)
        # The check has no definition, so nothing is dialled. Consul deletes it with its service.
        check = {
            "Node": self.node,
            "CheckID": _CHECK_ID.format(record.id),
            "Name": "Ready in Kubernetes",
            "Status": "passing",
            "ServiceID": record.id,
            "ServiceName": service.name,
        }
        return Write(setting, {"Verb": "set", "Check": check})

    def _deletion(self, record: CatalogRecord) -> Write:
        check_identity(record.id, record.content.name)
        body = {"ID": record.id, "Service": record.content.name}
        return Write({"Verb": "delete", "Node": self.node, "Service": body})

    def _listed_services(self, budget: MemoryBudget) -> dict[str, CatalogRecord]:
        """Our records by id, as if all their checks passed."""
        listed: dict[str, CatalogRecord] = {}
        has_services = False
        node: CatalogNode | None = None

        def take(stored: NodeService) -> None:
            nonlocal has_services
            has_services = True
            if record := self._record(stored):
                listed[record.id], service = record, record.content
                texts = (record.id, service.name, service.address, *service.tags)
                budget.charge(texts, service.meta)

        def consume(reply: Reply) -> None:
            nonlocal node
            node = node_listing.read_services(reply, take)

        path = f"/catalog/node-services/{path_segment(self.node)}"
        reply = self._client.get(path, consume=consume)
        self._is_filtered = acl.is_filtered(reply)
        if not has_services:
            self._confirm_empty(node_seen=node is not None)
        self._lost.saw_node(node, self._known, reply)
        return listed

    def _apply_checks(self, listed: dict[str, CatalogRecord], budget: MemoryBudget) -> None:
        unchecked = {_CHECK_ID.format(key) for key, each in listed.items() if each.content.tags}
        others: list[HealthCheck] = []

        def take(check: HealthCheck) -> None:
            if check.status == "passing":
                unchecked.discard(check.id)
            else:
                others.append(check)
                texts = (check.id, check.node, check.status, check.service_id, check.service_name)
                budget.charge(texts, {})

        path = f"/health/node/{path_segment(self.node)}"
        self._client.get(path, consume=lambda reply: node_listing.read_checks(reply, take))
        failing = FailingChecks(others)
        for key, record in listed.items() if unchecked or others else ():
            ours = _CHECK_ID.format(key)
            status = failing.status(key, ours=(ours,) if record.content.tags else ())
            if status or ours in unchecked:
                content = record.content._replace(lacks_check=ours in unchecked)
                listed[key] = record._replace(content=content, out_of_service=status)

    def _record(self, stored: NodeService) -> CatalogRecord | None:
        if (source := self._mark.source_of(stored.meta or {})) is None:
            return None
        known = self._known.get(stored.id)
        if known and known.content.meta == stored.meta:
            pairs = known.content.meta
        else:
            pairs = shared_mapping(strings_only(stored.meta))
        service = CatalogService(
            name=stored.name,
            address=stored.address,
            port=stored.port,
            tags=stored.tags or (),
            meta=pairs,
            weight=stored.weights.passing if stored.weights else 1,
        )
        record = Record(stored.id, source, service, service.address)
        return self._reused(known if known and known == record else record)

    def _confirm_empty(self, *, node_seen: bool) -> None:
        """A token that may not read the node or its services is shown an empty list."""
        self._client.require_visible_services()
        if not node_seen:
            self._read_node()  # Raises if it is only hidden.

    def _read_node(self) -> CatalogNode | None:
        """Only a transaction tells a missing node (409) from a hidden one (200 and no result)."""
        probe = [{"Node": {"Verb": "get", "Node": {"Node": self.node}}}]
        reply = self._client.request("PUT", "/txn", json=probe, access=Access.READ)
        if results := transaction.decode_response(reply).results:
            return results[0].node
        if b"doesn't exist" not in reply.body:
            raise self._client.acl_error(f"the node {self.node}", "write on that node")
        return None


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
