"""Reads a whole Consul catalog for an import, with three blocking queries.

Consul's replies come in, and a list of ForeignServices goes to the import controller.

Consul cannot list the instances of all services at once, so the blocking queries only tell which
services to read again. A changed check names its service. Any other change causes a sweep: one read
of every service.
"""

import math
import queue
import re
import time
from collections.abc import Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple

from adapters.core.errors import Unavailable, describe
from adapters.core.foreign import ForeignService
from adapters.core.text import path_segment
from adapters.core.threads import MonitoredThread, thread_pool
from adapters.http import Reply
from adapters.registries.consul.acl import InstanceKey, is_filtered
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.health import instance_of
from adapters.registries.consul.schema import CatalogNode, HealthCheck, ServiceEntry, TagsByService
from adapters.registries.consul.visibility import AclVisibility, ServiceLookup
from adapters.registries.decoding import decode, one_large_reply_at_a_time
from adapters.registries.polling import PollingReader

_SERVICES, _NODES, _CHECKS = _WATCHED = ("/catalog/services", "/catalog/nodes", "/health/state/any")
_FETCHERS = 4
CONNECTIONS = 2 * len(_WATCHED) + _FETCHERS

_BLOCK_SECONDS = 45
_BLOCK_TIMEOUT = 60.0  # Consul adds up to a sixteenth to the wait, and then has to encode.
_COALESCE_SECONDS = 0.02
_INDEX_CHECK_DELAY = 2.0
_SWEPT_PER_SECOND = 200  # On average, while the catalog keeps changing.
_OWN_SERVICE = "consul"
_READ_NODES = 'read on node_prefix ""'
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
# A restarted server becomes leader before it has replayed its log. Other reads are stale till then.
_CONSISTENT = {"consistent": "true"}


class _QueryResult(NamedTuple):
    """How one blocking query ended."""

    path: str
    asked_index: int
    outcome: Reply | Unavailable


