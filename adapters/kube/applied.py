"""A target whose records are Kubernetes objects, written by server-side apply.

Records to register or deregister come in from the actors, and leave as requests to `client`. The
stored objects come back through a watch, and `records` lists them for the planner.
"""

import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import NamedTuple

import orjson

from adapters.core.contents import Difference
from adapters.core.errors import Fenced, Rejected, Unavailable
from adapters.core.indexer import Indexer
from adapters.core.informer import Informer, Subscription
from adapters.core.interfaces import Target
from adapters.core.model import (
    ObjectRef,
    OwnerMark,
    Record,
)
from adapters.core.neighbours import Neighbour
from adapters.kube import fields
from adapters.kube.client import APPLY_PATCH, MERGE_PATCH, ApiError, KubeClient
from adapters.kube.rejections import classify, is_unmarked, writer_of
from adapters.kube.resource import Json, Resource, Watches

SOURCE_ANNOTATION = "svcmirror/source"
DIGEST_ANNOTATION = "svcmirror/digest"  # Changes when we drop a field, unlike the rest.

# No object has this version. An apply that names it creates, or conflicts with what exists.
_ONLY_IF_ABSENT = "1"
_ATTEMPTS = 3
_KEPT_METADATA = ("namespace", "name", "labels", "ownerReferences")


class Kind(NamedTuple):
    """The names by which the API server knows a kind of object."""

    api_version: str
    kind: str
    plural: str


class Stored(NamedTuple):
    """One of our objects as the watch last saw it."""

    record: Record[Json]
    uid: str
    version: str
    was_edited: bool


def object_record(mark: OwnerMark, source: ObjectRef, manifest: Json) -> Record[Json]:
    """The manifest with our mark on it. It names its own apiVersion, kind, namespace and name."""
    metadata = manifest["metadata"]
    annotations = {**metadata.get("annotations", {}), SOURCE_ANNOTATION: str(source)}
    annotations.pop(DIGEST_ANNOTATION, None)
    labels = {**metadata.get("labels", {}), **mark.labels()}
    content = {**manifest, "metadata": {**metadata, "labels": labels, "annotations": annotations}}
    digest = hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))
    annotations[DIGEST_ANNOTATION] = digest.hexdigest()[:16]
    return Record(_id_of(content), source, content)


