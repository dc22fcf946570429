"""One registry's services, as a feed."""

from collections.abc import Hashable

from adapters.feed import Feed
from adapters.foreign import ForeignService, Reader
from adapters.imports.names import ServiceKey


class RegistryFeed(Feed[ForeignService]):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.registry)
        self._reader = reader

    def read(self) -> None:
        services = self._reader.read()
        self.replace({ServiceKey(service.app, service.name): service for service in services})

    def stop(self) -> None:
        super().stop()
        self._reader.stop()

    def _store(self, key: Hashable, item: ForeignService | None, *, announced: bool) -> None:
        # The view doubts mass removals itself, by registry. The mirror would hold them over again.
        super()._store(key, item, announced=True)
