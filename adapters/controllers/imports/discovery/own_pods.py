"""Recognises the registry's instances that are Pods of this cluster, whoever registered them."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from adapters.core.conventions import canonical, ip_of
from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.core.informer import Informer
from adapters.kube.resource import Json, Resource

Places = tuple[str, ...]
"""Where a Pod is reached: at an IP address of its own, or at `ADDRESS PORT` of its Node."""

_PodKey = tuple[str, str]
_POLL = 0.05


def _decode(raw: Json) -> Places | None:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):  # It keeps an address that is free again.
        return None
    own = _addresses(status, "podIP")
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    ports = [port for container in containers for port in container.get("ports") or ()]
    if spec.get("hostNetwork"):  # Other programs share that address, so only its ports are its own.
        return tuple(f"{ip} {port['containerPort']}" for ip in own for port in ports) or None
    on_node = (
        f"{ip} {port['hostPort']}"
        for port in ports
        if port.get("hostPort")
        for ip in _addresses(status, "hostIP")
    )
    return (*own, *on_node) or None


def _addresses(status: Json, field: str) -> list[str]:
    listed = [entry.get("ip") for entry in status.get(f"{field}s") or ()]
    return [address for address in listed or [status.get(field)] if address]


POD_PLACES = Resource("v1", "Pod", "pods", _decode)


class OwnPods:
    """Sets `is_own_pod` in one registry's listings, on the thread that reads it.

    The Pods' feeds are not the view's: their changes would put off every debounced write.
    """

    def __init__(self, informers: Sequence[Informer[Places]]) -> None:
        self.informers = informers
        # A killed Pod's record outlives it, and must not then pass for a VM's.
        self._recognised: set[tuple[str, str, str, str]] = set()

    def wait_until_listed(self, stopping: threading.Event) -> None:
        """Not for an informer that fails: imports must work without the right to list Pods too."""
        while not all(informer.synced.is_set() or informer.error for informer in self.informers):
            if stopping.wait(_POLL):
                raise Unavailable("stopped before the Pods were listed")

    def mark(self, services: Iterable[ForeignService]) -> list[ForeignService]:
        pods = {
            place: key
            for informer in self.informers
            for key, places in informer.items().items()
            for place in places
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
