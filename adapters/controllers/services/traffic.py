"""Keeps each Service that sets `svcmirror/traffic` within its share of its name's instances.

The view passes in what a Service would have with no cap. The name's other instances are counted
here, traffic_rules.py says how many fit, and those go back with the share that they reach.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple, cast

from adapters.controllers.services.other_writers import is_at
from adapters.controllers.services.traffic_problems import traffic_problems
from adapters.controllers.services.traffic_rules import instances_within_share, why_share_differs
from adapters.core.indexer import Indexer
from adapters.core.interfaces import RecordFormat
from adapters.core.model import Desired, ObjectRef, Record
from adapters.core.neighbours import NeighbourInformer
from adapters.core.traffic import FULL, TrafficShare, choose_addresses, marked_percent

# Seconds between reads of a name: below 100%, and at 100%, where the result is only reported.
_CAPPED_MAX_AGE, _FULL_MAX_AGE = 2.0, 60.0
_UNREAD = "the name's other instances have not been read, so it keeps what it has, or gets one"


class _Cap(NamedTuple):
    """One Service's share, and the name whose calls it shares."""

    percent: int
    name: str | None  # None while the Service is too faulty to have one.


class _Census(NamedTuple):
    """The healthy instances under a Service's name, besides the records that we write for it."""

    self_registered: int  # Its Pods' own records, which are not ours to withdraw.
    others: Counter[int]  # By the share that their writers ask for.


class _Held(NamedTuple):
    """The addresses that a Service keeps until its name's other instances have been read."""

    addresses: Set[str] = frozenset()
    is_listed: bool = False  # If not, the registry may have records of it at others too.


