"""Reads manifest files in place of a cluster, for `plan -f`.

Paths come in. Informers go out, filled with the objects, as `watcher` gives them for a cluster.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from adapters.core.errors import BadSetting, describe
from adapters.core.informer import Informer, ItemT
from adapters.core.text import printable
from adapters.kube.objects import ENDPOINT_SLICES, SERVICE_NAME_LABEL
from adapters.kube.offline.documents import Documents
from adapters.kube.offline.limits import InputBudget
from adapters.kube.offline.validation import admit, check_fields, group_of
from adapters.kube.resource import Json, Resource
from adapters.kube.selector import Selector

_SUFFIXES = (".json", ".yaml", ".yml")


class _Manifest(NamedTuple):
    origin: str
    group: str
    kind: str
    raw: Json
    warnings: Sequence[str] = ()

    def fault(self, cause: str) -> BadSetting:
        return _fault(self.origin, f"{self.kind} {self.raw['metadata']['name']}: {cause}")


class ManifestWatches:
    """Informers that are filled from manifests. Of two objects with one name, the later wins."""

    def __init__(self, paths: Iterable[str], default_namespace: str = "default") -> None:
        """A path is a file, a directory of them, or "-" for standard input. Raises BadSetting."""
        budget = InputBudget()
        inputs = [each for path in paths for each in _measure(str(path), budget)]
        self._manifests = [each for read in inputs for each in _build(*read, default_namespace)]
        self._manifests += list(_mirrored_slices(self._manifests))
        self._informers: dict[tuple[Resource[Any], str | None], Informer[Any]] = {}

    @property
    def warnings(self) -> list[str]:
        """One line for each value that was understood here, but that a cluster would refuse."""
        return [
            printable(f"-f {manifest.origin}: {warning}")
            for manifest in self._manifests
            for warning in manifest.warnings
        ]

    def informers(
        self, resource: Resource[ItemT], namespaces: Sequence[str] = ()
    ) -> Sequence[Informer[ItemT]]:
        scopes: Sequence[str | None] = namespaces if namespaces and resource.namespaced else [None]
        for scope in scopes:
            if (resource, scope) not in self._informers:
                informer = self._informers[resource, scope] = Informer(
                    resource.alias or resource.kind, scope
                )
                informer.replace(dict(self._items(resource, scope)))
        return [self._informers[resource, scope] for scope in dict.fromkeys(scopes)]

    def _items(
        self, resource: Resource[ItemT], scope: str | None
    ) -> Iterator[tuple[tuple[str, str], ItemT]]:
        selector = Selector.parse(resource.label_selector)
        for manifest in self._manifests:
            metadata = manifest.raw["metadata"]
            if (
                (manifest.group, manifest.kind) != (group_of(resource.api_version), resource.kind)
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


def _measure(path: str, budget: InputBudget) -> list[tuple[str, Documents]]:
    origin = "standard input" if path == "-" else path
    with _errors_of(origin):
        if path == "-":
            return [(origin, Documents(sys.stdin.buffer, budget))]
        if Path(path).is_dir():
            files = sorted(file for file in Path(path).iterdir() if file.suffix in _SUFFIXES)
            if not files:
                raise ValueError(f"it holds no file that ends in {', '.join(_SUFFIXES)}")
            return [each for file in files for each in _measure(str(file), budget)]
        with Path(path).open("rb") as stream:
            return [(origin, Documents(stream, budget))]


def _build(origin: str, measured: Documents, namespace: str) -> list[_Manifest]:
    with _errors_of(origin):
        documents = measured.build()
        if not any(_is_object(each) or isinstance(each, list) for each in documents):
            raise ValueError("it holds no Kubernetes object: each needs a kind and an apiVersion")
        admitted = (admit(raw, namespace) for document in documents for raw in _objects(document))
        return [
            _Manifest(origin, group_of(raw["apiVersion"]), raw["kind"], raw, warnings)
            for raw, warnings in admitted
        ]


@contextlib.contextmanager
def _errors_of(origin: str) -> Iterator[None]:
    try:
        yield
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
        check_fields(document, {"items": [dict]}, kind)
        # The API server leaves the kind out of a typed list's items.
        implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
        yield from (each for item in document["items"] or () for each in _objects(implied | item))


def _mirrored_slices(manifests: Sequence[_Manifest]) -> Iterator[_Manifest]:
    """What the cluster makes of hand-written Endpoints, for the Services that have no slice."""
    sliced = {
        (metadata["namespace"], (metadata.get("labels") or {}).get(SERVICE_NAME_LABEL))
        for metadata in (each.raw["metadata"] for each in manifests if each.kind == "EndpointSlice")
    }
    for origin, group, kind, raw, _ in manifests:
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
            yield _Manifest(
                origin, group_of(ENDPOINT_SLICES.api_version), ENDPOINT_SLICES.kind, made
            )


def _fault(origin: str, cause: str) -> BadSetting:
    return BadSetting(printable(f"-f {origin}: {cause}"))
