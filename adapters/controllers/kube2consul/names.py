"""Claims the names that Services and Pods declare, and withholds those that they may not use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.controllers.kube2consul.faults import misspelled_names
from adapters.controllers.kube2consul.pods import DeclaringPod, pod_names
from adapters.controllers.kube2consul.services import service_names
from adapters.controllers.names.claims import Claimant
from adapters.controllers.names.index import NameIndex
from adapters.controllers.names.owners import parse_namespaces
from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.names.problems import ALLOW_ANNOTATION
from adapters.controllers.names.rules import NOBODY, Claim
from adapters.core.informer import Informer
from adapters.core.model import Desired, ObjectRef, Problem, Record
from adapters.core.text import unquoted
from adapters.kube.objects import Service

_RENAME = "declare another name in SERVICE_<port>_NAME"


class DeclaredNames:
    """The names that every shard's objects declare. Methods return those to look at again."""

    def __init__(
        self,
        policy: NamePolicy,
        informers: Sequence[Informer[Any]] = (),
        is_watched: Callable[[str], bool] = lambda _: True,
        covers: Callable[[ObjectRef], bool] = lambda _: True,
    ) -> None:
        self.index = NameIndex("declarations", policy, informers, _RENAME)
        self._is_watched = is_watched
        self._covers = covers
        self._declared: dict[ObjectRef, Claimant] = {}
        self._in_use: dict[ObjectRef, set[str]] = {}  # As listed, or as wanted since.
        self._faults: dict[ObjectRef, Problem] = {}

    def put(
        self, ref: ObjectRef, item: Service | DeclaringPod | None, now: float, *, is_new: bool
    ) -> list[ObjectRef]:
        """`is_new` says that we have seen the object from its start."""
        previous = self._declared.pop(ref, None)
        self._faults.pop(ref, None)
        if item is None or not self._is_watched(ref.namespace):
            self._in_use.pop(ref, None)
            return self.index.put(ref, None, now)
        guesses: list[str] = []
        if isinstance(item, Service):
            guesses = misspelled_names(item.annotations, [port.port for port in item.ports])
            asked, allowed = service_names(item), item.annotations.get(ALLOW_ANNOTATION, "")
        else:
            asked, allowed = pod_names(item), item.allowed_namespaces
        unseen = not (is_new and self._covers(ref))
        claim = previous.claim if previous else Claim(NOBODY, unseen, allows_unknown=not is_new)
        try:
            allows = parse_namespaces(unquoted(allowed)) if unquoted(allowed) else NOBODY
            claim = claim._replace(allows=allows, allows_unknown=False)
        except ValueError as error:
            cause = f"{ALLOW_ANNOTATION} cannot be read, so its last good value holds"
            self._faults[ref] = Problem("InvalidAnnotation", cause, str(error))
        guesses = guesses if claim.may_have_records else []  # A new object had no name before.
        if names := frozenset(name.lower() for name in (*asked, *guesses) if name):
            self._declared[ref] = Claimant(names, claim, unnamed=bool(guesses))
        return self.index.put(ref, self._declared.get(ref), now)

    def observe(self, stored: Mapping[str, Record[Any]]) -> list[ObjectRef]:
        found = defaultdict(set)
        for record in stored.values():
            found[record.source].add(_name_of(record))
        self._in_use = dict(found)
        return self.index.observe(
            (_name_of(each), each.source.namespace, each.content.guest_of)
            for each in stored.values()
        )

    def apply(self, ref: ObjectRef, desired: Desired, now: float) -> Desired:
        """A refused name spoils no other of the same object."""
        wanted = set(map(_name_of, desired.records.values()))
        declared = self._declared.get(ref, Claimant(NOBODY, Claim()))
        # A faulty declaration's last good name is in use, though nothing declares it.
        if names := declared.names | wanted:
            self.index.put(ref, declared._replace(names=names), now)
            if ref in self._faults:
                desired = replace(desired, problems=(*desired.problems, self._faults[ref]))
        withheld, refused = set(), set()
        for name in sorted(names, reverse=True):
            self.index.refresh(ref, name, now, has_records=name in wanted)
            decision = self.index.decision(ref, name, now)
            if not decision.admitted:
                withheld.add(name)
                if decision.problem:
                    refused.add(name)
                    problem = decision.problem.with_effect("that declaration is not registered")
                    decision = decision._replace(problem=problem)
            desired = decision.annotate(_as_guest(desired, name, decision.host))
        if usable := wanted - withheld:
            self._in_use.setdefault(ref, set()).update(usable)
        if not withheld:
            return desired
        # Records under a refused name must go. Any others may be those that it was to replace.
        keeps_former = refused.isdisjoint(self._in_use.get(ref, ()))
        records = _under(usable, desired.records.values())
        return replace(desired, records=records, incomplete=keeps_former)


def _name_of(record: Record[Any]) -> str:
    return str(record.content.name).lower()


def _as_guest(desired: Desired, name: str, host: str) -> Desired:
    """A guest's records name its host, so that it is not taken for a holder after a restart."""
    if not host:
        return desired
    marked = {
        key: record._replace(content=record.content._replace(guest_of=host))
        for key, record in _under({name}, desired.records.values()).items()
    }
    return replace(desired, records={**desired.records, **marked})


def _under(names: set[str], records: Iterable[Record[Any]]) -> dict[str, Record[Any]]:
    return {record.id: record for record in records if _name_of(record) in names}
