"""The objects that only some address modes read, such as Nodes.

The view puts in the changes of these kinds, and address modes read them. An informer starts only
when a Service needs its kind, so an installation that uses no such mode needs no right to it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from adapters.core.indexer import Indexer
from adapters.core.informer import Change, Informer
from adapters.core.model import Problem
from adapters.kube.resource import Resource

ItemT = TypeVar("ItemT")
Kinds = tuple[Resource[Any], ...]


class LazyCache:
    """The objects of lazily watched kinds, by kind, namespace and name.

    An object with `index_keys`, pairs of a field and a value, can also be found by those.
    """

    def __init__(
        self, informers: Sequence[Informer[Any]], service_informers: Sequence[Informer[Any]] = ()
    ) -> None:
        self._informers = informers
        self._service_informers = service_informers
        self._unlisted = set(informers)
        self._objects: dict[tuple[str, str], dict[str, Any]] = {}
        self._index: Indexer[tuple[str, ...], Change] = Indexer(_index_keys)

    @property
    def is_empty(self) -> bool:
        return not self._objects

    def put(self, change: Change) -> None:
        namespace, name = change.key
        self._index.put((change.kind, change.key), change if _index_keys(change) else None)
        objects = self._objects.setdefault((change.kind, namespace), {})
        if change.item is not None:
            objects[name] = change.item
        else:
            objects.pop(name, None)
            if not objects:
                del self._objects[change.kind, namespace]

    def mark_listed(self, informer: Informer[Any]) -> None:
        self._unlisted.discard(informer)

    def start(self, kinds: Kinds, namespace: str) -> None:
        """Start the informers that a Service in this namespace is waiting for."""
        for _, informer in self._awaited(kinds, namespace):
            informer.start()

    def holds(self, kind: str) -> bool:
        return any(informer.kind == kind for informer in self._informers)

    def objects(self, resource: Resource[ItemT], namespace: str = "") -> Mapping[str, ItemT]:
        """By name. Cluster-wide objects have the namespace ""."""
        return self._objects.get((kind_of(resource), namespace), {})

    def lookup(
        self, resource: Resource[ItemT], namespace: str, field: str, value: str
    ) -> list[ItemT]:
        """The objects that have this pair among their `index_keys`."""
        found = self._index.group((kind_of(resource), namespace, field, value))
        return [change.item for change in found.values()]

    def is_served(self, resource: Resource[Any]) -> bool:
        """False if the cluster lacks the kind's CustomResourceDefinition."""
        return all(each.is_served for each in self._informers if each.kind == kind_of(resource))

    def has_synced(self, kinds: Kinds, namespace: str) -> bool:
        return not (kinds and any(self._awaited(kinds, namespace)))

    def is_behind(self, kinds: Kinds, namespace: str) -> bool:
        """Whether the watch of one of these kinds, or of the Services, is failing."""
        read = set(map(kind_of, kinds))
        informers = (*self._service_informers, *(i for i in self._informers if i.kind in read))
        return any(each.error and each.namespace in (None, namespace) for each in informers)

    def problems(self, kinds: Kinds, namespace: str) -> Iterator[Problem]:
        """Why the informers that a Service is waiting for have not listed."""
        for resource, informer in self._awaited(kinds, namespace):
            if informer.error:
                plural = resource.kind + resource.plural[len(resource.kind) :]
                yield Problem(
                    f"{plural}Unreadable",
                    f"its address mode needs the {plural}, which cannot be read: {informer.error}",
                    f"let svcmirror list and watch {resource.plural}, or use another address mode",
                )

    def with_changes(self, changes: Iterable[Change]) -> "LazyCache":
        """The cache as it would be after those of the changes that are of its kinds."""
        if not (relevant := [change for change in changes if self.holds(change.kind)]):
            return self
        copy = LazyCache(self._informers, self._service_informers)
        copy._unlisted = set(self._unlisted)
        copy._objects = {key: dict(objects) for key, objects in self._objects.items()}
        for change in (*self._index.items.values(), *relevant):
            copy.put(change)
        return copy

    def _awaited(
        self, kinds: Kinds, namespace: str
    ) -> Iterator[tuple[Resource[Any], Informer[Any]]]:
        return (
            (resource, informer)
            for resource in kinds
            for informer in self._informers
            if informer in self._unlisted
            and informer.kind == kind_of(resource)
            and informer.namespace in (None, namespace)
        )


def concerns(change: Change, kinds: Kinds, namespace: str) -> bool:
    """Whether a Service that reads these kinds in this namespace can see the changed object."""
    return change.key[0] in ("", namespace) or any(
        each.shared and kind_of(each) == change.kind for each in kinds
    )


def _index_keys(change: Change) -> list[tuple[str, ...]]:
    return [(change.kind, change.key[0], *key) for key in getattr(change.item, "index_keys", ())]


def kind_of(resource: Resource[Any]) -> str:
    """The `kind` of its informers and their changes."""
    return resource.alias or resource.kind
