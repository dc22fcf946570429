"""Manifests that stand for a cluster."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from adapters.errors import BadSetting, describe
from adapters.feed import Feed, ItemT
from adapters.kube.documents import read_documents
from adapters.kube.objects import ENDPOINT_SLICES, SERVICE_NAME_LABEL
from adapters.kube.resource import Json, Resource
from adapters.kube.selector import Selector
from adapters.text import printable

log = logging.getLogger(__name__)

_SUFFIXES = (".json", ".yaml", ".yml")
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a number", bool: "a boolean"}

# The types that the API server would insist on, for the fields that decide what is mirrored.
_PORT = {"name": str, "port": int, "nodePort": int, "protocol": str, "appProtocol": str}
_METADATA = {"name": str, "namespace": str, "uid": str, "labels": dict, "annotations": dict}
_SCHEMAS: dict[tuple[str, str], Json] = {
    ("", "Service"): {
        "spec": {
            "type": str,
            "selector": dict,
            "ports": [_PORT],
            "clusterIP": str,
            "ipFamilies": [str],
            "externalIPs": [str],
        },
        "status": {"loadBalancer": {"ingress": [{"ip": str, "hostname": str}]}},
    },
    ("", "Endpoints"): {"subsets": [{"addresses": [{"ip": str}], "ports": [_PORT]}]},
    ("discovery.k8s.io", "EndpointSlice"): {
        "addressType": str,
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


class _Manifest(NamedTuple):
    origin: str
    group: str
    kind: str
    raw: Json

    def fault(self, cause: str) -> BadSetting:
        return _fault(self.origin, f"{self.kind} {self.raw['metadata']['name']}: {cause}")


class ManifestWatches:
    """Feeds that have listed already. Of two objects with one name, the later wins."""

    def __init__(self, paths: Iterable[str], default_namespace: str = "default") -> None:
        """A path is a file, a directory of them, or "-" for standard input. Raises BadSetting."""
        self._manifests = [
            manifest for path in paths for manifest in _read(str(path), default_namespace)
        ]
        self._manifests += list(_mirrored_slices(self._manifests))
        self._feeds: dict[tuple[Resource[Any], str | None], Feed[Any]] = {}

    def feeds(
        self, resource: Resource[ItemT], namespaces: Sequence[str] = ()
    ) -> Sequence[Feed[ItemT]]:
        scopes: Sequence[str | None] = namespaces if namespaces and resource.namespaced else [None]
        for scope in scopes:
            if (resource, scope) not in self._feeds:
                feed = self._feeds[resource, scope] = Feed(resource.kind, scope)
                feed.replace(dict(self._items(resource, scope)))
        return [self._feeds[resource, scope] for scope in dict.fromkeys(scopes)]

    def _items(
        self, resource: Resource[ItemT], scope: str | None
    ) -> Iterator[tuple[tuple[str, str], ItemT]]:
        selector = Selector.parse(resource.label_selector)
        for manifest in self._manifests:
            metadata = manifest.raw["metadata"]
            if (
                (manifest.group, manifest.kind) != (_group(resource.api_version), resource.kind)
                or scope not in (None, metadata["namespace"])
                or not selector.matches(metadata.get("labels") or {})
            ):
                continue
            try:
                item = resource.decode(manifest.raw)
            except KeyError as missing:
                raise manifest.fault(f"the field {missing} is missing") from None
            except (TypeError, ValueError, AttributeError) as error:
                raise manifest.fault(f"a field has the wrong type ({describe(error)})") from None
            if item is not None:
                yield (metadata["namespace"] if resource.namespaced else "", metadata["name"]), item


def _read(path: str, namespace: str) -> list[_Manifest]:
    origin = "standard input" if path == "-" else path
    try:
        if path == "-":
            documents = read_documents(sys.stdin.buffer)
        elif Path(path).is_dir():
            files = sorted(file for file in Path(path).iterdir() if file.suffix in _SUFFIXES)
            if not files:
                raise ValueError(f"it holds no file that ends in {', '.join(_SUFFIXES)}")
            return [each for file in files for each in _read(str(file), namespace)]
        else:
            with Path(path).open("rb") as stream:
                documents = read_documents(stream)
        if not any(_is_object(each) or isinstance(each, list) for each in documents):
            raise ValueError("it holds no Kubernetes object: each needs a kind and an apiVersion")
        objects = [raw for document in documents for raw in _objects(document)]
        return [_checked(origin, raw, namespace) for raw in objects]
    except OSError as error:
        raise _fault(origin, f"it cannot be read ({error.strerror})") from None
    except ValueError as error:
        raise _fault(origin, str(error)) from None


def _is_object(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(("kind", "metadata"))


def _objects(document: Any) -> Iterator[Json]:
    """Passes over empty documents, and the notes that Helm prints among the objects."""
    if isinstance(document, list):
        for item in document:
            yield from _objects(item)
    elif _is_object(document):
        kind = str(document.get("kind"))
        if not (kind.endswith("List") and "items" in document):
            yield document
            return
        _check(document, {"items": [dict]}, kind)
        # The API server leaves the kind out of a typed list's items.
        implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
        yield from _objects([implied | item for item in document["items"] or ()])


def _checked(origin: str, raw: Json, namespace: str) -> _Manifest:
    kind = raw.get("kind") or "an object"
    _check(raw, {"apiVersion": str, "kind": str, "metadata": _METADATA}, kind)
    metadata = dict(raw.get("metadata") or {})
    name = metadata["name"] = metadata.get("name") or metadata.get("generateName") or ""
    what = f"{kind} {name}".strip()
    if not (raw.get("kind") and raw.get("apiVersion")):
        raise ValueError(f"{what}: give it a kind and an apiVersion")
    metadata["namespace"] = metadata.get("namespace") or namespace
    manifest = _Manifest(origin, _group(raw["apiVersion"]), kind, raw | {"metadata": metadata})
    if schema := _SCHEMAS.get((manifest.group, kind)):
        if not name:
            raise ValueError(f"a {kind} has no metadata.name")
        _check(raw, schema, what)
    _quote(metadata, "labels", what)
    _quote(metadata, "annotations", what)
    if schema and kind == "Service" and raw.get("spec"):
        manifest.raw["spec"] = dict(raw["spec"])
        _quote(manifest.raw["spec"], "selector", what)
    return manifest


def _check(value: Any, schema: Any, what: str, path: str = "") -> None:
    wanted = _TYPE_NAMES[schema if isinstance(schema, type) else type(schema)]
    if _TYPE_NAMES.get(type(value)) != wanted:
        raise ValueError(f"{what}: {path.lstrip('.')} must be {wanted}")
    if isinstance(schema, list):
        for index, item in enumerate(value):
            _check(item, schema[0], what, f"{path}[{index}]")
    elif isinstance(schema, dict):
        for key, inner in schema.items():
            if value.get(key) is not None:
                _check(value[key], inner, what, f"{path}.{key}")


def _quote(parent: Json, field: str, what: str) -> None:
    """Reads `true` or `80` as the text that was meant, though the API server would refuse it."""
    if not parent.get(field):
        return
    quoted = {}
    for key, value in parent[field].items():
        if isinstance(value, int | float):
            log.warning(
                "value is not quoted",
                extra={
                    "object": what,
                    "key": str(key),
                    "mend": "quote it, or kubectl will refuse it",
                },
            )
            value = json.dumps(value)
        if not isinstance(value, str | None):
            raise ValueError(f"{what}: {key} in its {field} must be text: quote it")
        quoted[str(key)] = value or ""
    parent[field] = quoted


def _mirrored_slices(manifests: Sequence[_Manifest]) -> Iterator[_Manifest]:
    """What the cluster makes of hand-written Endpoints, for the Services that have no slice."""
    sliced = {
        (metadata["namespace"], (metadata.get("labels") or {}).get(SERVICE_NAME_LABEL))
        for metadata in (each.raw["metadata"] for each in manifests if each.kind == "EndpointSlice")
    }
    for origin, group, kind, raw in manifests:
        namespace, name = raw["metadata"]["namespace"], raw["metadata"]["name"]
        if (group, kind) != ("", "Endpoints") or (namespace, name) in sliced:
            continue
        for number, subset in enumerate(raw.get("subsets") or ()):
            ready = [entry for entry in subset.get("addresses") or () if entry.get("ip")]
            made = {
                "metadata": {
                    "namespace": namespace,
                    "name": f"{name}/{number}",
                    "labels": {SERVICE_NAME_LABEL: name},
                },
                "addressType": "IPv6" if ready and ":" in ready[0]["ip"] else "IPv4",
                "ports": subset.get("ports"),
                "endpoints": [entry | {"addresses": [entry["ip"]]} for entry in ready],
            }
            yield _Manifest(origin, _group(ENDPOINT_SLICES.api_version), ENDPOINT_SLICES.kind, made)


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _fault(origin: str, cause: str) -> BadSetting:
    return BadSetting(printable(f"-f {origin}: {cause}"))
