"""Keeps apart, across a restart, what a reader had imported apart before it.

A reader that starts while only a canary is up sees an app whose instances agree, and lends them to
the app's name. The stored objects show that they did not serve that name.
"""

from collections.abc import Mapping

from adapters.controllers.imports.discovery.model import DiscoveredService
from adapters.controllers.imports.merging.holds import Before
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.model import Problem, Severity


class BorrowedEndpoints:
    """Takes from a service the endpoints of an alias that was stored apart from it.

    `listed` is the registry's latest listing, which the caller keeps up to date.
    """

    def __init__(self, listed: dict[ServiceKey, DiscoveredService]) -> None:
        self._listed = listed
        self._apart: dict[ServiceKey, ServiceKey] = {}  # By service: the alias.

    def restore(self, stored: Before) -> None:
        """Compares the first listing with the stored objects."""
        for key, service in self._listed.items():
            for alias in service.borrows_from:
                lender = stored.get(alias)
                if lender and lender.endpoints and not _overlap(lender, stored.get(key)):
                    self._apart[key] = alias

    def take_back(self, changed: Mapping[ServiceKey, object]) -> None:
        for key in self._apart.keys() & changed.keys():
            service, alias = self._listed.get(key), self._apart[key]
            if service and service.wanted and alias in service.borrows_from:
                self._listed[key] = _without(service, self._listed.get(alias))


def _overlap(one: DiscoveredService, other: DiscoveredService | None) -> bool:
    addresses = {endpoint.address for endpoint in other.endpoints} if other else set()
    return any(endpoint.address in addresses for endpoint in one.endpoints)


def _without(service: DiscoveredService, lender: DiscoveredService | None) -> DiscoveredService:
    if lender is None:
        return service
    if own := tuple(each for each in service.endpoints if not each.is_among(lender.listed)):
        return service._replace(endpoints=own)
    note = Problem(
        "NotImported",
        f"{service.key} in {service.registry} has only the instances of {lender.key}, which are "
        "imported apart",
        f"call {lender.key}, or register them as {service.key} too",
        Severity.NOTE,
    )
    return service._replace(endpoints=(), ports=frozenset(), problems=(note,), wanted=False)
