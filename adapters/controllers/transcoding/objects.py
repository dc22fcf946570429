"""The few fields of Deployments, ReplicaSets and Pods that transcoding reads."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from adapters.controllers.transcoding.annotations import relevant
from adapters.controllers.transcoding.envoy import sidecar_owner
from adapters.core.model import ObjectRef, Subject
from adapters.kube.resource import Json, Resource

KIND = "Deployment"
REVISION = "deployment.kubernetes.io/revision"
TEMPLATE_HASH = "pod-template-hash"


class Deployment(NamedTuple):
    """A Deployment's identity, and its transcoding annotations."""

    ref: ObjectRef
    uid: str
    annotations: Mapping[str, str]

    @property
    def subject(self) -> Subject:
        return Subject("apps/v1", *self.ref, self.uid)


class Revision(NamedTuple):
    """A Deployment's ReplicaSet that has a ready Pod."""

    deployment: ObjectRef
    deployment_uid: str
    name: str
    uid: str
    number: int
    pod_labels: Mapping[str, str]
    annotations: Mapping[str, str]
    match_labels: Mapping[str, str] = MappingProxyType({})
    named_ports: Mapping[str, int] = MappingProxyType({})
    sidecar_owner: str = ""

    @property
    def selector(self) -> dict[str, str]:
        """The Deployment's own, which no rollout can change; failing that, the template's."""
        return _without_hash(self.match_labels) or _without_hash(self.pod_labels)


def newest(deployment: Deployment, revisions: Iterable[Revision]) -> Revision | None:
    """A rollback gives the old ReplicaSet a new number, so it needs no case of its own."""
    own = (revision for revision in revisions if revision.deployment_uid == deployment.uid)
    return max(own, key=lambda revision: (revision.number, revision.name), default=None)


def ready_addresses(revision: Revision, pods: Iterable[Json]) -> list[str]:
    return [
        pod["status"]["podIP"]
        for pod in pods
        if _is_ready(pod) and (_owner(pod, "ReplicaSet") or {}).get("uid") == revision.uid
    ]


def _is_ready(pod: Json) -> bool:
    status = pod.get("status") or {}
    conditions = {each["type"]: each["status"] for each in status.get("conditions") or ()}
    return (
        conditions.get("Ready") == "True"
        and bool(status.get("podIP"))
        and not pod["metadata"].get("deletionTimestamp")
    )


def _owner(raw: Json, kind: str) -> Json | None:
    owners = raw["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner["kind"] == kind), None)


def _deployment(raw: Json) -> Deployment | None:
    metadata = raw["metadata"]
    if metadata.get("deletionTimestamp"):
        return None  # A foreground deletion waits for the filter: repairing it would block that.
    ref = ObjectRef(KIND, metadata["namespace"], metadata["name"])
    return Deployment(ref, metadata.get("uid", ""), relevant(metadata.get("annotations") or {}))


def _revision(raw: Json) -> Revision | None:
    metadata, owner = raw["metadata"], _owner(raw, KIND)
    annotations = metadata.get("annotations") or {}
    number = annotations.get(REVISION, "")
    if not (owner and number.isdecimal() and (raw.get("status") or {}).get("readyReplicas")):
        return None
    template = raw["spec"]["template"]
    labels = template.get("metadata", {}).get("labels") or {}
    containers = _running_containers(template.get("spec") or {})
    return Revision(
        deployment=ObjectRef(KIND, metadata["namespace"], owner["name"]),
        deployment_uid=owner["uid"],
        name=metadata["name"],
        uid=metadata["uid"],
        number=int(number),
        pod_labels=labels,
        annotations=relevant(annotations),
        match_labels=(raw["spec"].get("selector") or {}).get("matchLabels") or {},
        named_ports={
            port["name"]: port["containerPort"]
            for container in reversed(containers)  # The first of a name wins.
            for port in container.get("ports") or ()
            if port.get("name")
        },
        sidecar_owner=_injected_owner(containers) or _future_owner(metadata, labels),
    )


def _running_containers(pod_spec: Json) -> list[Json]:
    init = pod_spec.get("initContainers") or ()
    sidecars = (each for each in init if each.get("restartPolicy") == "Always")
    return [*(pod_spec.get("containers") or ()), *sidecars]


def _injected_owner(containers: Iterable[Json]) -> str | None:
    """`istioctl kube-inject` writes it in the template, and may have guessed the namespace."""
    variables = (each for container in containers for each in container.get("env") or ())
    return next((each.get("value") for each in variables if each["name"] == "ISTIO_META_OWNER"), "")


def _future_owner(replica_set: Json, pod_labels: Mapping[str, str]) -> str:
    """Istio's webhook sees only the ReplicaSet's name, and takes the hash off it."""
    namespace, name = replica_set["namespace"], replica_set["name"]
    stem = name.removesuffix(f"-{pod_labels.get(TEMPLATE_HASH, '')}")
    return sidecar_owner(namespace, stem, "replicasets" if stem == name else "deployments")


def _without_hash(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key != TEMPLATE_HASH}


DEPLOYMENTS = Resource("apps/v1", KIND, "deployments", _deployment, metadata_only=True)
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets", _revision)
