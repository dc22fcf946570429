"""Reads Eureka for an import as its own client does: the whole registry once, then deltas.

Listings and deltas come in. vips.py groups their instances into ForeignServices, which go to the
import controller.
"""

import hashlib
import math
import operator
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from adapters.core.conventions import main_protocol, with_grpc_port
from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignPort, ForeignService
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.listing import parse_listing
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.schema import InstanceInfo
from adapters.registries.eureka.vips import AppInstance, VipGrouping, parse_vips
from adapters.registries.polling import PollingReader, service_of

_OWN_APPS = frozenset({"eureka", "eureka-server"})
_HASH_CODE = re.compile(rb'"apps__hashcode" *: *"(\w*)"')
_VERSION = re.compile(rb'"versions__delta" *: *"?[0-9]+')
# By default a change stays in the delta for three minutes, and the cache may hide it for one.
_MAX_GAP = 120.0
# What `_entry` reads, beside the id, the app, the zone and the metadata.
_READ_FIELDS = operator.attrgetter(
    "host_name",
    "ip_addr",
    "status",
    "vip_address",
    "port",
    "secure_port",
    "lease_info.registration_timestamp",
    "is_coordinating_discovery_server",
)


class _ListedInstance(NamedTuple):
    """What the reader keeps of one instance in a listing or a delta."""

    app: str
    status: str
    deleted: bool
    is_server: bool
    registered_at: int
    instance: ForeignInstance
    vips: tuple[str, ...]
    fingerprint: int  # Of all that it was made from, except the metadata.


class EurekaReader(PollingReader):
    """The Reader for a Eureka cluster."""

    registry = "eureka"

    def __init__(self, client: EurekaClient, interval: float) -> None:
        super().__init__(interval)
        self._client = client
        self._apps: dict[str, dict[str, _ListedInstance]] = {}
        self._grouping = VipGrouping()
        self._published: list[_ListedInstance] = []
        self._applied_delta: bytes | None = None
        self._polled_at = -math.inf

    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        node, last_poll, self._polled_at = self._client.current, self._polled_at, time.monotonic()
        has_delta = self._polled_at - last_poll <= _MAX_GAP and self._follow_delta()
        if full or not has_delta or self._applied_delta is None:
            before, after = self._entries(), self._read_everything()
            expected, found = ({}, {}) if before == after else map(_registrations, (before, after))
            if expected.keys() - found.keys():
                # A running server names each removal in its delta, and keeps registration times.
                self.outages += has_delta or (
                    expected.items().isdisjoint(found.items())
                    and not self._has_run_since(node, last_poll)
                )
        return list(self._grouping.services.values())

    def _has_run_since(self, node: EurekaNode, moment: float) -> bool:
        return node is self._client.current and node.uptime() > time.monotonic() - moment

    def _read_everything(self) -> list[_ListedInstance]:
        self.check_running()
        entries = self._client.instances(self._listed_entry, _metadata_of)
        self._apps, self._applied_delta = {}, None
        self._apply(entries)
        self._publish()
        return entries

    def _listed_entry(self, stored: InstanceInfo) -> _ListedInstance:
        """Reuses the entry of an instance that has only been renewed."""
        known = self._apps.get(stored.app.lower(), {}).get(stored.id)
        if known and known.fingerprint == _fingerprint(stored):
            metadata = known.instance.metadata
            if metadata == stored.metadata or metadata == stored.text_metadata():
                return known
        return _entry(stored)._replace(deleted=False)

    def _entries(self) -> list[_ListedInstance]:
        return [entry for app in self._apps.values() for entry in app.values()]

    def _follow_delta(self) -> bool:
        """Applies the latest delta. False if the server gives none.

        The result is published only if it matches the delta's `apps__hashcode`.
        """
        try:
            reply = self._client.request("GET", "/apps/delta", expect=(200, 403))
            # Every delta repeats the last minutes' changes, often with only its version new.
            digest = hashlib.sha256(_VERSION.sub(b"", reply.body, count=1)).digest()
            if digest == self._applied_delta:
                return True
            entries = parse_listing(reply, _entry, _metadata_of)
        except Unavailable:
            self.deregistered, self._applied_delta = (), None
            return False
        self.deregistered, self._applied_delta = _deleted(entries), None
        self._apply(entries)
        promised = _HASH_CODE.search(reply.body)
        if promised and promised[1].decode() == self._hash_code():
            self._applied_delta = digest
            self._publish()
        return True

    def _apply(self, entries: Iterable[_ListedInstance]) -> None:
        for entry in entries:
            app = self._apps.setdefault(entry.app, {})
            if entry.deleted:
                app.pop(entry.instance.id, None)
            else:
                app[entry.instance.id] = entry
            if not app:
                del self._apps[entry.app]

    def _hash_code(self) -> str:
        counts = Counter(entry.status for app in self._apps.values() for entry in app.values())
        return "".join(f"{status}_{count}_" for status, count in sorted(counts.items()))

    def _publish(self) -> None:
        entries = self._entries()
        if entries == self._published and not self.is_full_read_due:  # The grouping has timers.
            return
        self._published = entries
        self._grouping.regroup(
            {
                name: [AppInstance(entry.instance, entry.vips) for entry in app.values()]
                for name, app in self._apps.items()
                if name not in _OWN_APPS and not any(entry.is_server for entry in app.values())
            }
        )


