"""The Services and Ingresses that exist for the length of one reflection."""

import contextlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from adapters.controllers.transcoding.channel import REFLECTION_SERVICES
from adapters.controllers.transcoding.objects import KIND, Revision
from adapters.core.error_log import ErrorLog
from adapters.core.errors import MirrorError
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.scope import Scope
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import WriteFence
from adapters.kube.applied import SOURCE_ANNOTATION
from adapters.kube.client import ApiError, KubeClient
from adapters.kube.resource import Json, Resource

log = logging.getLogger(__name__)

TEMPORARY_LABEL = "svcmirror/temporary"
_NAME_PREFIX = "svcmirror-grpc-"
RANDOM_PART = re.compile(rf"(?<={_NAME_PREFIX})[0-9a-f]+")

_SERVICES: Resource[Json] = Resource("v1", "Service", "services", dict)
_INGRESSES: Resource[Json] = Resource("networking.k8s.io/v1", "Ingress", "ingresses", dict)
_FENCE_POLL = 1.0


class Orphans(NamedTuple):
    """The API paths of temporary objects that no reflection uses."""

    paths: list[str]
    failure: str | None  # Why the list may be incomplete.


class TemporaryObjects:
    """Creates and deletes the temporary objects. Safe on any thread.

    Each has a random name and is created, never updated, so it cannot replace another object.
    The leader deletes those that a crash left. Otherwise the garbage collector does, with their
    ReplicaSet.
    """

    def __init__(
        self,
        client: KubeClient,
        fence: WriteFence,
        mark: OwnerMark,
        scope: Scope,
        *,
        sweep_interval: float,
        with_ingresses: bool,
    ) -> None:
        self._client = client
        self._fence = fence
        self._scope = scope
        self._sweep_interval = sweep_interval
        self._labels = {**mark.labels(), TEMPORARY_LABEL: "true"}
        self._kinds = (_INGRESSES, _SERVICES) if with_ingresses else (_SERVICES,)
        self._in_use: set[str] = set()  # Paths.
        self._closed = threading.Event()

    def service(
        self, revision: Revision, port: int, protocol: str
    ) -> contextlib.AbstractContextManager[Json]:
        """Selects that revision's Pods alone: their labels include the template's hash."""
        owner = _reference("apps/v1", "ReplicaSet", revision.name, revision.uid)
        spec = {"selector": dict(revision.pod_labels), "ports": [{"name": protocol, "port": port}]}
        name = _NAME_PREFIX + secrets.token_hex(5)
        return self._created(_SERVICES, name, revision, owner, spec, {"svcmirror/enabled": "false"})

    def ingress(
        self, revision: Revision, service: Json, host: str
    ) -> contextlib.AbstractContextManager[Json]:
        """Routes reflection and nothing else, since the gateway may face the world."""
        name, port = service["metadata"]["name"], service["spec"]["ports"][0]["port"]
        backend = {"service": {"name": name, "port": {"number": port}}}
        paths = [
            {"path": f"/{each}/ServerReflectionInfo", "pathType": "Exact", "backend": backend}
            for each in REFLECTION_SERVICES
        ]
        owner = _reference("v1", "Service", name, service["metadata"]["uid"])
        spec = {"rules": [{"host": host, "http": {"paths": paths}}]}
        ingress_class = {"kubernetes.io/ingress.class": "istio"}
        return self._created(_INGRESSES, name, revision, owner, spec, ingress_class)

    def open(self) -> None:
        if not self._fence.read_only:
            MonitoredThread("grpc-sweep", self._keep_sweeping).start()

    def close(self) -> None:
        """The threads that made them will not outlive the process, so remove those in use."""
        self._closed.set()
        all(map(self.remove, self._in_use.copy()))  # Stops at the first failure.

    @contextlib.contextmanager
    def _created(
        self,
        kind: Resource[Json],
        name: str,
        revision: Revision,
        owner: Json,
        spec: Json,
        annotations: dict[str, str],
    ) -> Iterator[Json]:
        namespace = revision.deployment.namespace
        metadata = {
            "name": name,
            "labels": self._labels,
            "annotations": {**annotations, SOURCE_ANNOTATION: str(revision.deployment)},
            "ownerReferences": [owner],
        }
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
        path = kind.path(namespace, name)
        self._in_use.add(path)
        try:
            # If this times out and is applied after all, the sweep finds it.
            created = self._client.request("POST", kind.path(namespace), body=body | {"spec": spec})
            try:
                yield created
            finally:
                self.remove(path)
        finally:
            self._in_use.discard(path)

    def remove(self, path: str) -> bool:
        """Whether it is gone."""
        try:
            self._client.request("DELETE", path)
        except MirrorError as error:
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND):
                log.warning("temporary object left", extra={"object": path, "error": str(error)})
                return False
        return True

    def _keep_sweeping(self) -> None:
        due, error_log = 0.0, ErrorLog(log, "temporary objects not swept")
        while not self._closed.is_set():
            if not self._fence.is_open:
                due = 0.0  # A new leader sweeps at once.
            elif time.monotonic() >= due:
                due = time.monotonic() + self._sweep_interval
                if failure := self._sweep():
                    error_log.failed(failure)
                else:
                    error_log.succeeded()
            self._closed.wait(_FENCE_POLL)

    def _sweep(self) -> str | None:
        """Deletes the orphans. Returns the error if some could not be listed."""
        found = self.orphans()
        for path in found.paths:
            if self.remove(path):
                log.info("temporary object swept", extra={"object": path})
        return found.failure

    def orphans(self) -> Orphans:
        """Our objects that nothing uses. If one namespace is forbidden, the rest are listed."""
        selector = ",".join(f"{key}={value}" for key, value in self._labels.items())
        paths, failure = [], None
        for kind in self._kinds:
            for namespace in self._scope.namespaces or (None,):
                try:
                    found = self._client.request(
                        "GET", kind.path(namespace), query={"labelSelector": selector}
                    )
                except MirrorError as error:
                    failure = str(error)
                    continue
                for metadata in (raw["metadata"] for raw in found.get("items") or ()):
                    path = kind.path(metadata["namespace"], metadata["name"])
                    if self._scope.covers(_deployment_of(metadata)) and path not in self._in_use:
                        paths.append(path)
        return Orphans(paths, failure)


def _deployment_of(metadata: Json) -> ObjectRef:
    source = (metadata.get("annotations") or {}).get(SOURCE_ANNOTATION, "")
    return ObjectRef(KIND, metadata["namespace"], source.rpartition("/")[2])


def _reference(api_version: str, kind: str, name: str, uid: str) -> Json:
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}
