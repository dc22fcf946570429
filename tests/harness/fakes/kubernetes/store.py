"""Versioned objects and the history of their changes. A stored object is never mutated."""

import ipaddress
import itertools
import threading
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from tests.harness.support.kube_api import Json, Kind

KINDS = {
    "ConfigMap": Kind("v1", "configmaps", True),
    "EndpointSlice": Kind("discovery.k8s.io/v1", "endpointslices", True),
    "Event": Kind("v1", "events", True),
    "Lease": Kind("coordination.k8s.io/v1", "leases", True),
    "Namespace": Kind("v1", "namespaces", False),
    "Node": Kind("v1", "nodes", False),
    "Pod": Kind("v1", "pods", True),
    "Service": Kind("v1", "services", True),
}
_SET_BY_SERVER = ("uid", "creationTimestamp", "resourceVersion")


class Failure(Exception):
    def __init__(self, code: int, reason: str, message: str, name: str = "") -> None:
        self.status = {
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": code,
            "reason": reason,
            "message": message,
            "details": {"name": name} if name else {},
        }


class Change(NamedTuple):
    version: int
    kind: str
    before: Json | None
    after: Json | None


def merged(base: Json, patch: Json) -> Json:
    """JSON merge patch, RFC 7386."""
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            is_nested = isinstance(value, dict)
            result[key] = merged(result.get(key) or {}, value) if is_nested else value
    return result


def _removals(earlier: Json, later: Json) -> Json:
    """The merge patch that removes what only `earlier` has."""
    nested = {
        key: _removals(value, later.get(key) or {})
        for key, value in earlier.items()
        if isinstance(value, dict)
    }
    return dict.fromkeys(earlier.keys() - later.keys()) | nested


class Store:
    """Callers on several threads hold `changed`, which is notified of every write."""

    def __init__(self, after_write: Callable[["Store", Change], None]) -> None:
        self.changed = threading.Condition()
        self.version = 100
        self._after_write = after_write
        self._objects: dict[str, dict[tuple[str, str], Json]] = {kind: {} for kind in KINDS}
        self._history: list[Change] = []
        self._applied: dict[tuple[str, str], Json] = {}
        self._serials = itertools.count(10)

    def all(self, kind: str, namespace: str = "") -> list[Json]:
        stored = sorted(self._objects[kind].items())
        return [found for (where, _), found in stored if namespace in ("", where)]

    def find(self, kind: str, namespace: str, name: str) -> Json | None:
        return self._objects[kind].get((namespace, name))

    def get(self, kind: str, namespace: str, name: str) -> Json:
        if found := self.find(kind, namespace, name):
            return found
        raise Failure(404, "NotFound", f'{KINDS[kind].plural} "{name}" not found', name)

    def since(self, version: int) -> list[Change]:
        oldest = self.version - len(self._history)
        if version < oldest:
            raise Failure(410, "Expired", f"too old resource version: {version} ({oldest})")
        return self._history[version - oldest :]

    def forget_history(self) -> None:
        with self.changed:
            self._history.clear()

    def create(self, kind: str, namespace: str, manifest: Json) -> Json:
        name = manifest["metadata"]["name"]
        if namespace:
            self.get("Namespace", "", namespace)
        if self.find(kind, namespace, name):
            raise Failure(409, "AlreadyExists", f'{kind} "{name}" already exists', name)
        metadata = {"uid": str(uuid.uuid4()), "creationTimestamp": _now()}
        metadata |= {"namespace": namespace or None, "resourceVersion": None}
        fixed = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata}
        with self.changed:
            return self._commit(kind, None, merged(manifest, fixed))

    def replace(self, kind: str, namespace: str, name: str, manifest: Json) -> Json:
        before = self.get(kind, namespace, name)
        _require(manifest["metadata"], before)
        kept = {key: before["metadata"].get(key) for key in (*_SET_BY_SERVER, "namespace")}
        return self._commit(kind, before, merged(manifest, {"metadata": kept}))

    def patch(self, kind: str, namespace: str, name: str, changes: Json) -> Json:
        return self.replace(kind, namespace, name, merged(self.get(kind, namespace, name), changes))

    def patch_conditions(self, kind: str, namespace: str, name: str, changes: Json) -> Json:
        """As much of a strategic merge patch as Pods need: conditions are merged by type."""
        stored = self.get(kind, namespace, name).get("status", {}).get("conditions", ())
        by_type = {each["type"]: each for each in stored}
        for each in changes["status"]["conditions"]:
            by_type[each["type"]] = merged(by_type.get(each["type"], {}), each)
        status = {"status": {"conditions": list(by_type.values())}}
        return self.patch(kind, namespace, name, merged(changes, status))

    def apply(self, kind: str, namespace: str, name: str, manifest: Json, manager: str) -> Json:
        if before := self.find(kind, namespace, name):
            earlier = self._applied.get((before["metadata"]["uid"], manager), {})
            changes = _removals(earlier, manifest)
            after = self.replace(kind, namespace, name, merged(merged(before, changes), manifest))
        else:
            after = self.create(kind, namespace, manifest)
        self._applied[after["metadata"]["uid"], manager] = manifest
        return after

    def delete(self, kind: str, namespace: str, name: str, options: Json) -> Json:
        before = self.get(kind, namespace, name)
        _require(options.get("preconditions") or {}, before)
        is_bound = kind == "Pod" and before["spec"].get("nodeName")
        if is_bound and int(options.get("gracePeriodSeconds", 30)):
            return self.patch(kind, namespace, name, {"metadata": {"deletionTimestamp": _now()}})
        self._commit(kind, before, None)
        return before

    def _commit(self, kind: str, before: Json | None, after: Json | None) -> Json | None:
        if after and kind == "Service":
            after = after | {"spec": self._with_defaults(after["spec"])}
        if after == before:
            return before
        self.version += 1
        metadata = (after or before)["metadata"]
        key = metadata.get("namespace", ""), metadata["name"]
        if after:
            after = self._objects[kind][key] = at_version(after, self.version)
        else:
            del self._objects[kind][key]
        self._history.append(change := Change(self.version, kind, before, after))
        self.changed.notify_all()
        self._after_write(self, change)
        return after

    def _with_defaults(self, spec: Json) -> Json:
        address = spec.get("clusterIP") or ipaddress.ip_address("10.96.0.0") + next(self._serials)
        defaults = {"type": "ClusterIP", "ipFamilies": ["IPv4"], "clusterIPs": [str(address)]}
        ports = [{"protocol": "TCP", "targetPort": p["port"]} | p for p in spec.get("ports", ())]
        return defaults | spec | {"clusterIP": str(address)} | ({"ports": ports} if ports else {})


def at_version(stored: Json, version: int) -> Json:
    return merged(stored, {"metadata": {"resourceVersion": str(version)}})


def _require(expected: Json, stored: Json) -> None:
    metadata = stored["metadata"]
    if any(expected.get(key) not in (None, metadata[key]) for key in ("uid", "resourceVersion")):
        raise Failure(409, "Conflict", "the object has been modified", metadata["name"])


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
