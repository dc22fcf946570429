"""Asks a PDM controller for each Pod's addresses on its network planes."""

import ipaddress
import queue
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from adapters.core import backoff
from adapters.core.errors import Unavailable, describe
from adapters.core.informer import Informer
from adapters.core.text import path_segment
from adapters.core.threads import MonitoredThread
from adapters.http import HttpClient

PodKey = tuple[str, str]  # Namespace and name.

# Retries have workers of their own, so that Pods on which PDM hangs cannot crowd out new ones.
_FIRST_TRY_WORKERS = 8
_RETRY_WORKERS = 4
CONNECTIONS = _FIRST_TRY_WORKERS + _RETRY_WORKERS + 1  # One more for the health check.
_TICK = 0.25
_MAX_CHECK_INTERVAL = 30.0


class Answer(NamedTuple):
    incarnation: object  # As given to `want`.
    planes: Mapping[str, str]  # Addresses by plane. Empty only with an error.
    error: str = ""


@dataclass(eq=False)
class _Lookup:
    key: PodKey
    incarnation: object
    failures: int = 0


class Planes(Informer[Answer]):
    """An answer for each Pod that is wanted. A lookup is repeated until it succeeds.

    One Pod's failure says little about PDM, and a quiet cluster needs no lookups. So `read` is a
    health check, and the lookups have threads of their own.
    """

    def __init__(self, client: HttpClient, max_wait: float) -> None:
        super().__init__("PDM")
        self.max_wait = max_wait
        self._client = client
        self._wanted: dict[PodKey, _Lookup] = {}
        self._retry_at: dict[_Lookup, float] = {}
        self._first_tries: queue.SimpleQueue[_Lookup | None] = queue.SimpleQueue()
        self._retries: queue.SimpleQueue[_Lookup | None] = queue.SimpleQueue()
        self._priorities = [self._first_tries] * _FIRST_TRY_WORKERS + [
            self._retries
        ] * _RETRY_WORKERS
        self._guard = threading.Lock()
        self._scheduler = MonitoredThread("pdm", self._schedule)
        self.replace({})

    def want(self, key: PodKey, incarnation: object) -> None:
        """Does not block. The Pod is looked up again when `incarnation` is another."""
        with self._guard:
            current = self._wanted.get(key)
            if current is None or current.incarnation != incarnation:
                self._wanted[key] = lookup = _Lookup(key, incarnation)
                self._first_tries.put(lookup)

    def forget(self, key: PodKey) -> None:
        with self._guard:
            self._wanted.pop(key, None)
            self.put(key, None)

    def read(self) -> None:
        if self._scheduler.ident is None:
            self._scheduler.start()
        path = self._health_check_path()
        reply = self._client.request("GET", path)
        answered = reply.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND)
        if not answered and (path != "/" or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR):
            raise reply.unexpected()
        self.touch()
        self.stopping.wait(min(self.max_wait, _MAX_CHECK_INTERVAL))

    def _health_check_path(self) -> str:
        """PDM has no route for it, so ask about the Pod that is likeliest to be answered."""
        with self._guard:
            best = min(self._wanted.values(), key=self._doubt, default=None)
        return _path(*best.key) if best else "/"

    def _doubt(self, lookup: _Lookup) -> tuple[bool, int]:
        answer = self.get(lookup.key)
        return not (answer and answer.planes), lookup.failures

    def _schedule(self) -> None:
        for priority in self._priorities:
            MonitoredThread("pdm", partial(self._work, priority)).start()
        while not self.stopping.wait(_TICK):
            now = time.monotonic()
            with self._guard:
                for lookup in [lookup for lookup, due in self._retry_at.items() if due <= now]:
                    del self._retry_at[lookup]
                    self._retries.put(lookup)
        for priority in self._priorities:
            priority.put(None)

    def _work(self, priority: "queue.SimpleQueue[_Lookup | None]") -> None:
        while (lookup := priority.get()) and not self.stopping.is_set():
            if self._wanted.get(lookup.key) is lookup:
                self._settle(lookup, self._ask(lookup))

    def _ask(self, lookup: _Lookup) -> Answer:
        try:
            planes = self._fetch(*lookup.key)
        except Exception as error:  # Whatever it is, it must not cost the pool a worker.
            return Answer(lookup.incarnation, {}, describe(error))
        self.touch()
        return Answer(lookup.incarnation, planes)

    def _settle(self, lookup: _Lookup, answer: Answer) -> None:
        with self._guard:
            if self._wanted.get(lookup.key) is not lookup:
                return
            if answer.error:
                lookup.failures += 1
                wait = backoff.delay(lookup.failures, self.max_wait)
                self._retry_at[lookup] = time.monotonic() + wait
            self.put(lookup.key, answer)

    def _fetch(self, namespace: str, name: str) -> dict[str, str]:
        reply = self._client.request("GET", _path(namespace, name))
        if reply.status != 200:
            raise reply.unexpected()
        planes: dict[str, str] = {}
        try:
            for entry in reply.json()["pod"]["ips"] or ():
                address = str(entry["ip_address"])
                ipaddress.ip_address(address)
                planes.setdefault(entry["network_plane_name"], address)
        except (KeyError, TypeError, ValueError):
            raise reply.unexpected("without an IP address for each plane") from None
        if not planes:
            raise Unavailable(f"{reply.call} lists no address yet")
        return planes


def _path(namespace: str, name: str) -> str:
    return f"/nw/v1/tenants/{path_segment(namespace)}/pods/{path_segment(name)}"