class TrafficCaps:
    """The Services that ask for a share. One that asks for none costs a lookup in a dict.

    `uncapped` gives what a Service would have with no cap, and `claimants` the Services of every
    shard that ask for a name.
    """

    def __init__(
        self,
        informer: NeighbourInformer,
        record_format: RecordFormat[Any],
        uncapped: Callable[[ObjectRef, float], Desired],
        claimants: Callable[[str], Iterable[ObjectRef]],
    ) -> None:
        self._informer = informer
        self._format = record_format
        self._uncapped = uncapped
        self._claimants = claimants
        self._caps: Indexer[str, _Cap] = Indexer(lambda cap: [cap.name.lower()] if cap.name else [])
        # From the latest listing, for the Services that this shard has not read.
        self._listed: dict[ObjectRef, list[Record[Any]]] = {}
        self._held: dict[ObjectRef, _Held] = {}

    def __bool__(self) -> bool:
        return bool(self._caps.items)

    def put(self, ref: ObjectRef, percent: int | None, name: str | None) -> None:
        listed = self._listed.pop(ref, None)
        self._caps.put(ref, None if percent is None else _Cap(percent, name))
        if percent is None:
            self._held.pop(ref, None)
            self._informer.count(ref, None)
        elif listed:
            self._hold_stored(ref, listed)

    def observe(
        self, stored: Mapping[ObjectRef, list[Record[Any]]], unread: Iterable[ObjectRef]
    ) -> list[ObjectRef]:
        """Takes in a listing of our records, by Service. Returns the Services to look at again."""
        capped = cast("list[ObjectRef]", list(self._caps.items))
        for ref in capped:
            self._hold_stored(ref, stored.get(ref, []))
        self._listed = {ref: stored[ref] for ref in unread if ref not in self._caps.items}
        return capped

    def sharing(self, name: str | None) -> list[ObjectRef]:
        """The Services whose share depends on the instances under this name."""
        return cast("list[ObjectRef]", list(self._caps.group(name.lower()) if name else ()))

    def siblings(self, ref: ObjectRef) -> list[ObjectRef]:
        """For a Service that asks for a share, the others that have its name."""
        cap = self._caps.items.get(ref)
        claimants = self._claimants(cap.name.lower()) if cap and cap.name else ()
        return [other for other in claimants if other != ref]

    def refresh(self, ref: ObjectRef, name: str | None, now: float) -> None:
        """Has the name read. `name` is the one that the Service asks for."""
        if (cap := self._caps.items.get(ref)) is None:
            return
        desired = self._uncapped(ref, now)
        # While a rename is refused, its callers are those of the former name.
        name = min(self._names_in(desired) - {name}, default=name)
        self._caps.put(ref, cap._replace(name=name))
        self._informer.count(ref, name, _CAPPED_MAX_AGE if cap.percent < FULL else _FULL_MAX_AGE)
        held = self._held.pop(ref, _Held())
        siblings = (self._uncapped(each, now) for each in self.siblings(ref))
        if 0 < cap.percent < FULL and not (name and self._can_count(name, siblings)):
            # The number outlasts a time with fewer ready Pods.
            addresses = max(_keep(held, desired), held.addresses, key=len)
            self._held[ref] = held._replace(addresses=addresses)

    def apply(self, ref: ObjectRef, desired: Desired, now: float) -> Desired:
        """`desired`, with only the records that fit the Service's share."""
        if (cap := self._caps.items.get(ref)) is None:
            return desired
        if not cap.percent:
            desired = replace(desired, has_instances=None)
        addresses = _addresses(desired)
        siblings = {each: self._uncapped(each, now) for each in self.siblings(ref)}
        times = (each.requeue_at for each in (desired, *siblings.values()))
        desired = replace(desired, requeue_at=min(filter(None, times), default=None))
        if cap.name and self._can_count(cap.name, siblings.values()):
            census = self._census_with_siblings(ref, cap.name, desired, siblings)
            chosen = choose_addresses(addresses, _room(cap.percent, addresses, census))
            if not addresses and (desired.incomplete or desired.waiting):
                desired = replace(desired, max_kept=_room(cap.percent, desired.serving, census))
            own = census.self_registered
            total = census.others.total()
            share = TrafficShare(cap.percent, len(addresses) + own, len(chosen) + own, total)
            share = share._replace(why=why_share_differs(share, census.others, own))
        elif 0 < cap.percent < FULL:
            held = self._held.get(ref, _Held())
            chosen = _keep(held, desired)
            share = TrafficShare(cap.percent, len(addresses), len(chosen), None, _UNREAD)
            desired = replace(
                desired, waiting=desired.waiting or bool(chosen and not held.is_listed)
            )
        else:
            chosen = addresses if cap.percent else set()
            share = TrafficShare(cap.percent, len(addresses), len(chosen), None)
        failure = self._informer.failure(cap.name) if cap.name else None
        # With no record of ours, callers are not balanced over both.
        said = [each for each in desired.problems if share.instances or each.reason != "NameJoined"]
        problems = (*said, *traffic_problems(share, failure))
        return replace(_only(chosen, desired), problems=problems, share=share)

    def _can_count(self, name: str, siblings: Iterable[Desired]) -> bool:
        return self._informer.is_known(name) and not any(each.waiting for each in siblings)

    def _hold_stored(self, ref: ObjectRef, records: list[Record[Any]]) -> None:
        """Only the first listing counts. A later one may be behind our own replacements."""
        held = self._held.get(ref, _Held())
        if not held.is_listed:
            addresses = {record.address for record in records}
            self._held[ref] = _Held(addresses or held.addresses, is_listed=True)

    def _census(self, name: str, desired: Desired) -> _Census:
        local = _addresses(desired).union(desired.serving, desired.dead)
        healthy = [each for each in self._informer.of(name) if each.healthy]
        others = [each for each in healthy if each.origin or not is_at(each, local)]
        return _Census(len(healthy) - len(others), Counter(each.traffic or FULL for each in others))

    def _census_with_siblings(
        self, ref: ObjectRef, name: str, desired: Desired, siblings: Mapping[ObjectRef, Desired]
    ) -> _Census:
        """Adds our own records of other Services, which are no neighbours.

        A Service's number depends only on larger shares, so those are worked out first.
        """
        ours: dict[ObjectRef, tuple[int, int]] = {}  # Each Service's share and instances.
        members = {ref: desired}
        for other, its_desired in siblings.items():
            if records := self._listed.get(other):
                sample = self._format.instance_of(records[0])
                if sample.name.lower() == name.lower():
                    ours[other] = marked_percent(sample.metadata) or FULL, len(records)
            elif name.lower() in map(str.lower, self._names_in(its_desired)):
                members[other] = its_desired

        def census_of(member: ObjectRef) -> _Census:
            census = self._census(name, members[member])
            for other, (percent, count) in ours.items():
                census.others[percent] += count if other != member else 0
            return census

        for member in sorted(members, key=self._percent_of, reverse=True):
            percent = self._percent_of(member)
            ours[member] = percent, _room(percent, _addresses(members[member]), census_of(member))
        return census_of(ref)

    def _percent_of(self, ref: ObjectRef) -> int:
        return self._caps.items[ref].percent if ref in self._caps.items else FULL

    def _names_in(self, desired: Desired) -> set[str]:
        """Every address has the same names, so the records of one are enough."""
        records = desired.records.values()
        first = next((record.address for record in records), None)
        return {self._format.instance_of(each).name for each in records if each.address == first}


def _addresses(desired: Desired) -> set[str]:
    return {record.address for record in desired.records.values()}


def _keep(held: _Held, desired: Desired) -> set[str]:
    """As many addresses as are held, and those first. Any share above 0% allows one."""
    count = max(1, len(held.addresses))
    return choose_addresses(_addresses(desired), count, prefer=held.addresses)


def _room(percent: int, addresses: Set[str], census: _Census) -> int:
    """How many of its addresses we may register. Pods that register themselves use up the share."""
    own = census.self_registered
    allowed = instances_within_share(percent, len(addresses) + own, census.others)
    return max(0, allowed - own)


def _only(chosen: set[str], desired: Desired) -> Desired:
    """An address that is left out still serves, so its record goes once the chosen are registered.

    That takes a chosen one, and the planner would keep the serving records of a faulty Service.
    In those two cases it is called dead, which the deletion guard does not doubt either.
    """
    left_out = _addresses(desired) - chosen
    records = {key: each for key, each in desired.records.items() if each.address in chosen}
    if chosen and not desired.incomplete:
        return replace(desired, records=records, serving=left_out.union(desired.serving))
    serving, dead = desired.serving - left_out, left_out.union(desired.dead)
    return replace(desired, records=records, serving=serving, dead=dead)
