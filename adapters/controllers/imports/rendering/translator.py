"""Gives a host its addresses, and translates it again only when something has changed.

In: a name's merged services, from the view. Out: a `Desired` with the host's manifests.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.merging.stored import StoredHosts
from adapters.controllers.imports.naming.addresses import AddressAllocator
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering import translation
from adapters.controllers.imports.rendering.renderer import Addresses, ip_families
from adapters.controllers.imports.rendering.translation import Served
from adapters.controllers.imports.writing.target import Objects
from adapters.core.model import Desired

_FULL_RANGE_RETRY = 30.0


class _Translated(NamedTuple):
    served: Served
    addresses: Addresses
    families: list[str]  # Those of its stored Service.
    desired: Desired


class Translator:
    """The stateful wrapper of `translation`: allocates addresses, and caches each result."""

    def __init__(
        self, config: ImportConfig, stored: StoredHosts, allocator: AddressAllocator
    ) -> None:
        self._config = config
        self._stored = stored
        self._allocator = allocator
        self._cache: dict[str, _Translated] = {}
        self._results: dict[str, Desired] = {}

    def result(self, name: str) -> Desired | None:
        """That of the latest translation, unless the name has been forgotten since."""
        return self._results.get(name)

    def translate(self, name: str, served: Served, now: float) -> None:
        def render(addresses: Addresses) -> Desired:
            inputs = served, addresses, self._families(name)
            if name not in self._cache or self._cache[name][:3] != inputs:
                stored = self._stored.manifests(name)
                desired = translation.discovered(self._config, name, served, stored, addresses)
                self._cache[name] = _Translated(*inputs, desired)
            return self._cache[name].desired

        self._results[name] = self._addressed(name, render, now)

    def translate_retained(
        self, name: str, origins: Mapping[str, ServiceKey], since: int, now: float
    ) -> None:
        def render(addresses: Addresses) -> Desired:
            stored = self._stored.manifests(name)
            return translation.retained(self._config, name, origins, since, stored, addresses)

        self._cache.pop(name, None)
        self._results[name] = self._addressed(name, render, now)

    def forget(self, name: str) -> None:
        self._cache.pop(name, None)
        self._results.pop(name, None)
        self._allocator.release(name)

    def is_outdated(self, name: str) -> bool:
        """Whether the cluster has given its Service other IP families since."""
        return name in self._cache and self._cache[name].families != self._families(name)

    def last_good(self, name: str) -> Objects:
        record = self._cache[name].desired.records.get(name) if name in self._cache else None
        return record.content if record else self._stored.objects(name)

    def _families(self, name: str) -> list[str]:
        return ip_families(self._stored.main(name))

    def _addressed(self, name: str, render: Callable[[Addresses], Desired], now: float) -> Desired:
        addresses, problem = self._allocator.allocate(name)
        if problem is None:
            return render(addresses)
        # An entry with no address captures all traffic on its ports, so none is newly written.
        main = self._stored.main(name)
        if addresses.all or (main and not main.get("spec", {}).get("addresses")):
            desired = render(addresses)
            problem = problem.with_effect("its entry goes on following its instances")
        else:
            self._cache.pop(name, None)
            desired, problem = Desired(), problem.with_effect("it is not imported")
        retry_at = (now // _FULL_RANGE_RETRY + 1) * _FULL_RANGE_RETRY
        return replace(desired, problems=(problem, *desired.problems), requeue_at=retry_at)
