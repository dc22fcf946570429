"""The imported objects that the cluster holds, by the name of their host."""

from collections import ChainMap
from collections.abc import Iterable

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.model import (
    THIS_CLUSTER,
    DiscoveredEndpoint,
    DiscoveredService,
)
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering.renderer import has_alias, origins_of
from adapters.controllers.imports.writing.target import Objects
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.model import Subject
from adapters.kube.applied import Stored
from adapters.kube.resource import Json


class StoredHosts:
    """The objects that this flow has written, as its watch last reported them.

    An alias that is added, changed or dropped gives a service a new name. Until the objects of that
    name exist, those of its former name stand in for them.
    """

    def __init__(self, config: ImportConfig) -> None:
        self._config = config
        self._unlisted_kinds = {kind.kind for kind in config.renderer.kinds}
        self._indexer: Indexer[str, Stored] = Indexer(lambda one: [one.record.source.name])
        # By former name: the origins that now prefer another.
        self._renamed: Indexer[str, dict[str, str]] = Indexer(lambda names: names.values())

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
        """The names of the changed object, before and after the change, and their successors."""
        objects = filter(None, (self._indexer.items.get((change.kind, change.key)), change.item))
        return {
            name
            for one in objects
            for name in (one.record.source.name, *self._preferred_names(one).values())
        }

    def put(self, change: Change) -> None:
        for name in self._indexer.put((change.kind, change.key), change.item):
            main = self._main(name)
            self._renamed.put(name, (main and self._preferred_names(main)) or None)

    def successor(self, name: str) -> str | None:
        """The name that has taken this one's place, unless it is another service's."""
        for registry, successor in sorted(self._renamed.items.get(name, {}).items()):
            key = self.origins(name)[registry]
            if self.origins(successor).get(registry, key) == key:
                return successor
        return None

    def successors(self) -> Iterable[str]:
        return (name for names in self._renamed.items.values() for name in names.values())

    def former_names(self, name: str) -> list[str]:
        """The stored names whose services would rather have this one."""
        return sorted(map(str, self._renamed.group(name)))

    def inherited(self, name: str) -> list[Json]:
        """Its manifests, or else those of its former name."""
        return next(filter(None, map(self.manifests, self._with_former_names(name))), [])

    def pods(self, name: str) -> list[DiscoveredEndpoint]:
        stored = self.inherited(name)
        endpoints = (each for found in stored for each in self._config.renderer.endpoints(found))
        return [each for each in endpoints if each.registry == THIS_CLUSTER]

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
        if self.successor(name):
            return {}
        read = self._config.renderer.services
        found = ChainMap(*(read(self.manifests(each)) for each in self._with_former_names(name)))
        return {
            registry: service
            for registry, service in found.items()
            if self._config.would_import(registry, service.key, name)
        }

    def origins(self, name: str) -> dict[str, ServiceKey]:
        """The services that its main object stands for, by registry."""
        mains = map(self.main, self._with_former_names(name))
        return dict(ChainMap(*(origins_of(main) for main in mains if main)))

    def stands_for(self, registry: str, name: str, key: ServiceKey) -> bool:
        is_origin = self.origins(name).get(registry) == key
        return is_origin and self._config.would_import(registry, key, name)

    def subject(self, name: str) -> Subject:
        api_version, kind, _ = self._config.renderer.kinds[0]
        uid = main.uid if (main := self._main(name)) else ""
        return Subject(api_version, kind, self._config.naming.namespace, name, uid)

    def _with_former_names(self, name: str) -> list[str]:
        return [name, *self.former_names(name)]

    def _preferred_names(self, one: Stored) -> dict[str, str]:
        """By registry, where an alias of now or of then makes that differ from its own name."""
        naming, name, found = self._config.naming, one.record.source.name, one.record.content
        if not (naming.aliases or has_alias(found)):
            return {}
        preferred = {}
        for registry, key in origins_of(found).items():
            names = naming.candidates(registry, key)
            by_alias = naming.alias(registry, key) if name in names else has_alias(found)
            if by_alias and name != names[0] and self._config.would_import(registry, key, names[0]):
                preferred[registry] = names[0]
        return preferred

    def _main(self, name: str) -> Stored | None:
        kind = self._config.renderer.kinds[0].kind
        return self._indexer.items.get((kind, (self._config.naming.namespace, name)))
