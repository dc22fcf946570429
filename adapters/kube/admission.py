"""Checks a manifest as the API server would, so that a slip is never taken for something else."""

import json
import re
import unicodedata
from typing import Any

from adapters.kube.resource import Json

_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a number", bool: "a boolean"}

# For the fields that decide what is mirrored: a type, or the words that are allowed.
_PORT = {"name": str, "port": int, "nodePort": int, "protocol": "TCP|UDP|SCTP", "appProtocol": str}
_METADATA = {"name": str, "namespace": str, "uid": str, "labels": dict, "annotations": dict}
_SCHEMAS: dict[tuple[str, str], Json] = {
    ("", "Service"): {
        "spec": {
            "type": "ClusterIP|NodePort|LoadBalancer|ExternalName",
            "selector": dict,
            "ports": [_PORT],
            "clusterIP": str,
            "ipFamilies": ["IPv4|IPv6"],
            "externalIPs": [str],
        },
        "status": {"loadBalancer": {"ingress": [{"ip": str, "hostname": str}]}},
    },
    ("", "Endpoints"): {"subsets": [{"addresses": [{"ip": str}], "ports": [_PORT]}]},
    ("discovery.k8s.io", "EndpointSlice"): {
        "addressType": "IPv4|IPv6|FQDN",
        "ports": [_PORT],
        "endpoints": [
            {
                "addresses": [str],
                "conditions": {"ready": bool, "serving": bool, "terminating": bool},
                "targetRef": {"name": str, "uid": str},
                "nodeName": str,
                "zone": str,
            }
        ],
    },
}
_KINDS = {kind.lower(): kind for kind in ("Pod", "Node", "List", *(kind for _, kind in _SCHEMAS))}
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def admit(raw: Json, namespace: str) -> tuple[Json, list[str]]:
    """A copy with its defaults, and what had to be guessed in it. Raises ValueError."""
    kind = raw.get("kind") or "an object"
    check_fields(raw, {"apiVersion": str, "kind": str, "metadata": _METADATA}, kind)
    metadata = dict(raw.get("metadata") or {})
    metadata["namespace"] = metadata.get("namespace") or namespace
    name = metadata["name"] = metadata.get("name") or metadata.get("generateName") or ""
    what = f"{kind} {name}".strip()
    if not (raw.get("kind") and raw.get("apiVersion")):
        raise ValueError(f"{what}: give it a kind and an apiVersion")
    meant = _KINDS.get(re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower(), kind)
    if meant != kind:
        raise ValueError(f"{what}: write its kind as {meant}, not {kind!r}")

    admitted = raw | {"metadata": metadata}
    texts = [(metadata, "labels"), (metadata, "annotations")]
    if schema := _SCHEMAS.get((group_of(raw["apiVersion"]), kind)):
        if not _NAME.fullmatch(name.removesuffix("-")):
            raise ValueError(
                f"{what}: metadata.name must be lower-case letters, digits and hyphens"
            )
        check_fields(raw, schema, what)
        if kind == "Service":
            admitted["spec"] = dict(raw.get("spec") or {})
            texts.append((admitted["spec"], "selector"))
    return admitted, [doubt for parent, field in texts for doubt in _quote(parent, field, what)]


def check_fields(value: Any, schema: Any, what: str, path: str = "") -> None:
    """Raises ValueError. A field that is absent or null passes."""
    wanted = _TYPE_NAMES[schema if isinstance(schema, type) else type(schema)]
    if _TYPE_NAMES.get(type(value)) != wanted:
        raise ValueError(f"{what}: {path} must be {wanted}")
    if isinstance(schema, str) and value and value not in schema.split("|"):
        raise ValueError(f"{what}: {path} must be one of {schema.replace('|', ', ')}")
    if isinstance(schema, list):
        for index, item in enumerate(value):
            check_fields(item, schema[0], what, f"{path}[{index}]")
    if isinstance(schema, dict):
        for key, inner in schema.items():
            if value.get(key) is not None:
                check_fields(value[key], inner, what, f"{path}.{key}".lstrip("."))


def _quote(parent: Json, field: str, what: str) -> list[str]:
    """Turns `true` and `80` into the text that was meant, and returns a line about each."""
    quoted, doubts = {}, []
    for key, value in (parent.get(field) or {}).items():
        fault = f"{what}: {key} in its {field} must be text: quote it"
        if isinstance(value, int | float):
            doubts.append(f"{fault}, or the cluster will refuse it")
            value = json.dumps(value)
        if not isinstance(value, str | None):
            raise ValueError(fault)
        quoted[str(key)] = value or ""
    parent[field] = quoted
    return doubts
