"""Recognises the registry's instances that are Pods of this cluster, whoever registered them."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from adapters.core.conventions import canonical, ip_of
from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.core.informer import Informer
from adapters.kube.objects import PODS, Pod, decode_pod
from adapters.kube.resource import Json, Resource

_PodKey = tuple[str, str]
_POLL = 0.05
_NO_LABELS: Mapping[str, str] = {}
_PLACE_FIELDS = (
    *(f"spec.{name}" for name in ("hostNetwork", "containers.ports", "initContainers.ports")),
    *(f"status.{name}" for name in ("phase", "podIP", "podIPs", "hostIP", "hostIPs")),
)


def _decode(raw: Json) -> Pod:
    return decode_pod(raw)._replace(places=_places(raw))


def _decode_places(raw: Json) -> Pod | None:
    places = _places(raw)
    return Pod("", _NO_LABELS, places=places) if places else None


def _places(raw: Json) -> tuple[str, ...]:
    """Where a Pod is reached: at an IP address of its own, or at `ADDRESS PORT` of its Node."""
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):  # It shows an address that is free again.
        return ()
    own = _addresses(status, "podIP")
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    ports = [port for container in containers for port in container.get("ports") or ()]
    if spec.get("hostNetwork"):  # Other programs share that address, so only its ports are its own.
        return tuple(f"{ip} {port['containerPort']}" for ip in own for port in ports)
    on_node = (
        f"{ip} {port['hostPort']}"
        for port in ports
        if port.get("hostPort")
        for ip in _addresses(status, "hostIP")
    )
    return (*own, *on_node)


def _addresses(status: Json, field: str) -> list[str]:
    listed = [entry.get("ip") for entry in status.get(f"{field}s") or ()]
    return [address for address in listed or [status.get(field)] if address]


LOCATED_PODS = replace(
    PODS, decode=_decode, fields=PODS.fields + _PLACE_FIELDS, metadata_only=False, extends=PODS
)
"""Pods with their addresses, which are not in the metadata that exports watch."""

POD_PLACES = Resource("v1", "Pod", "pods", _decode_places, _PLACE_FIELDS)
"""Only the addresses, for a process that exports nothing."""


class OwnPods:
    """Sets `is_own_pod` in one registry's listings, on the thread that reads it.

    The view does not subscribe to the Pods' informers: each change would restart its debounce.
    """

    def __init__(self, informers: Sequence[Informer[Pod]]) -> None:
        self.informers = informers
        # A killed Pod's record outlives it, and must not then be taken for a VM's.
        self._recognised: set[tuple[str, str, str, str]] = set()

    def wait_until_listed(self, stopping: threading.Event) -> None:
        """Skips an informer that fails: imports must work without the right to list Pods too."""
        while not all(informer.synced.is_set() or informer.error for informer in self.informers):
            if stopping.wait(_POLL):
                raise Unavailable("stopped before the Pods were listed")

    def warnings(self) -> list[str]:
        """One for each informer that has failed to list its Pods."""
        return [
            f"{informer.name} cannot be listed, so Pods that register themselves are imported too: "
            f"{informer.error}"
            for informer in self.informers
            if informer.error and not informer.synced.is_set()
        ]

    def mark(self, services: Iterable[ForeignService]) -> list[ForeignService]:
        pods = {
            place: key
            for informer in self.informers
            for key, pod in informer.items().items()
            for place in pod.places
        }
        earlier, self._recognised = self._recognised, set()

        def marked(service: ForeignService) -> Iterator[ForeignInstance]:
            for instance in service.instances:
                identity = service.app, service.name, instance.id, instance.address
                if identity in earlier or _is_among(instance, pods):
                    self._recognised.add(identity)
                    yield instance._replace(is_own_pod=True)
                else:
                    yield instance

        if not (pods or earlier):
            return list(services)
        return [service._replace(instances=tuple(marked(service))) for service in services]


def _is_among(instance: ForeignInstance, pods: Mapping[str, _PodKey]) -> bool:
    if _pod_at(instance.address, instance, pods):
        return True
    # Callers dial the host name. Its `ip` may be from another network that uses our Pods' range,
    # so the name must point at the Pod too, as in `web-0.web.shop.svc` or `10-1-2-3.shop.pod`.
    pod = _pod_at(instance.ip, instance, pods)
    labels = instance.address.lower().split(".")
    return bool(pod and not ip_of(instance.address) and not set(pod).isdisjoint(labels))


def _pod_at(address: str, instance: ForeignInstance, pods: Mapping[str, _PodKey]) -> _PodKey | None:
    ip = canonical(address) if ":" in address else address.strip()
    on_node = (pods.get(f"{ip} {port.number}") for port in instance.ports)
    return pods.get(ip) or next(filter(None, on_node), None)
