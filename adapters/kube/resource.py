"""A kind of Kubernetes object, and where its informers come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol

import orjson

from adapters.core.informer import Informer, ItemT
from adapters.core.text import path_segment

Json = dict[str, Any]


@dataclass(frozen=True)
class Resource(Generic[ItemT]):
    """A kind of object to watch: where the API serves it, and how to decode one."""

    api_version: str
    kind: str
    plural: str

    decode: Callable[[Json], ItemT | None]
    """Keeps only the fields that are used; None drops the object. Listed objects have no `kind`."""

    fields: tuple[str, ...] = ()
    """All that `decode` reads besides the name and namespace, as paths like `spec.ports.name`.
    The rest is not parsed. With none, it gets the whole object."""

    namespaced: bool = True
    label_selector: str = ""
    metadata_only: bool = False
    alias: str = ""  # What its informers call the kind, where one view reads a kind twice.
    widens: bool = False  # Watch all namespaces if the rights allow, even when given one.
    shared: bool = False  # Other namespaces use its objects, so it is always watched in all.
    optional: bool = False  # A cluster without its CustomResourceDefinition just has no objects.

    extends: "Resource[ItemT] | None" = None
    """A resource whose items hold less of the same objects. One watch then serves both."""

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{path_segment(namespace)}" if namespace else ""
        leaf = f"/{path_segment(name)}" if name else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}{leaf}"


class Watches(Protocol):
    """A source of informers: a cluster, or manifest files in its place."""

    def informers(
        self, resource: Resource[ItemT], namespaces: Sequence[str] = ()
    ) -> Sequence[Informer[ItemT]]:
        """One informer for each namespace, or one for all, keyed by (namespace, name), not started.

        A cluster-wide object has the namespace "". Equal arguments give the same informers.
        """


def json_object(data: bytes) -> Json | None:
    """None unless the data is a JSON object."""
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None