class AppliedObjects(Target[Json]):
    """A target with one record for each object. `object_record` makes the records.

    Every write names the version that was seen to be ours, so a stale watch can cost a second
    request, but never somebody else's object. Without a client, objects can only be read.

    Two hooks decide about objects that have no owner label. If `take_over` returns True, we may
    overwrite such an object when we need its name. If `inherit` returns its source, it counts as
    ours: it is listed, and removed if unwanted. `selector` must then match those objects too.
    """

    listing_lag = 2.0

    def __init__(
        self,
        client: KubeClient | None,
        watches: Watches,
        mark: OwnerMark,
        kinds: Sequence[Kind],
        namespaces: Sequence[str] = (),
        *,
        take_over: Callable[[Json], bool] = lambda _: False,
        inherit: Callable[[Json], ObjectRef | None] = lambda _: None,
        selector: str = "",
    ) -> None:
        self.mark = mark
        self._client = client
        self._take_over = take_over
        self._inherit = inherit
        self._subscriptions: list[Subscription] = []
        self._by_source: Indexer[ObjectRef, Stored] = Indexer(lambda found: [found.record.source])
        self._lock = threading.Lock()
        self._changed: Callable[[], None] = lambda: None
        self._has_notified = False  # `changed` was called, and `records` not yet.
        selector = selector or ",".join(
            f"{label}={value}" for label, value in mark.labels().items()
        )
        self._resources = {
            kind.kind: Resource(
                *kind, functools.partial(self._decode, kind), label_selector=selector
            )
            for kind in kinds
        }
        self.informers: Sequence[Informer[Stored]] = [
            informer
            for resource in self._resources.values()
            for informer in watches.informers(resource, namespaces)
        ]
        self._subscriptions = [informer.subscribe(self._notify) for informer in self.informers]

    def open(self, changed: Callable[[], None]) -> None:
        self._changed, self._has_notified = changed, False
        self._index_changes()
        for informer in self.informers:
            informer.start()

    def close(self) -> None:
        for informer in self.informers:
            informer.stop()

    def records(self) -> Sequence[Record[Json]]:
        self._has_notified = False
        self._index_changes()
        for informer in self.informers:
            if informer.error or not informer.synced.is_set():
                raise Unavailable(informer.error or f"{informer.name} is not listed yet")
        return [
            stored.record for informer in self.informers for stored in informer.items().values()
        ]

    def stored(self, kind: str, namespace: str, name: str) -> Record[Json] | None:
        """Our object as the watch last saw it. Does not block."""
        watched = self._watched(kind, namespace, name)
        return watched.record if watched else None

    def stored_for(self, source: ObjectRef) -> dict[str, Record[Json]]:
        """All our objects of one source, by their id, as the watch last saw them."""
        self._index_changes()
        with self._lock:
            return {one.record.id: one.record for one in self._by_source.group(source).values()}

    def matches(self, wanted: Record[Json], stored: Record[Json]) -> bool:
        return fields.is_within(
            wanted.content, fields.with_owners_of(wanted.content, stored.content)
        )

    def differences(self, wanted: Record[Json], stored: Record[Json]) -> list[Difference]:
        """Without the server's defaults. The digest is shown only if nothing else differs."""
        found = super().differences(wanted, stored)
        found = [each for each in found if not fields.is_within(each.wanted, each.stored)]
        return [each for each in found if not each.path.endswith(DIGEST_ANNOTATION)] or found

    def counterpart(self, record: Record[Json]) -> Neighbour | None:
        live = self._read(record.content)
        origin = live and fields.origin_of(live)
        return Neighbour(record.id, "", 0, "", True, origin) if origin else None

    def register(self, record: Record[Json]) -> None:
        self._write(self._apply, record)

    def deregister(self, record: Record[Json]) -> None:
        self._write(self._delete, record)

    def check_creatable(self, record: Record[Json]) -> None:
        """Raises Rejected if the cluster would refuse the object even once its name is free."""
        kind, namespace, _ = _key_of(record.content)
        path = self._resources[kind].path(namespace)
        try:
            self._connected().request("POST", path, query={"dryRun": "All"}, body=record.content)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:  # The server checks the name last.
                raise classify(error, record) from None

    def _notify(self) -> None:
        if not self._has_notified:
            self._has_notified = True
            self._changed()

    def _index_changes(self) -> None:
        """Index the unread changes. An informer wakes us again only once they have been read."""
        with self._lock:
            for subscription in self._subscriptions:
                for kind, key, item, _ in subscription.informer.drain(subscription)[0]:
                    self._by_source.put((kind, key), item)

    def _write(self, verb: Callable[[Json, bool], None], record: Record[Json]) -> None:
        for attempt in range(_ATTEMPTS):
            try:
                return verb(record.content, attempt == 0)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise classify(error, record) from None
        raise Rejected(
            f"{record.id} changed under each of {_ATTEMPTS} attempts to write it",
            "find what else writes it, with `kubectl get --show-managed-fields -o yaml`",
            reason="ObjectContested",
        )

    def _apply(self, manifest: Json, trust_watch: bool) -> None:
        watched = self._watched(*_key_of(manifest))
        if trust_watch and not (watched and watched.was_edited):
            version = watched.version if watched else _ONLY_IF_ABSENT
        else:
            version = self._claim(manifest)
        self._connected().request(
            "PATCH",
            self._path(manifest),
            query={"fieldManager": fields.MANAGER, "force": "true"},
            body={**manifest, "metadata": {**manifest["metadata"], "resourceVersion": version}},
            content_type=APPLY_PATCH,
        )

    def _claim(self, manifest: Json) -> str:
        """Make what is stored ours to overwrite, and return its version."""
        live = self._read(manifest)
        if live is None:
            return _ONLY_IF_ABSENT
        if not (self._is_ours(live) or (is_unmarked(live) and self._take_over(live))):
            raise Rejected(
                f"{_id_of(manifest)} already exists and {writer_of(live)}, so it is left alone",
                "delete or rename that object if svcmirror should write it",
                reason="ObjectNotOurs",
            )
        if fields.was_edited(live):
            version = live["metadata"]["resourceVersion"]
            handover = {"resourceVersion": version, "managedFields": fields.reclaimed(live)}
            live = self._connected().request(
                "PATCH", self._path(manifest), body={"metadata": handover}, content_type=MERGE_PATCH
            )
        return str(live["metadata"]["resourceVersion"])

    def _delete(self, manifest: Json, trust_watch: bool) -> None:
        if trust_watch and (watched := self._watched(*_key_of(manifest))):
            seen = {"uid": watched.uid, "resourceVersion": watched.version}
        elif (live := self._read(manifest)) and self._is_ours(live):
            seen = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
        else:
            return
        self._unless_absent("DELETE", manifest, {"preconditions": seen})

    def _read(self, manifest: Json) -> Json | None:
        return self._unless_absent("GET", manifest, None)

    def _unless_absent(self, method: str, manifest: Json, body: Json | None) -> Json | None:
        try:
            return self._connected().request(method, self._path(manifest), body=body)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def _connected(self) -> KubeClient:
        if self._client is None:
            raise Fenced("there is no cluster to write to")
        return self._client

    def _path(self, manifest: Json) -> str:
        kind, namespace, name = _key_of(manifest)
        return self._resources[kind].path(namespace, name)

    def _watched(self, kind: str, namespace: str, name: str) -> Stored | None:
        found = (
            informer.get((namespace, name)) for informer in self.informers if informer.kind == kind
        )
        return next(filter(None, found), None)

    def _source_of(self, raw: Json) -> ObjectRef | None:
        if not self._bears_our_mark(raw):
            return self._inherit(raw) if is_unmarked(raw) else None
        parts = (raw["metadata"].get("annotations") or {}).get(SOURCE_ANNOTATION, "").split("/", 2)
        return ObjectRef(*parts) if len(parts) == len(ObjectRef._fields) else None

    def _is_ours(self, raw: Json) -> bool:
        return self._bears_our_mark(raw) or self._source_of(raw) is not None

    def _bears_our_mark(self, raw: Json) -> bool:
        return self.mark.labels().items() <= (raw["metadata"].get("labels") or {}).items()

    def _decode(self, kind: Kind, raw: Json) -> Stored | None:
        # A standby neither lists nor writes, and would keep an unread change for every past name.
        self._index_changes()
        if (source := self._source_of(raw)) is None:
            return None
        metadata = raw["metadata"]
        annotations = dict(metadata.get("annotations") or {})
        if was_edited := fields.was_edited(raw):
            annotations.pop(DIGEST_ANNOTATION, None)  # It no longer describes the object.
        kept = {key: metadata[key] for key in _KEPT_METADATA if key in metadata}
        content = {key: value for key, value in raw.items() if key != "status"} | {
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {**kept, "annotations": annotations},
        }
        record = Record(_id_of(content), source, content)
        return Stored(
            record, metadata.get("uid", ""), metadata.get("resourceVersion", ""), was_edited
        )


def _key_of(manifest: Json) -> tuple[str, str, str]:
    return manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"]


def _id_of(manifest: Json) -> str:
    return "/".join(_key_of(manifest))
