"""Informers of Kubernetes objects: list in pages, then watch.

Pages and watch events come in from `client`. Each object is decoded by its Resource and put in the
Informer's cache, which notifies its subscribers. docs/kubernetes.md says why this loop is our own.
"""

import contextlib
import logging
import math
import random
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from adapters.core.errors import Unavailable, describe
from adapters.core.informer import Informer, ItemT
from adapters.core.sharing import shared
from adapters.http.errors import ReplyTooLarge
from adapters.http.reply import StreamedReply
from adapters.kube.backlog import WATCH_SECONDS, Backlog, Key
from adapters.kube.client import JSON, ApiError, KubeClient, Query
from adapters.kube.projection import Projection
from adapters.kube.resource import Json, Resource

log = logging.getLogger(__name__)

_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

# A parsed page takes over ten times its size, and one EndpointSlice may equal a hundred Pods.
_PAGE_BYTES = 1_000_000
# Little of the metadata is parsed, and each page costs the server a pass over the remaining keys.
_METADATA_PAGE_BYTES = 10_000_000
_FIRST_PAGE = 40
_MAX_PAGE = 2500
_PAGE_TIMEOUT = 65.0  # The server gives up after 60 s, and says why.

_RELIST_SECONDS = (3600.0, 7200.0)
_MIN_HEALTHY_WATCH = 1.0
_MAX_RETRY_AFTER = 30.0
_VERSION_UNUSABLE = (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)  # Too old; too new.


