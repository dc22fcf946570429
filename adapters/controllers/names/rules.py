"""Decides which namespaces may have records under one name. No state, no clock, no I/O."""

import math
from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import NamedTuple

from adapters.controllers.names.race import Race

NOBODY: frozenset[str] = frozenset()


class Claim(NamedTuple):
    """A namespace's request for a name."""

    allows: frozenset[str] = NOBODY
    """The namespaces with which it would share the name."""

    may_have_records: bool = False
    """It may have, or have had, records: it predates this process, or belongs to another shard."""

    faulty: bool = False
    """Its object is faulty. It competes for the name only if it may have held it before."""

    allows_unknown: bool = False
    """Its list has been unreadable since the start, so only its guests' records show them."""

    def merge(self, other: "Claim") -> "Claim":
        """The claim of a namespace that has both objects."""
        return Claim(
            self.allows | other.allows,
            self.may_have_records or other.may_have_records,
            self.faulty and other.faulty,
            self.allows_unknown or other.allows_unknown,
        )


class Holder(NamedTuple):
    """The terms on which a namespace holds a name."""

    allows: frozenset[str] = NOBODY
    expires_at: float = math.inf  # Finite once it has given the name up.
    presumed: bool = False  # Neither the registry nor the Lease has confirmed it yet.
    allows_unknown: bool = True  # No claim has said whom it allows.


class Allocation(NamedTuple):
    """Who holds a name, and who may therefore register under it."""

    holders: Mapping[str, Holder] = MappingProxyType({})
    admitted: frozenset[str] = NOBODY

    evicted: frozenset[str] = NOBODY
    """Former holders. Their leftover records do not win it back."""

    race: Race | None = None  # Only with shards, while the name is new or newly free.

    @property
    def expires_at(self) -> float:
        """When to decide again, though nothing has changed."""
        return min((each.expires_at for each in self.holders.values()), default=math.inf)

    def is_only_for(self, namespace: str) -> bool:
        """Whether it is admitted and the one holder, with no end in sight. Most names are so."""
        holder = self.holders.get(namespace) if len(self.holders) == 1 else None
        return holder is not None and holder.expires_at == math.inf and namespace in self.admitted

    def host_of(self, namespace: str) -> str:
        """A holder by whose consent it may register. Empty unless it is a guest."""
        hosts = (host for host, holder in self.holders.items() if namespace in holder.allows)
        return "" if namespace in self.holders else min(hosts, default="")


class Recorded(NamedTuple):
    """What a listing of the registry shows under one name."""

    holders: Set[str] = NOBODY  # Their records name no host.
    guests: Mapping[str, str] = MappingProxyType({})  # Each with the host that its records name.

    @property
    def namespaces(self) -> set[str]:
        return {*self.holders, *self.guests, *self.guests.values()}


class NameUsage(NamedTuple):
    """What is known about a name now. Each collection is of namespaces."""

    claims: Mapping[str, Claim]
    recorded: Recorded = Recorded()  # Empty unless the registry has just been listed.
    owners: Set[str] | None = None  # From --name-owner.
    unread: Set[str] = NOBODY  # They may have claims that we have not seen.
    unnamed: Set[str] = NOBODY  # They have a faulty object whose name is not known.
    suggested: Set[str] = NOBODY  # They held it when svcmirror last ran on this machine.
    new_race: Race | None = None  # With shards, what begins if its last holder has just gone.


