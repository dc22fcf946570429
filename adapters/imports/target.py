"""Writes all the objects of one host as one record, so that they change in a safe order."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from adapters.errors import Rejected
from adapters.kube.applied import AppliedObjects
from adapters.kube.resource import Json
from adapters.model import ObjectRef, Record
from adapters.ports import Target
from adapters.table import Table

Objects = dict[str, Json]
"""Manifests by their id. In a record that is wanted, the main object is the first."""


def host_record(source: ObjectRef, objects: Iterable[Record[Json]]) -> Record[Objects]:
    return Record(source.name, source, {found.id: found.content for found in objects})


class ImportTarget(Target[Objects]):
    def __init__(self, objects: AppliedObjects) -> None:
        self.listing_lag = objects.listing_lag
        self._objects = objects
        self._subscriptions = [feed.subscribe(lambda: None) for feed in objects.feeds]
        self._by_source: Table[ObjectRef, Record[Json]] = Table(lambda found: [found.source])
        self._lock = threading.Lock()

    def open(self, changed: Callable[[], None]) -> None:
        self._objects.open(changed)

    def close(self) -> None:
        self._objects.close()

    def records(self) -> Sequence[Record[Objects]]:
        by_source: dict[ObjectRef, list[Record[Json]]] = defaultdict(list)
        for found in self._objects.records():
            by_source[found.source].append(found)
        return [host_record(source, objects) for source, objects in by_source.items()]

    def matches(self, wanted: Record[Objects], stored: Record[Objects]) -> bool:
        return wanted.content.keys() == stored.content.keys() and all(
            map(self._objects.matches, _each(wanted), _each(stored, order=wanted.content))
        )

    def register(self, record: Record[Objects]) -> None:
        """New objects go first and surplus ones last, so an endpoint that moves is never absent."""
        stored = self._stored(record.source)
        main, *others = _each(record)
        if main.id not in stored:
            self._create_main(main, stored.values())
            wanted = others
        else:
            wanted = [*others, main]

        rejections: list[Rejected] = []
        for one in sorted(wanted, key=lambda one: one.id in stored):
            try:
                if not (one.id in stored and self._objects.matches(one, stored[one.id])):
                    self._objects.register(one)
            except Rejected as rejection:
                rejections.append(rejection)  # Dead endpoints must still leave the others.
        self._delete(found for found in stored.values() if found.id not in record.content)
        if rejections:
            raise rejections[0]

    def deregister(self, record: Record[Objects]) -> None:
        self._delete(
            ({one.id: one for one in _each(record)} | self._stored(record.source)).values()
        )

    def _create_main(self, main: Record[Json], others: Iterable[Record[Json]]) -> None:
        try:
            self._objects.register(main)
        except Rejected as rejection:
            if rejection.problem.reason == "ObjectNotOurs":
                self._delete(others)  # They would add our endpoints to someone else's service.
            raise

    def _delete(self, objects: Iterable[Record[Json]]) -> None:
        for found in objects:
            self._objects.deregister(found)

    def _stored(self, source: ObjectRef) -> dict[str, Record[Json]]:
        with self._lock:
            for subscription in self._subscriptions:
                for kind, key, item, _ in subscription.feed.drain(subscription)[0]:
                    self._by_source.put((kind, key), item and item.record)
            return {found.id: found for found in self._by_source.group(source).values()}


def _each(record: Record[Objects], order: Iterable[str] | None = None) -> list[Record[Json]]:
    return [Record(id, record.source, record.content[id]) for id in order or record.content]
