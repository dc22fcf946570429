"""The instances of other writers in a Eureka application."""

import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable

from adapters.core.model import OwnerMark, Record
from adapters.core.neighbours import Neighbour, NeighbourInformer, Neighbours, Origin
from adapters.core.text import path_segment
from adapters.core.traffic import marked_percent
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.listing import parse_application
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Registration
from adapters.registries.eureka.schema import InstanceInfo, instance_info

# Uncached reads in one lookup: how many unchanged instances are sampled, and the limit in all.
_SAMPLE, _MAX_READS = 2, 100
_DRAINED = ("DOWN", "OUT_OF_SERVICE")


class NeighbourReader:
    """Looks up other writers' instances in one application.

    Eureka's response cache only tells which instances to read. Those that it shows as changed are
    read one by one, which bypasses the cache, and so is a sample of the rest. So svcmirror sees a
    name lose its last instances while callers' caches still hold them.
    """

    def __init__(
        self, client: EurekaClient, mark: OwnerMark, wall_clock: Callable[[], float]
    ) -> None:
        self._client = client
        self._mark = mark
        self._wall_clock = wall_clock
        self.informer = NeighbourInformer(self._look_up, None, str.upper)

    def _look_up(self, app: str, known: Neighbours) -> Iterable[Neighbour]:
        listed = {each.id: each for each in self._client.on_any_node(lambda n: self._list(n, app))}
        before = {each.id: each for each in known}
        changed = [
            key for key in listed.keys() | before.keys() if listed.get(key) != before.get(key)
        ]
        same = list(listed.keys() - changed)
        random.shuffle(changed)
        random.shuffle(same)
        same.sort(key=lambda key: not (listed[key].replaces_ours and listed[key].healthy))
        current = self._read(app, changed[: _MAX_READS - _SAMPLE] + same[:_SAMPLE])
        if any(current[key] != listed[key] for key in same[:_SAMPLE]):
            current |= self._read(app, same[_SAMPLE:][: _MAX_READS - len(current)])
        # An instance that only the cache has shown never replaces our record.
        unread = {
            key: listed[key]._replace(replaces_ours=False) for key in changed if key in listed
        }
        return filter(None, {**listed, **unread, **current}.values())

    def neighbour(self, stored: InstanceInfo) -> Neighbour | None:
        """None for a record of ours."""
        if self._mark.source_of(stored.metadata):
            return None
        content = Registration.of(stored)
        origin, status = Origin.of(content.metadata), sys.intern(stored.status)
        # Spring's callers find an instance by its virtual address, not by its application.
        is_found = content.app.upper() in map(str.strip, content.vip.upper().split(","))
        # An instance that is drained must not get calls through our record. But self-preservation
        # keeps the record of one that is long gone, whose address may now be another Pod's.
        renewed_at = stored.lease_info.last_renewal_timestamp / 1000
        is_renewed = renewed_at + content.lease.duration > self._wall_clock()
        is_current = status == "UP" or (status in _DRAINED and is_renewed)
        return Neighbour(
            id=stored.id,
            host=content.host.strip("[]"),
            port=_dialled_port(content),
            status=status,
            healthy=is_found and status == "UP",
            origin=origin,
            ip=content.ip,
            replaces_ours=is_found and is_current and origin is None,
            traffic=marked_percent(content.metadata),
        )

    def _list(self, node: EurekaNode, app: str) -> list[Neighbour]:
        registrations = []

        def convert(stored: InstanceInfo) -> Neighbour | None:
            registrations.append((stored.id, stored.lease_info.registration_timestamp))
            return self.neighbour(stored)

        reply = node.application(app)
        found = parse_application(reply, convert) if reply.status == 200 else []
        self.informer.witness(app, registrations)
        return found

    def _read(self, app: str, ids: list[str]) -> dict[str, Neighbour | None]:
        """Reads these instances from every node.

        One replaces our record only if every node has it, since ours is deregistered from them all.
        """

        def on(node: EurekaNode) -> list[Neighbour | None]:
            return [self._read_one(node, app, key) for key in ids]

        answers = self._client.on_each_node(on)[0].values() if ids else ()
        return {key: _merged(*copies) for key, *copies in zip(ids, *answers, strict=True)}

    def _read_one(self, node: EurekaNode, app: str, key: str) -> Neighbour | None:
        # 400: Eureka's Tomcat refuses an id with a slash, so nobody can renew that record either.
        reply = node.request(
            "GET",
            f"/apps/{path_segment(app)}/{path_segment(key)}",
            (200, 400, 404),
            per_record=True,
        )
        if reply.status != 200:
            return None
        match reply.json():
            case {"instance": dict(stored)}:
                return self.neighbour(instance_info(stored))
        raise reply.unexpected("that is not an instance")


class ListedNeighbours:
    """Gathers the neighbours of the wanted applications while a whole listing is parsed."""

    def __init__(self, reader: NeighbourReader, wants: Callable[[str], bool]) -> None:
        self._reader = reader
        self._wants = wants
        self.by_app: dict[str, list[Neighbour]] = defaultdict(list)

    def add(self, stored: InstanceInfo) -> Neighbour | None:
        app = stored.app.upper()
        if neighbour := self._reader.neighbour(stored) if self._wants(app) else None:
            self.by_app[app].append(neighbour)
        return neighbour

    def duplicated_apps(self, ours: Iterable[Record[Registration]]) -> set[str]:
        """The applications in which another writer's instance would replace one of `ours`."""
        places = {
            (app, each.port)
            for app, found in self.by_app.items()
            for each in found
            if each.replaces_ours
        }
        contents = (record.content for record in ours) if places else ()
        return {each.app for each in contents if (each.app, _dialled_port(each)) in places}


def _dialled_port(content: Registration) -> int:
    return (content.secure_port if content.secure_port.enabled else content.port).number


def _merged(*copies: Neighbour | None) -> Neighbour | None:
    first = next(filter(None, copies), None)
    return first and first._replace(
        replaces_ours=all(each and each.replaces_ours for each in copies)
    )
