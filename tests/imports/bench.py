"""Drives the import view by hand, with a dictionary for the cluster and a number for the clock."""

import math
from dataclasses import replace
from types import SimpleNamespace

from adapters.controllers.imports.config import EntryOptions, ImportConfig
from adapters.controllers.imports.discovery.converter import Selection
from adapters.controllers.imports.discovery.informer import ListingMetadata
from adapters.controllers.imports.merging.retention import Retention, timestamp
from adapters.controllers.imports.naming.address_pool import AddressRanges, parse_range
from adapters.controllers.imports.naming.addresses import CLAIMS, claims
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.view import ImportView
from adapters.core.foreign import ForeignInstance, ForeignPort, ForeignService, Hidden
from adapters.core.informer import Change, Informer
from adapters.core.model import OwnerMark, Problem, Record
from adapters.core.scope import Shard
from tests.harness.views import refreshed

MARK = OwnerMark("east", "default", "import")
REGISTRIES = ("eureka", "consul", "servicecomb")
HOLD = 300.0
POLL = 5.0
RETAIN = 86400.0
EPOCH = 1_800_000_000  # The wall clock, when the bench's own reads zero.


class InjectedBug(Exception):
    """The bench falls back on this one, as the mirror does on any."""


def instance(address, *ports, id=None, **fields):
    """A port is `(number, protocol)`; by default it has HTTP on 8080."""
    ports = tuple(ForeignPort(*port) for port in ports or [(8080, "http")])
    return ForeignInstance(id or f"{address}:{ports[0].number}", address, ports, **fields)


def service(name, *instances, app=""):
    found = (instance(one) if isinstance(one, str) else one for one in instances)
    return ForeignService(name, tuple(found), app)


def rules(
    shape="entries",
    *,
    host="{name}.internal",
    include=(),
    exclude=(),
    ports=(),
    ranges=(),
    **options,
):
    ranges = AddressRanges.of(map(parse_range, ranges)) if ranges else AddressRanges.default("")
    common = (MARK, "mesh", Selection(include, exclude), frozenset(ports))
    if shape == "services":
        return ImportConfig.for_services(*common)
    if shape == "bridge":
        return ImportConfig.for_bridge(*common, EntryOptions("{name}", ranges, **options))
    return ImportConfig.for_entries(*common, EntryOptions(host, ranges, **options))