class ConsulReader(PollingReader):
    """The Reader for Consul's catalog. Its client needs CONNECTIONS connections."""

    registry = "consul"

    def __init__(self, client: ConsulClient, interval: float) -> None:
        super().__init__(interval)
        self._client = client
        self._indexes: dict[str, int] = {}
        self._blocked: dict[str, int] = {}  # The index on which each path's query waits.
        self._answers: queue.SimpleQueue[_QueryResult | None] = queue.SimpleQueue()
        self._names: Set[str] = frozenset()
        self._nodes: Set[tuple[str, str, int]] = frozenset()
        self._checks: Set[HealthCheck] = frozenset()
        self._unlisted_checks: set[HealthCheck] = set()
        self._stale: set[str] = set()
        self._needs_sweep = False
        self._next_sweep = -math.inf
        self._services: dict[str, ForeignService] = {}
        self._visibility = AclVisibility(client)
        self._has_listed = False

    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        outages = self.outages
        if full:
            # The full read supersedes finished queries, but a failed one still counts as an outage.
            for answer in self._finished_queries(timeout=0):
                self.outages += isinstance(answer.outcome, Unavailable)
            for path in _WATCHED:
                self._take(path, self._client.get(path, query=_CONSISTENT))
            self._visibility.refresh()
        else:
            self._await_change()
        sweep = full or (self._needs_sweep and time.monotonic() >= self._next_sweep)
        self._refresh(sweep=sweep)
        if self.outages > outages and not full:
            return self.poll(full=True)  # All that a restart has lost must show in one listing.
        self._stale.clear()
        if sweep:
            self._needs_sweep = False
            self._next_sweep = time.monotonic() + len(self._names) / _SWEPT_PER_SECOND
        self._require_some_instance()
        self.hidden = self._visibility.hidden
        self._watch()
        return list(self._services.values())

    def refresh(self) -> None:
        super().refresh()
        self._answers.put(None)

    def stop(self) -> None:
        super().stop()
        self._answers.put(None)

    def _require_some_instance(self) -> None:
        """If services are listed but no instance ever was, the token may not read their nodes."""
        found = self._services.values()
        if found and not (self._has_listed or any(service.instances for service in found)):
            raise self._client.acl_error("every node that has a service", _READ_NODES)
        self._has_listed = True

    # Finding the services that have changed.

    def _watch(self) -> None:
        """Keeps a blocking query open on each path.

        They stay open between polls, since a broken query may be the only sign of a restart.
        """
        for path in _WATCHED:
            if self._blocked.get(path, math.inf) <= self._indexes[path]:
                continue  # A query on a higher index is from before a restart, and is abandoned.
            self._blocked[path] = self._indexes[path]
            # Not a pool's thread: the exit would wait for it, and nothing can interrupt the query.
            MonitoredThread(path, partial(self._block, path, self._indexes[path])).start()

    def _await_change(self) -> None:
        answers = list(self._finished_queries(self._until_sweep(_INDEX_CHECK_DELAY)))
        has_work = answers or self._needs_sweep or self.is_full_read_due
        if not (has_work or self._index_went_back()):
            answers = list(self._finished_queries(None))
        for path, asked_index, outcome in answers:
            if asked_index != self._indexes[path]:
                if isinstance(outcome, Unavailable):  # A restart may have broken it since.
                    self.refresh()
                continue  # A full read overtook it.
            if isinstance(outcome, Unavailable):
                raise outcome
            self._take(path, outcome)

    def _until_sweep(self, otherwise: float) -> float:
        return max(0, self._next_sweep - time.monotonic()) if self._needs_sweep else otherwise

    def _index_went_back(self) -> bool:
        """Detects a restart just before the queries were sent, which leaves them all waiting."""
        reply = self._client.get(_SERVICES, query=_CONSISTENT)
        went_back = _index_of(reply) < self._indexes[_SERVICES]
        self.outages += went_back
        return went_back

    def _block(self, path: str, index: int) -> None:
        outcome: Reply | Unavailable
        try:
            query = {**_CONSISTENT, "index": index, "wait": f"{_BLOCK_SECONDS}s"}
            outcome = self._client.get(path, query=query, timeout=_BLOCK_TIMEOUT)
        except Exception as error:  # Whatever it is, the reading thread is waiting to hear.
            outcome = Unavailable(describe(error))
        self._answers.put(_QueryResult(path, index, outcome))

    def _finished_queries(self, timeout: float | None) -> Iterator[_QueryResult]:
        """Waits for the first, and a moment for others that the same change has ended."""
        while True:
            self.check_running()
            try:
                answer = self._answers.get(timeout=timeout)
            except queue.Empty:
                return
            timeout = _COALESCE_SECONDS
            if answer and self._blocked.get(answer.path) == answer.asked_index:
                del self._blocked[answer.path]
                yield answer

    def _take(self, path: str, reply: Reply) -> None:
        index = _index_of(reply)
        with one_large_reply_at_a_time(reply):
            if path == _CHECKS:
                self._take_checks(set(decode(reply, list[HealthCheck], "a list of checks")))
            elif path == _SERVICES:
                self._take_names(reply)
                self._visibility.names_filtered = is_filtered(reply)
            else:
                self._take_nodes(reply)
                self._visibility.nodes_filtered = is_filtered(reply)
        if index < self._indexes.get(path, 0):
            self.outages += 1
        if path != _CHECKS and index != self._indexes.get(path):
            self._needs_sweep = True
        self._indexes[path] = index

    def _take_names(self, reply: Reply) -> None:
        tags_by_name = decode(reply, TagsByService, "a list of services")
        if not tags_by_name:
            raise self._client.acl_error("every service", 'read on service_prefix ""')
        names = {name.lower() for name in tags_by_name} - {_OWN_SERVICE}
        self._stale = (self._stale & names) | (names - self._names)
        self._names = names

    def _take_nodes(self, reply: Reply) -> None:
        """Consul's servers are nodes too, so if no known node is left, the catalog was lost."""
        listed = decode(reply, list[CatalogNode], "a list of nodes")
        nodes = {(node.name, node.id, node.create_index) for node in listed}
        if not nodes:
            raise self._client.acl_error("every node, and so every instance", _READ_NODES)
        if self._nodes and self._nodes.isdisjoint(nodes):
            self.outages += 1
        self._needs_sweep |= nodes != self._nodes  # A change of rights moves no index.
        self._nodes = nodes

    def _take_checks(self, checks: Set[HealthCheck]) -> None:
        # A check may have come and gone between two listings, and been seen in a service's reply.
        changed = {*(checks ^ self._checks), *(self._unlisted_checks - checks)}
        self._checks, self._unlisted_checks = checks, set()
        self._stale.update(check.service_name.lower() for check in changed)
        if nodes := {check.node for check in changed if not check.service_name}:
            self._stale.update(
                name
                for name, service in self._services.items()
                if any(instance.machine in nodes for instance in service.instances)
            )

    # Reading those services again.

    def _refresh(self, *, sweep: bool) -> None:
        names = self._names if sweep else self._stale & self._names
        with thread_pool("consul-reader", _FETCHERS) as fetchers:
            fetched = list(fetchers.map(self._fetch, names))
        lookups = [lookup for lookup, _ in fetched if lookup]
        if any(map(self._has_shrunk, lookups)):
            # Instances also vanish when the token loses its rights, or Consul loses its data.
            listed = self._client.require_visible_services()
            self._take_nodes(self._client.get(_NODES, query=_CONSISTENT))
            # A name is listed only while it has an instance, on whichever node.
            emptied = {name.lower() for name in listed} - {one.name for one in lookups if one.keys}
            lookups = [
                one._replace(is_filtered=True) if one.name in emptied else one for one in lookups
            ]
        lookups += map(ServiceLookup, self._services.keys() - self._names)
        services = self._services | self._visibility.with_hidden_instances(lookups, self._services)
        self._services = {
            name: service
            for name, service in services.items()
            if service.instances or service.is_partial
        }
        self._unlisted_checks.update(*(checks for _, checks in fetched))

    def _has_shrunk(self, lookup: ServiceLookup) -> bool:
        before = self._services[lookup.name].instances if lookup.name in self._services else ()
        ids = {instance.id for instance in lookup.instances}
        return not lookup.keys or any(instance.id not in ids for instance in before)

    def _fetch(self, name: str) -> tuple[ServiceLookup | None, set[HealthCheck]]:
        """The service, and those of its checks that the last listing did not have."""
        self.check_running()
        path = f"/health/service/{path_segment(name)}"
        reply = self._client.request("GET", path, query=_CONSISTENT, timeout=30)
        if reply.status in (301, 307, 400) and not _PLAIN_NAME.fullmatch(name):
            return None, set()  # Consul stores names that it cannot look up.
        with one_large_reply_at_a_time(reply):
            entries = decode(reply, list[ServiceEntry], "a list of instances")
            instances = tuple(filter(None, map(instance_of, entries)))
            keys = {InstanceKey(one.node.name, one.service.id) for one in entries}
            checks = {check for entry in entries for check in entry.checks or ()}
        lookup = ServiceLookup(name, instances, keys, is_filtered(reply))
        return lookup, {check for check in checks if check not in self._checks}


def _index_of(reply: Reply) -> int:
    try:
        return max(1, int(reply.headers["X-Consul-Index"]))  # A query on index 0 would not block.
    except (KeyError, ValueError):
        raise reply.unexpected("that is not Consul's answer") from None