def _registrations(entries: Iterable[_ListedInstance]) -> dict[tuple[str, str], int]:
    """When each instance was registered, by its app and id."""
    return {(entry.app, entry.instance.id): entry.registered_at for entry in entries}


def _deleted(delta: Iterable[_ListedInstance]) -> tuple[ForeignService, ...]:
    """An instance may be in a delta several times, and its last entry counts."""
    apps: dict[str, list[ForeignInstance]] = defaultdict(list)
    for entry in {(entry.app, entry.instance.id): entry for entry in delta}.values():
        for name in {entry.app, *entry.vips} if entry.deleted else ():
            apps[name].append(entry.instance)
    return tuple(service_of(name, instances, None) for name, instances in sorted(apps.items()))


def _entry(stored: InstanceInfo) -> _ListedInstance:
    if stored.data_center_info is None and not (stored.id and stored.status):
        raise Unavailable("Eureka's listing holds an entry with no instance id or no status")
    metadata = stored.text_metadata()
    host, ip = stored.host_name.strip("[]"), stored.ip_addr.strip("[]")
    instance = ForeignInstance(
        id=stored.id,
        # Callers dial the host name. One without a domain means nothing outside its own network.
        address=host if "." in host or ":" in host else ip or host,
        ports=_ports(stored, metadata),
        healthy=stored.status == "UP",
        version=metadata.get("version", ""),
        metadata=metadata,
        region=metadata.get("region", ""),
        zone=metadata.get("zone") or stored.cloud_zone,
        machine=host,
        ip=ip,
        status=sys.intern(stored.status),
    )
    return _ListedInstance(
        app=stored.app.lower(),
        status=stored.status,
        deleted=stored.action_type == "DELETED",
        is_server=stored.is_coordinating_discovery_server,
        registered_at=stored.lease_info.registration_timestamp,
        instance=instance,
        vips=parse_vips(stored.vip_address),
        fingerprint=_fingerprint(stored),
    )


def _fingerprint(stored: InstanceInfo) -> int:
    return hash((_READ_FIELDS(stored), stored.cloud_zone))


def _metadata_of(entry: _ListedInstance) -> Mapping[str, str]:
    return entry.instance.metadata


def _ports(stored: InstanceInfo, metadata: Mapping[str, str]) -> tuple[ForeignPort, ...]:
    plain, secure = stored.port, stored.secure_port
    ports = []
    # Spring leaves `port` enabled beside the same secure port.
    if plain.enabled and plain != secure:
        named = main_protocol(metadata, default="http")
        protocol = "http" if secure.enabled and named == "https" else named
        ports.append(ForeignPort(plain.number, protocol))
    if secure.enabled:
        ports.append(ForeignPort(secure.number, "https"))
    return with_grpc_port(ports, metadata)
