"""One registry's services, as a feed."""

from typing import NamedTuple

from adapters.feed import Feed
from adapters.foreign import ForeignService, Hidden, Reader
from adapters.imports.names import ServiceKey


class Evidence(NamedTuple):
    """Why instances may be missing from a listing. The fields are those of `Reader`."""

    outages: int = 0
    deregistered: tuple[ForeignService, ...] = ()
    hidden: Hidden = Hidden()


class RegistryFeed(Feed[ForeignService | Evidence]):
    """The evidence is an item among the services, so that it arrives with what it explains."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.registry)
        self._reader = reader

    def read(self) -> None:
        services = {ServiceKey(found.app, found.name): found for found in self._reader.read()}
        evidence = Evidence(self._reader.outages, self._reader.deregistered, self._reader.hidden)
        self.replace({**services, Evidence: evidence})

    def stop(self) -> None:
        super().stop()
        self._reader.stop()
