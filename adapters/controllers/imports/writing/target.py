"""Writes all the objects of one host as one record, so that they change in a safe order."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from adapters.controllers.imports.rendering.renderer import Renderer
from adapters.controllers.imports.writing.update import HostUpdate
from adapters.core.contents import Difference
from adapters.core.errors import Fenced
from adapters.core.interfaces import Target
from adapters.core.model import ObjectRef, Record
from adapters.core.neighbours import Neighbour
from adapters.kube.applied import AppliedObjects
from adapters.kube.resource import Json

_TAKEOVER_DELAY = 2.0

Objects = dict[str, Json]
"""Manifests by their id. In a record that is wanted, the main object is the first."""


def host_record(source: ObjectRef, objects: Iterable[Record[Json]]) -> Record[Objects]:
    return Record(source.name, source, {found.id: found.content for found in objects})


class ImportTarget(Target[Objects]):
    """The cluster as a target, with one record for each host.

    With an election, `leading_for` gives the seconds since this replica last got the Lease.
    """

    def __init__(
        self,
        objects: AppliedObjects,
        renderer: Renderer,
        leading_for: Callable[[], float] | None = None,
    ) -> None:
        self._leading_for = leading_for
        self.listing_lag = objects.listing_lag
        self._objects = objects
        self._renderer = renderer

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

    def differences(self, wanted: Record[Objects], stored: Record[Objects]) -> list[Difference]:
        ours, theirs = ({one.id: one for one in _each(record)} for record in (wanted, stored))
        if ours.keys() != theirs.keys():
            return [Difference("objects", sorted(theirs), sorted(ours))]
        return [
            each._replace(path=f"{id} {each.path}")
            for id in ours
            for each in self._objects.differences(ours[id], theirs[id])
        ]

    def counterpart(self, record: Record[Objects]) -> Neighbour | None:
        return self._objects.counterpart(_each(record)[0])

    def register(self, record: Record[Objects]) -> None:
        self._await_former_leaders_writes()
        stored = self._objects.stored_for(record.source)
        HostUpdate(self._objects, self._renderer, stored, _each(record)).run()

    def deregister(self, record: Record[Objects]) -> None:
        self._await_former_leaders_writes()
        known = {one.id: one for one in _each(record)} | self._objects.stored_for(record.source)
        for found in known.values():
            self._objects.deregister(found)

    def _await_former_leaders_writes(self) -> None:
        """A write replaces all of a host's endpoints, so it must know those added last."""
        if self._leading_for and self._leading_for() < _TAKEOVER_DELAY:
            raise Fenced("this replica has yet to see what the former leader wrote")


def _each(record: Record[Objects], order: Iterable[str] | None = None) -> list[Record[Json]]:
    return [Record(id, record.source, record.content[id]) for id in order or record.content]
