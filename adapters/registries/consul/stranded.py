"""Finds records of ours that live on another agent, where we can neither renew nor remove them."""

import logging
from collections.abc import Callable, Iterator

from adapters.core.informer import Informer
from adapters.core.model import FLOW_KEY, ObjectRef, OwnerMark
from adapters.core.text import path_segment
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.schema import AgentSelf, CatalogEntry, TagsByService
from adapters.registries.decoding import decode

log = logging.getLogger(__name__)

_SHOWN_IDS = 10
_ROUNDS_BETWEEN_SEARCHES = 5  # A search costs up to one request for each service.


class StrandedRecords(Informer[tuple[str, ...]]):
    """An informer of the ids of our records on other agents, keyed by the agent's node name."""

    max_wait = 60.0

    def __init__(
        self,
        client: ConsulClient,
        mark: OwnerMark,
        covers: Callable[[ObjectRef], bool],
        interval: float,
    ) -> None:
        super().__init__("stranded-records")
        self._client = client
        self._mark = mark
        self._covers = covers
        self._interval = interval

    @property
    def count(self) -> int:
        return sum(map(len, self.items().values()))

    def read(self) -> None:
        # Wait first, or a short `purge` of a former agent would advise purging the current one.
        rounds = _ROUNDS_BETWEEN_SEARCHES if self.synced.is_set() else 1
        if not self.stopping.wait(rounds * self._interval):
            self.search()

    def search(self) -> None:
        here = decode(self._client.get("/agent/self"), AgentSelf, "an agent").config.node_name
        found: dict[str, tuple[str, ...]] = {}
        for node, service_id in self._ours():
            if node != here:
                found[node] = (*found.get(node, ()), service_id)
        for node, ids in found.items():
            if ids != self.get(node):
                log.warning(
                    "records stranded on another agent",
                    extra={
                        "node": node,
                        "count": len(ids),
                        "ids": ids[:_SHOWN_IDS],
                        "mend": "run `svcmirror purge` with that agent as --consul-agent, "
                        "and give every replica the same agent",
                    },
                )
        self.replace(found)

    def _ours(self) -> Iterator[tuple[str, str]]:
        # Consul 1.14 and later narrow the list of names by the filter; older ones ignore it.
        query = {"filter": f'ServiceMeta["{FLOW_KEY}"] == "{self._mark.flow}"'}
        names = self._client.get("/catalog/services", query=query)
        for name in decode(names, TagsByService, "a list of services"):
            reply = self._client.request(
                "GET", f"/catalog/service/{path_segment(name)}", query=query
            )
            if reply.status == 301:  # A name such as `a//b`, which is never ours.
                continue
            for entry in decode(reply, list[CatalogEntry], "a list of instances"):
                source = self._mark.source_of(entry.meta or {})
                if source and self._covers(source):
                    yield entry.node, entry.id
