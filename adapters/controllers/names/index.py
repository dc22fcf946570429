"""Every name of one flow: who claims it, and who holds it.

A view puts in each object's claims and each listing of the registry, and asks whether an object
may use a name. rules.py decides, but only when asked, so that the order of the objects in one
listing decides nothing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from adapters.controllers.names import problems
from adapters.controllers.names.owners import NameOwners
from adapters.controllers.names.rules import NOBODY, Allocation, Claim, Holder, NameUsage, decide
from adapters.core.indexer import Indexer
from adapters.core.informer import Informer
from adapters.core.model import Desired, ObjectRef, Problem
from adapters.core.name_memory import HolderMemory, Holders

_UNREAD_TIMEOUT = 15.0  # Longer than an informer's longest wait between two attempts.
_FREE = Allocation()


@dataclass(frozen=True)
class NamePolicy:
    """A flow's settings for names, and the memory that outlives its views."""

    owners: NameOwners = field(default_factory=NameOwners)
    reserve_for: float = 300.0
    memory: HolderMemory = field(default_factory=lambda: HolderMemory(""))


class Claimant(NamedTuple):
    """The names that one object asks for."""

    names: frozenset[str]  # In lower case, since Eureka and DNS ignore case.
    claim: Claim


class NameDecision(NamedTuple):
    """Whether one object may register under one name."""

    admitted: bool
    problem: Problem | None = None
    pending: bool = False  # Not known yet, so the records in place stay.
    requeue_at: float = math.inf

    def annotate(self, desired: Desired) -> Desired:
        """Adds the problem and the time. The records are the caller's to take away."""
        if not (self.problem or self.pending or self.requeue_at < math.inf):
            return desired
        requeue_at = min(
            self.requeue_at, math.inf if desired.requeue_at is None else desired.requeue_at
        )
        return replace(
            desired,
            problems=(self.problem, *desired.problems) if self.problem else desired.problems,
            waiting=desired.waiting or self.pending,
            requeue_at=requeue_at if requeue_at < math.inf else None,
        )


