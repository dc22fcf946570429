"""One flow's side of a registry's names: who claims each, and who holds it.

A view puts in each object's claims and each listing of the registry, and asks whether an object
may use a name. rules.py decides, but only when asked, so that the order of the objects in one
listing decides nothing. The allocations are kept in table.py, where other flows see them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from adapters.controllers.names import problems
from adapters.controllers.names.claims import Claimant, Claimants, merged
from adapters.controllers.names.decision import NameDecision, NameStatus
from adapters.controllers.names.initial_sync import InitialSync
from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.names.race import Race
from adapters.controllers.names.rules import (
    NOBODY,
    Allocation,
    Claim,
    Holder,
    NameUsage,
    Recorded,
    decide,
)
from adapters.controllers.names.table import EVERY_NAMESPACE, Seat
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef
from adapters.core.name_memory import Holders

_ADMITTED = NameDecision(admitted=True)
_FREE = Allocation()
_NO_RECORDS = Recorded()


class NameIndex:
    """The claims on every name of one flow, and each name's allocation.

    Each method that takes something in returns the objects whose decision may have changed.
    `informers` are those that the claims come from. `rename` says how an object gets another name.
    """

    def __init__(
        self, flow: str, policy: NamePolicy, informers: Iterable[Informer[Any]], rename: str
    ) -> None:
        self._policy = policy
        self._rename = rename
        self._claimants = Claimants()
        self._refused: dict[str, list[str]] = {}  # The first few namespaces, to be named.
        self._reserved: dict[str, float] = {}
        self._next_expiry = math.inf
        self._stale: set[str] = set()
        self._changed_at = -math.inf
        self._recorded: dict[str, Recorded] = {}  # From a listing, until `_decide` has used it.
        self._has_listing = False
        self._sync = InitialSync(informers)
        self._table = policy.table
        self._seat = Seat(flow, policy.memory.wake, self._sync.unread)
        self._table.join(self._seat)
        self._allocations = self._table.allocations
        self._adopt(policy.memory.take_news(everything=True))

    def claimants(self, name: str) -> Mapping[ObjectRef, Claimant]:
        return self._claimants.of(name)

    def put(self, ref: ObjectRef, claimant: Claimant | None, now: float | None) -> list[ObjectRef]:
        """Without `now`, the change counts as part of the latest one."""
        previous = self._claimants.get(ref)
        if claimant == previous:
            return []
        if now is not None and now > self._changed_at and self._check_ready(now):
            self._decide_due(now)  # Other shards' names are never refreshed, but order counts.
        names = self._claimants.put(ref, claimant)
        if now is not None and (race := self._new_race(now)):
            with self._table.lock:
                for name in names:
                    if name not in self._recorded:
                        self._allocations.setdefault(name, Allocation(race=race))
        if any(each and each.unnamed for each in (previous, claimant)):
            self._seat.unnamed = self._claimants.unnamed
            names |= self._table.held_by(ref.namespace)  # Reservations stop or start.
        if names and self._table.is_shared:
            self._table.post(self._seat, {name: self._claimants.claims(name) for name in names})
            self._table.tell_others(self._seat, names)
        self._stale |= names
        if now is not None:
            self._changed_at = now
            if previous and self._check_ready(now):  # A reservation runs from now.
                self._decide(names - (claimant.names if claimant else NOBODY), now)
        if previous is None and all(self._is_beyond_named_rivals(ref, name) for name in names):
            return [ref]
        return [ref, *self._claimants_of(names)]

    def observe(self, records: Iterable[tuple[str, str, str]]) -> list[ObjectRef]:
        """Take in the name, namespace and host of every record of ours, other shards' included."""
        holders: dict[str, set[str]] = defaultdict(set)
        guests: dict[str, dict[str, str]] = defaultdict(dict)
        shown = [(name.lower(), namespace, host) for name, namespace, host in records]
        news = {name for name, each, host in shown if host or not self._is_known(name, each)}
        for name, namespace, host in shown:
            if name in news and host:
                guests[name][namespace] = host
            elif name in news:
                holders[name].add(namespace)
        self._recorded = {
            name: Recorded(holders.get(name, NOBODY), guests.get(name, {})) for name in news
        }
        with self._table.lock:
            for name, allocation in self._allocations.items():
                if evicted := allocation.evicted:
                    present = self._recorded.get(name, _NO_RECORDS).namespaces
                    evicted &= present.union(self._claims(name))
                    self._allocations[name] = allocation._replace(evicted=evicted)
                    self._stale.add(name)
        self._stale.update(self._recorded)
        disputed = [
            name
            for name, found in self._recorded.items()
            if len(found.namespaces.union(self._claims(name))) > 1
            or self._allocations.get(name, _FREE).race  # Its end is timed from now.
        ]
        if not self._has_listing:
            self._has_listing = True
            disputed += self._refused
        return self._claimants_of(disputed)

    def recall(self) -> list[ObjectRef]:
        """Take in the holders that the leader's Lease has stored, and other flows' changes."""
        changed = self._table.take_changed(self._seat)
        self._stale |= changed
        return [*self._adopt(self._policy.memory.take_news()), *self._claimants_of(changed)]

    def listed(self, informer: Informer[Any]) -> list[ObjectRef]:
        if informer not in self._sync.unlisted:
            return []
        self._sync.unlisted.remove(informer)
        with self._table.lock:
            self._seat.unread = self._sync.unread
            self._stale |= self._table.held_by(informer.namespace)
            waiting = (name for seat in self._seats() for name in seat.claims)
            self._table.tell_others(self._seat, waiting)
        can_decide = self._allocations or not self._sync.unlisted
        return self._claimants_of(self._stale) if can_decide else []

    def refresh(self, ref: ObjectRef, name: str, now: float, *, has_records: bool) -> None:
        """Make the decisions that are due. An object with records takes its name, if it is free."""
        if not self._check_ready(now):
            return
        self._decide_due(now)
        with self._table.lock:
            allocation = self._allocations.get(name, _FREE)
            if not has_records or ref.namespace not in allocation.admitted:
                return
            if race := allocation.race:
                if now < race.opens_at:
                    return
                is_guest = allocation.host_of(ref.namespace)
                if not is_guest and self._policy.shard.owns(ref.namespace, ref.name):
                    allocation = allocation._replace(race=race.entered_by(ref.namespace))
                    self._allocations[name] = allocation
            if not allocation.holders:
                holders = {ref.namespace: Holder(presumed=True, allows_unknown=False)}
                self._allocations[name] = allocation._replace(holders=holders)

    def break_tie(self, name: str, now: float, serves: Callable[[ObjectRef], bool]) -> bool:
        """Give a contested name to the one namespace whose objects already serve it, if any."""
        if name not in self._refused or not self._has_listing:
            return False
        with self._table.lock:
            allocation = self._allocations.get(name, _FREE)
            if allocation.holders or allocation.admitted:
                return False
            serving = {ref.namespace for ref in self.claimants(name) if serves(ref)}
            if len(serving) != 1 or self._policy.owners.of(name) is not None:
                return False
            if any(serving & claim.allows for claim in self._claims(name).values()):
                return False  # It may be a guest, whose own records do not say so.
            holders = dict.fromkeys(serving, Holder(presumed=True))
            self._allocations[name] = allocation._replace(holders=holders)
            self._decide({name}, now)
        return True

    def decision(self, ref: ObjectRef, name: str, now: float) -> NameDecision:
        """Whether an object may use a name that it claims, as of the last `refresh`."""
        if not self._is_ready(now):
            return NameDecision(admitted=False, pending=True, requeue_at=self._sync.waits_until)
        allocation = self._allocations.get(name, _FREE)
        if allocation.race and now < allocation.race.opens_at:
            return NameDecision(admitted=False, pending=True, requeue_at=allocation.race.opens_at)
        owners, refused = self._policy.owners.of(name), self._refused.get(name, ())
        if not refused and allocation.is_only_for(ref.namespace):
            return _ADMITTED
        status = NameStatus(name, allocation, owners, refused, self._rename)
        if ref.namespace in allocation.admitted:
            return status.admission(ref.namespace)
        claimant = self._claimants.get(ref)
        faulty = bool(claimant and claimant.claim.faulty)
        return status.refusal(ref.namespace, faulty=faulty, has_listing=self._has_listing)

    def _new_race(self, now: float) -> Race | None:
        """For a name that is new, or free again. What is there at the start is not new."""
        race = self._policy.new_race(now, watches=self._sync.watches)
        return race if race and self._has_listing and self._is_ready(now) else None

    def _is_ready(self, now: float) -> bool:
        """Until every namespace is read, a name that seems to have one claimant may have two."""
        return now >= self._sync.waits_until or not any(seat.unread for seat in self._seats())

    def _seats(self) -> list[Seat]:
        return [self._seat, *self._table.others(self._seat)]

    def _check_ready(self, now: float) -> bool:
        """Like `_is_ready`, but may start the timeout."""
        self._sync.start_timeout(now)
        return self._is_ready(now)

    def _decide_due(self, now: float) -> None:
        if now >= self._next_expiry:
            self._stale.update(name for name, at in self._reserved.items() if at <= now)
        memory = self._policy.memory
        if memory.suggested and self._has_listing:  # Not sooner: the registry knows better.
            self._decide({*self._stale, *memory.suggested}, now, memory.suggested)
            memory.suggested = {}
        self._decide(set(self._stale), now)

    def _decide(self, names: set[str], now: float, suggested: Holders | None = None) -> None:
        if not names:
            return
        new_race = self._new_race(now)
        with self._table.lock:
            unread = NOBODY.union(*(seat.unread for seat in self._seats()))
            unnamed = NOBODY.union(*(seat.unnamed for seat in self._seats()))
            for name in names:
                before, claims = self._allocations.get(name, _FREE), self._claims(name)
                usage = NameUsage(
                    claims,
                    self._recorded.pop(name, _NO_RECORDS),
                    self._policy.owners.of(name),
                    before.holders.keys() if EVERY_NAMESPACE in unread else unread,
                    unnamed,
                    suggested.get(name, NOBODY) if suggested else NOBODY,
                    new_race,
                )
                allocation = decide(before, usage, now, self._policy.reserve_for)
                self._store(name, allocation, claims, is_all_read=not unread)
                if allocation != before:
                    self._table.tell_others(self._seat, [name])
        self._stale -= names
        self._next_expiry = min(self._reserved.values(), default=math.inf)

    def _claims(self, name: str) -> dict[str, Claim]:
        """By namespace, of every flow."""
        posted = (seat.claims.get(name, {}) for seat in self._table.others(self._seat))
        by_flow = (self._claimants.claims(name), *posted)
        return merged(claim for claims in by_flow for claim in claims.items())

    def _store(
        self, name: str, allocation: Allocation, claims: Mapping[str, Claim], *, is_all_read: bool
    ) -> None:
        self._refused.pop(name, None)
        self._reserved.pop(name, None)
        if allocation.holders or claims:
            self._allocations[name] = allocation
        else:
            self._allocations.pop(name, None)
        if refused := sorted(claims.keys() - allocation.admitted):
            self._refused[name] = refused[: problems.MAX_NAMED + 2]
        if allocation.expires_at < math.inf:
            self._reserved[name] = allocation.expires_at
        is_contested = len(claims.keys() | allocation.holders.keys()) > 1
        if is_contested or is_all_read or not allocation.holders:  # A rival may be unread.
            self._policy.memory.remember(
                name, allocation.holders.keys() if is_contested else NOBODY
            )

    def _adopt(self, remembered: Holders) -> list[ObjectRef]:
        with self._table.lock:
            for name, namespaces in remembered.items():
                allocation = self._allocations.get(name, _FREE)
                holders = {
                    each: allocation.holders.get(each, Holder())._replace(presumed=False)
                    for each in namespaces
                }
                self._allocations[name] = allocation._replace(holders=holders)
        if remembered:
            self._table.tell_others(self._seat, remembered)
        self._stale.update(remembered)
        return self._claimants_of(remembered)

    def _is_known(self, name: str, namespace: str) -> bool:
        """Whether a listing of its records under that name shows nothing new, as nearly always."""
        allocation = self._allocations.get(name, _FREE)
        holder, is_timed = allocation.holders.get(namespace), name in self._reserved
        return holder is not None and not (holder.presumed or is_timed or allocation.race)

    def _is_beyond_named_rivals(self, ref: ObjectRef, name: str) -> bool:
        """Events name only the first few, so the thousandth `web` need not wake the other 999."""
        refused, allocation = self._refused.get(name, ()), self._allocations.get(name, _FREE)
        is_full = len(refused) > problems.MAX_NAMED + 1
        return is_full and ref.namespace > max(refused) and ref.namespace not in allocation.holders

    def _claimants_of(self, names: Iterable[str]) -> list[ObjectRef]:
        return [ref for name in names for ref in self.claimants(name)]
