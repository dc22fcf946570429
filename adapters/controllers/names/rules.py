"""Decides which namespaces may have records under one name. No state, no clock, no I/O."""

import math
from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import NamedTuple

NOBODY: frozenset[str] = frozenset()


class Claim(NamedTuple):
    """A namespace's request for a name."""

    allows: frozenset[str] = NOBODY
    """The namespaces with which it would share the name."""

    may_have_records: bool = False
    """It may have, or have had, records: it predates this process, or belongs to another shard."""

    faulty: bool = False
    """Its object is faulty. It keeps a name that it holds, but competes for no other."""


class Holder(NamedTuple):
    """The terms on which a namespace holds a name."""

    allows: frozenset[str] = NOBODY
    expires_at: float = math.inf  # Finite once it has given the name up.
    presumed: bool = False  # Neither the registry nor the Lease has confirmed it yet.


class Allocation(NamedTuple):
    """Who holds a name, and who may therefore register under it."""

    holders: Mapping[str, Holder] = MappingProxyType({})
    admitted: frozenset[str] = NOBODY

    evicted: frozenset[str] = NOBODY
    """Namespaces that have lost the name. Their leftover records do not win it back."""

    @property
    def expires_at(self) -> float:
        """When to decide again, though nothing has changed."""
        return min((each.expires_at for each in self.holders.values()), default=math.inf)


class NameUsage(NamedTuple):
    """What is known about a name now. Each collection is of namespaces."""

    claims: Mapping[str, Claim]
    recorded: Set[str] = NOBODY  # A listing of the registry has just shown their records.
    owners: Set[str] | None = None  # From --name-owner.
    unread: Set[str] = NOBODY  # They may have claims that we have not seen.


def decide(before: Allocation, usage: NameUsage, now: float, reserve_for: float) -> Allocation:
    """A name's new allocation. The first row that fits decides.

    A guest is a namespace that a holder lists in `svcmirror/allow-namespaces`.

    | The name                      | Holders                   | May register                  |
    |-------------------------------|---------------------------|-------------------------------|
    | matches --name-owner          | the owners                | the owners                    |
    | has records that we never     | those namespaces too, but | the holders, and whom they    |
    | refused, as at an upgrade     | not a holder's guests     | allow                         |
    | is wanted by its holder, with | the same                  | the same                      |
    | or without records            |                           |                               |
    | was given up by its holder    | the same, for a while     | the same                      |
    | is no longer reserved         | the guests that remain    | the same                      |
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
    if before.holders and not holders:
        holders = {guest: Holder(claims[guest].allows) for guest in claims.keys() & before.admitted}
    insiders = {*before.holders, *before.admitted} if before.holders else NOBODY
    evicted = before.evicted.union(insiders) - _entitled(holders)

    if found := _without_guests(usage.recorded - _entitled(holders) - evicted, claims):
        proven = {namespace: each for namespace, each in holders.items() if not each.presumed}
        holders = proven | _remaining(dict.fromkeys(found, Holder()), usage, now, reserve_for)
    if not holders:
        return _allocate_free(claims)._replace(evicted=evicted)
    admitted = frozenset(claims.keys() & _entitled(holders))
    return Allocation(holders, admitted, evicted - admitted)


def _remaining(
    holders: Mapping[str, Holder], usage: NameUsage, now: float, reserve_for: float
) -> dict[str, Holder]:
    """A reservation runs from when the holder was last seen to have a claim or a record."""
    remaining = {}
    for namespace, (allows, expires_at, presumed) in holders.items():
        has_records = namespace in usage.recorded
        if namespace in usage.claims:
            allows, expires_at = usage.claims[namespace].allows, math.inf
        elif namespace not in usage.unread and (has_records or expires_at == math.inf):
            expires_at = now + reserve_for
        if now < expires_at:
            remaining[namespace] = Holder(allows, expires_at, presumed and not has_records)
    return remaining


def _entitled(holders: Mapping[str, Holder]) -> set[str]:
    """The holders and their guests. A guest cannot invite another."""
    return set(holders).union(*(each.allows for each in holders.values()))


def _without_guests(namespaces: Set[str], claims: Mapping[str, Claim]) -> Set[str]:
    """Records do not show who was a guest. If A allows B, and B does not allow A, then B was."""
    allows = {each: claims.get(each, Claim()).allows & namespaces for each in namespaces}
    invited = [
        (host, guest) for host in allows for guest in allows[host] if host not in allows[guest]
    ]
    guests = {guest for _, guest in invited}
    return namespaces - {guest for host, guest in invited if host not in guests}


def _allocate_free(claims: Mapping[str, Claim]) -> Allocation:
    """For a name with no holder. Rivals share it only if each allows all the others."""
    rivals = {namespace: claim for namespace, claim in claims.items() if not claim.faulty}
    if not all(rivals.keys() <= claim.allows | {each} for each, claim in rivals.items()):
        return Allocation()
    holders = {
        namespace: Holder(claim.allows, presumed=True)
        for namespace, claim in rivals.items()
        if claim.may_have_records or claim.allows
    }
    return Allocation(holders, frozenset(rivals))
