"""Claims each Service's name, and withholds the records of a Service that may not use it.

The view puts in each Service's config and each listing of the registry. The claims go to the
NameIndex in controllers/names, and its decisions are applied to the Service's `Desired`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from adapters.controllers.names.claims import Claimant
from adapters.controllers.names.index import NameIndex
from adapters.controllers.names.rules import NOBODY, Claim
from adapters.controllers.services.annotations import texts_meant_for
from adapters.controllers.services.config import ServiceConfig
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.renames import renamed
from adapters.core.annotations import PREFIX
from adapters.core.informer import Informer
from adapters.core.interfaces import RecordFormat
from adapters.core.model import GUEST_KEY, Desired, ObjectRef, Problem, Record, Severity
from adapters.kube.objects import Service

_RENAME = f"take another name with {PREFIX}name or --name-template '{{name}}-{{namespace}}'"


class _Request(NamedTuple):
    """The name that one Service asks for."""

    name: str | None  # None if its name annotation is invalid.
    annotated: bool
    claim: Claim
    guesses: frozenset[str] = NOBODY  # What its name may have been, if that is None.


_Listed = tuple[ObjectRef, str, str]  # A Service, a name that it has records under, and its host.


class ServiceNames:
    """The names of the Services of every shard. Methods return the Services to look at again."""

    def __init__(
        self,
        policy: Policy,
        record_format: RecordFormat[Any],
        informers: Sequence[Informer[Service]],
    ) -> None:
        self.index = NameIndex("services", policy.names, informers, _RENAME)
        self._policy = policy
        self._format = record_format
        self._requests: dict[ObjectRef, _Request] = {}
        self._registered_as: dict[ObjectRef, str] = {}  # Claimed too, until a rename is allowed.
        self._sampled: dict[str, tuple[Record[Any], _Listed]] = {}  # By id, as last listed.
        self._to_requeue: set[ObjectRef] = set()  # Affected by `refresh`; `observe` returns them.

    def put(
        self,
        ref: ObjectRef,
        service: Service | None,
        config: ServiceConfig,
        now: float,
        *,
        is_new: bool,
    ) -> list[ObjectRef]:
        """`is_new` says that we have seen the Service from its start."""
        previous = self._requests.pop(ref, None)
        if service and (config.template or config.unresolved):
            self._requests[ref] = self._request(service, config, previous, is_new=is_new)
        else:
            self._registered_as.pop(ref, None)
        if previous == (request := self._requests.get(ref)):
            return []
        affected = [*self._claim(ref, now), *self._siblings(ref, request)]
        if previous and previous.name:  # `refresh` is about to give it up, if this is a rename.
            affected += self.index.claimants(previous.name.lower())
        return affected

    def observe(self, samples: Iterable[Record[Any]]) -> list[ObjectRef]:
        """Takes in a listing of the target, as `ListedRecords.samples`."""
        found = self._names_in(samples)
        affected, self._to_requeue = list(self._to_requeue), set()
        affected += self.index.observe((name, ref.namespace, host) for ref, name, host in found)
        listed: dict[ObjectRef, str] = {}
        for ref, name, _ in found:
            listed[ref] = max(name, listed.get(ref, name))
        for ref in sorted({ref for ref, _ in listed.items() ^ self._registered_as.items()}):
            if ref in self._requests and ref in self._registered_as and self._outranks_listing(ref):
                continue
            if ref in listed:
                self._registered_as[ref] = listed[ref]
            else:
                del self._registered_as[ref]
            if ref in self._requests:
                affected += self._claim(ref, None)
        return affected

    def refresh(
        self,
        ref: ObjectRef,
        now: float,
        registers_itself: Callable[[ObjectRef, str], bool],
        *,
        has_records: bool,
    ) -> None:
        """A Service that has records under its new name gives up the former one.

        `registers_itself` says whether a Service's Pods have their own records under a name.
        """
        if (name := self._name_of(ref)) is None:
            return
        self.index.refresh(ref, name.lower(), now, has_records=has_records)
        if self.index.break_tie(name.lower(), now, lambda each: registers_itself(each, name)):
            self._to_requeue.update(self.index.claimants(name.lower()))
        is_new_name = has_records and self._registered_as.get(ref) != name
        if is_new_name and self.index.decision(ref, name.lower(), now).admitted:
            self._registered_as[ref] = name
            self._to_requeue.update(self._claim(ref, now))

    def apply(self, ref: ObjectRef, desired: Desired, now: float) -> Desired:
        """`desired`, without the records whose name the Service may not use."""
        if (name := self._name_of(ref)) is None:
            return desired
        request, former = self._requests[ref], self._registered_as.get(ref)
        decision = self.index.decision(ref, name.lower(), now)
        if decision.admitted:
            sibling = None if request.annotated else next(iter(self._siblings(ref, request)), None)
            if sibling:
                desired = replace(desired, problems=(*desired.problems, _shared(name, sibling)))
            return decision.annotate(self._as_guest(desired, decision.host))
        if decision.problem is None:
            return decision.annotate(replace(desired, records={}))

        if former and (kept := self.index.decision(ref, former.lower(), now)).admitted:
            effect = f"stays registered as {former!r}"
            desired = replace(desired, records=renamed(desired.records, former, self._format))
            desired = self._as_guest(desired, kept.host)
        else:
            effect = "is not registered"
            desired = replace(desired, records={}, serving=NOBODY, incomplete=False, waiting=False)
        warnings = tuple(each for each in desired.problems if each.severity is Severity.WARNING)
        problem = decision.problem.with_effect(f"the Service {effect}")
        return decision._replace(problem=problem).annotate(replace(desired, problems=warnings))

    def admitted_name(self, ref: ObjectRef, now: float) -> str | None:
        """The name under which `apply` lets the Service have records, if any."""
        if (name := self._name_of(ref)) is None:
            return None
        names = filter(None, (name, self._registered_as.get(ref)))
        return next((n for n in names if self.index.decision(ref, n.lower(), now).admitted), None)

    def is_undecided(self, ref: ObjectRef, now: float) -> bool:
        """Whether only a listing, or a namespace that is yet to be read, can tell its name."""
        if (name := self._name_of(ref)) is None:
            return ref in self._requests
        decision = self.index.decision(ref, name.lower(), now)
        return not (decision.admitted or decision.problem)  # A faulty Service is refused with none.

    def _as_guest(self, desired: Desired, host: str) -> Desired:
        """A guest's records name its host, so that it is not taken for a holder after a restart."""
        if not host:
            return desired
        marked = (
            self._format.shape(each._replace(metadata={**each.metadata, GUEST_KEY: host}))
            for each in map(self._format.instance_of, desired.records.values())
        )
        return replace(desired, records={record.id: record for record in marked})

    def _name_of(self, ref: ObjectRef) -> str | None:
        """A faulty Service keeps the name under which it is registered."""
        request, former = self._requests.get(ref), self._registered_as.get(ref)
        if request is None:
            return None
        return (former or request.name) if request.claim.faulty else (request.name or former)

    def _request(
        self, service: Service, config: ServiceConfig, previous: _Request | None, *, is_new: bool
    ) -> _Request:
        asked = self._policy.annotations_of(service)
        # Another shard's endpoints are never read, so its Service may have records at any time.
        unseen = not (is_new and self._policy.scope.covers(service.ref))
        last = previous.claim if previous else Claim(NOBODY, unseen, allows_unknown=not is_new)
        claim = last._replace(faulty=False)
        if "allow_namespaces" not in asked.faults:
            claim = Claim(asked.allow_namespaces, last.may_have_records)
        if config.template and config.last_known_good:
            return _Request(config.template.name, bool(config.last_known_good.name), claim)
        if previous:
            return previous._replace(claim=claim._replace(faulty=True))
        claim = claim._replace(faulty=True)
        if "name" not in asked.faults:
            return _Request(self._policy.name_of(service, asked), True, claim)
        typed = texts_meant_for("name", service.annotations)
        guesses = frozenset([self._policy.name_of(service, asked), *typed])
        return _Request(None, True, claim, guesses)

    def _claim(self, ref: ObjectRef, now: float | None) -> list[ObjectRef]:
        if (request := self._requests.get(ref)) is None:
            return self.index.put(ref, None, now)
        # Only its own shard learns when a rename is done. The others rely on listings.
        has_former = request.claim.faulty or self._policy.scope.covers(ref)
        names = (request.name, self._registered_as.get(ref) if has_former else None)
        known = [name for name in names if name]
        claimed = frozenset(name.lower() for name in known or request.guesses)
        return self.index.put(ref, Claimant(claimed, request.claim, unnamed=not known), now)

    def _outranks_listing(self, ref: ObjectRef) -> bool:
        """Whether we know its name better than a listing does, which may be behind."""
        return self._requests[ref].claim.faulty or self._policy.scope.covers(ref)

    def _siblings(self, ref: ObjectRef, request: _Request | None) -> list[ObjectRef]:
        """The other Services of its namespace that ask for the same name."""
        name = request.name.lower() if request and request.name else ""
        return [
            other
            for other in self.index.claimants(name)
            if other.namespace == ref.namespace
            and other != ref
            and (self._requests[other].name or "").lower() == name
        ]

    def _names_in(self, samples: Iterable[Record[Any]]) -> list[_Listed]:
        """Only the records that are new since the last listing are read."""
        earlier, self._sampled = self._sampled, {}
        for record in samples:
            sampled = earlier.get(record.id)
            if sampled is None or sampled[0] is not record:
                each = self._format.instance_of(record)
                sampled = record, (each.source, each.name, each.metadata.get(GUEST_KEY, ""))
            self._sampled[record.id] = sampled
        return [listed for _, listed in self._sampled.values()]


def _shared(name: str, sibling: ObjectRef) -> Problem:
    return Problem(
        "NameShared",
        f"{sibling.namespace}/{sibling.name} is registered as {name.lower()!r} too, "
        "so callers are balanced over both",
        f"set {PREFIX}name (to the same name, if that is meant)",
    )
