"""The imported objects that the cluster holds, by the name of their host."""

from collections.abc import Iterable

from adapters.controllers.imports.form import origins_of
from adapters.controllers.imports.names import ServiceKey
from adapters.controllers.imports.offer import Offer
from adapters.controllers.imports.rules import Rules
from adapters.controllers.imports.target import Objects
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.model import Subject
from adapters.kube.applied import Stored
from adapters.kube.resource import Json


class StoredHosts:
    """What the watch of our own objects has reported."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._table: Indexer[str, Stored] = Indexer(lambda one: [one.record.source.name])

    def __contains__(self, name: str) -> bool:
        return bool(self._table.group(name))

    def names(self) -> Iterable[str]:
        return (one.record.source.name for one in self._table.items.values())

    def names_in(self, change: Change) -> set[str]:
        """Those that the changed object has, and is about to have."""
        objects = filter(None, (self._table.items.get((change.kind, change.key)), change.item))
        return {one.record.source.name for one in objects}

    def put(self, change: Change) -> None:
        self._table.put((change.kind, change.key), change.item)

    def objects(self, name: str) -> Objects:
        """The main object first."""
        main = self._main(name)
        found = sorted(self._table.group(name).values(), key=lambda one: one is not main)
        return {one.record.id: one.record.content for one in found}

    def manifests(self, name: str) -> list[Json]:
        return list(self.objects(name).values())

    def main(self, name: str) -> Json | None:
        return main.record.content if (main := self._main(name)) else None

    def offers(self, name: str) -> dict[str, Offer]:
        """By registry, without those that today's options would not import under that name."""
        return {
            registry: offer
            for registry, offer in self._rules.form.offers(self.manifests(name)).items()
            if self._rules.would_import(registry, offer.key, name)
        }

    def origins(self, name: str) -> dict[str, ServiceKey]:
        """The services that its main object stands for, by registry."""
        return origins_of(self.main(name) or {})

    def stands_for(self, registry: str, name: str, key: ServiceKey) -> bool:
        is_origin = self.origins(name).get(registry) == key
        return is_origin and self._rules.would_import(registry, key, name)

    def subject(self, name: str) -> Subject:
        api_version, kind, _ = self._rules.form.kinds[0]
        uid = main.uid if (main := self._main(name)) else ""
        return Subject(api_version, kind, self._rules.naming.namespace, name, uid)

    def _main(self, name: str) -> Stored | None:
        kind = self._rules.form.kinds[0].kind
        return self._table.items.get((kind, (self._rules.naming.namespace, name)))
