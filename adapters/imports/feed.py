"""One registry's services, as a feed."""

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
