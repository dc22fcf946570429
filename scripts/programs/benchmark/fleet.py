"""Services, Pods and slices in bulk, and changes to their readiness."""

import http.client
import ipaddress
import itertools
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import orjson

from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT

PORT = 8080
ZONE = "zone-a"
REPLICAS = 20

_SLICE_SIZE = 100  # As Kubernetes' own controller makes them.
_WRITERS = 4
_addresses = (str(ipaddress.ip_address("10.128.0.0") + n) for n in itertools.count(1))


@dataclass
class Slice:
    namespace: str
    service: str
    name: str
    endpoints: list[dict]

    @property
    def addresses(self) -> list[str]:
        return [endpoint["addresses"][0] for endpoint in self.endpoints]

    @property
    def collection(self) -> str:
        return f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"

    def manifest(self) -> dict:
        return {
            "metadata": {"name": self.name, "labels": {"kubernetes.io/service-name": self.service}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": PORT}],
            "endpoints": self.endpoints,
        }


def pod_labels(service: str) -> dict[str, str]:
    return {"app": service, "version": "v1", "pod-template-hash": "7d4b9c8f6d"}


class Connection(http.client.HTTPSConnection):
    """To the API server. It leaves more CPU to the server than `requests` would."""

    def __init__(self, plane) -> None:
        context = ssl.create_default_context(cafile=plane.ca_file)
        super().__init__(LOOPBACK, plane.port, timeout=TIMEOUT, context=context)
        self._headers = {
            "Authorization": f"Bearer {plane.admin_token}",
            "Content-Type": "application/json",
        }

    def write(self, method: str, path: str, manifest: dict) -> dict:
        self.request(method, path, orjson.dumps(manifest), self._headers)
        reply = self.getresponse()
        body = reply.read()
        assert reply.status in (200, 201), f"{method} {path}: {body[:600]}"
        return orjson.loads(body)

    def set_ready(self, slice_: Slice, position: int, ready: bool) -> float:
        """Returns when the write began, so a delay counted from then includes the server's."""
        slice_.endpoints[position]["conditions"] = _conditions(ready)
        began = time.monotonic()
        self.write("PUT", f"{slice_.collection}/{slice_.name}", slice_.manifest())
        return began


def populate(plane, namespace: str, instances: int, replicas: int = REPLICAS) -> list[Slice]:
    """A new namespace of Services with `replicas` ready Pods each."""
    plane.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    services = [f"{namespace}-{number}" for number in range(instances // replicas)]
    for service in services:
        plane.api.create(_service(namespace, service))
    sizes = [min(_SLICE_SIZE, replicas - start) for start in range(0, replicas, _SLICE_SIZE)]
    slices = [
        Slice(namespace, service, f"{service}-{number}", [_endpoint() for _ in range(size)])
        for service in services
        for number, size in enumerate(sizes)
    ]
    with ThreadPoolExecutor(_WRITERS) as writers:
        shares = (slices[start::_WRITERS] for start in range(_WRITERS))
        list(writers.map(_create, itertools.repeat(plane), shares))
    return slices


def _create(plane, slices: list[Slice]) -> None:
    with closing(Connection(plane)) as api:
        for slice_ in slices:
            pods = f"/api/v1/namespaces/{slice_.namespace}/pods"
            for number, endpoint in enumerate(slice_.endpoints):
                stored = api.write("POST", pods, _pod(f"{slice_.name}-{number}", slice_.service))
                identity = {key: stored["metadata"][key] for key in ("namespace", "name", "uid")}
                endpoint["targetRef"] = {"kind": "Pod", **identity}
            api.write("POST", slice_.collection, slice_.manifest())


def _service(namespace: str, name: str) -> dict:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": PORT}]},
    }


def _pod(name: str, service: str) -> dict:
    return {
        "metadata": {"name": name, "labels": pod_labels(service)},
        "spec": {"nodeName": "node", "containers": [{"name": "app", "image": "app"}]},
    }


def _endpoint() -> dict:
    place = {"nodeName": "node", "zone": ZONE}
    return {"addresses": [next(_addresses)], "conditions": _conditions(True), **place}


def _conditions(ready: bool) -> dict[str, bool]:
    return {"ready": ready, "serving": ready, "terminating": False}
