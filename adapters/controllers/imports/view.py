"""Merges what every registry offers into the objects that each host should have."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.controllers.imports import translation
from adapters.controllers.imports.address_pool import AddressPool
from adapters.controllers.imports.addresses import CLAIMS, AddressAllocator
from adapters.controllers.imports.hearsay import Hearsay, Rumour
from adapters.controllers.imports.informer import Evidence
from adapters.controllers.imports.ledger import Guard, Ledger
from adapters.controllers.imports.names import ServiceKey
from adapters.controllers.imports.offer import Offer
from adapters.controllers.imports.retention import Retention, next_review, timestamp
from adapters.controllers.imports.rules import Rules
from adapters.controllers.imports.stored import StoredHosts
from adapters.controllers.imports.translator import Translator
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.foreign import ForeignService
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import Unapplied, View
from adapters.core.model import ABSENT, WAITING, Desired, ObjectRef, Problem, Severity
from adapters.core.scope import Shard

_MAX_USUAL_POLL = 5.0
_MAX_WATCH_LAG = 5.0


class ImportView(View):
    """Takes the changes of the registries' informers, of the stored objects and of address claims.

    `writing_for` gives the seconds for which this replica has been the writer, or 0.
    """

    def __init__(
        self,
        rules: Rules,
        registries: Sequence[str],
        shard: Shard,
        retention: Retention,
        *,
        writing_for: Callable[[], float],
        removal_hold: float,
        poll_interval: float,
    ) -> None:
        self._rules = rules
        self._retention = retention
        self._writing_for = writing_for
        self._stored = StoredHosts(rules)
        pool = AddressPool(rules.address_ranges, rules.mark, rules.naming.namespace, shard)
        self._allocator = AddressAllocator(pool)
        self._translator = Translator(rules, self._stored, self._allocator)
        self._guards: dict[str, Guard] = {}
        self._ledgers: dict[str, Ledger] = {}
        owns = functools.partial(shard.owns, rules.naming.namespace)
        for registry in registries:
            guard = self._guards[f"{rules.mark.flow}/{registry}"] = DeletionGuard(removal_hold)
            is_stored = functools.partial(self._stored.stands_for, registry)
            self._ledgers[registry] = Ledger(registry, rules.naming, guard, owns, is_stored)
        patience = 2 * poll_interval + _MAX_USUAL_POLL
        self._hearsay = {registry: Hearsay(patience) for registry in registries}
        self._unrecalled: set[str] = set()
        self._unlisted_kinds = {kind.kind for kind in rules.form.kinds}
        self._has_settled = False
        self._read_at: float | None = None
        self._unreadable: dict[tuple[str, ServiceKey], ForeignService] = {}  # Intake raised.

    @property
    def guards(self) -> Mapping[str, Guard]:
        return self._guards

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        if now != self._read_at:
            # Nobody may have asked since the last listing, and each is judged on its own.
            self._settle(now)
            self._read_at = now
        names: Iterable[str]
        if change.kind == CLAIMS:
            names = self._allocator.put(change)
        elif (ledger := self._ledgers.get(change.kind)) is None:
            names = self._store(change, now)
            if self._follows_stored():
                self._unrecalled.update(names)
            elif not self._may_hear_other_writer():
                names = list(filter(self._translator.is_outdated, names))
        elif isinstance(change.item, Evidence):
            sockets = {
                ServiceKey(found.app, found.name): self._rules.intake.sockets(found.instances)
                for found in change.item.deregistered
            }
            names = ledger.explain(change.item.outages, sockets, change.item.hidden)
        else:
            names = self._rules.naming.candidates(ledger.registry, change.key)
            try:
                self._take(ledger, change.key, change.item)
            except Exception:  # `desired` tries again, and raises for that name alone.
                self._take_health(ledger, change.key, change.item)
        return map(self._rules.ref, names)

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if (ledger := self._ledgers.get(informer.kind)) is None:
            self._unlisted_kinds.discard(informer.kind)
            return ()
        ledger.listed(informer)
        return map(self._rules.ref, {*ledger.names(), *self._stored.names()})

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        if ref != self._rules.ref(ref.name):
            return ABSENT
        self._settle(now)
        for ledger in self._ledgers.values():
            key = ledger.holder(ref.name)
            if key and (service := self._unreadable.get((ledger.registry, key))):
                self._take(ledger, key, service)
                ledger.settle(now)
        offers = self._offers(ref.name, now)
        if wanted := [offer for offer in offers if offer.wanted]:
            self._retention.forget(ref.name)
            answer = self._translator.offered(ref.name, wanted, now)
        else:
            answer = self._unwanted(ref.name, now)
            if not answer.records:
                self._translator.forget(ref.name)
        if not (offers or answer.records):
            return answer
        return self._completed(ref, answer, offers, now)

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        """The last good objects, without their dead endpoints."""
        offers = self._offers(ref.name, now)
        endpoints = (endpoint for offer in offers for endpoint in offer.endpoints)
        live = {(e.address, port.number) for e in endpoints for port in e.ports}
        objects = self._translator.last_good(ref.name)
        return self._completed(
            ref, translation.pruned(self._rules, ref, objects, live), offers, now
        )

    # What the registries list.

    def _take(self, ledger: Ledger, key: ServiceKey, service: ForeignService | None) -> None:
        offer = service and self._rules.intake.offer(ledger.registry, service)
        self._unreadable.pop((ledger.registry, key), None)
        self._put(ledger, key, offer)

    def _take_health(self, ledger: Ledger, key: ServiceKey, service: ForeignService) -> None:
        """Of a service that cannot be taken in, learn only which known instances still serve."""
        self._unreadable[ledger.registry, key] = service
        sockets = self._rules.intake.sockets
        healthy = sockets(instance for instance in service.instances if instance.healthy)
        known = ledger.known(key)
        endpoints = tuple(endpoint for endpoint in known.endpoints if endpoint.is_among(healthy))
        listed = sockets(service.instances)
        self._put(ledger, key, known._replace(endpoints=endpoints, listed=listed))

    def _put(self, ledger: Ledger, key: ServiceKey, offer: Offer | None) -> None:
        ledger.put(key, offer)
        if offer:
            for name in self._rules.naming.candidates(ledger.registry, key):
                self._hearsay[ledger.registry].listed(name, offer)

    def _offers(self, name: str, now: float) -> list[Offer]:
        offers = [offer for ledger in self._ledgers.values() for offer in ledger.offers(name)]
        return offers + [rumour.offer for rumour in self._rumours(name, now)]

    # What the cluster stores.

    def _store(self, change: Change, now: float) -> set[str]:
        """Returns the names that the changed object had or has."""
        names = self._stored.names_in(change)
        is_standby = self._has_settled and self._may_hear_other_writer()
        before = {name: self._stored.offers(name) for name in names if is_standby}
        self._stored.put(change)
        for name in names:
            if name not in self._stored:
                self._retention.forget(name)
            for ledger in self._ledgers.values():
                ledger.stored_changed(name)
        for name, earlier in before.items():
            stored = self._stored.offers(name)
            for registry, ledger in self._ledgers.items():
                ledger.written(name, stored.get(registry))
                unlisted = ledger.unlisted(stored.get(registry)) if ledger.is_current else None
                self._hearsay[registry].written(name, earlier.get(registry), unlisted, now)
        return names

    def _rumours(self, name: str, now: float) -> list[Rumour]:
        heard = (
            self._hearsay[registry].about(name, now, is_failing=ledger.is_failing)
            for registry, ledger in self._ledgers.items()
        )
        return list(filter(None, heard))

    def _may_hear_other_writer(self) -> bool:
        """The watch may tell of a former leader's last writes after this replica has taken over."""
        return self._writing_for() < _MAX_WATCH_LAG

    def _follows_stored(self) -> bool:
        """A standby follows what the leader writes. The writer must not follow itself: between two
        of its writes, an endpoint on its way from one object to another may be in neither.
        """
        if all(ledger.is_current for ledger in self._ledgers.values()):
            return False
        return not (self._has_settled and self._writing_for())

    def _settle(self, now: float) -> None:
        if self._unlisted_kinds:
            return
        for name in sorted(self._unrecalled):
            offers = self._stored.offers(name)
            for registry, ledger in self._ledgers.items():
                ledger.remember(name, offers.get(registry))
        self._unrecalled.clear()
        self._has_settled = True
        for ledger in self._ledgers.values():
            ledger.settle(now)

    # Answers.

    def _unwanted(self, name: str, now: float) -> Desired:
        """For a name that no registry offers: its object is retained, or else deleted."""
        rules, objection = self._rules, self._rules.intake.selection.objection
        origins = self._stored.origins(name)
        origins = {
            r: key for r, key in origins.items() if r in self._ledgers and not objection(key)
        }
        ledgers = [self._ledgers[registry] for registry in origins]
        is_current = all(ledger.is_current for ledger in ledgers)
        origins = {r: key for r, key in origins.items() if rules.would_import(r, key, name)}
        if not origins:
            # Under other naming options, it stays until its successor can be written.
            return ABSENT if is_current else WAITING
        stored = self._stored.manifests(name)
        since = self._retention.since(name, stored[0])
        is_confirmed = is_current and not any(ledger.is_failing for ledger in ledgers)
        if (seconds_left := self._retention.seconds_left(since)) <= 0 and is_confirmed:
            return ABSENT
        registry, key = min(origins.items())
        note = Problem(
            "Retained",
            f"{key} has had no instance to import from {registry} since {timestamp(since)}; its "
            f"object stays, without endpoints, until {timestamp(self._retention.until(since))}",
            "to delete it sooner, shorten --import-retain or name it in --import-exclude",
            Severity.NOTE,
        )
        answer = self._translator.retained(name, origins, since, now)
        problems = (note, *answer.problems)
        return replace(answer, problems=problems, requeue_at=next_review(seconds_left, now))

    def _completed(
        self, ref: ObjectRef, answer: Desired, offers: Sequence[Offer], now: float
    ) -> Desired:
        """With its problems, its subject, and when to look at it again."""
        ledgers, name = self._ledgers.values(), ref.name
        reviews = [
            answer.requeue_at,
            *(ledger.requeue_at(name, now) for ledger in ledgers),
            *(rumour.until for rumour in self._rumours(name, now)),
        ]
        problems = [
            *(problem for offer in offers for problem in offer.problems),
            *answer.problems,
            *(problem for ledger in ledgers for problem in ledger.problems(name)),
        ]
        return replace(
            answer,
            present=True,
            requeue_at=min((at for at in reviews if at is not None), default=None),
            problems=tuple(problems),
            subject=self._stored.subject(name),
        )
