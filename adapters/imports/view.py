"""Merges what every registry offers into the objects that each host should have."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.feed import Change, Feed
from adapters.hold import Hold
from adapters.imports.form import Host
from adapters.imports.hearsay import Hearsay, Rumour
from adapters.imports.ledger import Ledger
from adapters.imports.offer import Offer
from adapters.imports.routing import route
from adapters.imports.rules import Rules
from adapters.imports.target import host_record
from adapters.kube.applied import object_record
from adapters.kube.resource import Json
from adapters.model import ABSENT, Desired, ObjectRef, Problem, Severity, Subject
from adapters.ports import View
from adapters.scope import Shard
from adapters.table import Table

_LONGEST_USUAL_POLL = 5.0


class ImportView(View):
    """Takes the changes of the registries' feeds, and of the stored objects' own."""

    def __init__(
        self,
        rules: Rules,
        holds: Mapping[str, Hold],
        shard: Shard,
        is_writing: Callable[[], bool],
        poll_interval: float,
    ) -> None:
        self._rules = rules
        self._is_writing = is_writing
        owns = functools.partial(shard.owns, rules.naming.namespace)
        self._ledgers = {
            registry: Ledger(registry, rules.naming, hold, owns) for registry, hold in holds.items()
        }
        patience = 2 * poll_interval + _LONGEST_USUAL_POLL
        self._hearsay = {registry: Hearsay(patience) for registry in holds}
        self._stored: Table[str, Any] = Table(lambda stored: [stored.record.source.name])
        self._unrecalled: set[str] = set()
        self._unlisted_kinds = {kind.kind for kind in rules.form.kinds}
        self._has_settled = False
        self._read_at: float | None = None
        self._answers: dict[str, tuple[list[Offer], Desired]] = {}

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        if now != self._read_at:
            # Nobody may have asked since the last listing, and small removals must not add up.
            self._settle(now)
            self._read_at = now
        names: Iterable[str]
        if ledger := self._ledgers.get(change.kind):
            offer = change.item and self._rules.intake.offer(ledger.registry, change.item)
            ledger.put(change.key, offer)
            names = self._rules.naming.candidates(ledger.registry, change.key)
            for name in names if offer else ():
                self._hearsay[ledger.registry].listed(name, offer)
        else:
            names = self._store(change, now)
            if self._follows_stored():
                self._unrecalled.update(names)
            elif self._is_writing():
                return ()
        return map(self._rules.ref, names)

    def listed(self, feed: Feed[Any]) -> Iterable[ObjectRef]:
        if (ledger := self._ledgers.get(feed.kind)) is None:
            self._unlisted_kinds.discard(feed.kind)
            return ()
        ledger.listed(feed)
        stored = (found.record.source.name for found in self._stored.items.values())
        return map(self._rules.ref, {*ledger.names(), *stored})

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        if ref != self._rules.ref(ref.name):
            return ABSENT
        self._settle(now)
        ledgers = self._ledgers.values()
        offers = [offer for ledger in ledgers for offer in ledger.offers(ref.name)]
        rumours = self._rumours(ref.name, now)
        offers += [rumour.offer for rumour in rumours]
        if not offers:
            self._answers.pop(ref.name, None)
            return self._unoffered(ref.name)
        if ref.name not in self._answers or self._answers[ref.name][0] != offers:
            self._answers[ref.name] = offers, self._translate(ref, offers)
        answer = self._answers[ref.name][1]
        clashes = filter(None, (ledger.name_clash(ref.name) for ledger in ledgers))
        holds = [until for ledger in ledgers if (until := ledger.held_until(ref.name)) is not None]
        return replace(
            answer,
            review_at=min([*holds, *(rumour.until for rumour in rumours)], default=None),
            problems=(*answer.problems, *clashes),
            subject=self._subject(ref),
        )

    def _store(self, change: Change, now: float) -> Iterable[str]:
        """Returns the names that the changed object had or has."""
        key = change.kind, change.key
        if self._is_writing() or not self._has_settled:
            return self._stored.put(key, change.item)
        objects = filter(None, (self._stored.items.get(key), change.item))
        names = {found.record.source.name for found in objects}
        before = {name: self._stored_offers(name) for name in names}
        self._stored.put(key, change.item)
        for name in names:
            stored = self._stored_offers(name)
            for registry, ledger in self._ledgers.items():
                unlisted = ledger.unlisted(stored.get(registry)) if ledger.is_current else None
                self._hearsay[registry].written(name, before[name].get(registry), unlisted, now)
        return names

    def _rumours(self, name: str, now: float) -> list[Rumour]:
        heard = (
            self._hearsay[registry].about(name, now, is_failing=ledger.is_failing)
            for registry, ledger in self._ledgers.items()
        )
        return list(filter(None, heard))

    def _follows_stored(self) -> bool:
        """A standby follows what the leader writes. The writer must not follow itself: between two
        of its writes, an endpoint on its way from one object to another may be in neither.
        """
        if all(ledger.is_current for ledger in self._ledgers.values()):
            return False
        return not (self._has_settled and self._is_writing())

    def _settle(self, now: float) -> None:
        if self._unlisted_kinds:
            return
        for name in sorted(self._unrecalled):
            offers = self._stored_offers(name)
            for registry, ledger in self._ledgers.items():
                ledger.remember(name, offers.get(registry))
        self._unrecalled.clear()
        self._has_settled = True
        for ledger in self._ledgers.values():
            ledger.settle(now)

    def _unoffered(self, name: str) -> Desired:
        origins = self._stored_offers(name).keys() & self._ledgers.keys()
        if not origins:
            return ABSENT
        # If its registry has not listed, it was written under other naming options.
        return Desired(waiting=not all(self._ledgers[registry].is_current for registry in origins))

    def _translate(self, ref: ObjectRef, offers: Sequence[Offer]) -> Desired:
        rules = self._rules
        wanted = [offer for offer in offers if offer.wanted]
        problems = tuple(problem for offer in offers for problem in offer.problems)
        if not wanted:
            return Desired(problems=problems)

        endpoints = [endpoint for offer in wanted for endpoint in offer.endpoints]
        # With no instance left it keeps its ports, so that callers are refused, not sent elsewhere.
        ports = {port for offer in wanted for port in offer.ports} or {
            port for stored in self._manifests(ref.name) for port in rules.form.ports(stored)
        }
        if not (ports or rules.naming.bridge):
            cause = f"{wanted[0].key} in {wanted[0].registry} has no instance with a port yet"
            return Desired(problems=(*problems, Problem("NoInstances", cause, "", Severity.NOTE)))

        routing = route(endpoints, ports, rules.fixed_ports)
        origins = {offer.registry: offer.key for offer in wanted}
        host = Host(ref.namespace, ref.name, rules.naming.host(ref.name), origins, routing)
        objects = (object_record(rules.mark, ref, found) for found in rules.form.manifests(host))
        record = host_record(ref, objects)
        return Desired({record.id: record}, problems=(*problems, *routing.problems))

    def _stored_offers(self, name: str) -> Mapping[str, Offer]:
        return self._rules.form.offers(self._manifests(name))

    def _manifests(self, name: str) -> list[Json]:
        return [stored.record.content for stored in self._stored.group(name).values()]

    def _subject(self, ref: ObjectRef) -> Subject:
        api_version, kind, _ = self._rules.form.kinds[0]
        main = self._stored.items.get((kind, (ref.namespace, ref.name)))
        return Subject(api_version, kind, ref.namespace, ref.name, main.uid if main else "")
