"""Asks a PDM controller for each Pod's addresses on its network planes.

The view in view.py names the Pods with `want`. A RetryQueue looks each one up over HTTP, and the
results reach the view as the changes of an informer.
"""

import ipaddress
import threading
from collections.abc import Hashable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from msgspec import Struct

from adapters.core.errors import Unavailable, describe
from adapters.core.informer import Informer
from adapters.core.retry_queue import RetryQueue
from adapters.core.text import path_segment
from adapters.http import HttpClient
from adapters.registries.decoding import decode

PodKey = tuple[str, str]  # Namespace and name.

# Retries have workers of their own, so that Pods on which PDM hangs cannot crowd out new ones.
_FIRST_TRY_WORKERS = 8
_RETRY_WORKERS = 4
CONNECTIONS = _FIRST_TRY_WORKERS + _RETRY_WORKERS + 1  # One more for the health check.
_MAX_CHECK_INTERVAL = 30.0


class PodAddresses(NamedTuple):
    """The result of the latest lookup of one Pod."""

    incarnation: Hashable  # As given to `want`.
    planes: Mapping[str, str]  # Addresses by plane. Empty only with an error.
    error: str = ""


class _Lookup(NamedTuple):
    key: PodKey
    incarnation: Hashable


class PdmInformer(Informer[PodAddresses]):
    """The addresses of each Pod that is wanted. A lookup is repeated until it succeeds.

    One Pod's failure says little about PDM, and a quiet cluster needs no lookups. So `read` is a
    health check, and the lookups have threads of their own.
    """

    def __init__(self, client: HttpClient, max_wait: float) -> None:
        super().__init__("PDM")
        self.max_wait = max_wait
        self._client = client
        self._wanted: dict[PodKey, _Lookup] = {}
        self._guard = threading.Lock()
        self._queue = RetryQueue(
            "pdm",
            self._look_up,
            max_delay=max_wait,
            workers=_FIRST_TRY_WORKERS,
            retry_workers=_RETRY_WORKERS,
        )
        self.replace({})

    def want(self, key: PodKey, incarnation: Hashable) -> None:
        """Does not block. `incarnation` tells a Pod from an earlier one with the same name."""
        lookup = _Lookup(key, incarnation)
        with self._guard:
            if self._wanted.get(key) != lookup:
                self._cancel(key)
                self._wanted[key] = lookup
                self._queue.add(lookup)

    def forget(self, key: PodKey) -> None:
        with self._guard:
            self._cancel(key)
            self.put(key, None)

    def stop(self) -> None:
        super().stop()
        self._queue.stop()

    def read(self) -> None:
        self._queue.start()
        path = self._health_check_path()
        reply = self._client.request("GET", path)
        answered = reply.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND)
        if not answered and (path != "/" or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR):
            raise reply.unexpected()
        self.touch()
        self.stopping.wait(min(self.max_wait, _MAX_CHECK_INTERVAL))

    def _health_check_path(self) -> str:
        """PDM has no health endpoint, so ask about the Pod that it most likely knows."""
        with self._guard:
            best = min(self._wanted.values(), key=self._risk_of_failure, default=None)
        return _path(*best.key) if best else "/"

    def _risk_of_failure(self, lookup: _Lookup) -> tuple[bool, int]:
        known = self.get(lookup.key)
        return not (known and known.planes), self._queue.failures(lookup)

    def _cancel(self, key: PodKey) -> None:
        if lookup := self._wanted.pop(key, None):
            self._queue.forget(lookup)

    def _look_up(self, lookup: _Lookup) -> bool:
        try:
            result = PodAddresses(lookup.incarnation, self._fetch(*lookup.key))
        except Exception as error:  # It is reported on this Pod, and must not affect the others.
            result = PodAddresses(lookup.incarnation, {}, describe(error))
        else:
            self.touch()
        with self._guard:
            if self._wanted.get(lookup.key) == lookup:
                self.put(lookup.key, result)
        return not result.error

    def _fetch(self, namespace: str, name: str) -> dict[str, str]:
        reply = self._client.request("GET", _path(namespace, name))
        planes: dict[str, str] = {}
        for entry in decode(reply, _PdmResponse, "a Pod's list of planes").pod.ips or ():
            try:
                ipaddress.ip_address(entry.ip_address)
            except ValueError:
                raise reply.unexpected("without an IP address for each plane") from None
            planes.setdefault(entry.network_plane_name, entry.ip_address)
        if not planes:
            raise Unavailable(f"{reply.call} lists no address yet")
        return planes


class _PlaneAddress(Struct):
    network_plane_name: str
    ip_address: str


class _PdmPod(Struct):
    ips: list[_PlaneAddress] | None


class _PdmResponse(Struct):
    pod: _PdmPod


def _path(namespace: str, name: str) -> str:
    return f"/nw/v1/tenants/{path_segment(namespace)}/pods/{path_segment(name)}"
