"""Gives each imported host an address of its own. The entries themselves are the only record.

A sidecar tells TCP services apart by address and port. To an entry without an address it sends
all traffic on that port that nothing else claims.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.naming.address_pool import AddressPool
from adapters.controllers.imports.rendering.renderer import Addresses
from adapters.controllers.imports.rendering.service_entries import (
    INHERITED_ANNOTATION,
    SERVICE_ENTRY,
)
from adapters.core.conventions import IpAddress, ip_of
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.model import FLOW_LABEL, Problem
from adapters.kube.applied import SOURCE_ANNOTATION
from adapters.kube.fields import was_edited
from adapters.kube.resource import Json, Resource

CLAIMS = "ServiceEntryAddresses"  # The kind of their informer.


class AddressClaim(NamedTuple):
    """The addresses of one ServiceEntry, whoever wrote it."""

    age_order: tuple[str, ...]  # Its creation time and name. The oldest entry keeps an address.
    owner: str  # The name of the import that it is part of; empty if it is someone else's.
    may_displace: bool  # Other namespaces' tenants must not be able to move our hosts.
    written: tuple[IpAddress, ...]  # In its spec.
    allocated: tuple[IpAddress, ...]  # In its status, by istiod.
    inherited: tuple[IpAddress, ...]  # Moved from its status to its spec, by us.
    was_edited: bool


def claims(config: ImportConfig) -> Resource[AddressClaim]:
    return Resource(*SERVICE_ENTRY, functools.partial(_claim, config), alias=CLAIMS, widens=True)


def _claim(config: ImportConfig, entry: Json) -> AddressClaim:
    metadata, status = entry["metadata"], entry.get("status") or {}
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    is_here, owner = metadata["namespace"] == config.naming.namespace, ""
    if is_here and config.mark.labels().items() <= labels.items():
        owner = annotations.get(SOURCE_ANNOTATION, "").rpartition("/")[2]
    elif is_here and config.renderer.takes_over(entry):
        owner = metadata["name"]
    return AddressClaim(
        (metadata.get("creationTimestamp") or "", metadata["namespace"], metadata["name"]),
        owner,
        is_here or labels.get(FLOW_LABEL) == config.mark.flow,
        _ips(entry.get("spec", {}).get("addresses") or ()),
        _ips(found.get("value", "") for found in status.get("addresses") or ()),
        _ips(annotations.get(INHERITED_ANNOTATION, "").split(",")),
        was_edited(entry),
    )


def _ips(texts: Iterable[str]) -> tuple[IpAddress, ...]:
    """Wider ranges are left out: a sidecar prefers the exact address."""
    found = (ip_of(text.removesuffix("/128" if ":" in text else "/32")) for text in texts)
    return tuple(filter(None, found))


class AddressAllocator:
    """The allocator of hosts' addresses. It reads all entries' claims, and remembers its choices.

    For each IP version a host takes the first of these that no older entry has: what its entries
    have, what it was last given, what istiod gave it, a free address. Callers have looked up
    istiod's, so it stays, though it is outside the range.
    """

    def __init__(self, pool: AddressPool) -> None:
        self._pool = pool
        self._by_owner: Indexer[str, AddressClaim] = Indexer(lambda claim: [claim.owner])
        self._by_address: Indexer[IpAddress, AddressClaim] = Indexer(
            lambda c: c.written + c.allocated
        )
        self._given: Indexer[IpAddress, Addresses] = Indexer(lambda given: given.all)  # By name.

    def put(self, change: Change) -> set[str]:
        """Returns the names whose addresses may have to change."""
        claim, before = change.item, self._by_owner.items.get(change.key)
        if claim and before and before.was_edited and claim.written == before.written:
            # A repair takes over the edited fields before it restores them.
            claim = claim._replace(was_edited=True)
        names = self._by_owner.put(change.key, claim)
        for address in self._by_address.put(change.key, claim):
            names.update(map(str, self._given.group(address)))
        return {name for name in names if name in self._given.items}

    def allocate(self, name: str) -> tuple[Addresses, Problem | None]:
        """The host's addresses, and a problem if the range has none left for it."""
        ranges = self._pool.ranges
        own = list(self._by_owner.group(name).values())
        given = self._given.items.get(name, Addresses())
        istiods = {*given.inherited, *(ip for c in own for ip in c.inherited + c.allocated)}
        sources = [
            [ip for claim in own if not claim.was_edited for ip in claim.written],
            given.all,
            [ip for claim in own for ip in claim.written],
            [ip for claim in own for ip in claim.allocated if ip.version in ranges.versions],
        ]
        chosen: list[IpAddress] = []
        problem = None
        for version in sorted(ranges.networks):
            held = [
                {ip for ip in source if ip.version == version and not self._is_lost(name, ip)}
                for source in sources
            ]
            usable = ({ip for ip in ips if ip in ranges or ip in istiods} for ips in held)
            if kept := next(filter(None, usable), None):
                chosen += sorted(kept, key=int)
            elif version not in ranges.versions:
                continue
            elif free := next(self._free(name, version), None):
                chosen.append(free)
            else:
                chosen += sorted(held[0], key=int)  # From an earlier range, and better than none.
                problem = self._exhausted(version)
        addresses = Addresses(tuple(chosen), tuple(ip for ip in chosen if ip in istiods))
        self._given.put(name, addresses)
        return addresses, problem

    def release(self, name: str) -> None:
        self._given.put(name, None)

    def _is_lost(self, name: str, address: IpAddress) -> bool:
        """Whether an older entry has the address in its spec.

        Istio, too, prefers the oldest entry, and istiod withdraws an address that a spec has.
        """
        claimants = self._by_address.group(address).values()
        holders = [claim for claim in claimants if claim.may_displace and address in claim.written]
        return bool(holders) and min(holders, key=lambda claim: claim.age_order).owner != name

    def _free(self, name: str, version: int) -> Iterator[IpAddress]:
        for address in self._pool.candidates(name, version):
            if not (self._by_address.group(address) or self._given.group(address)):
                yield address

    def _exhausted(self, version: int) -> Problem:
        share = "this shard's share of " if self._pool.shard.total > 1 else ""
        return Problem(
            "AddressRangeFull",
            f"no address is left for it in {share}{self._pool.ranges.networks[version]}",
            "widen --import-address-range; the hosts that have an address keep it",
        )
