"""A Deployment's EnvoyFilter, in transflect's shape, and what it is made from."""

import json
from typing import NamedTuple

from adapters.controllers.transcoding import envoy
from adapters.controllers.transcoding.annotations import (
    TRANSFLECT,
    Exposure,
    port_of_revision,
)
from adapters.controllers.transcoding.objects import KIND, REVISION, Deployment, Revision
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef, OwnerMark, Record
from adapters.kube.applied import DIGEST_ANNOTATION, object_record
from adapters.kube.resource import Json

APP = "transflect"  # Every filter's `app` label.

_DEPLOYMENT = f"{TRANSFLECT}deployment"
_MADE_FROM = f"{PREFIX}made-from"
_SET_BY = {
    "prefix": "http-path-prefix",
    "include": "include-grpc-services",
    "exclude": "exclude-grpc-services",
}


class FilterInputs(NamedTuple):
    """All that a filter is made from, besides the server's answers."""

    revision: Revision
    exposure: Exposure
    grpc_web: bool = False

    @classmethod
    def of(cls, deployment: Deployment, revision: Revision, exposure: Exposure) -> "FilterInputs":
        if not revision.selector:
            raise Rejected(
                "its Pods have no label, so a filter would apply to the whole namespace",
                "label the Pod template",
                "NoPodLabels",
            )
        port = port_of_revision(deployment.annotations, revision.annotations) or exposure.port
        return cls(revision._replace(annotations={}), exposure._replace(port=port))


def filter_record(mark: OwnerMark, inputs: FilterInputs, api: envoy.Api) -> Record[Json]:
    """Raises Rejected if it is too large."""
    revision, exposure, grpc_web = inputs
    source = revision.deployment
    owner = {
        "apiVersion": "apps/v1",
        "kind": KIND,
        "name": source.name,
        "uid": revision.deployment_uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }
    annotations = {
        # No version number: an upgrade that changes nothing must not rewrite every filter.
        f"{TRANSFLECT}version": "transflect-svcmirror",
        f"{TRANSFLECT}replicaset": revision.name,
        f"{TRANSFLECT}port": str(exposure.port),
        _DEPLOYMENT: f"{source.namespace}/{source.name}",
        REVISION: str(revision.number),
        _MADE_FROM: json.dumps({"replica_set_uid": revision.uid, **exposure._asdict()}),
    }
    sidecars = envoy.Sidecars(revision.sidecar_owner, grpc_web)
    manifest = {
        "apiVersion": envoy.API_VERSION,
        "kind": envoy.KIND,
        "metadata": {
            "namespace": source.namespace,
            "name": source.name + envoy.NAME_SUFFIX,
            "labels": {"app": APP},
            "annotations": annotations,
            "ownerReferences": [owner],
        },
        "spec": envoy.filter_spec(api, exposure, revision.selector, sidecars),
    }
    return object_record(mark, source, manifest)


def recovered(mark: OwnerMark, inputs: FilterInputs, stored: Record[Json]) -> Record[Json] | None:
    """The filter for these inputs, if the stored one's descriptors were made from them.

    The digest covers the inputs and the descriptors, so a change to either shows.
    """
    if (api := envoy.api_in(stored.content.get("spec", {}))) is None:
        return None
    try:
        record = filter_record(mark, inputs, api)
    except Rejected:
        return None
    return record if _digest(record) == _digest(stored) else None


def moved_first(
    mark: OwnerMark, stored: Record[Json], port: int, sidecars: envoy.Sidecars
) -> Record[Json]:
    """A stored filter, placed before authorization with the descriptors that it has."""
    spec = envoy.moved_first(stored.content["spec"], port, sidecars)
    return object_record(mark, stored.source, stored.content | {"spec": spec})


def inputs_of(record: Record[Json]) -> Json | None:
    """What a filter was made from, under the names of the settings. None if it does not say."""
    try:
        inputs = dict(json.loads(record.content["metadata"]["annotations"][_MADE_FROM]))
    except (KeyError, TypeError, ValueError):
        return None
    return {_SET_BY.get(key, key): value for key, value in inputs.items()}


def owner_uid(record: Record[Json]) -> str | None:
    owners = record.content["metadata"].get("ownerReferences") or ()
    return next((str(owner["uid"]) for owner in owners if owner["kind"] == KIND), None)


def source_by_name(namespace: str, filter_name: str) -> ObjectRef:
    return ObjectRef(KIND, namespace, filter_name.removesuffix(envoy.NAME_SUFFIX))


def transflects_source(raw: Json) -> ObjectRef | None:
    """The Deployment of a filter that is named, labelled and annotated as transflect does it."""
    metadata = raw["metadata"]
    source = source_by_name(metadata["namespace"], metadata["name"])
    found = (
        metadata["name"],
        (metadata.get("labels") or {}).get("app"),
        (metadata.get("annotations") or {}).get(_DEPLOYMENT),
    )
    expected = (source.name + envoy.NAME_SUFFIX, APP, f"{source.namespace}/{source.name}")
    return source if found == expected else None


def _digest(record: Record[Json]) -> object:
    return record.content["metadata"]["annotations"].get(DIGEST_ANNOTATION)
