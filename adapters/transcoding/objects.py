"""The few fields of Deployments, ReplicaSets and Pods that transcoding reads."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from adapters.kube.resource import Json, Resource
from adapters.model import ObjectRef, Subject
from adapters.transcoding.annotations import relevant

KIND = "Deployment"
REVISION = "deployment.kubernetes.io/revision"


class Deployment(NamedTuple):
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
    return Revision(
        deployment=ObjectRef(KIND, metadata["namespace"], owner["name"]),
        deployment_uid=owner["uid"],
        name=metadata["name"],
        uid=metadata["uid"],
        number=int(number),
        pod_labels=raw["spec"]["template"].get("metadata", {}).get("labels") or {},
        annotations=relevant(annotations),
    )


DEPLOYMENTS = Resource("apps/v1", KIND, "deployments", _deployment, metadata_only=True)
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets", _revision)