class NameIndex:
    """The claims on every name of one flow, and each name's allocation.

    Each method that takes something in returns the objects whose decision may have changed.
    `informers` are those that the claims come from. `rename` says how an object gets another name.
    """

    def __init__(self, policy: NamePolicy, informers: Iterable[Informer[Any]], rename: str) -> None:
        self._policy = policy
        self._rename = rename
        self._claimants: Indexer[str, Claimant] = Indexer(lambda claimant: claimant.names)
        self._allocations: dict[str, Allocation] = {}
        self._refused: dict[str, list[str]] = {}  # The first few namespaces, to be named.
        self._reserved: dict[str, float] = {}
        self._next_expiry = math.inf
        self._stale: set[str] = set()
        self._changed_at = -math.inf
        self._recorded: dict[str, set[str]] = {}  # From a listing, until `_decide` has used it.
        self._has_listing = False
        self._unlisted = set(informers)
        self._any_listed = False  # At least one informer has listed.
        self._waits_until = math.inf  # When to stop waiting for the other informers.
        self._adopt(policy.memory.take_news(everything=True))

    def claimant(self, ref: ObjectRef) -> Claimant | None:
        return self._claimants.items.get(ref)

    def claimants(self, name: str) -> Mapping[ObjectRef, Claimant]:
        return cast("Mapping[ObjectRef, Claimant]", self._claimants.group(name))

    def put(self, ref: ObjectRef, claimant: Claimant | None, now: float | None) -> list[ObjectRef]:
        """Without `now`, the change counts as part of the latest one."""
        previous = self.claimant(ref)
        if claimant == previous:
            return []
        if now is not None and now > self._changed_at and self._check_ready(now):
            self._decide_due(now)  # Other shards' names are never refreshed, but order counts.
        names = self._claimants.put(ref, claimant)
        names = {name for name in names if self._matters(ref, name, previous, claimant)}
        self._stale |= names
        if now is not None:
            self._changed_at = now
            if previous and self._check_ready(now):  # A reservation runs from now.
                self._decide(names - (claimant.names if claimant else NOBODY), now)
        if previous is None and all(self._is_beyond_named_rivals(ref, name) for name in names):
            return [ref]
        return [ref, *self._claimants_of(names)]

    def observe(self, records: Iterable[tuple[str, str]]) -> list[ObjectRef]:
        """Take in the name and the namespace of every record of ours, other shards' included."""
        recorded = defaultdict(set)
        for name, namespace in records:
            recorded[name.lower()].add(namespace)
        self._recorded = {
            name: found for name, found in recorded.items() if self._differs_from_known(name, found)
        }
        for name, allocation in self._allocations.items():
            if allocation.evicted:
                present = {ref.namespace for ref in self.claimants(name)}.union(recorded[name])
                self._allocations[name] = allocation._replace(evicted=allocation.evicted & present)
                self._stale.add(name)
        self._stale.update(self._recorded)
        disputed = [
            name
            for name, found in self._recorded.items()
            if len(found.union(ref.namespace for ref in self.claimants(name))) > 1
        ]
        if not self._has_listing:
            self._has_listing = True
            disputed += self._refused
        return self._claimants_of(disputed)

    def recall(self) -> list[ObjectRef]:
        """Take in the holders that the leader's Lease has stored."""
        return self._adopt(self._policy.memory.take_news())

    def listed(self, informer: Informer[Any]) -> list[ObjectRef]:
        if informer not in self._unlisted:
            return []
        self._unlisted.remove(informer)
        self._any_listed = True
        self._stale.update(
            name
            for name, allocation in self._allocations.items()
            if informer.namespace in allocation.holders
        )
        return self._claimants_of(self._stale) if self._allocations or not self._unlisted else []

    def refresh(self, ref: ObjectRef, name: str, now: float, *, has_records: bool) -> None:
        """Make the decisions that are due. An object with records takes its name, if it is free."""
        if not self._check_ready(now):
            return
        self._decide_due(now)
        allocation = self._allocations.get(name, _FREE)
        if has_records and ref.namespace in allocation.admitted and not allocation.holders:
            holders = {ref.namespace: Holder(presumed=True)}
            self._allocations[name] = allocation._replace(holders=holders)

    def decision(self, ref: ObjectRef, name: str, now: float) -> NameDecision:
        """Whether an object may use a name that it claims, as of the last `refresh`."""
        if not self._is_ready(now):
            return NameDecision(admitted=False, pending=True, requeue_at=self._waits_until)
        allocation = self._allocations.get(name, _FREE)
        if ref.namespace not in allocation.admitted:
            return self._refusal(ref, name, allocation)
        problem = self._notice(ref.namespace, name, allocation)
        return NameDecision(admitted=True, problem=problem, requeue_at=allocation.expires_at)

    def _refusal(self, ref: ObjectRef, name: str, allocation: Allocation) -> NameDecision:
        namespace, rename = ref.namespace, self._rename
        if (owners := self._policy.owners.of(name)) is not None:
            return NameDecision(False, problems.not_an_owner(name, namespace, owners, rename))
        if allocation.holders:
            problem = problems.taken(name, namespace, allocation, rename)
            return NameDecision(False, problem, requeue_at=allocation.expires_at)
        if self.claimants(name)[ref].claim.faulty:
            return NameDecision(False)
        if not self._has_listing:
            return NameDecision(False, pending=True)
        rivals = (each for each in self._refused[name] if each != namespace)
        return NameDecision(False, problems.contested(name, rivals, rename))

    def _notice(self, namespace: str, name: str, allocation: Allocation) -> Problem | None:
        """Tells a holder that another namespace shares or wants its name."""
        if (holder := allocation.holders.get(namespace)) is None:
            return None
        if len(allocation.holders) == 1 and name not in self._refused:
            return None
        by_operator = self._policy.owners.of(name) is not None
        uninvited = (allocation.holders.keys() & allocation.admitted) - holder.allows - {namespace}
        if uninvited and not by_operator:
            return problems.shared(name, sorted(uninvited), self._rename)
        if refused := self._refused.get(name):
            return problems.wanted(name, refused, by_operator=by_operator)
        return None

    def _is_ready(self, now: float) -> bool:
        """Until every namespace is read, a name that seems to have one claimant may have two."""
        return not self._unlisted or now >= self._waits_until

    def _check_ready(self, now: float) -> bool:
        """Like `_is_ready`, but starts the timeout once only single namespaces are unread."""
        if (
            self._waits_until == math.inf
            and self._any_listed
            and all(informer.namespace for informer in self._unlisted)
        ):
            self._waits_until = now + _UNREAD_TIMEOUT
        return self._is_ready(now)

    def _decide_due(self, now: float) -> None:
        if now >= self._next_expiry:
            self._stale.update(name for name, at in self._reserved.items() if at <= now)
        self._decide(set(self._stale), now)

    def _decide(self, names: set[str], now: float) -> None:
        if not names:
            return
        unread = {informer.namespace or "" for informer in self._unlisted}
        for name in names:
            claims = self._claims(name)
            usage = NameUsage(
                claims, self._recorded.pop(name, NOBODY), self._policy.owners.of(name), unread
            )
            allocation = decide(
                self._allocations.get(name, _FREE), usage, now, self._policy.reserve_for
            )
            self._store(name, allocation, claims)
        self._stale -= names
        self._next_expiry = min(self._reserved.values(), default=math.inf)

    def _claims(self, name: str) -> dict[str, Claim]:
        """By namespace. The claims of its objects are merged."""
        claims: dict[str, Claim] = {}
        for ref, (_, claim) in self.claimants(name).items():
            other = claims.get(ref.namespace, claim)
            claims[ref.namespace] = Claim(
                claim.allows | other.allows,
                claim.may_have_records or other.may_have_records,
                claim.faulty and other.faulty,
            )
        return claims

    def _store(self, name: str, allocation: Allocation, claims: Mapping[str, Claim]) -> None:
        for table in (self._allocations, self._refused, self._reserved):
            table.pop(name, None)
        if allocation.holders or claims:
            self._allocations[name] = allocation
        if refused := sorted(claims.keys() - allocation.admitted):
            self._refused[name] = refused[: problems.MAX_NAMED + 2]
        if allocation.expires_at < math.inf:
            self._reserved[name] = allocation.expires_at
        is_contested = len(claims.keys() | allocation.holders.keys()) > 1
        awaits_rival = bool(
            self._unlisted and allocation.holders
        )  # It may be in an unread namespace.
        if is_contested or not awaits_rival:
            self._policy.memory.remember(
                name, allocation.holders.keys() if is_contested else NOBODY
            )

    def _adopt(self, remembered: Holders) -> list[ObjectRef]:
        for name, namespaces in remembered.items():
            allocation = self._allocations.get(name, _FREE)
            holders = {
                each: allocation.holders.get(each, Holder())._replace(presumed=False)
                for each in namespaces
            }
            self._allocations[name] = Allocation(holders, evicted=allocation.evicted)
        self._stale.update(remembered)
        return self._claimants_of(remembered)

    def _differs_from_known(self, name: str, found: set[str]) -> bool:
        """False where a listing only shows what is known, which is nearly always."""
        holders = self._allocations.get(name, _FREE).holders
        return name in self._reserved or any(
            each not in holders or holders[each].presumed for each in found
        )

    def _matters(self, ref: ObjectRef, name: str, *versions: Claimant | None) -> bool:
        """False if another object of its namespace says the same, as the Pods of one app do."""
        before, after = (each.claim if each and name in each.names else None for each in versions)
        if before == after:
            return False
        return (before is not None and after is not None) or not any(
            other != ref and other.namespace == ref.namespace and claim == (before or after)
            for other, (_, claim) in self.claimants(name).items()
        )

    def _is_beyond_named_rivals(self, ref: ObjectRef, name: str) -> bool:
        """Events name only the first few, so the thousandth `web` need not wake the other 999."""
        refused, allocation = self._refused.get(name, ()), self._allocations.get(name, _FREE)
        is_full = len(refused) > problems.MAX_NAMED + 1
        return is_full and ref.namespace > max(refused) and ref.namespace not in allocation.holders

    def _claimants_of(self, names: Iterable[str]) -> list[ObjectRef]:
        return [ref for name in names for ref in self.claimants(name)]
