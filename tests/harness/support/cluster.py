"""Builds what a test needs in a namespace of its own, and plays the scheduler and the kubelet."""

import ipaddress
import itertools
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from tests.harness.support.accounts import Account, Accounts
from tests.harness.support.kube_api import Json
from tests.harness.support.waiting import eventually

Ports = Mapping[str, int | tuple[int, int | str] | Json]
"""By name: a number, (port, target port), or the port's own fields."""

GATE = "svcmirror/registered"

_HTTP: Ports = {"http": 8080}
_BY_APP: Any = object()
_serials = itertools.count(1)


def pod_address() -> str:
    """A new 10.x address. Slices refuse loopback ones, so nothing may ever dial a Pod."""
    return str(ipaddress.ip_address("10.128.0.0") + next(_serials))


@dataclass(frozen=True)
class Pod:
    name: str
    ip: str
    uid: str


class Cluster:
    """A new namespace. `close` empties it, and removes the cluster-wide objects made through it."""

    def __init__(self, control_plane, namespace: str | None = None) -> None:
        self.control_plane, self.api = control_plane, control_plane.api
        self.namespace = namespace or f"test-{secrets.token_hex(4)}"
        self.kubeconfig: Path = control_plane.kubeconfig(namespace=self.namespace)
        self._accounts = Accounts(self)
        self._kinds = dict.fromkeys(["Service", "Pod", "EndpointSlice"])
        self._cluster_wide: set[tuple[str, str]] = set()
        self._others: list[Cluster] = []
        self.api.apply(_manifest("v1", "Namespace", self.namespace))

    def another(self, namespace: str | None = None) -> "Cluster":
        """A second namespace, closed with this one."""
        self._others.append(Cluster(self.control_plane, namespace))
        return self._others[-1]

    # Any object

    def apply(self, manifest: Json) -> Json:
        kind, metadata = manifest["kind"], manifest["metadata"]
        if self.api.kind(kind, manifest["apiVersion"]).namespaced:
            self._kinds[kind] = None
            manifest = manifest | {"metadata": {"namespace": self.namespace} | metadata}
        elif kind not in ("CustomResourceDefinition", "Namespace"):  # These are slow to go.
            self._cluster_wide.add((kind, metadata["name"]))
        return self.api.apply(manifest)

    def get(self, kind: str, name: str) -> Json | None:
        return self.api.get(kind, name, self.namespace)

    def list(self, kind: str, selector: str = "") -> Sequence[Json]:
        return self.api.list(kind, self.namespace, selector)

    def events(self, name: str) -> Sequence[Json]:
        """svcmirror's, about that object. Controllers write Events too, on a conflict."""
        return [
            event
            for event in self.list("Event")
            if (event["source"].get("component"), event["involvedObject"]["name"])
            == ("svcmirror", name)
        ]

    def patch(self, kind: str, name: str, changes: Json) -> Json:
        """A merge patch: None removes a key. `name` may be `NAME/status`."""
        return self.api.patch(kind, name, changes, self.namespace)

    def annotate(self, kind: str, name: str, annotations: Mapping[str, str | None]) -> Json:
        return self.patch(kind, name, {"metadata": {"annotations": annotations}})

    def label(self, kind: str, name: str, labels: Mapping[str, str | None]) -> Json:
        return self.patch(kind, name, {"metadata": {"labels": labels}})

    def delete(self, kind: str, name: str) -> None:
        self.api.delete(kind, name, self.namespace)

    # Services

    def service(
        self,
        name: str,
        ports: Ports = _HTTP,
        *,
        selector: Mapping[str, str] | None = _BY_APP,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        **spec: Any,
    ) -> Json:
        """Creates or replaces it. It selects `app=NAME`; further keywords go into its spec."""
        spec["ports"] = _ports(ports)
        if selector is not None:
            spec["selector"] = {"app": name} if selector is _BY_APP else selector
        return self.apply(_manifest("v1", "Service", name, labels, annotations, spec=spec))

    def slice(
        self,
        service: str,
        endpoints: Iterable[str | Json],
        ports: Ports = _HTTP,
        *,
        name: str | None = None,
    ) -> Json:
        """Creates or replaces a hand-written slice. An endpoint is an address, or its fields."""
        entries = [{"addresses": [e]} if isinstance(e, str) else e for e in endpoints]
        ipv6 = any(":" in entry["addresses"][0] for entry in entries)
        labels = {
            "kubernetes.io/service-name": service,
            "endpointslice.kubernetes.io/managed-by": "tests",
        }
        manifest = _manifest("discovery.k8s.io/v1", "EndpointSlice", name or service, labels)
        family = "IPv6" if ipv6 else "IPv4"
        return self.apply(
            manifest | {"addressType": family, "endpoints": entries, "ports": _ports(ports)}
        )

    def ready_addresses(self, service: str) -> set[str]:
        """What the Service's slices hold at this moment."""
        return {
            endpoint["addresses"][0]
            for found in self.list("EndpointSlice", f"kubernetes.io/service-name={service}")
            for endpoint in found.get("endpoints") or ()
            if endpoint.get("conditions", {}).get("ready", True)
        }

    # Nodes and Pods

    def node(
        self,
        name: str | None = None,
        *,
        address: str = "127.0.0.1",
        ready: bool = True,
        zone: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Creates or updates it, and returns its name. Pods run on the one without a name."""
        name = name or self._default_node
        labels = {**(labels or {}), **({"topology.kubernetes.io/zone": zone} if zone else {})}
        self.apply(_manifest("v1", "Node", name, labels))
        addresses = [{"type": "InternalIP", "address": address}]
        self.patch("Node", f"{name}/status", {"status": {"addresses": addresses, **_ready(ready)}})
        return name

    def pod(
        self,
        name: str | None = None,
        *,
        app: str | None = None,
        ip: str | Sequence[str] | None = None,
        ready: bool = True,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        node: str | None = None,
        **spec: Any,
    ) -> Pod:
        """A running Pod labelled `app`. Two IPs make it dual-stack; keywords go into its spec."""
        name = name or f"{app}-{next(_serials)}"
        ips = [ip] if isinstance(ip, str) else ip or [pod_address()]
        if node is None and ("Node", self._default_node) not in self._cluster_wide:
            self.node()  # A Pod on no known Node is left out of slices.
        labels = {**({"app": app} if app else {}), **(labels or {})}
        containers = [{"name": "app", "image": "app"} | c for c in spec.get("containers", [{}])]
        spec |= {"nodeName": node or self._default_node, "containers": containers}
        stored = self.apply(_manifest("v1", "Pod", name, labels, annotations, spec=spec))
        status = {"phase": "Running", "podIP": ips[0], "podIPs": [{"ip": one} for one in ips]}
        self.patch("Pod", f"{name}/status", {"status": status | _ready(ready)})
        return Pod(name, ips[0], stored["metadata"]["uid"])

    def pods(self, app: str, count: int, **options: Any) -> Sequence[Pod]:
        return [self.pod(app=app, **options) for _ in range(count)]

    def set_ready(self, pod: Pod, ready: bool = True) -> None:
        self.patch("Pod", f"{pod.name}/status", {"status": _ready(ready)})

    def gated_pod(
        self, name: str | None = None, *, gates: Sequence[str] = (GATE,), **options: Any
    ) -> Pod:
        """A Pod with readiness gates, whose containers are ready. It takes `pod`'s options."""
        listed = [{"conditionType": gate} for gate in gates]
        pod = self.pod(name, ready=False, readinessGates=listed, **options)
        self.kubelet(pod)
        return pod

    def kubelet(self, pod: Pod, *, containers_ready: bool = True) -> bool:
        """Syncs the Pod once: it is Ready if its containers are and every gate is open."""
        stored, now = self.get("Pod", pod.name), _timestamp()
        before = {each["type"]: each["status"] for each in stored["status"]["conditions"]}
        gates = [each["conditionType"] for each in stored["spec"].get("readinessGates", ())]
        ready = containers_ready and all(before.get(gate) == "True" for gate in gates)
        for kind, status in {"ContainersReady": containers_ready, "Ready": ready}.items():
            if before.get(kind) != str(status):
                self.set_condition(pod, kind, status, now)
        return ready

    def pass_gate(self, pod: Pod) -> None:
        """Waits until its gates are open, and then makes it Ready, as the kubelet would."""
        eventually(lambda: self.kubelet(pod), what=f"the gates of {pod.name}")

    def condition(self, pod: Pod, kind: str = GATE) -> Json | None:
        conditions = self.get("Pod", pod.name)["status"]["conditions"]
        return next((each for each in conditions if each["type"] == kind), None)

    def set_condition(self, pod: Pod, kind: str, status: bool, since: str | None = None) -> None:
        """Unlike `set_ready`, it leaves the Pod's other conditions in place."""
        entry = {"type": kind, "status": str(status), "lastTransitionTime": since or _timestamp()}
        self.api.request(
            "PATCH",
            self.api.kind("Pod").path(self.namespace, f"{pod.name}/status"),
            {"status": {"conditions": [entry]}},
            headers={"Content-Type": "application/strategic-merge-patch+json"},
        )

    def terminate(self, pod: Pod) -> None:
        """It stays Terminating, and as ready as it was, until `remove`."""
        self.api.delete("Pod", pod.name, self.namespace, grace=3600)

    def remove(self, pod: Pod) -> None:
        self.delete("Pod", pod.name)

    def roll(self, app: str, **options: Any) -> Sequence[Pod]:
        """Replaces the app's Pods one by one, in a Deployment's order, and returns the new ones."""
        successors = []
        for found in self.list("Pod", f"app={app}"):
            old = Pod(found["metadata"]["name"], found["status"]["podIP"], found["metadata"]["uid"])
            successors.append(self.pod(app=app, ready=False, **options))
            self.set_ready(successors[-1])
            self.terminate(old)
            self.remove(old)
        return successors

    # Access

    def account(
        self, name: str = "mirror", rules: Sequence[Json] = (), *, cluster_wide: bool = False
    ) -> Account:
        """A ServiceAccount with these rules (see `accounts.rule`). Each call gives a new token."""
        account = self._accounts.create(name)
        self.grant(account, rules, cluster_wide=cluster_wide)
        return account

    def grant(
        self, user: Account | str, rules: Sequence[Json], *, cluster_wide: bool = False
    ) -> None:
        """Adds to what the user may do here, or everywhere. Returns once that is in force."""
        if rules:
            self._accounts.grant(user if isinstance(user, str) else user.user, rules, cluster_wide)

    def close(self) -> None:
        for other in self._others:
            other.close()
        for kind in self._kinds:
            self.api.delete(kind, None, self.namespace)
        for kind, name in self._cluster_wide:
            self.api.delete(kind, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _default_node(self) -> str:
        return f"node-{self.namespace}"


def _manifest(api_version, kind, name, labels=None, annotations=None, **fields) -> Json:
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    given = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": given, **fields}


def _ports(ports: Ports) -> list[Json]:
    def fields(port) -> Json:
        if isinstance(port, tuple):
            return {"port": port[0], "targetPort": port[1]}
        return {"port": port} if isinstance(port, int) else port

    return [{"name": name, "protocol": "TCP", **fields(port)} for name, port in ports.items()]


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _ready(ready: bool) -> Json:
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}
