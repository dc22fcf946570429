"""Polls one registry on its own thread.

In: the listings of the registry's `Reader`. Out: a `Change` for each service, to the view.
"""

from typing import NamedTuple

from adapters.controllers.imports.discovery.own_pods import OwnPods
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignService, Hidden, Reader
from adapters.core.informer import Informer
from adapters.core.model import OWNER_KEY
from adapters.core.neighbours import Neighbour, Origin
from adapters.core.traffic import marked_percent


class ListingMetadata(NamedTuple):
    """Why instances may be missing from a listing. The fields are those of `Reader`."""

    outages: int = 0
    deregistered: tuple[ForeignService, ...] = ()
    hidden: Hidden = Hidden()


class RegistryInformer(Informer[ForeignService | ListingMetadata]):
    """The informer of one registry's services.

    `ListingMetadata` is one more item, so that it reaches the view together with its listing.
    """

    def __init__(self, reader: Reader, own_pods: OwnPods) -> None:
        super().__init__(reader.registry)
        self._reader = reader
        self._own_pods = own_pods

    def start(self) -> None:
        for informer in self._own_pods.informers:
            informer.start()
        super().start()

    def read(self) -> None:
        self._own_pods.wait_until_listed(self.stopping)
        listed = self._own_pods.mark(self._reader.read())
        services = {ServiceKey(found.app, found.name): found for found in listed}
        metadata = ListingMetadata(
            self._reader.outages, self._reader.deregistered, self._reader.hidden
        )
        self.replace({**services, ListingMetadata: metadata})

    def neighbours(self, key: ServiceKey, owner: str) -> tuple[list[Neighbour], int]:
        """A service's instances that are not this cluster's, and `outages`, from one listing.

        Raises Unavailable.
        """
        if self.error:
            raise Unavailable(self.error)
        with self._lock:
            service, metadata = self.get(key), self.get(ListingMetadata)
        found = [
            Neighbour(
                each.id,
                each.address,
                each.ports[0].number,
                status="",
                healthy=each.healthy,
                origin=Origin.of(each.metadata),
                traffic=marked_percent(each.metadata),
            )
            for each in (service.instances if isinstance(service, ForeignService) else ())
            if each.ports and not each.is_own_pod and each.metadata.get(OWNER_KEY) != owner
        ]
        return found, metadata.outages if isinstance(metadata, ListingMetadata) else 0

    def refresh(self) -> None:
        self._reader.refresh()

    def stop(self) -> None:
        super().stop()
        self._reader.stop()
        for informer in self._own_pods.informers:
            informer.stop()
