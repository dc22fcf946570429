"""One registry's services, as a feed."""

from typing import NamedTuple

from adapters.controllers.imports.names import ServiceKey
from adapters.controllers.imports.own_pods import OwnPods
from adapters.core.foreign import ForeignService, Hidden, Reader
from adapters.core.informer import Feed


class Evidence(NamedTuple):
    """Why instances may be missing from a listing. The fields are those of `Reader`."""

    outages: int = 0
    deregistered: tuple[ForeignService, ...] = ()
    hidden: Hidden = Hidden()


class RegistryFeed(Feed[ForeignService | Evidence]):
    """The evidence is an item among the services, so that it arrives with what it explains."""

    def __init__(self, reader: Reader, own_pods: OwnPods) -> None:
        super().__init__(reader.registry)
        self._reader = reader
        self._own_pods = own_pods

    def start(self) -> None:
        for feed in self._own_pods.feeds:
            feed.start()
        super().start()

    def read(self) -> None:
        self._own_pods.wait_until_listed(self.stopping)
        listed = self._own_pods.mark(self._reader.read())
        services = {ServiceKey(found.app, found.name): found for found in listed}
        evidence = Evidence(self._reader.outages, self._reader.deregistered, self._reader.hidden)
        self.replace({**services, Evidence: evidence})

    def stop(self) -> None:
        super().stop()
        self._reader.stop()
        for feed in self._own_pods.feeds:
            feed.stop()
