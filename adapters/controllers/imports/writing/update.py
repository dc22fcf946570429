"""Takes one host's objects from what is stored to what is wanted, and never loses an endpoint.

In: the stored and the wanted manifests, from `ImportTarget`. Out: calls to `AppliedObjects`.
"""

from collections.abc import Mapping, Sequence

from adapters.controllers.imports.discovery.model import Socket
from adapters.controllers.imports.naming.names import digest
from adapters.controllers.imports.rendering.renderer import Renderer
from adapters.core.errors import Rejected, Unavailable, without_frames
from adapters.core.model import Record
from adapters.kube import fields
from adapters.kube.applied import AppliedObjects, object_record
from adapters.kube.resource import Json


class HostUpdate:
    """One attempt to write a host's objects.

    An object gives up a wanted endpoint only once another object has it. If a write fails, the
    existing objects are patched in place: they lose their dead endpoints, keep the others, and
    take those that no object has. Then the failure is raised.
    """

    def __init__(
        self,
        objects: AppliedObjects,
        renderer: Renderer,
        stored: Mapping[str, Record[Json]],
        wanted: Sequence[Record[Json]],
    ) -> None:
        """`wanted` has the main object first."""
        self._objects = objects
        self._renderer = renderer
        self._stored = dict(stored)
        self._main = wanted[0]
        self._wanted = {one.id: one for one in wanted}
        self._holds = {id: renderer.sockets(one.content) for id, one in stored.items()}
        self._will_hold = {one.id: renderer.sockets(one.content) for one in wanted}
        self._live = set[Socket]().union(*self._will_hold.values())
        self._rejections: list[Rejected] = []
        self._last_tried = ""

    def run(self) -> None:
        try:
            self._delete_if_immutable()
            if self._main.id in self._stored or self._create_main():
                self._write_in_safe_order()
        except Unavailable:  # A webhook may fail for one object. A second failure ends the attempt.
            for id in sorted(self._stored, key=self._last_tried.__eq__):
                self._patch_in_place(id)
            raise
        if self._rejections:
            for id in list(self._stored):
                self._patch_in_place(id)
            raise self._rejections[0]

    def _delete_if_immutable(self) -> None:
        """Deletes a main object that cannot be updated, if the cluster will take its replacement.

        The update is tried first, since the stored object comes from a watch that may be behind.
        """
        stored = self._stored.get(self._main.id)
        must_recreate = stored and self._renderer.must_recreate(stored.content, self._main.content)
        if not must_recreate or self._write(self._main):
            return
        self._rejections.clear()
        try:
            self._objects.check_creatable(self._main)
        except Rejected as rejection:
            self._rejections.append(without_frames(rejection))
        else:
            self._delete(self._main.id)

    def _create_main(self) -> bool:
        if self._write(self._main):
            return True
        if self._rejections[0].problem.reason == "ObjectNotOurs":
            for id in list(self._stored):
                self._delete(id)  # They would add our endpoints to someone else's service.
        return False

    def _write_in_safe_order(self) -> None:
        changed = [id for id, one in self._wanted.items() if not self._is_stored(one)]
        changed.sort(key=lambda id: (id in self._stored, id == self._main.id))
        pending = [*changed, *(id for id in self._stored if id not in self._wanted)]
        while pending:
            ready = next((id for id in pending if self._is_safe(id, pending)), None)
            if ready is not None:
                pending.remove(ready)
                if ready in self._wanted:
                    self._write(self._wanted[ready])
                else:
                    self._delete(ready)
                continue
            # With nothing refused, these are objects that swap endpoints and wait for each other.
            spare = (
                None if self._rejections else self._copy(next(filter(self._would_lose, pending)))
            )
            if spare is None or not self._write(spare):
                return
            pending.append(spare.id)

    def _copy(self, id: str) -> Record[Json]:
        """A stored object's live endpoints, under a name of their own."""
        found = self._stored[id].content
        endpoints, name = self._renderer.among(found, self._live), found["metadata"]["name"]
        name = f"{name[:200].rstrip('.-')}-{digest(name, endpoints)}"
        return self._rewritten(found | {"metadata": found["metadata"] | {"name": name}}, endpoints)

    def _is_stored(self, wanted: Record[Json]) -> bool:
        return wanted.id in self._stored and self._objects.matches(wanted, self._stored[wanted.id])

    def _is_safe(self, id: str, pending: Sequence[str]) -> bool:
        if id == self._main.id and not (self._holds[id] or self._will_hold[id]):
            # A slice that has to stay serves only the ports that its Service still names.
            return not any(map(self._would_lose, pending))
        return not self._would_lose(id)

    def _would_lose(self, id: str) -> bool:
        given_up = (self._holds.get(id, set()) & self._live) - self._will_hold.get(id, set())
        return bool(given_up.difference(*(held for at, held in self._holds.items() if at != id)))

    def _patch_in_place(self, id: str) -> None:
        renderer, found = self._renderer, self._stored[id].content
        kept = renderer.among(found, self._live)
        unplaced = self._live.difference(*self._holds.values())
        added = [
            endpoint
            for wanted in self._wanted.values()
            if renderer.written(wanted.content) and self._has_shape_of(wanted.content, found)
            for endpoint in renderer.among(wanted.content, unplaced)
        ][: max(0, renderer.capacity - len(kept))]
        # The refusal may have been of an added endpoint, or of the size.
        for endpoints in [kept + added, kept] if added else [kept]:
            if endpoints == renderer.written(found) or self._write(
                self._rewritten(found, endpoints)
            ):
                return

    def _rewritten(self, found: Json, endpoints: list[Json]) -> Record[Json]:
        content = self._renderer.rewritten(found, endpoints)
        return object_record(self._objects.mark, self._main.source, content)

    def _has_shape_of(self, wanted: Json, stored: Json) -> bool:
        """Whether an endpoint means the same in both."""
        labels = {"metadata": {"labels": wanted["metadata"]["labels"]}}
        shells = self._renderer.rewritten(wanted, []) | labels, self._renderer.rewritten(stored, [])
        return fields.is_within(*shells)

    def _write(self, record: Record[Json]) -> bool:
        self._last_tried = record.id
        try:
            self._objects.register(record)
        except Rejected as rejection:
            self._rejections.append(without_frames(rejection))
            return False
        self._stored[record.id], self._holds[record.id] = (
            record,
            self._renderer.sockets(record.content),
        )
        return True

    def _delete(self, id: str) -> None:
        self._last_tried = id
        try:
            self._objects.deregister(self._stored[id])
        except Rejected as rejection:
            self._rejections.append(without_frames(rejection))
        else:
            del self._stored[id], self._holds[id]
