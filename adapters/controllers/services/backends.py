"""Which endpoints of one Service are alive, merged from all its slices and their Pods.

The view puts in EndpointSlices and Pods. The addresses that changed go to mirrored_service.py.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from adapters.core.model import ObjectRef
from adapters.kube.objects import Endpoint, EndpointSlice, Pod, SlicePorts

GRACE = 2.0
"""Seconds for an endpoint that left one slice to enter another."""

PodKey = tuple[str, str]
KeyT = TypeVar("KeyT", bound=Hashable)


@dataclass(slots=True, eq=False)
class Backend:
    """One endpoint of one EndpointSlice, with its Pod."""

    service: ObjectRef
    endpoint: Endpoint
    family: str
    ports: SlicePorts
    pod: Pod | None = None  # As last seen: an entry may come before its Pod, and outlive it.
    was_ready: bool = False  # An earlier entry for this Pod was.

    @property
    def is_alive(self) -> bool:
        """A slice shows a Pod at its readiness gate like a sick one, so the Pod is asked too."""
        if self.pod is None:
            return self.endpoint.ready
        is_starting = self.pod.is_ready_but_for_gate and not self.was_ready
        return (self.endpoint.ready or is_starting) and not self.pod.terminating

    @property
    def is_at_gate(self) -> bool:
        return self.pod is not None and self.pod.has_closed_gate and self.is_alive

    @property
    def pod_key(self) -> PodKey:
        return self.service.namespace, self.endpoint.pod_name

    def runs_in(self, pod: Pod | None) -> bool:
        return pod is not None and self.endpoint.pod_uid in (pod.uid, "")

    def has_pod_of(self, other: "Backend") -> bool:
        return self.endpoint.pod_uid == other.endpoint.pod_uid


class PodIndex:
    """Every Pod, and the backends that point to each. It keeps `Backend.pod` up to date."""

    def __init__(self) -> None:
        self._pods: dict[PodKey, Pod] = {}
        self._backends: dict[PodKey, tuple[Backend, ...]] = {}

    def get(self, key: PodKey) -> Pod | None:
        return self._pods.get(key)

    def backends_of(self, key: PodKey) -> Sequence[Backend]:
        return self._backends.get(key, ())

    def put(self, key: PodKey, pod: Pod | None, *, announced: bool) -> Sequence[Backend]:
        """Returns the backends that it may have changed."""
        previous = self._pods.pop(key, None)
        if pod is not None:
            self._pods[key] = pod
        backends = self.backends_of(key)
        for backend in backends:
            if backend.runs_in(pod):
                backend.pod = pod
            # A Pod that is only missing from a relist may still run, so its slices decide.
            elif previous and backend.runs_in(previous) and (announced or pod):
                backend.pod = previous._replace(terminating=True)
        return backends

    def attach(self, backend: Backend) -> None:
        if backend.endpoint.pod_name:
            key = backend.pod_key
            self._backends[key] = (*self._backends.get(key, ()), backend)
            if backend.runs_in(pod := self._pods.get(key)):
                backend.pod = pod

    def detach(self, backend: Backend) -> None:
        _remove(self._backends, backend.pod_key, backend)


class Backends:
    """The endpoints of one Service, from all its slices.

    An endpoint that leaves a slice is kept for `GRACE`, since it may be moving to another. The work
    that a change causes grows with its slice, never with the Service.
    """

    def __init__(self, pods: PodIndex) -> None:
        self.changed: set[str] = set()  # Addresses to look at again. The reader empties it.
        self.families: Counter[str] = Counter()
        self._pods = pods
        self._by_slice: dict[Hashable, list[Backend]] = {}
        self._service_uids: dict[Hashable, str] = {}  # By slice.
        self._by_address: dict[str, tuple[Backend, ...]] = {}
        self._removed: dict[Backend, float] = {}  # In the order of their deadlines.

    def __bool__(self) -> bool:
        return bool(self._by_address)

    def __iter__(self) -> Iterator[Backend]:
        return (backend for backends in self._by_address.values() for backend in backends)

    @property
    def addresses(self) -> Iterable[str]:
        return self._by_address.keys()

    @property
    def next_expiry(self) -> float | None:
        return next(iter(self._removed.values()), None)

    def at(self, address: str) -> Sequence[Backend]:
        return self._by_address.get(address, ())

    def in_slice(self, key: Hashable) -> Sequence[Backend]:
        return self._by_slice.get(key, ())

    def alive_at(self, address: str) -> Sequence[Backend]:
        """An address may be listed twice: for a terminating Pod, and for a new one."""
        alive = [backend for backend in self.at(address) if backend.is_alive]
        return [backend for backend in alive if backend not in self._removed] or alive

    def has_slice_of_another(self, service_uid: str) -> bool:
        """Whether some endpoints belong to another Service of the same name."""
        return any(uid not in ("", service_uid) for uid in self._service_uids.values())

    def dead(self) -> set[str]:
        return {address for address in self._by_address if not self.alive_at(address)}

    def put_slice(self, key: Hashable, new: EndpointSlice | None, now: float) -> None:
        left = {backend.endpoint: backend for backend in self._by_slice.pop(key, ())}
        self._service_uids.pop(key, None)
        if new is not None and new.endpoints:
            self._service_uids[key] = new.service_uid
            self._by_slice[key] = entries = []
            for endpoint in dict.fromkeys(new.endpoints):
                backend = left.get(endpoint)
                if backend is not None and backend.ports == new.ports:
                    del left[endpoint]
                    backend.endpoint = endpoint  # Equal, but this frees the old slice's copy.
                else:
                    backend = Backend(new.service, endpoint, new.family, new.ports)
                    self._add(backend)
                entries.append(backend)
        for backend in left.values():
            self._start_grace(backend, now)
        self.expire(now)

    def expire(self, now: float) -> None:
        for backend in [each for each, deadline in self._removed.items() if deadline <= now]:
            self._forget(backend)

    def _add(self, backend: Backend) -> None:
        address = backend.endpoint.address
        for twin in filter(backend.has_pod_of, self.at(address)):
            if twin.endpoint.pod_name == backend.endpoint.pod_name:
                backend.pod = backend.pod or twin.pod
                backend.was_ready |= twin.was_ready or twin.endpoint.ready
            if twin in self._removed:
                self._forget(twin)
        self._by_address[address] = (*self.at(address), backend)
        self._pods.attach(backend)
        self.families[backend.family] += 1
        self.changed.add(address)

    def _start_grace(self, backend: Backend, now: float) -> None:
        twins = filter(backend.has_pod_of, self.at(backend.endpoint.address))
        if any(twin is not backend and twin not in self._removed for twin in twins):
            self._forget(backend)
        else:
            self._removed[backend] = now + GRACE
            self.changed.add(backend.endpoint.address)

    def _forget(self, backend: Backend) -> None:
        _remove(self._by_address, backend.endpoint.address, backend)
        self._removed.pop(backend, None)
        self._pods.detach(backend)
        self.families[backend.family] -= 1
        self.changed.add(backend.endpoint.address)


def _remove(index: dict[KeyT, tuple[Backend, ...]], key: KeyT, backend: Backend) -> None:
    if others := tuple(other for other in index.get(key, ()) if other is not backend):
        index[key] = others
    else:
        index.pop(key, None)
