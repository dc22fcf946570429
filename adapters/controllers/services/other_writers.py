"""What other writers' instances under a Service's name mean for its records."""

import functools
import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from adapters.controllers.services.policy import Policy
from adapters.core.annotations import PREFIX
from adapters.core.conventions import canonical
from adapters.core.interfaces import RecordFormat
from adapters.core.model import Desired, ObjectRef, Problem, Severity
from adapters.core.neighbours import Neighbour, NeighbourInformer
from adapters.core.text import printable

SELF_REGISTERED_MAX_AGE = 2.0  # Seconds between reads of a name that Pods register themselves.
_MAX_WRITERS_NAMED = 3
_MAX_TEXT = 63

_canonical = functools.lru_cache(maxsize=8192)(canonical)  # Asked again at each change of a Pod.


class OtherWriters:
    """The other writers of a Service's name, such as VMs and Pods that register themselves.

    It leaves out our record of a Pod that has its own, and reports who shares the name.
    """

    def __init__(
        self, informer: NeighbourInformer, record_format: RecordFormat[Any], policy: Policy
    ) -> None:
        self._informer = informer
        self._format = record_format
        self._policy = policy

    def hosts(self, name: str | None) -> list[str]:
        """The addresses at which another writer's record could take the place of ours."""
        neighbours = self._informer.of(name) if name else ()
        return [_canonical(each.host) for each in neighbours if each.replaces_ours]

    def watch(self, ref: ObjectRef, name: str | None, desired: Desired) -> None:
        """Have the name read, and more often while we rely on a Pod's own record."""
        neighbours = self._neighbours(name, desired) if name and desired.records else ()
        relies = name and neighbours and self._replacements(name, neighbours, desired)
        self._informer.watch(ref, name, SELF_REGISTERED_MAX_AGE if relies else math.inf)

    def apply(self, name: str | None, desired: Desired) -> Desired:
        """`name` is None for a Service that is not mirrored."""
        if not (name and (neighbours := self._neighbours(name, desired))):
            return desired
        replacements = self._replacements(name, neighbours, desired)
        records = {key: each for key, each in desired.records.items() if key not in replacements}
        # Call these addresses dead, so that the deletion guard lets our records go at once.
        vacated = {desired.records[key].address for key in replacements}
        vacated -= {record.address for record in records.values()}
        problems = self._problems(name, neighbours, list(replacements.values()), desired)
        return replace(
            desired,
            records=records,
            serving=desired.serving - vacated,
            dead=desired.dead | vacated,
            problems=(*desired.problems, *problems),
        )

    def _neighbours(self, name: str, desired: Desired) -> Sequence[Neighbour]:
        neighbours = self._informer.of(name)
        if not (neighbours and self._is_registered_as(name, desired)):
            return ()
        if self._policy.every_port:  # eurekamirror's records are not for the same callers.
            return [each._replace(replaces_ours=False) for each in neighbours]
        return neighbours

    def _is_registered_as(self, name: str | None, desired: Desired) -> bool:
        """While a rename is refused, its records have the former name."""
        record = next(iter(desired.records.values()), None)
        return record is not None and self._format.instance_of(record).name == name

    def _replacements(
        self, name: str, neighbours: Sequence[Neighbour], desired: Desired
    ) -> dict[str, Neighbour]:
        """The Pods' own records, by the id of our record that each replaces."""
        # A healthy one wins: a restarted process may have left its earlier record behind.
        healthy_last = sorted(neighbours, key=lambda each: each.healthy)
        places = {
            (_canonical(each.host), each.port): each for each in healthy_last if each.replaces_ours
        }
        if not (hosts := {host for host, _ in places}):
            return {}
        found = {}
        for key, record in desired.records.items():
            if record.address in hosts:
                ours = self._format.instance_of(record)
                theirs = places.get((record.address, ours.port))
                if theirs and ours.name.lower() == name.lower():
                    found[key] = theirs
        return found

    def _problems(
        self,
        name: str,
        neighbours: Sequence[Neighbour],
        replacements: list[Neighbour],
        ours: Desired,
    ) -> Iterator[Problem]:
        """No text here holds a count or an address, or every change would make a new Event."""
        where = f"{name!r} in {self._policy.target}"
        registered = {record.address for record in ours.records.values()}
        local = registered.union(ours.serving, ours.dead)
        healthy = [each for each in neighbours if each.healthy]
        foreign = [each for each in healthy if each.origin or not is_at(each, local)]
        if foreign:
            yield Problem(
                "NameJoined",
                f"{where} is also served by {_writers(foreign)}, so callers are balanced over "
                "all of them",
                f"nothing, if that is meant; otherwise set {PREFIX}name",
                Severity.NORMAL,
            )
        if replacements:
            yield Problem(
                "SelfRegistered",
                f"Pods register themselves as {where}, so their own records stand for ours; ours "
                "return if those go",
                severity=Severity.NORMAL,
            )
        if drained := sorted({each.status for each in replacements if not each.healthy}):
            yield Problem(
                "SelfRegisteredDown",
                f"a ready Pod's own record under {where} is {' or '.join(drained)}, so it gets no "
                "calls",
                "set that record UP, or stop the Pod from registering itself",
                Severity.NORMAL,
            )
        if any(
            each.replaces_ours and ip in registered and ip != host
            for each in healthy
            for host, ip in [_addresses(each)]
        ):
            yield Problem(
                "RegisteredTwice",
                f"Pods register themselves as {where} under a host name, which callers may not "
                "resolve, so each also has our record at its IP address",
                "set eureka.instance.prefer-ip-address=true, or "
                "eureka.client.register-with-eureka=false",
            )


def is_at(neighbour: Neighbour, addresses: Set[str]) -> bool:
    return not addresses.isdisjoint(_addresses(neighbour))


def _writers(neighbours: Sequence[Neighbour]) -> str:
    origins = sorted({each.origin for each in neighbours if each.origin})
    writers = [
        f"svcmirror's owner {printable(owner[:_MAX_TEXT])} "
        f"(installation {printable(installation[:_MAX_TEXT])})"
        for owner, installation in origins[:_MAX_WRITERS_NAMED]
    ]
    if len(origins) > _MAX_WRITERS_NAMED:
        writers.append("further owners")
    if any(each.origin is None for each in neighbours):
        writers.insert(0, "instances that svcmirror did not register, such as VMs")
    return ", and by ".join(writers)


def _addresses(neighbour: Neighbour) -> tuple[str, str]:
    return _canonical(neighbour.host), _canonical(neighbour.ip)
