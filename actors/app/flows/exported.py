"""Joins an export to the import of the same registry, so that imported names can lead to Pods.

In: the cluster's informers, which it shares with the export. Out: an `ExportedService` for each
mirrored Service of any shard, to the import's view.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from actors.messages import Records
from actors.reconcile.planner import Planner
from actors.reconcile.work_queue import WorkQueue
from adapters.controllers.imports.discovery.informer import RegistryInformer
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.names.table import NameTable
from adapters.controllers.services.exported_pods import LISTING, ExportedPodsView
from adapters.controllers.services.outlines import OutlineFormat
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.source import services_source
from adapters.core.exported import ExportedService, Unread, exports_kind
from adapters.core.informer import Informer
from adapters.core.interfaces import RecordFormat, Source
from adapters.core.model import ABSENT, Desired, ObjectRef
from adapters.core.name_memory import HolderMemory
from adapters.core.neighbours import Neighbour, NeighbourInformer, Neighbours
from adapters.core.scope import Shard
from adapters.kube.objects import Pod
from adapters.kube.resource import Resource, Watches

_FIRST_TICK, _TICK = 0.05, 0.5


class Export:
    """What the import needs of an export flow: its rules, and its listings of the registry."""

    def __init__(
        self,
        policy: Policy,
        record_format: RecordFormat[Any],
        listed_as: Callable[[str], tuple[str, str]],
    ) -> None:
        self.registry = policy.target
        self.listed_as = listed_as
        self._policy = policy
        self._format = OutlineFormat(record_format)
        self._listings: Informer[Records] = Informer(LISTING)

    def take_listing(self, stored: Records) -> None:
        """The records show who holds a contested name, and how a faulty Service was mirrored."""
        self._listings.put(LISTING, stored)

    def source(
        self, watches: Watches, pods: Resource[Pod], neighbours: NeighbourInformer
    ) -> Source:
        """The export's source again, for the Services of every shard."""
        names = self._policy.names
        policy = replace(
            self._policy,
            scope=replace(self._policy.scope, shard=Shard()),
            names=replace(names, memory=HolderMemory(self.registry), table=NameTable(names.table)),
        )
        view = partial(ExportedPodsView, listed_as=self.listed_as)
        source = services_source(watches, policy, self._format, neighbours, pods, view)
        return replace(source, lazy_informers=[*source.lazy_informers, self._listings])


class _ListedNeighbours(NeighbourInformer):
    """Neighbours from the import's cache. A lookup costs no request, so each is always due."""

    def __init__(self, listed: Callable[[str], tuple[list[Neighbour], int]]) -> None:
        def look_up(name: str, _known: Neighbours) -> list[Neighbour]:
            found, outages = listed(name)
            self.witness(name, [outages])
            return found

        super().__init__(look_up, max_age=sys.float_info.min)

    def watch(self, ref: ObjectRef, name: str | None, max_age: float = math.inf) -> None:
        """Only names whose instances are counted matter here."""


class ExportsInformer(Informer[ExportedService | Unread]):
    """Runs a mirror's work queue and planner on its own thread, with a cache for a target.

    So Pods pass the deletion guard as their records do, and the import is woken only by a change
    to a mirrored Service's ready Pods. A share of traffic is counted among the instances that
    `imported` lists, so the registry is asked nothing more.
    """

    def __init__(
        self,
        export: Export,
        imported: RegistryInformer,
        new_source: Callable[[NeighbourInformer], Source],
        owner: str,
        removal_hold: float,
    ) -> None:
        super().__init__(exports_kind(export.registry))
        self._imported = imported
        self._neighbours = _ListedNeighbours(
            lambda name: imported.neighbours(ServiceKey(*export.listed_as(name)), owner)
        )
        self._source = new_source(self._neighbours)
        self._woken = threading.Event()
        self._queue = WorkQueue(self._source, lambda _: True, self._woken.set)
        self._view = cast("ExportedPodsView", self._queue.view)
        self._planner = Planner(removal_hold)
        self.guard = self._planner.guard

    def start(self) -> None:
        for informer in self._source.informers:
            informer.start()
        super().start()

    def stop(self) -> None:
        super().stop()
        self._woken.set()
        for informer in self._source.informers:
            informer.stop()

    def read(self) -> None:
        self._woken.clear()
        self.reconcile(time.monotonic())
        tick = _TICK if self.synced.is_set() else _FIRST_TICK
        self._woken.wait(min(tick, self._queue.due_at - time.monotonic()))

    def reconcile(self, now: float) -> None:
        """Takes in the informers' changes, and stores the Services that they affect."""
        unlisted = [each for each in self._source.informers if not each.synced.is_set()]
        has_listing = self._imported.synced.is_set()
        changed = self._drain(now)
        if has_listing:  # Only now is it known which names have to be counted.
            self._neighbours.catch_up()
            changed |= self._drain(now)
        changed = dict.fromkeys(self._planner.apply_guard(now), ABSENT) | changed
        self._planner.assume_withdrawn(before=math.inf)
        for ref, desired in changed.items():
            self.put(ref, self._exported(ref, desired, now))
        self.put(Unread, Unread(frozenset(each.namespace for each in unlisted)))
        if all(each.error for each in unlisted) and (has_listing or self._imported.error):
            self.synced.set()
            self.touch()

    def _drain(self, now: float) -> dict[ObjectRef, Desired]:
        self._queue.read(now)
        changed = {}
        while update := self._queue.next_update(now):
            self._planner.reconcile(update, now)
            changed[update.ref] = update.desired
        return changed

    def _exported(self, ref: ObjectRef, desired: Desired, now: float) -> ExportedService | None:
        service = self._view.service(ref, desired.share, now)
        records = self._planner.objects.get(ref)
        if service is None and records and records.kept:  # The deletion guard holds its Pods.
            service = cast("ExportedService | None", self.get(ref))
        if service is None or records is None:
            return service
        pods = records.wanted or records.kept
        return service._replace(pods=tuple(pods[id].content for id in sorted(pods)))
