"""Gives a host its addresses, and translates it again only when something has changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from adapters.controllers.imports import translation
from adapters.controllers.imports.addresses import AddressAllocator
from adapters.controllers.imports.form import Addresses, ip_families
from adapters.controllers.imports.names import ServiceKey
from adapters.controllers.imports.offer import Offer
from adapters.controllers.imports.rules import Rules
from adapters.controllers.imports.stored import StoredHosts
from adapters.controllers.imports.target import Objects
from adapters.core.model import Desired

_FULL_RANGE_RETRY = 30.0


class _Translated(NamedTuple):
    offers: Sequence[Offer]
    addresses: Addresses
    families: list[str]  # Those of its stored Service.
    answer: Desired


class Translator:
    """`translation`, with a cache and with the addresses that only this process may know yet."""

    def __init__(self, rules: Rules, stored: StoredHosts, allocator: AddressAllocator) -> None:
        self._rules = rules
        self._stored = stored
        self._allocator = allocator
        self._cache: dict[str, _Translated] = {}

    def offered(self, name: str, offers: Sequence[Offer], now: float) -> Desired:
        def translate(addresses: Addresses) -> Desired:
            inputs = offers, addresses, self._families(name)
            if name not in self._cache or self._cache[name][:3] != inputs:
                stored = self._stored.manifests(name)
                answer = translation.offered(self._rules, name, offers, stored, addresses)
                self._cache[name] = _Translated(*inputs, answer)
            return self._cache[name].answer

        return self._addressed(name, translate, now)

    def retained(
        self, name: str, origins: Mapping[str, ServiceKey], since: int, now: float
    ) -> Desired:
        def translate(addresses: Addresses) -> Desired:
            stored = self._stored.manifests(name)
            return translation.retained(self._rules, name, origins, since, stored, addresses)

        self._cache.pop(name, None)
        return self._addressed(name, translate, now)

    def forget(self, name: str) -> None:
        self._cache.pop(name, None)
        self._allocator.release(name)

    def is_outdated(self, name: str) -> bool:
        """Whether the cluster has given its Service other IP families since."""
        return name in self._cache and self._cache[name].families != self._families(name)

    def last_good(self, name: str) -> Objects:
        record = self._cache[name].answer.records.get(name) if name in self._cache else None
        return record.content if record else self._stored.objects(name)

    def _families(self, name: str) -> list[str]:
        return ip_families(self._stored.main(name))

    def _addressed(
        self, name: str, translate: Callable[[Addresses], Desired], now: float
    ) -> Desired:
        addresses, problem = self._allocator.allocate(name)
        if problem is None:
            return translate(addresses)
        # With no address it would capture its ports, so only an entry that never had one stays.
        main = self._stored.main(name)
        if addresses.all or (main and not main.get("spec", {}).get("addresses")):
            answer = translate(addresses)
            problem = problem.with_effect("its entry goes on following its instances")
        else:
            self._cache.pop(name, None)
            answer, problem = Desired(), problem.with_effect("it is not imported")
        retry_at = (now // _FULL_RANGE_RETRY + 1) * _FULL_RANGE_RETRY
        return replace(answer, problems=(problem, *answer.problems), requeue_at=retry_at)
