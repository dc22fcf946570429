"""The imported objects that the cluster holds, by the name of their host."""

from collections.abc import Iterable

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.model import DiscoveredService
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering.renderer import origins_of
from adapters.controllers.imports.writing.target import Objects
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.model import Subject
from adapters.kube.applied import Stored
from adapters.kube.resource import Json


class StoredHosts:
    """The objects that this flow has written, as its watch last reported them."""

    def __init__(self, config: ImportConfig) -> None:
        self._config = config
        self._unlisted_kinds = {kind.kind for kind in config.renderer.kinds}
        self._indexer: Indexer[str, Stored] = Indexer(lambda one: [one.record.source.name])

    @property
    def has_synced(self) -> bool:
        return not self._unlisted_kinds

    def listed(self, kind: str) -> None:
        self._unlisted_kinds.discard(kind)

    def __contains__(self, name: str) -> bool:
        return bool(self._indexer.group(name))

    def names(self) -> Iterable[str]:
        return (one.record.source.name for one in self._indexer.items.values())

    def names_in(self, change: Change) -> set[str]:
        """The names of the changed object, before and after the change."""
        objects = filter(None, (self._indexer.items.get((change.kind, change.key)), change.item))
        return {one.record.source.name for one in objects}

    def put(self, change: Change) -> None:
        self._indexer.put((change.kind, change.key), change.item)

    def objects(self, name: str) -> Objects:
        """The main object first."""
        main = self._main(name)
        found = sorted(self._indexer.group(name).values(), key=lambda one: one is not main)
        return {one.record.id: one.record.content for one in found}

    def manifests(self, name: str) -> list[Json]:
        return list(self.objects(name).values())

    def main(self, name: str) -> Json | None:
        return main.record.content if (main := self._main(name)) else None

    def services(self, name: str) -> dict[str, DiscoveredService]:
        """By registry, without those that today's options would not import under that name."""
        return {
            registry: service
            for registry, service in self._config.renderer.services(self.manifests(name)).items()
            if self._config.would_import(registry, service.key, name)
        }

    def origins(self, name: str) -> dict[str, ServiceKey]:
        """The services that its main object stands for, by registry."""
        return origins_of(self.main(name) or {})

    def stands_for(self, registry: str, name: str, key: ServiceKey) -> bool:
        is_origin = self.origins(name).get(registry) == key
        return is_origin and self._config.would_import(registry, key, name)

    def subject(self, name: str) -> Subject:
        api_version, kind, _ = self._config.renderer.kinds[0]
        uid = main.uid if (main := self._main(name)) else ""
        return Subject(api_version, kind, self._config.naming.namespace, name, uid)

    def _main(self, name: str) -> Stored | None:
        kind = self._config.renderer.kinds[0].kind
        return self._indexer.items.get((kind, (self._config.naming.namespace, name)))