class Bench:
    """Asks the view only about what it names, or asked to be reminded of, as the mirror does."""

    def __init__(self, *shape, shard=(0, 1), retain=0.0, **options):
        self.exports = {}
        self.retain = retain
        self.rules = rules(*shape, **options)
        self.shard = Shard(*shard)
        self.stored = {}
        self.entries = {}  # Every ServiceEntry by its name, as the API server has it.
        self.writing = True
        self.now, self._took_over_at = 0.0, -math.inf
        self.restart()

    def restart(self):
        self.view = ImportView(
            self.rules,
            REGISTRIES,
            self.shard,
            Retention(self.retain, lambda: EPOCH + self.now),
            writing_for=lambda: self.now - self._took_over_at if self.writing else 0.0,
            removal_hold=HOLD,
            poll_interval=POLL,
            exports={registry: each.guard for registry, each in self.exports.items()},
        )
        self.outages = dict.fromkeys(REGISTRIES, 0)
        self.informers = {registry: Informer(registry) for registry in REGISTRIES}
        self.answers, self.writes = {}, []
        self._subscriptions = {
            r: informer.subscribe(lambda: None) for r, informer in self.informers.items()
        }
        entries = dict(self.entries)
        refs = {ref for record in list(self.stored.values()) for ref in self.store(record)}
        for name, entry in entries.items():
            self._claim(name, entry)
        for kind in self.rules.renderer.kinds:
            self.view.listed(Informer(kind.kind))
        self._ask(refs)

    def fails(self, registry):
        self.outages[registry] += 1
        self.informers[registry].error_log.failed("connection refused")
        return self

    def lists(self, registry, *services, deregistered=(), hidden=()):
        informer = self.informers[registry]
        first = not informer.synced.is_set()
        items = {ServiceKey(found.app, found.name): found for found in services}
        evidence = ListingMetadata(self.outages[registry], tuple(deregistered), Hidden(*hidden))
        informer.replace(items | {ListingMetadata: evidence})
        changes, _ = informer.drain(self._subscriptions[registry])
        refs = {ref for change in changes for ref in self.view.apply(change, self.now)}
        self._ask(refs | set(self.view.listed(informer) if first else ()))
        return self

    def wait(self, seconds):
        self.now += seconds
        self._ask([ref for ref, at in self._reviews() if at <= self.now])
        return self

    def held(self, registry):
        return self.view.guards[f"import/{registry}"].held

    def release(self):
        for guard in self.view.guards.values():
            guard.release()
        self._ask([ref for ref, _ in self._reviews()])

    def follow(self, leader):
        """As a standby's watch reports the leader's writes."""
        gone = [record for id, record in self.stored.items() if id not in leader.stored]
        refs = {ref for record in leader.stored.values() for ref in self.store(record)}
        self._ask(refs | {ref for record in gone for ref in self.store(record, gone=True)})

    def take_over(self):
        self.writing, self._took_over_at = True, self.now - 0.001
        self._ask({*self.answers, *(record.source for record in self.stored.values())})
        return self

    def store(self, record, *, gone=False):
        """As the watch reports it."""
        self.stored[record.id] = record
        if gone:
            del self.stored[record.id]
        kind, namespace, name = record.id.split("/")
        item = None if gone else SimpleNamespace(record=record, uid="uid")
        refs = list(self.view.apply(Change(kind, (namespace, name), item, True), self.now))
        if kind == "ServiceEntry":
            refs += self._claim(name, None if gone else record.content)
        return refs

    def sees(self, *entries):
        """ServiceEntries that somebody else has written, or added to."""
        claimed = [self._claim(entry["metadata"]["name"], entry) for entry in entries]
        self._ask({ref for refs in claimed for ref in refs})
        return self

    def _claim(self, name, entry):
        before, claim = self.entries.pop(name, {}), None
        if entry:
            created = before.get("metadata", {}).get("creationTimestamp")
            stamp = {"creationTimestamp": created or timestamp(EPOCH + self.now)}
            self.entries[name] = entry = entry | {"metadata": stamp | entry["metadata"]}
            claim = claims(self.rules).decode(entry)
        return list(self.view.apply(Change(CLAIMS, ("mesh", name), claim, True), self.now))

    def objects(self, name=None, kind=None):
        return [
            record.content
            for record in self.stored.values()
            if name in (None, record.source.name) and kind in (None, record.content["kind"])
        ]

    def names(self):
        return {record.source.name for record in self.stored.values()}

    def spec(self, name):
        [only] = self.objects(name, self.rules.renderer.kinds[0].kind)
        return only["spec"]

    def addresses(self, name=None):
        return {
            endpoint.get("address") or endpoint["addresses"][0]
            for found in self.objects(name)
            for endpoint in found.get("spec", found).get("endpoints", ())
        }

    def problems(self, name):
        return {found.reason: found for found in self.answers[self.rules.ref(name)].problems}

    def _reviews(self):
        return [(ref, a.requeue_at) for ref, a in self.answers.items() if a.requeue_at is not None]

    def _ask(self, refs):
        for ref in sorted(ref for ref in refs if self.shard.owns(ref.namespace, ref.name)):
            answer = self.answers[ref] = self._desired(ref)
            if self.writing and not answer.waiting:
                self._write(ref, answer)

    def _desired(self, ref):
        try:
            return refreshed(self.view, ref, self.now)
        except InjectedBug as error:
            known = self.view.fallback(ref, (), self.now)
            problems = (Problem("InternalError", str(error)),)
            return replace(known, problems=problems, requeue_at=self.now + POLL)

    def _write(self, ref, answer):
        wanted = {
            id: Record(id, ref, manifest)
            for record in answer.records.values()
            for id, manifest in record.content.items()
        }
        for record in [r for r in self.stored.values() if r.source == ref and r.id not in wanted]:
            self.writes.append(record.id)
            self.store(record, gone=True)
        for record in wanted.values():
            if self.stored.get(record.id) != record:
                self.writes.append(record.id)
                self.store(record)
