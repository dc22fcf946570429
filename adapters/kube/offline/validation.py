"""Checks a manifest as the API server would, so that a typo is reported, not misread."""

import json
import re
import unicodedata
from typing import Any

from adapters.core.redaction import redacted
from adapters.kube.offline.schemas import (
    LABEL_KEY,
    LABEL_VALUE,
    MAX_ANNOTATION_BYTES,
    Rule,
    schemas_for,
)
from adapters.kube.resource import Json

_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a number", bool: "a boolean"}
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "uid"), str),
    **dict.fromkeys(("labels", "annotations"), dict),
}
_KINDS = {
    kind.lower(): kind
    for kind in (
        *("Pod", "Node", "List", "Service", "Endpoints", "EndpointSlice"),
        *("Ingress", "Gateway", "HTTPRoute", "GRPCRoute"),
    )
}
_MAX_QUOTED = 70


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def admit(raw: Json, namespace: str) -> tuple[Json, list[str]]:
    """A copy with its defaults, and a warning for each guess. Raises ValueError."""
    kind = raw.get("kind") or "an object"
    check_fields(raw, {"apiVersion": str, "kind": str, "metadata": _METADATA}, kind)
    metadata = dict(raw.get("metadata") or {})
    metadata["namespace"] = metadata.get("namespace") or namespace
    name = metadata.get("name") or (metadata.get("generateName") or "").removesuffix("-")
    metadata["name"] = name
    what = f"{kind} {name}".strip()
    if not (raw.get("kind") and raw.get("apiVersion")):
        raise ValueError(f"{what}: give it a kind and an apiVersion")
    meant = _KINDS.get(re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower(), kind)
    if meant != kind:
        raise ValueError(f"{what}: write its kind as {meant}, not {kind!r}")

    admitted = raw | {"metadata": metadata}
    schemas = schemas_for(group_of(raw["apiVersion"]), kind, raw)
    for schema in schemas:
        check_fields(admitted, schema, what)
    warnings = []
    texts = [(metadata, "labels"), (metadata, "annotations")]
    if schemas and kind == "Service":
        admitted["spec"] = dict(raw["spec"])
        texts.append((admitted["spec"], "selector"))
        if name[0].isdigit():  # Allowed behind the RelaxedServiceNameValidation feature gate.
            warnings.append(f"{what}: start its name with a letter, or a cluster may refuse it")
    for parent, field in texts:
        warnings += _quote(parent, field, what)
        if schemas:
            _check_texts(parent[field], field, what)
    return admitted, warnings


def check_fields(value: Any, schema: Any, what: str, path: str = "") -> None:
    """Raises ValueError. A field that is absent, null or empty text passes."""
    if isinstance(schema, Rule):
        check_fields(value, schema.schema, what, path)
        if not schema.holds(value):
            found = "" if isinstance(value, dict | list) else f", not {_quoted(value)}"
            raise ValueError(f"{what}: {path or 'it'} must {schema.must}{found}")
        return
    if schema is object:
        return
    wanted = _TYPE_NAMES[schema if isinstance(schema, type) else type(schema)]
    if _TYPE_NAMES.get(type(value)) != wanted:
        raise ValueError(f"{what}: {path} must be {wanted}")
    if isinstance(schema, list):
        for index, item in enumerate(value):
            check_fields(item, schema[0], what, f"{path}[{index}]")
    if isinstance(schema, dict):
        for key, inner in schema.items():
            if value.get(key) is not None and not (value[key] == "" and _takes_text(inner)):
                check_fields(value[key], inner, what, f"{path}.{key}".lstrip("."))


def _quoted(value: object) -> str:
    return redacted(repr(value))[:_MAX_QUOTED]


def _takes_text(schema: Any) -> bool:
    return _takes_text(schema.schema) if isinstance(schema, Rule) else schema in (str, object)


def _check_texts(texts: dict[str, str], field: str, what: str) -> None:
    """Labels, a selector or annotations, whose keys may have any case and values any text."""
    free = field == "annotations"
    for key, value in texts.items():
        check_fields(key.lower() if free else key, LABEL_KEY, what, f"a key in its {field}")
        if value and not free:
            check_fields(value, LABEL_VALUE, what, f"{key} in its {field}")
    size = sum(len((key + value).encode(errors="replace")) for key, value in texts.items())
    if free and size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"{what}: its annotations must be at most 256 KiB in all")


def _quote(parent: Json, field: str, what: str) -> list[str]:
    """Turns `true` and `80` into the text that was meant, and returns a line about each."""
    quoted, warnings = {}, []
    for key, value in (parent.get(field) or {}).items():
        fault = f"{what}: {key} in its {field} must be text: quote it"
        if isinstance(value, int | float):
            warnings.append(f"{fault}, or the cluster will refuse it")
            value = json.dumps(value)
        if not isinstance(value, str | None):
            raise ValueError(fault)
        quoted[str(key)] = value or ""
    parent[field] = quoted
    return warnings
