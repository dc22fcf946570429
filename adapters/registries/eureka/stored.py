"""Reads what a Eureka cluster stores: our records, their neighbours, and recent deletions."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial

from adapters.core.model import OwnerMark, Record
from adapters.core.neighbours import Neighbour
from adapters.registries.budget import MemoryBudget
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.lease_starts import LeaseStarts
from adapters.registries.eureka.listing import parse_listing
from adapters.registries.eureka.neighbours import ListedNeighbours, NeighbourReader
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Lease, Registration
from adapters.registries.eureka.schema import InstanceInfo

log = logging.getLogger(__name__)

EurekaRecord = Record[Registration]


class StoredRecords:
    """The reading half of EurekaRegistry.

    `out_of_sync` is told, after each listing, which of our ids a node lacks or holds differently.
    """

    def __init__(
        self,
        client: EurekaClient,
        mark: OwnerMark,
        matches: Callable[[EurekaRecord, EurekaRecord], bool],
        out_of_sync: Callable[[EurekaNode, set[str]], None],
        lease: Lease,
    ) -> None:
        self.lease_starts = LeaseStarts(lease.renewal)
        self._client = client
        self._mark = mark
        self._matches = matches
        self._out_of_sync = out_of_sync
        # The hash of every id in the last listing, ours or not: an id may be of any length.
        self._listed: set[int] | None = None
        self._written: set[str] = set()
        self._others = NeighbourReader(client, mark, time.time)
        self.known: Callable[[str], EurekaRecord | None] = lambda _: None
        self.neighbours = self._others.informer
        self.unlisted: dict[EurekaNode, str] = {}  # Why the last listing left a node out.

    def may_be_stored(self, key: str) -> bool:
        return self._listed is None or hash(key) in self._listed or key in self._written

    def remember(self, record: EurekaRecord) -> None:
        """Call it before the write: one that times out may have been applied."""
        self._written.add(record.id)

    def forget(self, key: str) -> None:
        self._written.discard(key)
        if self._listed:
            self._listed.discard(hash(key))

    def records(self) -> Sequence[EurekaRecord]:
        """Our records on any node. Where nodes differ, the node that gets our calls wins."""
        merged = _MergedListing(self._mark, self.known, self._matches)
        merged.renewals = {} if self.lease_starts.is_wanted else None
        theirs = partial(ListedNeighbours, self._others, self.neighbours.wants)
        _, failures = self._client.on_each_node(lambda node: merged.read(node, theirs()))
        for node, ids in merged.out_of_sync.items():
            self._out_of_sync(node, ids)
        for node in failures.keys() - self.unlisted.keys():
            fields = {"url": node.origin, "error": failures[node]}
            log.warning("eureka node not listed", extra=fields)
        self.lease_starts.replace(merged.renewals or {})
        self._listed, self.unlisted = merged.id_hashes, failures
        ours, others = list(merged.records.values()), merged.neighbours
        self.neighbours.take_listing(others.by_app, others.duplicated_apps(ours))
        return ours

    def deregistered(self, missing: Sequence[EurekaRecord]) -> Set[str] | None:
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


class _MergedListing:
    """The listings of several nodes as one. A node whose listing fails adds nothing."""

    neighbours: ListedNeighbours  # As the first node has them.
    id_hashes: set[int]  # Of our records, and of all that the first node has.
    renewals: dict[int, int] | None  # For `LeaseStarts.replace`, if they are wanted.

    def __init__(
        self,
        mark: OwnerMark,
        known: Callable[[str], EurekaRecord | None],
        matches: Callable[[EurekaRecord, EurekaRecord], bool],
    ) -> None:
        self.records: dict[str, EurekaRecord] = {}
        self.out_of_sync: dict[EurekaNode, set[str]] = {}  # For each node that has been read.
        self._mark = mark
        self._known = known
        self._matches = matches
        self._budget = MemoryBudget()
        self._previous: EurekaRecord | None = None

    def read(self, node: EurekaNode, theirs: ListedNeighbours) -> None:
        is_first, hashes = not self.out_of_sync, set[int]()
        differing = set(self.records)

        def if_new(stored: InstanceInfo) -> EurekaRecord | Neighbour | None:
            key = stored.id
            if is_first:
                hashes.add(hash(key))
            if (record := self._if_ours(key, stored)) is None:
                return theirs.add(stored) if is_first else None  # Returned for the budget.
            if is_first and self.renewals is not None:
                self.renewals[hash(key)] = stored.lease_info.last_renewal_timestamp
            if (earlier := self.records.get(key)) is None:
                return record
            if earlier is record or self._matches(earlier, record):
                differing.discard(key)
            return None

        kept = node.listing(lambda reply: parse_listing(reply, if_new, _metadata_of, self._budget))
        new = {each.id: each for each in kept if not isinstance(each, Neighbour)}
        if is_first:
            self.records, self.neighbours, self.id_hashes = new, theirs, hashes
        else:
            self.records.update(new)
            self.id_hashes.update(map(hash, new))
        for lacking in self.out_of_sync.values():
            lacking.update(new)
        self.out_of_sync[node] = differing

    def _if_ours(self, key: str, stored: InstanceInfo) -> EurekaRecord | None:
        known = self._known(key)
        # Equal metadata holds an equal mark, and is kept once.
        for like in (known, self._previous):
            if like and like.content.metadata == stored.metadata:
                source, content = like.source, Registration.of(stored, like.content.metadata)
                break
        else:
            if not (marked := self._mark.source_of(stored.metadata)):
                return None
            source, content = marked, Registration.of(stored)
        status = "" if stored.status == "UP" or content.lapsed else stored.status
        record = Record(key, source, content, content.ip, status)
        self._previous = known if known == record else record
        return self._previous


def _metadata_of(kept: EurekaRecord | Neighbour) -> Mapping[str, str]:
    return {} if isinstance(kept, Neighbour) else kept.content.metadata
