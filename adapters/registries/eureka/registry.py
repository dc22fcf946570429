"""Writes records to a Eureka cluster.

Instance actors' calls come in. Each goes to one node, and then to every node's Replicator, which
repeats it there if Eureka's own replication does not.
"""

import threading
import time
from collections.abc import Callable, Sequence, Set

from adapters.core.interfaces import AsyncTarget, Registry
from adapters.core.model import Instance, OwnerMark, Record
from adapters.registries.eureka import operations, shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Lease, Registration
from adapters.registries.eureka.replicator import Replicator, Step
from adapters.registries.eureka.stored import StoredRecords

_USUAL_WORKERS = 8
_DEFAULT_LEASE = Lease()


class EurekaRegistry(AsyncTarget[Registration], Registry[Registration]):
    """The Registry for a Eureka cluster.

    Eureka answers 204 to a write whose `lastDirtyTimestamp` is older than the stored one, and drops
    it. So a write over an id that may be stored is read back. A new id takes one request.
    """

    all_leased = True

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
        peers = client.nodes if len(client.nodes) > 1 else ()
        self._replicators = {node: Replicator(node, self.workers, max_workers) for node in peers}
        self._canary = _Canary(lease)
        self._stored = StoredRecords(client, mark, self.matches, self._out_of_sync, lease)
        self.neighbours = self._stored.neighbours

    def shape(self, instance: Instance) -> Record[Registration]:
        return self._shape(instance, self._mark, self._lease)

    def instance_of(self, record: Record[Registration]) -> Instance:
        return shapes.instance_of(record)

    async def aregister(self, record: Record[Registration]) -> None:
        may_be_stored = self._stored.may_be_stored(record.id)
        self._stored.remember(record)
        write = operations.overwrite if may_be_stored else operations.write
        node, _ = await self._client.fail_over(write, record)
        self._replicate(Step.STORE, record, node)

    def renewal_interval(self, record: Record[Registration], heartbeat: float) -> float:
        return heartbeat

    def renewed_at(self, record: Record[Registration]) -> float:
        return self._stored.lease_starts.take(record.id)

    async def arenew(self, record: Record[Registration]) -> bool:
        self._stored.lease_starts.note_renewal()
        node, is_stored = await self._client.fail_over(operations.renew, record)
        if not is_stored:
            self._forget(record.id)
        elif self._replicators:
            step = Step.CHECK if self._canary.claim(record.id) else Step.RENEW
            self._replicate(step, record, node)
        return is_stored

    async def aderegister(self, record: Record[Registration]) -> None:
        node, _ = await self._client.fail_over(operations.cancel, record)
        self._replicate(Step.CANCEL, record, node)
        self._forget(record.id)

    def reuse_records(self, known: Callable[[str], Record[Registration] | None]) -> None:
        self._stored.known = known

    def records(self) -> Sequence[Record[Registration]]:
        return self._stored.records()

    async def aping(self) -> None:
        await self._client.fail_over(EurekaNode.aping)

    def deregistered(self, missing: Sequence[Record[Registration]]) -> Set[str] | None:
        return self._stored.deregistered(missing)

    def flush(self) -> Sequence[str]:
        """Waits for the replicators, and returns why any node was not read or written."""
        for replicator in self._replicators.values():
            replicator.flush()
        errors = (
            self._stored.unlisted.get(node) or each.error
            for node, each in self._replicators.items()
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

    def _out_of_sync(self, node: EurekaNode, ids: set[str]) -> None:
        if self._replicators:
            self._replicators[node].mark_out_of_sync(ids)

    def _replicate(self, step: Step, record: Record[Registration], via: EurekaNode) -> None:
        for replicator in self._replicators.values():
            replicator.replicate(step, record, via)

    def _forget(self, key: str) -> None:
        self._stored.forget(key)
        self._canary.release(key)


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