def decide(before: Allocation, usage: NameUsage, now: float, reserve_for: float) -> Allocation:
    """A name's new allocation. The first row that fits decides.

    A guest is a namespace that a holder lists in `svcmirror/allow-namespaces`.

    | The name                      | Holders                   | May register                  |
    |-------------------------------|---------------------------|-------------------------------|
    | matches --name-owner          | the owners                | the owners                    |
    | is new, and shards have       | the first of them in the  | the holder, and whom it       |
    | registered several namespaces | alphabet                  | allows                        |
    | has records, as at a restart  | those namespaces too; for | the holders, and whom they    |
    | or an upgrade                 | a guest's, its host       | allow                         |
    | is wanted by its holder, with | the same                  | the same                      |
    | or without records            |                           |                               |
    | was given up by its holder    | the same, for a while     | the same                      |
    | is no longer reserved         | the guests that remain    | the same                      |
    | had holders in an earlier run | those that still want it  | the same                      |
    | is wanted by one namespace    | it, once it has records   | it                            |
    | is wanted by several, which   | all of them               | all of them                   |
    | all allow one another         |                           |                               |
    | is wanted by several          | none                      | none                          |
    """
    claims = usage.claims
    if usage.owners is not None:
        owners = frozenset(claims.keys() & usage.owners)
        return Allocation(dict.fromkeys(owners, Holder()), owners)

    holders = _remaining(before.holders, usage, now, reserve_for)
    evicted = before.evicted.union(before.holders) - holders.keys()
    if before.holders and not holders:
        guests = dict.fromkeys(claims.keys() & before.admitted, Holder())
        holders = _remaining(guests, usage, now, reserve_for)

    recorded = usage.recorded
    shown = {*recorded.holders, *recorded.guests.values()} - evicted
    race = before.race and before.race.after(shown, evicted, now)
    if race and len(race.entrants) > 1 and shown - holders.keys():
        winner = {race.winner: holders.get(race.winner, Holder())}
        holders = _remaining(winner, usage, now, reserve_for)
        evicted |= race.entrants - winner.keys()
        shown -= evicted
    holders = {
        each: holder._replace(presumed=False) if each in shown else holder
        for each, holder in holders.items()
        if each in shown or not (holder.presumed and each in recorded.guests)
    }
    if found := shown - holders.keys():
        proven = {namespace: each for namespace, each in holders.items() if not each.presumed}
        holders = proven | _remaining(dict.fromkeys(found, Holder()), usage, now, reserve_for)
    if not holders and usage.suggested:
        former = dict.fromkeys(claims.keys() & usage.suggested, Holder(presumed=True))
        holders = _remaining(former, usage, now, reserve_for)
    if not holders:
        race = usage.new_race if before.holders else race
        return _allocate_free(claims)._replace(evicted=evicted, race=race)
    return Allocation(holders, frozenset(claims.keys() & _entitled(holders)), evicted, race)


def _remaining(
    holders: Mapping[str, Holder], usage: NameUsage, now: float, reserve_for: float
) -> dict[str, Holder]:
    """A reservation runs from when the holder was last seen to have a claim or a record."""
    remaining = {}
    for namespace, (allows, expires_at, presumed, unknown) in holders.items():
        if (claim := usage.claims.get(namespace)) is not None:
            expires_at, unknown = math.inf, claim.allows_unknown
            allows = allows | claim.allows if unknown else claim.allows
        elif unknown and namespace in usage.unnamed:
            expires_at = math.inf  # Its claim may be that of the faulty object.
        elif namespace not in usage.unread and (
            namespace in usage.recorded.holders or expires_at == math.inf
        ):
            expires_at = now + reserve_for
        if unknown:
            allows |= {guest for guest, host in usage.recorded.guests.items() if host == namespace}
        if now < expires_at:
            remaining[namespace] = Holder(allows, expires_at, presumed, unknown)
    return remaining


def _entitled(holders: Mapping[str, Holder]) -> set[str]:
    """The holders and their guests. A guest cannot invite another."""
    return set(holders).union(*(each.allows for each in holders.values()))


def _allocate_free(claims: Mapping[str, Claim]) -> Allocation:
    """For a name with no holder. Rivals share it only if each allows all the others."""
    rivals = {
        namespace: claim
        for namespace, claim in claims.items()
        if claim.may_have_records or not claim.faulty
    }
    if not all(rivals.keys() <= claim.allows | {each} for each, claim in rivals.items()):
        return Allocation()
    holders = {
        namespace: Holder(claim.allows, presumed=True, allows_unknown=claim.allows_unknown)
        for namespace, claim in rivals.items()
        if claim.may_have_records or claim.allows
    }
    return Allocation(holders, frozenset(rivals))