class WatchInformer(Informer[ItemT]):
    """An informer that lists one resource and then watches it, like client-go's Reflector."""

    def __init__(
        self, client: KubeClient, resource: Resource[ItemT], namespace: str | None, timeout: float
    ) -> None:
        super().__init__(resource.alias or resource.kind, namespace)
        self._client = client
        self._resource = resource
        self._projection = Projection(resource.fields)
        self._path = self._widest_path = resource.path(None if resource.widens else namespace)
        self._selector = (
            {"labelSelector": resource.label_selector} if resource.label_selector else {}
        )
        self._timeout = timeout
        self._version = ""  # Where the next watch resumes.
        self._relist_at = -math.inf
        self._was_cut_off = False
        self._backlog: Backlog[ItemT] = Backlog()
        self._undecodable: set[Key] = set()
        self._reply: StreamedReply | None = None
        self._open_watch: StreamedReply | None = None
        self._refreshed: StreamedReply | None = None

    def extend_to(self, resource: Resource[ItemT]) -> None:
        """Keeps the fields of a resource that extends this informer's. Call it before `start`."""
        self._resource = resource
        self._projection = Projection(resource.fields)

    def read(self) -> None:
        try:
            must_list = time.monotonic() >= self._relist_at or not self._can_resume()
            if must_list:
                self._list()
            self._watch(just_listed=must_list)
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN and self._resource.widens and self._narrow():
                return
            if error.kind_is_missing and self._resource.optional:
                self.is_served, self._relist_at = False, -math.inf
                self.replace({})
                self.stopping.wait(self.max_wait)
                return
            self.stopping.wait(min(error.retry_after, _MAX_RETRY_AFTER))
            raise

    def refresh(self) -> None:
        if watch := self._open_watch:
            self._refreshed = watch
            watch.interrupt()

    def stop(self) -> None:
        super().stop()
        if reply := self._reply:
            reply.interrupt()

    def _narrow(self) -> bool:
        """After a 403, switches between watching all namespaces and only our own.

        False if our own was forbidden too. Either right may be granted later, so both are retried.
        """
        was_wide = self._path == self._widest_path
        self._path = self._resource.path(self.namespace) if was_wide else self._widest_path
        self._relist_at = -math.inf
        return was_wide

    def _can_resume(self) -> bool:
        """Whether the server has reached the resourceVersion at which our watch would resume.

        A cluster that was restored from a backup accepts a newer version, and sends no events.
        """
        if not self._was_cut_off:
            return True
        if self._backlog.was_cut:  # For the second time.
            return False
        page, _ = self._page({"limit": 1}, _METADATA_LIST, self._timeout)
        theirs, ours = page["metadata"]["resourceVersion"], self._version
        if theirs.isdecimal() and ours.isdecimal() and int(theirs) >= int(ours):
            self._backlog.resume(int(theirs))
            return True
        self._relist_at = -math.inf
        return False

    def _note_contact(self) -> None:
        """Marks the cache as current, but only once the watch has caught up with the server.

        A 200 alone does not show that: a backlog of events, or even a 410, may follow it.
        """
        if not self._backlog.reaches_past(self._version):
            self._backlog.ends_at = None
            self._publish_backlog()
            self.touch()

    def _publish_backlog(self) -> None:
        for key, item in self._backlog.take().items():
            self.put(key, item)

    def _list(self) -> None:
        accept = _METADATA_LIST if self._resource.metadata_only else JSON
        is_skimmed = self._resource.metadata_only and self._resource.fields
        page_bytes = _METADATA_PAGE_BYTES if is_skimmed else _PAGE_BYTES
        # It starts with the keys that we hold, so that a relist makes no second copy of them.
        items: dict[Key, Any] = dict.fromkeys(self.items())
        undecodable, query = set(), dict[str, str | int](self._selector, limit=_FIRST_PAGE)
        while True:
            try:
                page, size = self._page(query, accept, _PAGE_TIMEOUT)
            except ReplyTooLarge:
                if query["limit"] == 1:
                    raise
                query["limit"] = int(query["limit"]) // 2
                page_bytes = max(_PAGE_BYTES, page_bytes // 2)  # Or each page might be read twice.
                continue
            objects = page["items"] or []
            for raw in objects:
                key = _key_of(raw)
                if (item := self._decode(key, raw)) is not None:
                    known = self.get(key)
                    items[key] = known if known is not None and known == item else item
                if key in self._undecodable:
                    undecodable.add(key)
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
            if objects:
                query["limit"] = min(_MAX_PAGE, 1 + len(objects) * page_bytes // size)
            objects.clear()  # Or two pages would be in memory at once.
        self._version, self._undecodable = page["metadata"]["resourceVersion"], undecodable
        self._relist_at = time.monotonic() + random.uniform(*_RELIST_SECONDS)
        self._backlog.ends_at, self.is_served = None, True
        for key in [key for key, item in items.items() if item is None]:
            del items[key]
        for key, item in self._backlog.take().items():
            if item is None and key not in items:  # Announced, so no guard need doubt it.
                self.put(key, None)
        self.replace(items)

    def _page(self, query: Query, accept: str, timeout: float) -> tuple[Json, int]:
        with self._get(query, accept, timeout, compressed=True) as reply:
            data = reply.read().body
        page = self._parse(data)
        if "items" not in page or not page.get("metadata", {}).get("resourceVersion"):
            raise Unavailable(f"{self._client.server} did not answer {self._path} with a list")
        return page, len(data)

    def _watch(self, *, just_listed: bool) -> None:
        # The server ends a healthy watch before our timeout, so any longer silence is a fault.
        seconds = max(1, int(self._timeout * random.uniform(0.6, 0.8)))
        if self._backlog.ends_at is not None:
            seconds = WATCH_SECONDS
        query: Query = {
            **self._selector,
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        accept = _METADATA if self._resource.metadata_only else JSON
        opened, self._was_cut_off = math.inf, True
        asked, resumed_from = time.monotonic(), self._version
        try:
            with self._get(query, accept, max(self._timeout, seconds + 1)) as reply:
                opened, self._open_watch = time.monotonic(), reply
                self._note_contact()
                for line in reply.lines():
                    self._handle_event(line)
        except Unavailable as error:
            expired = isinstance(error, ApiError) and error.status in _VERSION_UNUSABLE
            if expired or isinstance(error, ReplyTooLarge):
                # Deletions during the gap are never replayed; only a full list reveals them.
                self._relist_at = -math.inf
            if self._end_watch():
                return
            was_healthy = time.monotonic() - opened >= _MIN_HEALTHY_WATCH
            if self.stopping.is_set() or not (was_healthy or (expired and not just_listed)):
                raise
            # Returning skips the backoff, which is for faults that repeat at once.
            log.info("watch interrupted", extra={"source": self.name, "error": str(error)})
            return
        if self._end_watch():
            return
        lasted = time.monotonic() - asked
        if lasted < _MIN_HEALTHY_WATCH:
            raise Unavailable(f"the API server at {self._client.server} ended the watch at once")
        self._was_cut_off = lasted < seconds
        if self._version == resumed_from:
            self._backlog.ends_at = None
        elif self._backlog.has_run_dry(time.monotonic()):
            self._publish_backlog()
        self._note_contact()

    def _end_watch(self) -> bool:
        """Forgets the open watch. True if `refresh` ended it, which is not an error."""
        watch, self._open_watch = self._open_watch, None
        return watch is not None and watch is self._refreshed

    def _handle_event(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            event = self._parse(line)
            change, raw = event["type"], event["object"]
            if change == "ERROR":
                raise ApiError(raw.get("code", HTTPStatus.INTERNAL_SERVER_ERROR), raw, self._path)
            version = raw["metadata"]["resourceVersion"]
            key = None if change == "BOOKMARK" else _key_of(raw)
        except ApiError:
            raise
        except (Unavailable, LookupError, TypeError, AttributeError):
            self._relist_at = -math.inf  # Resuming would only bring the same line again.
            raise Unavailable(f"the watch of {self._path} sent an unreadable event") from None
        if key and change == "DELETED":
            self._undecodable.discard(key)
            self._receive(key, None)
        elif key:
            self._receive(key, self._decode(key, raw))
        self._version = version
        self._note_contact()

    def _receive(self, key: Key, item: ItemT | None) -> None:
        if self._backlog.ends_at is None:
            self.put(key, item)
        else:
            self._backlog.add(key, item, time.monotonic())

    def _parse(self, data: bytes) -> Json:
        return self._projection.parse(data) or self._client.parse(data)

    def _decode(self, key: Key, raw: Json) -> ItemT | None:
        """An object that cannot be read is not a deleted one: it keeps its last readable state."""
        try:
            item = self._resource.decode(raw)
        except Exception as error:
            if key not in self._undecodable:
                self._undecodable.add(key)
                log.warning(
                    "object unreadable",
                    extra={"source": self.name, "object": "/".join(key), "error": describe(error)},
                )
            return self._backlog.items.get(key, self.get(key))
        self._undecodable.discard(key)
        return item

    @contextlib.contextmanager
    def _get(
        self, query: Query, accept: str, timeout: float, *, compressed: bool = False
    ) -> Iterator[StreamedReply]:
        with self._client.stream(
            self._path, query, accept=accept, timeout=timeout, compressed=compressed
        ) as self._reply:
            if self.stopping.is_set():  # Too early for `stop` to have seen this reply.
                raise Unavailable("the informer was stopped")
            yield self._reply


def _key_of(raw: Json) -> Key:
    metadata = raw["metadata"]
    return shared(metadata.get("namespace", "")), metadata["name"]
