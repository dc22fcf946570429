"""Services, Pods and slices in bulk, as data."""

import itertools
import uuid
import zlib
from dataclasses import dataclass

PORT = 8080
ZONE = "zone-a"
REPLICAS = 20

_SLICE_SIZE = 100  # As Kubernetes' own controller makes them.
_NODES = 5000
# Addresses and names have one length each, so that they can be written over the template's.
_addresses = ("10.{}.{}.{}".format(*n) for n in itertools.product(range(128, 255), repeat=3))
_serials = itertools.count()


@dataclass
class Slice:
    """An EndpointSlice, as it was last written."""

    namespace: str
    service: str
    name: str
    endpoints: list[dict]

    @property
    def addresses(self) -> list[str]:
        return [endpoint["addresses"][0] for endpoint in self.endpoints]

    @property
    def path(self) -> str:
        return f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices/{self.name}"

    def set_ready(self, position: int, ready: bool) -> None:
        self.endpoints[position]["conditions"] = _conditions(ready)

    def manifest(self) -> dict:
        labels = {"kubernetes.io/service-name": self.service}
        return {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"namespace": self.namespace, "name": self.name, "labels": labels},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": PORT}],
            "endpoints": self.endpoints,
        }


def make_slices(namespace: str, instances: int, replicas: int = REPLICAS) -> list[Slice]:
    """Of Services with `replicas` ready Pods each. `namespace` has four letters."""
    services = (f"{namespace}-{number:05}" for number in range(instances // replicas))
    sizes = [min(_SLICE_SIZE, replicas - start) for start in range(0, replicas, _SLICE_SIZE)]
    return [
        Slice(namespace, name, f"{name}-{n}", [_endpoint(namespace, name) for _ in range(size)])
        for name in services
        for n, size in enumerate(sizes)
    ]


def service_manifest(namespace: str, name: str) -> dict:
    """Headless, so that it needs nothing of the API server's allocator."""
    ports = [{"name": "http", "port": PORT}]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"clusterIP": "None", "selector": {"app": name}, "ports": ports},
    }


def pod_labels(service: str) -> dict[str, str]:
    return {"app": service, "version": "v1", "pod-template-hash": template_hash(service)}


def template_hash(service: str) -> str:
    return f"7d{zlib.crc32(service.encode()):08x}"


def _endpoint(namespace: str, service: str) -> dict:
    serial = next(_serials)
    name = f"{service}-{template_hash(service)}-{serial:06x}"
    pod = {"kind": "Pod", "namespace": namespace, "name": name, "uid": str(uuid.uuid4())}
    return {
        "addresses": [next(_addresses)],
        "conditions": _conditions(True),
        "nodeName": f"node-{serial % _NODES:04}",
        "zone": ZONE,
        "targetRef": pod,
    }


def _conditions(ready: bool) -> dict[str, bool]:
    return {"ready": ready, "serving": ready, "terminating": False}
