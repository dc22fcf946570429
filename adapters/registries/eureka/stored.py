"""Reads what a Eureka cluster stores: our records, their neighbours, and recent deletions."""

import logging
import time
from collections.abc import Callable, Sequence, Set

from adapters.core.model import OwnerMark, Record
from adapters.core.neighbours import Neighbour, NeighbourInformer
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.listing import MemoryBudget, parse_listing
from adapters.registries.eureka.neighbours import ListedNeighbours, NeighbourReader
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Registration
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
    ) -> None:
        self._client = client
        self._mark = mark
        self._matches = matches
        self._out_of_sync = out_of_sync
        # The hash of every id in the last listing, ours or not: an id may be of any length.
        self._listed: set[int] | None = None
        self._written: set[str] = set()
        self._others = NeighbourReader(client, mark, time.time)
        self.neighbours = NeighbourInformer(self._others.look_up, None, str.upper)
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
        merged: dict[str, EurekaRecord] = {}
        listed: set[int] = set()
        budget = MemoryBudget()
        others: list[ListedNeighbours] = []

        def read(node: EurekaNode) -> set[str]:
            """The ids that this node has as `merged` does."""
            ids: set[int] = set()
            agreed: set[str] = set()
            theirs = ListedNeighbours(self._others, self.neighbours.wants)

            def if_new(stored: InstanceInfo) -> EurekaRecord | Neighbour | None:
                ids.add(hash(stored.id))
                if (record := self._if_ours(stored)) is None:
                    return None if others else theirs.add(stored)  # Returned for the budget.
                if (known := merged.get(record.id)) is None:
                    return record
                if self._matches(known, record):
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
            self._out_of_sync(node, merged.keys() - ids)
        for node in failures.keys() - self.unlisted.keys():
            fields = {"url": node.origin, "error": failures[node]}
            log.warning("eureka node not listed", extra=fields)
        self._listed, self.unlisted = listed | set(map(hash, merged)), failures
        self.neighbours.take_listing(others[0].by_app, others[0].duplicated_apps(merged.values()))
        return list(merged.values())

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

    def _if_ours(self, stored: InstanceInfo) -> EurekaRecord | None:
        if not (source := self._mark.source_of(stored.metadata)):
            return None
        content = Registration.of(stored)
        status = "" if stored.status == "UP" or content.lapsed else stored.status
        return Record(stored.id, source, content, content.ip, status)
