"""Writes records to a Eureka cluster.

Instance actors' calls come in. Each goes to one node, and then to every node's Replicator, which
repeats it there if Eureka's own replication does not.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence, Set

from adapters.core.interfaces import Registry
from adapters.core.model import Instance, OwnerMark, Record
from adapters.core.neighbours import Neighbour, NeighbourInformer
from adapters.registries.eureka import operations, shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.listing import MemoryBudget, parse_listing
from adapters.registries.eureka.neighbours import ListedNeighbours, NeighbourReader
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Lease, Registration
from adapters.registries.eureka.replicator import Replicator, Step
from adapters.registries.eureka.schema import InstanceInfo

log = logging.getLogger(__name__)

_USUAL_WORKERS = 8
_DEFAULT_LEASE = Lease()


class EurekaRegistry(Registry[Registration]):
    """The Registry for a Eureka cluster.

    Eureka answers 204 to a write whose `lastDirtyTimestamp` is older than the stored one, and drops
    it. So a write over an id that may be stored is read back. A new id takes one request.
    """

    def __init__(
        self,
        client: EurekaClient,
        mark: OwnerMark,
        *,
        shape: shapes.Shape = shapes.standard,
        lease: Lease = _DEFAULT_LEASE,
        max_workers: int = _USUAL_WORKERS,
        listing_lag: float = 30.0,
    ) -> None:
        self.workers, self.max_workers = min(_USUAL_WORKERS, max_workers), max_workers
        self.listing_lag = listing_lag
        self._client = client
        self._mark = mark
        self._shape = shape
        self._lease = lease
        # The hash of every id in the last listing, ours or not: an id may be of any length.
        self._listed: set[int] | None = None
        self._written: set[str] = set()
        self._replicators = {node: Replicator(node, self.workers) for node in client.nodes}
        self._unlisted: dict[EurekaNode, str] = {}
        self._canary = _Canary(lease)
        self._others = NeighbourReader(client, mark, time.time)
        self.neighbours = NeighbourInformer(self._others.look_up, None, str.upper)

    def shape(self, instance: Instance) -> Record[Registration]:
        return self._shape(instance, self._mark, self._lease)

    def instance_of(self, record: Record[Registration]) -> Instance:
        return shapes.instance_of(record)

    def register(self, record: Record[Registration]) -> None:
        may_be_stored = self._may_be_stored(record.id)
        self._written.add(record.id)  # First: a write that times out may have been applied.

        def on(node: EurekaNode) -> None:
            stamp = operations.write(node, record)
            stored_stamp = (
                operations.read(node, record).last_dirty_timestamp if may_be_stored else 0
            )
            if stored_stamp > stamp:
                operations.write(node, record, after=stored_stamp)
            self._replicate(Step.STORE, record, node)

        self._client.on_any_node(on)

    def renewal_interval(self, record: Record[Registration], heartbeat: float) -> float:
        return heartbeat

    def renew(self, record: Record[Registration]) -> bool:
        def on(node: EurekaNode) -> bool:
            if not operations.renew(node, record):
                self._forget(record.id)
                return False
            self._replicate(
                Step.CHECK if self._canary.claim(record.id) else Step.RENEW, record, node
            )
            return True

        return self._client.on_any_node(on)

    def deregister(self, record: Record[Registration]) -> None:
        def on(node: EurekaNode) -> None:
            operations.cancel(node, record)
            self._replicate(Step.CANCEL, record, node)

        self._client.on_any_node(on)
        self._forget(record.id)

    def records(self) -> Sequence[Record[Registration]]:
        """Our records on any node. Where nodes differ, the node that gets our calls wins."""
        merged: dict[str, Record[Registration]] = {}
        listed: set[int] = set()
        budget = MemoryBudget()
        others: list[ListedNeighbours] = []

        def read(node: EurekaNode) -> set[str]:
            """The ids that this node has as `merged` does."""
            ids: set[int] = set()
            agreed: set[str] = set()
            theirs = ListedNeighbours(self._others, self.neighbours.wants)

            def if_new(stored: InstanceInfo) -> Record[Registration] | Neighbour | None:
                ids.add(hash(stored.id))
                if (record := self._if_ours(stored)) is None:
                    return None if others else theirs.add(stored)  # Returned for the budget.
                if (known := merged.get(record.id)) is None:
                    return record
                if self.matches(known, record):
                    agreed.add(known.id)
                return None

            kept = parse_listing(node.listing(), if_new, budget)
            new = {each.id: each for each in kept if not isinstance(each, Neighbour)}
            merged.update(new)
            others.append(theirs)
            if not listed:  # The node that takes our calls.
                listed.update(ids)
            return agreed | new.keys()

        agreed, failures = self._client.on_each_node(read)
        for node, ids in agreed.items():
            self._replicators[node].mark_out_of_sync(merged.keys() - ids)
        for node in failures.keys() - self._unlisted.keys():
            fields = {"url": node.origin, "error": failures[node]}
            log.warning("eureka node not listed", extra=fields)
        self._listed, self._unlisted = listed | set(map(hash, merged)), failures
        self.neighbours.take_listing(others[0].by_app, others[0].duplicated_apps(merged.values()))
        return list(merged.values())

    def ping(self) -> None:
        self._client.ping()

    def deregistered(self, missing: Sequence[Record[Registration]]) -> Set[str] | None:
        """From the deltas, which show a cancel or an eviction for three minutes by default."""
        asked = {record.id for record in missing}

        def if_deleted(stored: InstanceInfo) -> str | None:
            is_deleted = stored.action_type == "DELETED" and stored.id in asked
            return stored.id if is_deleted else None

        def read(node: EurekaNode) -> list[str] | None:
            reply = node.request("GET", "/apps/delta", (200, 403))  # 403: deltas are off.
            return parse_listing(reply, if_deleted) if reply.status == 200 else None

        deltas = self._client.on_each_node(read)[0].values()
        return None if None in deltas else {key for delta in deltas for key in delta or ()}

    def flush(self) -> Sequence[str]:
        """Waits for the replicators, and returns why any node was not read or written."""
        for replicator in self._replicators.values():
            replicator.flush()
        errors = (
            self._unlisted.get(node) or each.error for node, each in self._replicators.items()
        )
        return list(filter(None, errors))

    def open(self, changed: Callable[[], None]) -> None:
        super().open(changed)
        for replicator in self._replicators.values():
            replicator.recovered = changed

    def close(self) -> None:
        super().close()
        for replicator in self._replicators.values():
            replicator.close()
        self._client.close()

    def _if_ours(self, stored: InstanceInfo) -> Record[Registration] | None:
        if not (source := self._mark.source_of(stored.metadata)):
            return None
        content = Registration.of(stored)
        status = "" if stored.status == "UP" or content.lapsed else stored.status
        return Record(stored.id, source, content, content.ip, status)

    def _replicate(self, step: Step, record: Record[Registration], via: EurekaNode) -> None:
        for replicator in self._replicators.values():
            replicator.replicate(step, record, via)

    def _may_be_stored(self, key: str) -> bool:
        return self._listed is None or hash(key) in self._listed or key in self._written

    def _forget(self, key: str) -> None:
        self._written.discard(key)
        self._canary.release(key)
        if self._listed:
            self._listed.discard(hash(key))


class _Canary:
    """The one record whose renewals show whether a node forwards them. All replicators share it."""

    def __init__(self, lease: Lease) -> None:
        self._timeout = 1.5 * lease.renewal
        self._lock = threading.Lock()
        self._id = ""
        self._expires_at = 0.0

    def claim(self, key: str) -> bool:
        """Whether this record is the canary. It takes over from one that is no longer renewed."""
        with self._lock:
            now = time.monotonic()
            if key != self._id and now < self._expires_at:
                return False
            self._id, self._expires_at = key, now + self._timeout
            return True

    def release(self, key: str) -> None:
        with self._lock:
            if key == self._id:
                self._expires_at = 0.0
